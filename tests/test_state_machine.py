"""Any order of commands and reports keeps the ledger's invariants. The rules are written out again here on purpose."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from governance.actions import reports
from governance.models import Event
from governance.rules.claims import Claimed, Failed, Interrupted
from governance.rules.states import Outcome
from tests.conftest import ON_POSTGRES
from tests.support.court import Court

LIVE = {"STARTING", "RUNNING", "PAUSED"}
COMMANDS = {
    "assign": {"CREATED": "ASSIGNED"},
    "start": {"ASSIGNED": "RUNNING", "RUNNING": "RUNNING"},
    "review:accept": {"REVIEW": "DONE"},
    "review:rework": {"REVIEW": "RUNNING"},
    "review:fail": {"REVIEW": "FAILED"},
    "task.reassign": {"ASSIGNED": "ASSIGNED", "RUNNING": "RUNNING"},
    "task.abandon": {"RUNNING": "FAILED"},
    "task.rerun": {"DONE": "DONE", "FAILED": "FAILED"},
}
ENDINGS = [*(Claimed(outcome, "so I say") for outcome in Outcome), Failed("crashed"), Interrupted("cut", "cut")]
picks = st.integers(0, 1000)


def test_any_order_of_commands_keeps_every_invariant(wipe):
    reached = Counter()

    class Ledger(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            wipe()
            self.court = Court().furnish()
            self.expected = {self.court.planned(): "CREATED", self.court.assigned(): "ASSIGNED"}
            self.executions, self.ended, self.checked = {}, {}, {}

        def pick_task(self, pick):
            return self.court.task(list(self.expected)[pick % len(self.expected)])

        def pick_execution(self, pick):
            execution_id = list(self.executions)[-1 - pick % min(3, len(self.executions))]
            task = self.court.detail(self.executions[execution_id])
            return task["task"], next(run for run in task["executions"] if run["executionId"] == execution_id)

        def send(self, task, word):
            task_id, before = task["taskId"], self.court.revision()
            busy = task["latestExecution"] and task["latestExecution"]["state"] in LIVE
            target = None if busy else COMMANDS[word].get(task["status"])
            name, _, decision = word.partition(":")
            reply = self.court.ask(
                name, task_id=task_id, **({"decision": decision, "reason": "why"} if decision else {})
            )
            assert reply["ok"] == bool(target) == (word in task["allowedActions"] + task["moreActions"])
            assert reply["revision"] == before + len(reply["emittedEvents"]) == self.court.revision()
            if target:
                reached[word] += 1
                self.expected[task_id] = target
                self.expected.setdefault(reply["task"]["taskId"], "ASSIGNED")
            if reply["execution"]:
                self.executions[reply["execution"]["executionId"]] = task_id

        @rule(pick=picks, word=st.sampled_from(list(COMMANDS)))
        def any_command(self, pick, word):
            self.send(self.pick_task(pick), word)

        @rule(pick=picks, choice=picks)
        def the_next_step(self, pick, choice):
            task = self.pick_task(pick)
            if offered := [word for word in task["allowedActions"] + task["moreActions"] if word in COMMANDS]:
                self.send(task, offered[choice % len(offered)])
            else:
                run = task["latestExecution"]
                self.court.take(run["executionId"])
                if run["state"] != "PAUSED":
                    self.court.report(run["executionId"])
                    self.expected[task["taskId"]] = "REVIEW"

        @precondition(lambda self: self.executions)
        @rule(pick=picks, verb=st.sampled_from(["pause", "resume", "abort"]))
        def control(self, pick, verb):
            task, run = self.pick_execution(pick)
            reply = self.court.ask(f"execution.{verb}", execution_id=run["executionId"])
            assert reply["ok"] == (run["state"] in LIVE and f"execution:{verb}" in task["allowedActions"])
            reached[verb] += reply["ok"]

        @precondition(lambda self: self.executions)
        @rule(pick=picks, step=st.sampled_from([reports.take, reports.stopped, reports.reclaim]))
        def runner_acts(self, pick, step):
            step(self.pick_execution(pick)[1]["executionId"], self.court.runner.id)

        @precondition(lambda self: self.executions)
        @rule(pick=picks, ending=st.sampled_from(ENDINGS))
        def worker_ends(self, pick, ending):
            task, run = self.pick_execution(pick)
            taken = Event.objects.filter(type="SESSION_RUNNING", target_id=run["executionId"]).exists()
            self.court.report(run["executionId"], ending)
            if taken and run["state"] in LIVE:
                self.expected[task["taskId"]] = {Claimed: "REVIEW", Failed: "FAILED"}.get(type(ending), "RUNNING")

        @invariant()
        def the_ledger_is_sound(self):
            snapshot = self.court.get("/api/snapshot")
            assert {task["taskId"]: task["status"] for task in snapshot["tasks"]} == self.expected
            assert Event.objects.count() == snapshot["revision"]
            assert self.court.get("/api/tasks?archived=any")["results"] == snapshot["tasks"]
            for task in snapshot["tasks"]:
                if self.checked.get(task["taskId"]) == task:
                    continue
                self.checked[task["taskId"]] = task
                detail = self.court.detail(task["taskId"])
                assert detail["task"] == task
                self.check(task["status"], detail["executions"], detail["claims"], detail["reviews"])

        def check(self, status, runs, claims, reviews):
            assert [run["attemptNo"] for run in runs] == list(range(1, len(runs) + 1))
            assert all(run["state"] not in LIVE for run in (runs[:-1] if status == "RUNNING" else runs))
            assert [said["attemptNo"] for said in claims] == [r["attemptNo"] for r in runs if r["state"] == "COMPLETED"]
            assert len(claims) - len(reviews) == (status == "REVIEW")
            accepted = [review["reviewedAttemptNo"] for review in reviews if review["decision"] == "ACCEPT"]
            assert accepted == ([claims[-1]["attemptNo"]] if status == "DONE" else [])
            for run in runs:
                if run["state"] not in LIVE:
                    assert self.ended.setdefault(run["executionId"], run) == run

    run_state_machine_as_test(Ledger, settings=settings(max_examples=8 if ON_POSTGRES else 30, stateful_step_count=40))
    assert {word for word, count in reached.items() if count} == {*COMMANDS, "pause", "resume", "abort"}
