"""Times each interface on real servers that hold ledgers of several sizes. The sizes take turns, round by round."""

import gzip
import http.client
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import psutil
from playwright.sync_api import sync_playwright

from tests.bench.ledger import WORDS, phrase
from tests.support import workers
from tests.support.api import Server
from tests.support.machine import ROOT, clean_environment, eventually
from tests.support.repos import git, make_repo

CLOCK_WORKER = ["sh", "-c", """date +%s.%N > at; printf '{"outcome": "COMPLETED", "summary": "%s"}' $(cat at)"""]
NOTE_ARRIVAL = """(title) => { window.arrival = new Promise((arrived) => {
    const look = () => document.getElementById("lane-todo").textContent.includes(title) && arrived(Date.now());
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
}); }"""
NOTE_FIRST_TASK = """window.shown = new Promise((shown) => {
    const afterTheFrame = () => setTimeout(() => shown(performance.now()));
    const look = () => (/ref\\d+/.test(document.body?.textContent) ? afterTheFrame() : requestAnimationFrame(look));
    requestAnimationFrame(look);
})"""
WITH_YARDSTICKS = (sys.executable, str(ROOT / "tests/bench/bare.py"))
PLAIN_SANDBOX = ("bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
MCP = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def seconds_to_a_task(page, link):
    """From the start of the navigation to the end of the first frame with a task's title, by the page's own clock."""
    page.add_init_script(NOTE_FIRST_TASK)
    page.goto(link, wait_until="commit")
    time.sleep(0.5)  # asking at once would take the page's thread
    return page.evaluate("window.shown") / 1000


class Timed:
    """One server, called over one keep-alive connection."""

    def __init__(self, folder, env, size):
        self.server, self.times = Server(folder / f"kingdom-{size}", env, WITH_YARDSTICKS), defaultdict(list)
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
        self.repo = make_repo(folder / f"repo-{size}", files)
        self.repo_id = self.server.territory("Repo", self.repo)

    def call(self, label, path, body=None):
        headers = self.server.headers() | MCP if path.startswith(("/api", "/mcp")) else self.as_person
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

    def tool(self, name, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        assert b'"ok":true' in self.call(f"MCP: {name}", "/mcp", call)

    def quick_calls(self):
        """In a new order each time, since a call is slower after a rest or after a heavy one."""
        revision = json.loads(self.call(None, "/api/events?limit=1"))["revision"]
        text = {"title": phrase(2, 8), "description": phrase(5, 80), "territory_id": self.territory_id}
        task_id = json.loads(self.call(None, "/api/commands/plan", text))["task"]["taskId"]
        anywhere = f"cursor={random.randrange(revision * 9 // 10) if len(self.known) > 100 else 0}"
        words = f"{random.choice(WORDS[:12])}+ref{random.randrange(1000, 9999)}"
        calls = [
            partial(self.call, "Yardstick: a bare view that reads a row", "/api/bare"),
            partial(self.call, "Yardstick: a bare view that commits a row", "/api/bare", {"a": 1}),
            partial(self.command, "plan", **text),
            partial(self.command, "assign", task_id=task_id),
            partial(self.call, "REST: task detail", f"/api/tasks/{random.choice(self.known)}"),
            partial(self.call, "REST: 200 events", f"/api/events?since={revision - 200}"),
            partial(self.call, "REST: idle poll", f"/api/events?since={revision + 10}"),
            partial(self.call, "REST: compact list of 100", f"/api/tasks?view=compact&{anywhere}"),
            partial(self.call, "REST: first 100 whole tasks, polled", "/api/tasks"),
            partial(self.call, "REST: search", f"/api/tasks?view=compact&limit=20&q={words}"),
            partial(self.tool, "kingdom_plan_task", title=phrase(2, 8), territory_id=self.territory_id),
            partial(self.tool, "task_board_list"),
        ]
        if self.in_review:
            calls.append(partial(self.command, "review", task_id=self.in_review.pop(), decision="ACCEPT"))
        for call in random.sample(calls, len(calls)):
            call()

    def round(self, number):
        self.quick_calls()
        self.call("Page: home", "/")
        self.call("Page: task", f"/tasks/{random.choice(self.known)}")
        self.call("Page: log", "/log")
        self.call("Page: search", f"/?q=ref{random.randrange(1000, 9999)}")
        self.call("Page: insights", "/insights")
        if number % 6 == 0:
            text = self.call("REST: snapshot after a write", "/api/snapshot")
            if number % 30 == 0:
                data, began = orjson.loads(text), time.perf_counter()
                json.dumps(data)
                self.times["Yardstick: `json.dumps` of the snapshot"].append(time.perf_counter() - began)
            for name in ("task", "execution", "event"):
                self.call(f"Admin: {name} list", f"/admin/governance/{name}/")
            self.launch("`start` to the worker running, new worktree")
            self.add_a_plain_worktree()
            self.examine()
        if number % 15 == 0:
            for words in (["status"], ["list"], ["show", random.choice(self.known)]):
                began = time.perf_counter()
                subprocess.run(
                    [sys.executable, ROOT / "manage.py", *words],
                    stdout=subprocess.DEVNULL,
                    check=True,
                    **self.server.options,
                )
                self.times[f"Command line: {words[0]}"].append(time.perf_counter() - began)

    def launch(self, label):
        task_id = self.server.assigned(territory_id=self.repo_id)
        began = time.time()
        self.times[label].append(float(self.server.attempt(task_id)["resultSummary"]) - began)

    def add_a_plain_worktree(self):
        name, began = uuid.uuid4().hex, time.perf_counter()
        git(self.repo, "worktree", "add", "--quiet", "-b", name, self.repo.with_name(name))
        subprocess.run([*PLAIN_SANDBOX, "true"], check=True)
        self.times["Yardstick: plain `git worktree add`, then `bwrap true`"].append(time.perf_counter() - began)

    def examined(self, territory_id):
        """A task, and the time of each of its events. That is the log's own clock, so there is no polling in it."""
        task_id = self.server.in_review(territory_id=territory_id, checks=[{"name": "instant", "command": "true"}])
        self.server.await_evidence(task_id)
        if territory_id == self.repo_id:  # elsewhere the branch stays, so that its checks are known
            self.server.do("review", task_id=task_id, decision="ACCEPT", reason="It is a benchmark")
            eventually(lambda: self.server.task(task_id)["landing"]["state"] == "landed")
        events = self.server.detail(task_id)["relatedEvents"]
        return task_id, {event["type"]: datetime.fromisoformat(event["createdAt"]).timestamp() for event in events}

    def examine(self):
        task_id, at = self.examined(self.repo_id)
        self.times["Claim to verdict, with an instant check"].append(
            at["EVIDENCE_RECORDED"] - at["WORKER_RESULT_SUBMITTED"]
        )
        self.times["ACCEPT to landed"].append(at["LANDING_COMPLETED"] - at["TASK_ACCEPTED"])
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

    def processes(self):
        return [web := psutil.Process(self.server.process.pid), *web.children()]

    def peak_megabytes(self):
        peaks = [
            re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{each.pid}/status").read_text()) for each in self.processes()
        ]
        return sum(int(peak[1]) for peak in peaks) / 1024

    def seconds_of_cpu(self):
        return sum(sum(each.cpu_times()[:2]) for each in self.processes())

    def examine_a_large_repository(self):
        """The first claim on a commit also has that commit checked, so it is timed apart."""
        files = {f"part{number // 100}/file{number}.py": phrase(20, 200) for number in range(20_000)}
        repo = make_repo(self.server.home.with_name("large"), files)
        territory_id, found = self.server.territory("Large", repo), defaultdict(list)
        self.server.use(CLOCK_WORKER)
        for number in range(4):
            began = time.perf_counter()
            git(repo, "worktree", "add", "--quiet", "--detach", repo.with_name(f"plain-{number}"))
            found["plain `git worktree add`"].append(time.perf_counter() - began)
            at = self.examined(territory_id)[1]
            found["claim to verdict" if number else "the first claim to its verdict"].append(
                at["EVIDENCE_RECORDED"] - at["WORKER_RESULT_SUBMITTED"]
            )
            time.sleep(2)  # while its checkouts are deleted
        return {label: statistics.median(times) for label, times in found.items()}

    def watch(self, browser):
        with browser.new_context() as context:
            page = context.new_page()
            seconds = seconds_to_a_task(page, self.server.cli("login"))
            self.times["Browser: first card, cold (one sample)"].append(seconds)
            for number in range(15):
                page.evaluate(NOTE_ARRIVAL, title := f"watched {number}.")
                page.wait_for_timeout(300)
                began = time.time()
                self.server.planned(title, territory_id=self.territory_id)
                self.times["Browser: command sent to card shown"].append(page.evaluate("window.arrival") / 1000 - began)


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
        with (
            sync_playwright() as playwright,
            closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
        ):
            for site in sites:
                site.watch(browser)
            context = browser.new_context()
            for number in range(10):
                (tab := context.new_page()).goto(sites[-1].server.url if number else sites[-1].server.cli("login"))
            tab.wait_for_timeout(5000)
            before = sites[-1].seconds_of_cpu()
            tab.wait_for_timeout(options.idle * 1000)
            idle = (sites[-1].seconds_of_cpu() - before) / options.idle
        peaks = [site.peak_megabytes() for site in sites]
        for site in sites:
            site.launch(f"`start` to the worker running, after {options.idle} s idle (one sample)")
        for site in sites:
            site.read_huge_work()
        large = sites[0].examine_a_large_repository()
        sizes = [len(gzip.compress(site.server.signed_in_page("/").encode())) / 1000 for site in sites]

    print("| Median, ms |", " | ".join(f"{size:,} tasks" for size in options.sizes), "| Largest ÷ smallest |")
    print("|---" * (len(sites) + 2) + "|")
    for label in sorted(filter(None, sites[0].times)):
        medians = [statistics.median(site.times[label]) * 1000 for site in sites]
        print(f"| {label} |", " | ".join(f"{ms:,.1f}" for ms in medians), f"| {medians[-1] / medians[0]:.2f} |")
    print(
        "| Home page, compressed, kB |", " | ".join(f"{size:.1f}" for size in sizes), f"| {sizes[-1] / sizes[0]:.2f} |"
    )

    print("| Peak memory, MiB |", " | ".join(f"{peak:.0f}" for peak in peaks), f"| {peaks[-1] / peaks[0]:.2f} |")
    print(f"\nIdle, with ten tabs open: {idle:.2%} of a core.")
    print("At 20,000 files:", "; ".join(f"{label} {seconds:.2f} s" for label, seconds in large.items()))
