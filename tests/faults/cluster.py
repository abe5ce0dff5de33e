"""An installation for the trials: its services, a web server, runners with homes of their own, and a git remote."""

import http.client
import json
import socketserver
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import ExitStack, suppress

from tests.support import workers
from tests.support.api import Server
from tests.support.machine import ROOT, clean_environment, eventually, processes_with
from tests.support.repos import git, make_repo
from tests.support.services import Postgres, Redis

KINGDOM = [sys.executable, str(ROOT / "manage.py")]


class Witness(socketserver.ThreadingTCPServer):
    """Each worker that starts says here which attempt it is. It is outside all that the faults reach."""

    daemon_threads, request_queue_size = True, 500

    def __init__(self, host):
        self.seen = seen = []

        class Hear(socketserver.StreamRequestHandler):
            def handle(self):
                seen.append(self.rfile.readline().decode().strip())

        super().__init__((host, 0), Hear)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def worker(self, word, script):
        host, port = self.server_address
        hello = f'echo "$KINGDOM_TASK_ID $KINGDOM_ATTEMPT" > /dev/tcp/{host}/{port}'
        return ["bash", "-c", f"{hello}\n{script}\n{workers.claim_line()}", word]


class RunnerProcess:
    def __init__(self, home, env, log, before=()):
        self.argv, self.env, self.log, self.home = (
            [*before, *KINGDOM, "runner"],
            env | {"KINGDOM_HOME": str(home)},
            log,
            home,
        )
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.argv, env=self.env, stdout=log, stderr=log)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


class Cluster(ExitStack):
    def __init__(self, folder, *, postgres=True, lease=30, slots=2, host="127.0.0.1", disk=None, env=()):
        super().__init__()
        self.folder, self.disk, self.word, self.runners = folder, disk or folder, uuid.uuid4().hex, []
        self.env = clean_environment(folder) | {"KINGDOM_LEASE_SECONDS": str(lease), "KINGDOM_CONCURRENCY": str(slots)}
        self.env |= dict(env)
        self.postgres = self.redis = None
        if postgres:
            self.postgres = self.enter_context(Postgres(self.disk / "postgres", durable=True, host=host))
            self.redis = self.enter_context(Redis(host))
            self.env |= {"KINGDOM_DATABASE_URL": self.postgres.database(), "KINGDOM_QUEUE_URL": self.redis.url}
        self.witness = self.enter_context(Witness(host))
        self.remote = folder / "remote.git"
        git(folder, "clone", "--quiet", "--bare", make_repo(folder / "origin"), self.remote)
        self.server = Server(self.disk / "web", self.env)
        self.server.log = folder / "web.log"
        self.server.cli("init")
        self.callback(self.server.stop)
        self.acknowledged = []

    def add_runner(self, name, before=()):
        """On SQLite every runner has the server's home."""
        home, env = self.disk / name if self.postgres else self.server.home, self.env | {"KINGDOM_RUNNER_NAME": name}
        self.runners.append(runner := RunnerProcess(home, env, self.folder / f"{name}.log", before))
        self.callback(runner.stop)
        return runner

    def insist(self, name, /, **body):
        """Send a command until Kingdom answers it, as a careful client would. Some answers are taken as lost."""
        headers = self.server.headers() | {"Idempotency-Key": uuid.uuid4().hex}
        reply = self._until_answered("POST", f"/api/commands/{name}", json.dumps(body), headers)
        if reply["ok"] and headers["Idempotency-Key"].startswith("0"):
            reply = self._until_answered("POST", f"/api/commands/{name}", json.dumps(body), headers)
        self.acknowledged += [(event["seq"], event["eventId"]) for event in reply["emittedEvents"]]
        return reply

    def read(self, path):
        return self._until_answered("GET", path, None, self.server.headers())

    def _until_answered(self, *request):
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            with suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
                status, reply = self.server.request(*request)
                assert status != 500, (request[:3], reply)
                if status != 503:
                    return reply
            time.sleep(0.3)
        raise TimeoutError(request[1])

    def events(self):
        found = []
        while page := self.read(f"/api/events?limit=1000&since={len(found) and found[-1]['seq']}")["events"]:
            found += page
        return found

    def unsettled(self):
        snapshot = self.read("/api/snapshot")
        checking = [
            each
            for each in snapshot["tasks"]
            if each["latestClaim"] and each["latestClaim"]["evidence"]["verdict"] == "pending"
        ]
        landing = [each for each in snapshot["tasks"] if each["landing"] and each["landing"]["state"] == "pending"]
        return [each["taskId"] for each in (*snapshot["liveExecutions"], *checking, *landing)]

    def breaches(self, patience):
        """Each promise that is broken, once things have had time to settle."""
        with suppress(AssertionError):
            eventually(lambda: not self.unsettled(), patience, 0.5)
        with suppress(AssertionError):
            eventually(lambda: not processes_with(self.word), 10, 0.5)
        stuck, events, tasks = self.unsettled(), self.events(), self.read("/api/snapshot")["tasks"]
        accepted = {event["targetId"] for event in events if event["type"] == "TASK_ACCEPTED"}
        on_the_branch = set(git(self.remote, "rev-list", "main").split())
        kept = set(git(self.remote, "rev-list", "--all").split())
        commits = [(task, task["latestClaim"]["commit"]) for task in tasks if task["latestClaim"] and task["branch"]]
        verified = self.server.run("verify")
        found = {
            "acknowledged events are lost": set(self.acknowledged)
            - {(each["seq"], each["eventId"]) for each in events},
            "commands took effect twice": _repeated(task["title"] for task in tasks),
            "the log has gaps": [each["seq"] for number, each in enumerate(events, 1) if each["seq"] != number],
            "attempts ran twice": _repeated(filter(None, self.witness.seen)),
            "processes are left": processes_with(self.word),
            "tasks are stuck live or pending": stuck,
            "tasks are DONE with no ACCEPT": {task["taskId"] for task in tasks if task["status"] == "DONE"} - accepted,
            "claimed commits are not on the remote": [commit for _, commit in commits if commit not in kept],
            "landed work is not on the branch": [
                commit
                for task, commit in commits
                if (task["landing"] or {}).get("state") == "landed" and commit not in on_the_branch
            ],
            "`kingdom verify` fails": [verified.stdout + verified.stderr] * bool(verified.returncode),
        }
        return [f"{promise}: {len(cases)}, such as {next(iter(cases))}" for promise, cases in found.items() if cases]


def _repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]
