"""Mixed load from 32 clients while things are killed, frozen, restarted and filled. It needs root, for a small disk.

The seed fixes the order of the faults and each client's choices. It cannot fix their timing.
"""

import argparse
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.faults.cluster import Cluster
from tests.support import workers
from tests.support.machine import eventually, processes_with
from tests.support.repos import write

CLIENTS, LEASE = 32, 4
# Python that each Kingdom process runs first, to show that the trial can fail.
GUARDS = {
    "reclaim": "from governance.actions import reports; reports.reclaim = lambda *_: None",
    "idempotency": "from governance.actions import repeats; repeats.KEPT_FOR *= 0",
}
WITHOUT = """import django
set_up = django.setup
def setup(*args, **named):
    set_up(*args, **named)
    {}
django.setup = setup
"""


class Storm:
    def __init__(self, cluster, seed):
        self.cluster, self.seed, self.calm = cluster, seed, threading.Event()
        self.rng, self.tally, self.frozen = random.Random(seed), Counter(), {}

    def client(self, number):
        rng, cluster = random.Random(f"{self.seed} {number}"), self.cluster
        while not self.calm.wait(rng.uniform(0, 2)):
            title = f"Task {number} {rng.getrandbits(64):x}"
            task = cluster.insist("plan", title=title, territory_id=rng.choice(self.territories))["task"]
            while task["allowedActions"] and not self.calm.wait(rng.uniform(0.2, 1.5)):
                name, body = self.choose(rng, task)
                answered = name and cluster.insist(name, **body)["task"]
                task = answered or cluster.read(f"/api/tasks/{task['taskId']}")["task"]

    def choose(self, rng, task):
        on_task, actions, luck = {"task_id": task["taskId"]}, task["allowedActions"], rng.random()
        if "execution:abort" in actions:
            on_run = {"execution_id": task["latestExecution"]["executionId"]}
            if "execution:resume" in actions and luck < 0.7:
                return "execution.resume", on_run
            return ("execution.abort" if luck < 0.01 else "execution.pause" if luck < 0.03 else None), on_run
        if luck < 0.2:
            return None, {}
        if "review:accept" in actions:
            return "review", on_task | {
                "decision": rng.choice(["ACCEPT"] * 4 + ["REWORK", "FAIL"]),
                "reason": "So be it",
            }
        return actions[0], on_task

    def consumers(self):
        found = [runner.process.pid for runner in self.cluster.runners]
        with suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(self.cluster.server.process.pid).children()]
        return found

    def kill_the_web_process(self):
        self.cluster.server.stop(signal.SIGKILL)

    def kill_a_consumer(self):
        with suppress(ProcessLookupError):
            os.kill(self.rng.choice(self.consumers()), signal.SIGKILL)

    def kill_a_worker(self):
        found = []
        with suppress(AssertionError):
            found = eventually(lambda: processes_with(self.cluster.word), 1, 0.1)
        with suppress(psutil.Error):
            return found and self.rng.choice(found).kill()
        return []

    def freeze_a_runner_past_its_lease(self):
        runner = self.rng.choice(self.cluster.runners).process
        runner.send_signal(signal.SIGSTOP)
        self.frozen[runner] = thaw = threading.Timer(LEASE * 2, runner.send_signal, [signal.SIGCONT])
        thaw.start()

    def drop_the_queues_messages(self):
        if self.cluster.redis:
            return self.cluster.redis.forget()
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.cluster.server.home / "queue.sqlite3")) as db, db:
            db.execute("DELETE FROM task")
        return None

    def restart_postgresql(self):
        self.cluster.postgres.kill()

    def restart_redis(self):
        self.cluster.redis.kill()

    def fill_the_disk(self):
        with (ballast := self.cluster.disk / "ballast").open("wb", buffering=0) as file:
            free = os.statvfs(ballast)
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, max(1, free.f_bavail * free.f_frsize - (1 << 20)))
            deadline = time.monotonic() + 1
            while time.monotonic() < deadline:
                with suppress(OSError):
                    os.pwrite(file.fileno(), bytes(4096), os.fstat(file.fileno()).st_size)
        ballast.unlink()

    def mend(self):
        """What a service manager would do."""
        cluster = self.cluster
        for service in filter(None, (cluster.postgres, cluster.redis)):
            service.await_ready()
        if cluster.server.process.poll() is not None:
            cluster.server.boot()
        for runner in cluster.runners:
            if runner.process.poll() is not None:
                runner.start()

    def blow(self, faults, pause):
        cluster = self.cluster
        script = (
            f"{workers.lingering(cluster.word)}; sleep 0.$((RANDOM % 9)); echo $KINGDOM_ATTEMPT >> $KINGDOM_TASK_ID"
        )
        cluster.server.boot().furnish(cluster.witness.worker(cluster.word, script), remote=str(cluster.remote))
        checked = cluster.server.territory(
            "Checked", remote=str(cluster.remote), checks=[{"name": "a", "command": "true"}]
        )
        self.territories = [cluster.server.territory_id, checked, cluster.server.territory("Scratch")]
        for name in ("one", "two"):
            cluster.add_runner(name)
        kinds = {self.kill_a_worker: 10, self.drop_the_queues_messages: 8, self.kill_a_consumer: 3}
        kinds |= dict.fromkeys([self.kill_the_web_process, self.freeze_a_runner_past_its_lease, self.fill_the_disk], 1)
        kinds |= {self.restart_postgresql: 1, self.restart_redis: 2} if cluster.postgres else {}
        plan = [*kinds, *self.rng.choices([*kinds], [*kinds.values()], k=max(0, faults - len(kinds)))]
        self.rng.shuffle(plan)
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.client, number) for number in range(CLIENTS)]
            try:
                time.sleep(3)
                while plan:
                    time.sleep(self.rng.uniform(0, 2 * pause))
                    if (fault := plan.pop())() == []:  # there was nothing to hit, so it comes again
                        plan.insert(0, fault)
                    else:
                        self.tally[fault.__name__.replace("_", " ")] += 1
                    self.mend()
                    print(f"{len(plan)} faults to go ", end="\r", file=sys.stderr)
            finally:
                self.calm.set()
                for thaw in self.frozen.values():
                    thaw.join()
                self.mend()
            for client in clients:
                client.result()
        for run in cluster.read("/api/snapshot")["liveExecutions"]:
            cluster.insist("execution.resume", execution_id=run["executionId"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=0.2, help="mean seconds between faults")
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--without", choices=GUARDS, help="a guard to remove")
    parser.add_argument("--patience", type=int, default=120, help="seconds for things to settle")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kingdom-storm-") as name:
        (folder := Path(name)).chmod(0o755)
        (disk := folder / "disk").mkdir()
        write(folder, {"without/sitecustomize.py": WITHOUT.format(GUARDS.get(options.without))})
        env = {"PYTHONPATH": str(folder / "without")} if options.without else {}
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g,mode=755", "none", disk], check=True)
        try:
            with Cluster(folder, postgres=options.database == "postgres", lease=LEASE, disk=disk, env=env) as cluster:
                (storm := Storm(cluster, options.seed)).blow(options.faults, options.pause)
                breaches = cluster.breaches(options.patience)
                statuses = Counter(task["status"] for task in cluster.read("/api/snapshot")["tasks"])
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
        errors = Counter(
            line[:160] for log in folder.glob("*.log") for line in log.read_text().splitlines() if "Error:" in line[:60]
        )
    print(f"Faults: {storm.tally.total()} {dict(storm.tally)}")
    print(f"Attempts run: {len(cluster.witness.seen)}. Events acknowledged: {len(cluster.acknowledged)}.")
    print(f"Tasks: {dict(statuses)}")
    print(*(f"Logged {count} times: {line}" for line, count in errors.most_common(8)), sep="\n")
    print(*(f"BROKEN: {breach}" for breach in breaches) if breaches else ["Every promise held."], sep="\n")
    sys.exit(bool(breaches))


if __name__ == "__main__":
    main()
