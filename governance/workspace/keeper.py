"""Runs one program, and ends all that it started when it exits or when Kingdom lets go, by choice or by dying.

It is a process of its own, since a killed runner can clean up nothing. It is started ahead of need, without
site-packages, and waits for its orders.
"""

import ctypes
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import time
from typing import TYPE_CHECKING

MARK = "KINGDOM_EXECUTION_ID"
PR_SET_CHILD_SUBREAPER = 36
ADOPTS_ORPHANS = sys.platform == "linux"

if TYPE_CHECKING:
    import psutil


def marked(mark: str) -> "list[psutil.Process]":
    """Processes that carry an execution's mark in their environment."""
    import psutil

    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get(MARK) == mark:
                found.append(process)
        except (psutil.Error, OSError):
            continue
    return found


def family(keeper_pid: int, mark: str) -> "list[psutil.Process]":
    import psutil

    kin = psutil.Process(keeper_pid).children(recursive=True)
    return kin if ADOPTS_ORPHANS else list({*kin, *marked(mark)})


def send(processes: "list[psutil.Process]", number: int) -> int:
    """Signal each process, and count those that it reached."""
    import psutil

    reached = 0
    for process in processes:
        try:
            process.send_signal(number)
        except psutil.Error:
            continue
        reached += 1
    return reached


def _reap(statuses: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _keep(line: int, restrict_path: str) -> None:
    restrict = runpy.run_path(restrict_path)["main"]
    with socket.socket(fileno=os.dup(line)) as channel, channel.makefile("rb") as orders:
        holding = socket.recv_fds(channel, 1, 16)[1]
        argv, env, cwd, library_path = marshal.load(orders)
    sys.path.append(library_path)
    for descriptor in (line, *holding):
        os.set_inheritable(descriptor, False)
    if ADOPTS_ORPHANS:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        os.chdir(cwd)
        if restrict_path not in argv[:4]:
            pid = os.posix_spawn(argv[0], argv, env, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
        elif not (pid := os.fork()):  # it is loaded already, which saves starting Python again
            os.setsid()
            restrict(argv[argv.index(restrict_path) + 1 :], env)
    except OSError as error:
        os.write(line, marshal.dumps(f"{argv[0]}: {error.strerror}"))
        return
    os.close(0)

    statuses: dict[int, int] = {}
    poll = select.poll()
    poll.register(line, select.POLLIN)
    poll.register(woken, select.POLLIN)
    while _reap(statuses) and pid not in statuses:
        statuses.clear()
        if line in dict(poll.poll()) or set(os.read(woken, 4096)) != {signal.SIGCHLD}:
            break
    status = statuses.get(pid)
    while (_reap(statuses) or not ADOPTS_ORPHANS) and send(family(os.getpid(), env[MARK]), signal.SIGKILL):
        time.sleep(0.002)
        _reap(statuses)
    os.write(line, marshal.dumps(status))


if __name__ == "__main__":
    try:
        _keep(int(sys.argv[1]), sys.argv[2])
    finally:
        os._exit(0)  # quietly: Kingdom may be gone
