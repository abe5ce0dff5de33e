"""Three runners, each in a network namespace, work off a queue while one is cut off and comes back. It needs root."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.faults.cluster import Cluster
from tests.support.machine import eventually, processes_with
from tests.support.repos import git

HUB, LEASE = "10.77.0.1", 6


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def add_runner(cluster, number):
    joining = (
        f"until ip address add 10.77.0.{number + 2}/24 dev end{number} 2>/dev/null; do sleep 0.05; done; "
        f'ip link set lo up; ip link set end{number} up; exec "$@"'
    )
    runner = cluster.add_runner(f"runner{number}", ["unshare", "--net", "sh", "-c", joining, "sh"])
    eventually(lambda: Path(f"/proc/{runner.process.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
    ip(f"link add line{number} master hub up type veth peer name end{number} netns {runner.process.pid}")


def trial(cluster, count):
    server = cluster.server
    serving = [
        "--reuseaddr",
        f"--listen={HUB}",
        "--export-all",
        "--enable=receive-pack",
        f"--base-path={cluster.folder}",
    ]
    daemon = subprocess.Popen([f"{subprocess.getoutput('git --exec-path')}/git-daemon", *serving])
    cluster.callback(daemon.terminate)
    server.options["env"] = server.options["env"] | {"KINGDOM_DRAINED": "true"}
    # One attempt on the first runner ends just after the cut, and one would never end.
    dawdling = 'case "$KINGDOM_ATTEMPT $(cat)" in 1*Late*) sleep 3;; 1*Slow*) sleep 600;; esac'
    script = f"echo said; touch $KINGDOM_TASK_ID; {dawdling}"
    server.boot().furnish(cluster.witness.worker(cluster.word, script), remote=f"git://{HUB}/remote.git")
    add_runner(cluster, 0)
    slow, late = server.assigned("Slow"), server.assigned("Late")
    queued = [server.assigned(f"Task {number}") for number in range(count - 2)]
    for number, task_id in enumerate((slow, late), 1):
        server.start(task_id)
        eventually(lambda number=number: len(cluster.witness.seen) == number, 60)
    ip("link set line0 down")
    for number in (1, 2):
        add_runner(cluster, number)
    for task_id in queued[: count // 3]:
        server.start(task_id)

    for task_id in (slow, late):
        server.await_state(task_id, "ABORTED", 90)
        server.start(task_id)
    for task_id in (slow, late):
        server.await_state(task_id, "COMPLETED", 180)
    assert not [each for each in processes_with("600") if each.environ().get("KINGDOM_TASK_ID") == slow], "it works on"
    ip("link set line0 up")
    eventually(lambda: "runner0" in [each["name"] for each in server.get("/api/runners")["results"]], 90)
    for task_id in queued[count // 3 :]:
        server.start(task_id)
    eventually(lambda: not cluster.unsettled(), 600, 0.5)
    for task_id in (slow, late, *queued):
        cluster.insist("review", task_id=task_id, decision="ACCEPT")

    breaches, detail = cluster.breaches(600), server.detail(late)
    if [claim["attemptNo"] for claim in detail["claims"]] != [2]:
        breaches.append("the late result was taken")
    if ("output", "said") not in [(kind, text.split()[0]) for kind, text in server.transcript(late)]:
        breaches.append("a transcript did not reach the web")
    if [file["path"] for file in server.get(f"/api/tasks/{late}/diff")["files"]] != [late]:
        breaches.append("a diff did not reach the web")
    outcomes = Counter((task["landing"] or {}).get("state") for task in server.get("/api/snapshot")["tasks"])
    clones = {each.home.name: each.home / "clones" / server.territory_id for each in cluster.runners}
    made = {name: len(git(clone, "for-each-ref", "refs/heads/kingdom").splitlines()) for name, clone in clones.items()}
    print(f"Landings: {dict(outcomes)}. Branches by runner: {made}")
    return (
        breaches
        + ["not all landed"] * (outcomes != {"landed": count})
        + ["a runner did no work"] * (min(made.values()) < 3)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=300)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-m", __spec__.name, "--inside", *sys.argv[1:]])
    ip("link set lo up", "link add hub up type bridge", f"address add {HUB}/24 dev hub")
    with tempfile.TemporaryDirectory(prefix="kingdom-partition-") as name:
        Path(name).chmod(0o755)
        with Cluster(Path(name), lease=LEASE, host=HUB) as cluster:
            breaches = trial(cluster, options.tasks)
    print(*(f"BROKEN: {breach}" for breach in breaches) if breaches else ["Every promise held."], sep="\n")
    sys.exit(bool(breaches))


if __name__ == "__main__":
    main()
