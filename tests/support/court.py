import json

from django.test import Client
from django.test.client import ClientHandler
from django.urls import reverse
from huey.contrib.djhuey import HUEY

from governance.actions import kingdom, reports, tokens
from governance.actions.entry import Work
from governance.rules.callers import COMMAND_LINE
from governance.rules.claims import Claimed
from governance.rules.states import Outcome, Role
from governance.runtime.runner import CHORES, Runner
from tests.support.api import Api

CLAIMED = Claimed(Outcome.COMPLETED, "done")
_HANDLERS = {checks: ClientHandler(checks) for checks in (True, False)}


def visitor(**options):
    """A new client. It shares its middleware, whose start lists every static file."""
    client = Client(HTTP_HOST="localhost", **options)
    client.handler = _HANDLERS[options.get("enforce_csrf_checks", False)]
    return client


class Court(Api):
    """Kingdom in this process. Executions run only when a test runs them."""

    def __init__(self):
        kingdom.found("Test Kingdom", "tester")
        self.token = tokens.create(COMMAND_LINE, roles=[Role.OWNER]).secret
        self.runner = Runner()

    def request(self, method, path, body, headers):
        response = visitor().generic(method, path, body or "", "application/json", headers=headers)
        text = response.getvalue()
        return response.status_code, json.loads(text) if "json" in response["Content-Type"] else text

    def attempt(self, task_id):
        self.runner.run(self.start(task_id))
        return self.task(task_id)

    def do_chores(self):
        """All that the host has to do: examinations, reviews by agents and landings."""
        while due := [(work, subject_id) for work, chore in CHORES.items() for subject_id in chore.due()]:
            self.runner.do(*due[0])

    def work_off(self):
        """Take Huey's messages until none is left, as its consumer would."""
        while message := HUEY.pending_count() and HUEY.dequeue():
            if len(message.args) == 1:
                self.runner.run(*message.args)
            else:
                self.runner.do(Work(message.args[0]), message.args[1])

    def evidence(self, task_id):
        """Run the next attempt and its checks."""
        task = self.attempt(task_id)
        assert task["status"] == "REVIEW", task["latestExecution"]
        self.do_chores()
        return self.task(task_id)["latestClaim"]["evidence"]

    def taken(self, task_id):
        """Start an attempt and lease it, with no process behind it."""
        assert self.take(execution_id := self.start(task_id))
        return execution_id

    def take(self, execution_id, **options):
        self.runner.lease.refresh()
        return reports.take(execution_id, self.runner.id, **options)

    def report(self, execution_id, ending=CLAIMED):
        reports.finish(execution_id, self.runner.id, reports.Report(ending))

    def signed_in(self, **options):
        browser = visitor(**options)
        browser.get(reverse("sign-in", args=[tokens.issue_sign_in_link()]))
        return browser

    @property
    def cookie(self):
        return self.signed_in().cookies.output([], "", ";").strip()
