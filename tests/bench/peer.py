"""Kingdom beside Paperclip, each with 10,000 tasks. Both run in a network namespace that has only loopback."""

import ctypes
import http.client
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import psycopg
from playwright.sync_api import sync_playwright

from tests.bench.interfaces import CLOCK_WORKER, seconds_to_a_task
from tests.bench.ledger import phrase
from tests.support.api import Server
from tests.support.machine import AS_STARTED, ROOT, clean_environment, eventually
from tests.support.repos import make_repo
from tests.support.services import NOBODY

STORED = 10_000
CLONE_NEWNET = 0x40000000
QUIET = {"DO_NOT_TRACK": "1", "AWS_EC2_METADATA_DISABLED": "true", "PAPERCLIP_TELEMETRY_DISABLED": "1"}
QUIET |= {"PAPERCLIP_UPDATE_CHECK": "0", "PAPERCLIP_ANNOUNCEMENTS_ENABLED": "false", "PAPERCLIP_NO_BROWSER": "1"}


class Product:
    headers = {}

    def __init__(self):
        self.times, self.line = defaultdict(list), http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def call(self, path, body=None, label=None):
        began = time.perf_counter()
        headers = {"Content-Type": "application/json", **self.headers}
        self.line.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers)
        with self.line.getresponse() as response:
            text = response.read()
        self.times[label].append((time.perf_counter() - began) * 1000)
        assert response.status < 300, text[:300]
        return json.loads(text)

    def answers(self):
        self.line.close()
        with suppress(OSError, AssertionError):
            return self.call("/api/health")

    def start(self, *arguments):
        began = time.perf_counter()
        self.process = subprocess.Popen(
            [*self.program, *arguments], stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL, **self.options
        )
        eventually(self.answers, 300)
        self.times["Start-up, ms"].append((time.perf_counter() - began) * 1000)

    def family(self):
        return [first := psutil.Process(self.process.pid), *first.children(recursive=True)]

    def stop(self):
        family = self.family()
        self.process.terminate()
        for process in psutil.wait_procs(family, 20)[1]:
            process.kill()


class Kingdom(Product):
    port, again = 8420, ["--no-browser"]

    def __init__(self, folder, env):
        super().__init__()
        self.folder, venv = folder, folder / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        installing = ["--python", venv / "bin/python", "install", "-qqq", "-c", ROOT / "constraints.txt", ROOT]
        subprocess.run([sys.executable, "-m", "pip", *installing], check=True, env=AS_STARTED)
        self.installed, self.server = venv, Server(folder / "kingdom", env, [venv / "bin/kingdom"])
        self.program, self.options = self.server.program, self.server.options

    def set_up(self):
        env = self.options["env"] | {"DJANGO_SETTINGS_MODULE": "kingdom_site.settings"}
        subprocess.run([sys.executable, "-m", "tests.bench.ledger", str(STORED)], env=env, cwd=ROOT, check=True)
        self.server.token, self.server.url = (
            self.server.cli("token", "create", "--role", "owner"),
            "http://127.0.0.1:8420",
        )
        self.headers = self.server.headers()
        self.start(*self.again)
        self.server.worker = self.server.get("/api/bindings")["results"][-1]["bindingId"]
        self.server.use(CLOCK_WORKER)
        self.revision = self.server.revision()
        files = {f"src/part{number // 20}/file{number}.py": phrase(50, 400) for number in range(200)}
        self.territory_id = self.server.territory("Repo", make_repo(self.folder / "repo", files))

    def create(self, label, **text):
        self.call("/api/commands/plan", text | {"territory_id": self.territory_id}, label)

    def list(self, label, view):
        cursor = random.randrange(self.revision * 9 // 10)
        assert len(self.call(f"/api/tasks?view={view}&cursor={cursor}", label=label)["results"]) == 100

    def launch(self):
        task_id, began = self.server.assigned(territory_id=self.territory_id), time.time()
        return float(self.server.attempt(task_id)["resultSummary"]) - began

    def link(self):
        return self.server.cli("login")


class Paperclip(Product):
    port, again = 3100, ["run"]

    def __init__(self, folder, installed):
        super().__init__()
        (home := folder / "paperclip").mkdir()
        os.chown(home, NOBODY["user"], NOBODY["group"])
        env = {"HOME": str(home), "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin", **QUIET}
        self.installed, self.mark = installed / "node_modules", home / "at"
        self.program, self.options = [self.installed / ".bin/paperclipai"], {"env": env, "cwd": home, **NOBODY}

    def set_up(self):
        self.start("onboard", "--yes", "--no-install-service")
        self.company = self.call("/api/companies", {"name": "Bench"})
        self.root = f"/api/companies/{self.company['id']}"
        for _ in range(100):
            self.create(None, title=phrase(2, 8), description=phrase(5, 80))
        with psycopg.connect("postgresql://paperclip:paperclip@127.0.0.1:54329/paperclip", autocommit=True) as db:
            db.execute(f"""INSERT INTO issues SELECT (jsonb_populate_record(issues, jsonb_build_object(
                'id', gen_random_uuid(), 'issue_number', issue_number + n * 100,
                'identifier', '{self.company["issuePrefix"]}-' || issue_number + n * 100))).*
                FROM issues, generate_series(1, {STORED // 100 - 1}) n""")
            db.execute(f"UPDATE companies SET issue_counter = {STORED}; ANALYZE")
        process = {"command": "sh", "args": ["-c", f"date +%s.%N > {self.mark}"], "cwd": str(self.mark.parent)}
        agent = {"name": "Clock", "role": "engineer", "adapterType": "process", "adapterConfig": process}
        self.agent = self.call(f"{self.root}/agents", agent)["id"]

    def create(self, label, **text):
        self.call(f"{self.root}/issues", text | {"status": "todo"}, label)

    def list(self, label, view):
        query = f"limit=100&offset={random.randrange(500)}" + "&view=compact" * (view == "compact")
        assert len(self.call(f"{self.root}/issues?{query}", label=label)) == 100

    def launch(self):
        self.mark.unlink(missing_ok=True)
        began = time.time()
        self.call(f"/api/agents/{self.agent}/heartbeat/invoke", {})
        return float(eventually(lambda: self.mark.exists() and self.mark.read_text())) - began

    def link(self):
        return f"http://127.0.0.1:3100/{self.company['issuePrefix']}/issues"


def measure(products, browser):
    for product in products:
        product.stop()
        product.times.clear()
    for last in (False, False, True):
        for product in products:
            product.start(*product.again)
            time.sleep(2)
            if not last:
                product.stop()
    time.sleep(10)
    for product in products:
        product.line.close()
        product.times["Idle memory, PSS MiB"] = [sum(each.memory_full_info().pss for each in product.family()) / 2**20]
        product.times["Install size, MiB"] = [int(subprocess.check_output(["du", "-sm", product.installed]).split()[0])]
    for number in range(60):
        for product in products:
            product.create("Create a task, ms", title=phrase(2, 8), description=phrase(5, 80))
            for view in ("compact", "whole"):
                product.list(f"A list of 100, {view}, ms", view)
            if number % 6 == 0:
                product.times["Start to the process running, ms"].append(product.launch() * 1000)
                time.sleep(1)
    for product in products * 9:
        with browser.new_context() as context:
            seconds = seconds_to_a_task(context.new_page(), product.link())
            product.times["First task in a cold browser, ms"].append(seconds * 1000)


def main(installed):
    with ExitStack() as stack:
        (folder := Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kingdom-peer-")))).chmod(0o755)
        products = [Kingdom(folder, clean_environment(folder)), Paperclip(folder, installed)]
        assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "a network namespace needs root"
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for product in products:
            stack.callback(product.stop)
            product.set_up()
        chromium = stack.enter_context(sync_playwright()).chromium
        measure(products, stack.enter_context(closing(chromium.launch(executable_path=shutil.which("chromium")))))
    print("\n| Median | Kingdom | Paperclip | Paperclip ÷ Kingdom |\n|---|---|---|---|")
    for label in filter(None, products[0].times):
        ours, theirs = (statistics.median(product.times[label]) for product in products)
        print(f"| {label} | {ours:,.1f} | {theirs:,.1f} | {theirs / ours:.1f} |")
