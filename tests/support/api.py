"""One way to talk to Kingdom, whether it is in this process or a real server."""

import http.client
import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from functools import cached_property
from urllib.parse import urlsplit

from tests.support import workers
from tests.support.machine import ROOT, eventually


class Api:
    token = None

    def headers(self, token=None):
        return {"Authorization": f"Bearer {token or self.token}", "X-Kingdom-Client": "tests"}

    def get(self, path):
        status, reply = self.request("GET", path, None, self.headers())
        assert status == 200, reply
        return reply

    def ask(self, name, /, token=None, **body):
        status, reply = self.request("POST", f"/api/commands/{name}", json.dumps(body), self.headers(token))
        assert (status == 200) == reply["ok"], reply
        assert status < 500, reply
        return reply

    def do(self, name, /, **body):
        reply = self.ask(name, **body)
        assert reply["ok"], reply
        return reply

    def refusal(self, name, /, **body):
        """The code with which a command is refused, after checking that it changed nothing."""
        before = self.revision()
        reply = self.ask(name, **body)
        assert not reply["ok"], reply
        assert self.revision() == before
        return reply["errorCode"]

    def tool(self, name, /, token=None, **arguments):
        return self.request("POST", f"/api/tools/{name}", json.dumps(arguments), self.headers(token))[1]

    def revision(self):
        return self.get("/api/events?limit=1")["revision"]

    def detail(self, task_id):
        return self.get(f"/api/tasks/{task_id}")

    def task(self, task_id):
        return self.detail(task_id)["task"]

    def seat(self, role, **fields):
        return self.do("binding.bind", role_type=role, **fields)["binding"]["bindingId"]

    def territory(self, name="North", path=None, **fields):
        reply = self.do("territory.create", name=name, workspace_path=path and str(path), **fields)
        return reply["territory"]["territoryId"]

    def furnish(self, command=None, path=None, **territory):
        """One seat of each role, and one territory."""
        self.chancellor, self.supervisor = self.seat("CHANCELLOR"), self.seat("SUPERVISOR")
        self.worker = self.seat("WORKER", command=command or workers.shell())
        self.territory_id = self.territory(path=path, **territory)
        return self

    def use(self, command, **fields):
        self.do("binding.update", binding_id=self.worker, command=command, **fields)

    def token_for(self, *roles, **fields):
        return self.do("token.create", roles=roles, **fields)["token"]

    def planned(self, title="Mend the gate", **fields):
        return self.do("plan", title=title, **fields)["task"]["taskId"]

    def assigned(self, title="Mend the gate", worker=None, **fields):
        task_id = self.planned(title, **fields)
        self.do("assign", task_id=task_id, worker_binding_id=worker)
        return task_id

    def start(self, task_id):
        return self.do("start", task_id=task_id)["execution"]["executionId"]

    def in_review(self, title="Mend the gate", **fields):
        task = self.attempt(self.assigned(title, **fields))
        assert task["status"] == "REVIEW", task["latestExecution"]
        return task["taskId"]

    def transcript(self, task_id):
        """All of the latest attempt's, as (kind, text)."""
        path, after, entries = (
            f"/api/executions/{self.task(task_id)['latestExecution']['executionId']}/transcript",
            0,
            [],
        )
        while (page := self.get(f"{path}?after={after}"))["entries"]:
            entries, after = entries + [(entry["kind"], entry["text"]) for entry in page["entries"]], page["last"]
        return entries

    def confirm(self, task_id, digest=None):
        """As a person in a browser."""
        body = {"task_id": task_id, "digest": digest or self.detail(task_id)["permission"]["digest"]}
        headers = {"Cookie": self.cookie, "X-Kingdom-Client": "tests"}
        return self.request("POST", "/api/commands/permission.confirm", json.dumps(body), headers)[1]

    def await_evidence(self, task_id):
        return eventually(
            lambda: (seen := self.task(task_id)["latestClaim"]["evidence"])["verdict"] != "pending" and seen
        )

    def await_state(self, task_id, state, seconds=30):
        return eventually(lambda: (run := self.task(task_id)["latestExecution"])["state"] == state and run, seconds)


class Server(Api):
    """A real `kingdom serve`, on a free port."""

    def __init__(self, home, env, program=(sys.executable, str(ROOT / "manage.py"))):
        self.home, self.program, self.process = home, program, None
        self.options = {"env": {**env, "KINGDOM_HOME": str(home)}, "cwd": home.parent, "text": True}
        self.log = home.parent / f"{home.name}.log"

    def run(self, *args, env=(), **more):
        options = self.options | {"env": self.options["env"] | dict(env)} | more
        return subprocess.run([*self.program, *map(str, args)], capture_output=True, timeout=120, **options)

    def cli(self, *args):
        done = self.run(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def boot(self, *args):
        port = str(urlsplit(self.url).port) if self.process else "0"
        with self.log.open("a") as log:
            argv = [*self.program, "serve", "--port", port, *args]
            self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=log, **self.options)
        with self.process.stdout as greeting:
            link = re.search(r"(https?://\S+)/login/\S+", greeting.readline() + greeting.readline())
        assert link, self.log.read_text()
        self.link, self.url = link[0], (self.home / "server").read_text().split()[0]
        self.token = self.token or self.cli("token", "create", "--role", "owner")
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(number)
            self.process.wait(30)

    def request(self, method, path, body, headers):
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            text = response.read()
        return response.status, json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    def attempt(self, task_id):
        return self.ask("start", task_id=task_id, wait=True)["task"]

    @cached_property
    def cookie(self):
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as connection:
            connection.request("GET", urlsplit(self.cli("login")).path)
            return "; ".join(line.partition(";")[0] for line in connection.getresponse().headers.get_all("Set-Cookie"))

    def signed_in_page(self, path):
        return self.request("GET", path, None, {"Cookie": self.cookie})[1].decode()
