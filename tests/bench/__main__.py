"""Times each interface on real servers that hold ledgers of several sizes. The sizes take turns, round by round."""

import argparse
import gzip
import http.client
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.bench.ledger import WORDS, phrase
from tests.support import workers
from tests.support.api import Server
from tests.support.machine import ROOT, clean_environment, eventually
from tests.support.repos import make_repo

CLOCK_WORKER = ["sh", "-c", """date +%s.%N > at; printf '{"outcome": "COMPLETED", "summary": "%s"}' $(cat at)"""]
NOTE_ARRIVAL = """(title) => { window.arrival = new Promise((arrived) => {
    const look = () => document.getElementById("lane-todo").textContent.includes(title) && arrived(Date.now());
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
}); }"""


class Timed:
    """One server, called over one keep-alive connection."""

    def __init__(self, folder, env, size):
        self.server, self.times = Server(folder / f"kingdom-{size}", env), defaultdict(list)
        fill_env = self.server.options["env"] | {"DJANGO_SETTINGS_MODULE": "kingdom_site.settings"}
        subprocess.run([sys.executable, "-m", "tests.bench.ledger", str(size)], env=fill_env, cwd=ROOT, check=True)
        self.server.boot()
        self.connection = http.client.HTTPConnection(urlsplit(self.server.url).netloc, timeout=300)
        self.as_person = {"Cookie": self.server.cookie}
        tasks = json.loads(self.call("REST: first snapshot after a start", "/api/snapshot"))["tasks"]
        self.known = [task["taskId"] for task in tasks]
        self.in_review = [task["taskId"] for task in tasks if task["status"] == "REVIEW"]
        self.territory_id, self.worker = tasks[0]["territoryId"], tasks[1]["assignedBindingId"]
        self.server.worker = self.worker
        self.server.use(CLOCK_WORKER)
        files = {f"src/part{number // 20}/file{number}.py": phrase(50, 400) for number in range(200)}
        self.repo_id = self.server.territory("Repo", make_repo(folder / f"repo-{size}", files))

    def call(self, label, path, body=None):
        headers = self.server.headers() if path.startswith("/api") else self.as_person
        data = body and json.dumps(body).encode()
        began = time.perf_counter()
        self.connection.request("POST" if body else "GET", path, data, headers)
        with self.connection.getresponse() as response:
            text = response.read()
        self.times[label].append(time.perf_counter() - began)
        assert response.status == 200, (path, text[:300])
        return text

    def command(self, name, **body):
        return json.loads(self.call(f"REST: {name}", f"/api/commands/{name}", body))

    def round(self, number):
        planned = self.command("plan", title=phrase(2, 8), description=phrase(5, 80), territory_id=self.territory_id)
        self.call("REST: task detail", f"/api/tasks/{random.choice(self.known)}")
        revision = self.command("assign", task_id=planned["task"]["taskId"])["revision"]
        self.call("REST: 200 events", f"/api/events?since={revision - 200}")
        self.call("REST: idle poll", f"/api/events?since={revision}")
        self.call(
            "REST: list of 100",
            f"/api/tasks?cursor={random.randrange(revision - 1000) if len(self.known) > 100 else 0}",
        )
        self.call(
            "REST: search", f"/api/tasks?limit=20&q={random.choice(WORDS[:12])}+ref{random.randrange(1000, 9999)}"
        )
        if self.in_review:
            self.command("review", task_id=self.in_review.pop(), decision="ACCEPT")
        self.call("Page: home", "/")
        self.call("Page: task", f"/tasks/{random.choice(self.known)}")
        self.call("Page: log", "/log")
        if number % 6 == 0:
            self.call("REST: snapshot after a write", "/api/snapshot")
            self.call("Admin: task list", "/admin/governance/task/")
            self.launch("`start` to the worker running, new worktree")
            self.examine()
        if number % 15 == 0:
            self.call("Page: search", f"/?q=ref{random.randrange(1000, 9999)}")
            self.call("Page: insights", "/insights")
            began = time.perf_counter()
            self.server.cli("status")
            self.times["Command line: status"].append(time.perf_counter() - began)

    def launch(self, label):
        task_id = self.server.assigned(territory_id=self.repo_id)
        began = time.time()
        self.times[label].append(float(self.server.attempt(task_id)["resultSummary"]) - began)

    def examine(self):
        """By the log's own clock, so with no polling in it."""
        checks = [{"name": "instant", "command": "true"}]
        task_id = self.server.in_review(territory_id=self.repo_id, checks=checks)
        self.server.await_evidence(task_id)
        self.server.do("review", task_id=task_id, decision="ACCEPT", reason="It is a benchmark")
        eventually(lambda: self.server.task(task_id)["landing"]["state"] == "landed")
        at = {
            event["type"]: datetime.fromisoformat(event["createdAt"])
            for event in self.server.detail(task_id)["relatedEvents"]
        }
        self.times["Claim to verdict, with an instant check"].append(
            (at["EVIDENCE_RECORDED"] - at["WORKER_RESULT_SUBMITTED"]).total_seconds()
        )
        self.times["ACCEPT to landed"].append((at["LANDING_COMPLETED"] - at["TASK_ACCEPTED"]).total_seconds())
        self.call("Page: review desk", f"/tasks/{task_id}/review/1")
        self.call("Page: diff", f"/tasks/{task_id}/diff")

    def read_huge_work(self):
        script = (
            "for n in $(seq 10000); do echo x = $n > f$n.py; done; yes a line of a long log | head -c 100000000; echo"
        )
        self.server.use(workers.shell(script))
        task = self.server.task(self.server.in_review(territory_id=self.repo_id))
        self.connection.close()  # the server has dropped it by now, and the next call opens another
        for _ in range(5):
            self.call("Page: first part of a 10,000-file diff", f"/tasks/{task['taskId']}/diff")
            self.call(
                "Page: end of a 100 MB transcript", f"/executions/{task['latestExecution']['executionId']}/transcript"
            )

    def watch(self, browser):
        with browser.new_context() as context:
            page = context.new_page()
            link, began = self.server.cli("login"), time.perf_counter()
            page.goto(link, wait_until="commit")
            page.locator(".card").first.wait_for()
            self.times["Browser: first card, cold (one sample)"].append(time.perf_counter() - began)
            for number in range(15):
                page.evaluate(NOTE_ARRIVAL, title := f"watched {number}.")
                page.wait_for_timeout(300)
                began = time.time()
                self.server.planned(title, territory_id=self.territory_id)
                self.times["Browser: command sent to card shown"].append(page.evaluate("window.arrival") / 1000 - began)


def time_the_board(folder, env):
    print("\n| Mean, ms | Small | Large | Large ÷ small |\n|---|---|---|---|")
    for kind, sizes in {"schedules": (100, 10_000), "tree": (50, 1000)}.items():
        runs = []
        for size in sizes:
            home = {"KINGDOM_HOME": str(folder / f"{kind}-{size}"), "DJANGO_SETTINGS_MODULE": "kingdom_site.settings"}
            argv = [sys.executable, "-m", "tests.bench.board", kind, str(size)]
            runs.append(json.loads(subprocess.check_output(argv, env=env | home, cwd=ROOT)))
        for label, small in runs[0].items():
            large, label = runs[1][label], f"{label} ({sizes[0]:,} and {sizes[1]:,})"
            print(f"| {label} | {small * 1000:.2f} | {large * 1000:.2f} | {large / small:.2f} |")


def time_the_interfaces(options):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kingdom-bench-")))
        env, sites = clean_environment(folder) | {"KINGDOM_TRANSCRIPT_MB": "100"}, []
        for size in reversed(options.sizes):
            sites.insert(0, Timed(folder, env, size))
            stack.callback(sites[0].server.stop)
        for number in range(options.rounds):
            for site in sites:
                site.round(number)
        if chromium := shutil.which("chromium"):
            with (
                sync_playwright() as playwright,
                closing(playwright.chromium.launch(executable_path=chromium)) as browser,
            ):
                for site in sites:
                    site.watch(browser)
        time.sleep(options.idle)
        for site in sites:
            site.launch(f"`start` to the worker running, after {options.idle} s idle (one sample)")
        for site in sites:
            site.read_huge_work()
        sizes = [len(gzip.compress(site.server.signed_in_page("/").encode())) / 1000 for site in sites]

    print("| Median, ms |", " | ".join(f"{size:,} tasks" for size in options.sizes), "| Largest ÷ smallest |")
    print("|---" * (len(sites) + 2) + "|")
    for label in sites[0].times:
        medians = [statistics.median(site.times[label]) * 1000 for site in sites]
        print(f"| {label} |", " | ".join(f"{ms:,.1f}" for ms in medians), f"| {medians[-1] / medians[0]:.2f} |")
    print(
        "| Home page, compressed, kB |", " | ".join(f"{size:.1f}" for size in sizes), f"| {sizes[-1] / sizes[0]:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--idle", type=int, default=70, help="seconds of quiet before the last start")
    parser.add_argument("--only", choices=["interfaces", "board"])
    options = parser.parse_args()
    if options.only in (None, "interfaces"):
        time_the_interfaces(options)
    with tempfile.TemporaryDirectory(prefix="kingdom-bench-") as folder:
        env = clean_environment(Path(folder))
        if options.only in (None, "board"):
            time_the_board(Path(folder), env)


main()
