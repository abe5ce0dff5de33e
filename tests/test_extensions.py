"""Extensions in their own processes: the manual's example, and some that misbehave."""

import os
import re
import signal

import pytest

from governance import extensions
from governance.actions import extensions as records
from governance.importers.intake import bring_in
from governance.rules.callers import COMMAND_LINE
from governance.rules.errors import Refusal
from stage.extensions.host import Host
from stage.extensions.service import Service
from tests.support.machine import ROOT, eventually, processes_with
from tests.support.originals import kingdom_db
from tests.support.repos import write

UNRULY = """
import os, signal, time
from governance.extensions import Extension, action

class Base(Extension):
    api_version, patience = 1, 1

class Throws(Base):
    slots = {"card": "{% no_such_tag %}"}
    def on_status_changed(self, *_):
        raise SystemExit("I give up")

class Hangs(Base):
    def poll(self):
        time.sleep(600)
    @action("CHANCELLOR")
    def freeze(self, task_id, payload):
        print("noise")
        os.kill(os.getpid(), signal.SIGKILL)

class Stubborn(Base):
    def poll(self):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        while True:
            pass

class Hoards(Base):
    def on_status_changed(self, task_id, *_):
        self.host.write(task_id, first="x" * 40_000)
        self.host.write(task_id, second="x" * 40_000)

class Future(Base):
    api_version = 2
"""


def install(folder, source, **classes):
    points = "".join(f"{name} = planted:{each}\n" for name, each in classes.items())
    metadata = {"METADATA": "Name: planted\nVersion: 1\n", "entry_points.txt": f"[kingdom.extensions]\n{points}"}
    write(folder, {"planted.py": source, **{f"planted-1.dist-info/{name}": text for name, text in metadata.items()}})
    return {"PYTHONPATH": str(folder)}


def faults(server):
    return {each["extensionId"]: " ".join(each["faults"].values()) for each in server.get("/api/extensions")["results"]}


def test_extensions_that_misbehave_harm_nothing_and_are_shown_as_such(make_server, tmp_path):
    causes = {
        "throws": "I give up",
        "hangs": "no answer in 1 seconds",
        "stubborn": "process hung",
        "hoards": "at most 64 KiB",
    }
    names = {name: name.title() for name in (*causes, "future", "missing")}
    server = make_server(install(tmp_path / "site", UNRULY, **names), founded=True)
    server.boot().furnish()
    for name in causes:
        server.do("extension.update", extension_id=name, enabled=True)
    for name in ("future", "missing"):
        assert server.ask("extension.update", extension_id=name, enabled=True)["errorCode"] == "EXTENSION_UNAVAILABLE"
    server.do("review", task_id=(task_id := server.in_review()), decision="ACCEPT")
    assert "gave no answer" in server.ask("extension.action", extension_id="hangs", action="freeze")["message"]

    causes |= {"future": "API version 2", "missing": "Missing"}
    eventually(lambda: all(cause in faults(server)[name] for name, cause in causes.items()))
    assert all(cause in server.signed_in_page("/settings/extensions") for cause in causes.values())
    assert all(words in server.signed_in_page("/") for words in ("Mend the gate", "throws: Broken"))
    assert list(server.detail(task_id)["integrations"]["hoards"]) == ["first"]
    server.stop(signal.SIGKILL)
    eventually(lambda: not any(processes_with(name) for name in causes))
    server.log.write_text("")  # where a hang was is logged


def test_the_manuals_example_works_and_stops_at_once_when_switched_off(make_server, tmp_path, word):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/extensions.md").read_text(), re.DOTALL)[1]
    server = make_server(install(tmp_path / "site", example, **{(name := f"bounces{word}"): "Bounces"}), founded=True)
    server.boot().furnish().do("extension.update", extension_id=name, enabled=True, settings={"limit": "1"})
    server.do("review", task_id=(task_id := server.in_review()), decision="REWORK", reason="Again")
    eventually(lambda: server.get("/api/snapshot")["extensions"][name] == {"total": 1})
    assert [tag["name"] for tag in server.task(task_id)["tags"]] == ["bouncing"]
    assert "Sent back 1" in server.signed_in_page("/")
    assert server.tool(f"{name}_count", task_id=task_id)["result"] == {"times": 1}
    forgive = {"extension_id": name, "action": "forgive", "task_id": task_id}
    assert (
        server.refusal("extension.action", token=server.token_for("CHANCELLOR"), **forgive) == "UNAUTHORIZED_PRINCIPAL"
    )
    server.do("extension.action", **forgive)

    server.do("extension.update", extension_id=name, enabled=False)
    assert server.refusal("extension.action", **forgive) == "EXTENSION_UNAVAILABLE"
    assert server.tool(f"{name}_count")["errorCode"] == "UNKNOWN_COMMAND"
    eventually(lambda: not processes_with(name), 5)
    assert server.detail(task_id)["integrations"] == {name: {"times": 0}}
    assert 'name="settings.limit" type="text" value="1"' in server.signed_in_page("/settings/extensions")


@pytest.fixture
def host(court):
    court.do("extension.update", extension_id="github", enabled=True)
    return Host(records.require("github"))


def test_every_rule_binds_an_extension(court, host):
    reviewed, made = court.in_review(), host.tasks.create(title="Mine", data={"n": 1})["taskId"]
    assert (host.tasks.linked(), [each["backlog"] for each in host.tasks.list(limit=1)]) == (
        {made: {"n": 1}},
        [False, True],
    )
    before = court.revision()
    for overstep in [
        lambda: host.tasks.set_status(reviewed, "done"),
        lambda: host.tasks.set_status(reviewed, "todo"),
        lambda: host.tasks.patch(reviewed, title="Rewritten"),
        lambda: host.tasks.create(title="Bold", permission="danger-full-access"),
        lambda: host.tasks.create(title="Half", data={"x": "x" * 70_000}),
        lambda: host.write(made, x=os),
        lambda: host.publish(x="\0"),
    ]:
        with pytest.raises(Refusal):
            overstep()
    assert court.revision() == before
    court.do("extension.update", extension_id="github", enabled=False)
    with pytest.raises(Refusal, match="switched off"):
        host.write(made, late=True)


def test_an_extension_hears_each_change_once_in_order_and_nothing_of_imported_history(court, host, tmp_path):
    heard = []

    class Listens(extensions.Extension):
        def on_status_changed(self, task_id, status, previous):
            heard.append((previous, status))

        def on_execution_ended(self, task_id, execution_id, state):
            heard.append(state)

        def on_task_deleted(self, task_id):
            heard.append("deleted")

    task_id = court.in_review()
    kingdom_db(tmp_path / "old.db")
    bring_in(COMMAND_LINE, tmp_path / "old.db")
    court.do("review", task_id=task_id, decision="ACCEPT")
    court.do("task.delete", task_id=task_id)
    for _ in range(2):  # as after a restart
        Service("github", Listens).catch_up()
    moves = [(None, "CREATED"), ("CREATED", "ASSIGNED"), ("ASSIGNED", "RUNNING"), ("RUNNING", "REVIEW")]
    assert heard == [*moves, "COMPLETED", ("REVIEW", "DONE"), "deleted"]
