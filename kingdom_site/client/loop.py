"""The daily loop from a terminal. Each command returns what `--json` prints, and draws it otherwise."""

import time
from argparse import Namespace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from kingdom_site.client import screen
from kingdom_site.client.connection import Connection, Exit, Json, Stop

FOLLOW_SECONDS = 0.3

Rows = list[Json]


class Loop:
    def __init__(self, options: Namespace) -> None:
        self._options, self._kingdom, self._draws = options, Connection(options.url), not options.json
        self.status = 0

    def _task_id(self, start: str | None) -> str | None:
        if start is None:
            return None
        found = self._kingdom.get("tasks", id_prefix=start.strip() or "?", archived="any", limit=6)["results"]
        ids = [task["taskId"] for task in found]
        if start in ids or len(ids) == 1:
            return start if start in ids else str(ids[0])
        if ids:
            raise Stop(Exit.REFUSED, "TASK_AMBIGUOUS", f"Several ids begin with {start}: {', '.join(ids)}.")
        raise Stop(Exit.REFUSED, "TASK_NOT_FOUND", f"No task's id begins with {start}.")

    def _named(self, name: str | None, path: str, id_key: str, name_key: str) -> str | None:
        if name is None:
            return None
        rows = [row for row in self._kingdom.get(path)["results"] if row.get("roleType", "WORKER") == "WORKER"]
        found = [row for row in rows if row[name_key].casefold() == name.casefold()]
        if len(found := found or [row for row in rows if row[id_key].startswith(name)]) != 1:
            choices = ", ".join(f"{row[name_key]} ({screen.short(row[id_key])})" for row in rows)
            raise Stop(Exit.REFUSED, "INVALID_INPUT", f"{name} must name just one of: {choices}.")
        return str(found[0][id_key])

    def _territory(self) -> str | None:
        return self._named(self._options.territory, "territories", "territoryId", "name")

    def _territory_here(self) -> str | None:
        """The innermost whose folder holds the current one, unless two share that folder."""
        rows = [] if self._kingdom.is_elsewhere else self._kingdom.get("territories")["results"]
        for folder in (here := Path.cwd(), *here.parents):
            if found := [row for row in rows if (row["workspacePath"], row["status"]) == (str(folder), "ACTIVE")]:
                return None if found[1:] else str(found[0]["territoryId"])
        return None

    def _worker(self) -> str | None:
        return self._named(self._options.worker, "bindings", "bindingId", "roleName")

    def _do(self, name: str, /, **body: object) -> Json:
        reply = self._kingdom.do(name, **body)
        if self._draws:
            screen.say(f"{screen.short(reply['task']['taskId'])}  {reply['message']}")
        return reply

    def _detail(self, task_id: str | None = None) -> Json:
        return self._kingdom.get(f"tasks/{task_id or self._task_id(self._options.task)}")

    def plan(self) -> Json:
        given = self._options
        return self._do(
            "plan",
            **{
                name: getattr(given, name) for name in ("title", "description", "prompt", "permission", "model", "tags")
            },
            acceptance_criteria=given.criteria,
            backlog=given.backlog,
            territory_id=self._territory() or (None if given.parent else self._territory_here()),
            parent_task_id=self._task_id(given.parent),
            depends_on=[*map(self._task_id, given.after or ())],
        )

    def _hand_over(self, task: Json) -> Json:
        body = {"task_id": task["taskId"], "worker_binding_id": self._worker()}
        if task["status"] != "CREATED":
            return self._do("task.reassign", **body)
        if not (self._options.worker and task["handover"]):
            return self._do("assign", **body)
        self._kingdom.do("assign", **body)
        return self._do("task.reassign", **body)  # a person's choice replaces the handover's

    def assign(self) -> Json:
        return self._hand_over(self._detail()["task"])

    def start(self) -> Json:
        task = self._detail()["task"]
        if "task.rerun" in task["moreActions"] and "start" not in task["moreActions"]:
            message = f"The task is {task['status']}, which is final. `kingdom rerun` runs a copy of it."
            raise Stop(Exit.REFUSED, "ILLEGAL_TASK_STATE", message)
        if self._options.worker or (task["status"] == "CREATED" and not task["schedule"]):
            self._hand_over(task)
        return self._launch(task["taskId"])

    def _launch(self, task_id: str) -> Json:
        reply = self._do("start", task_id=task_id)
        return self.follow(reply["task"]["taskId"]) if self._options.follow else reply

    def rerun(self) -> Json:
        given = self._options
        how = {"worker_binding_id": self._worker(), "reason": given.reason, "from_branch": given.from_branch}
        copy = self._do("task.rerun", task_id=self._task_id(given.task), **how)["task"]
        try:
            return self._launch(copy["taskId"])
        except Stop as stop:
            message = f"The copy is made, and `kingdom start {screen.short(copy['taskId'])}` runs it."
            stop.reply |= {"task": copy, "message": f"{stop.reply['message']} {message}"}
            raise

    def land(self) -> Json:
        return self._do("task.land", task_id=self._task_id(self._options.task))

    def _failed_checks(self, task: Json) -> Rows:
        if not ((claim := task["latestClaim"]) and claim["evidence"]["verdict"] == "contradicted"):
            return []
        runs = self._kingdom.get(f"tasks/{task['taskId']}/checks")["runs"]
        return [run for run in runs if run["stage"] == "claimed" and not run["passed"]]

    def _latest_execution(self, detail: Json) -> str:
        if not (run := detail["task"]["latestExecution"]):
            raise Stop(Exit.REFUSED, "EXECUTION_NOT_FOUND", "The task has not been started.")
        return str(run["executionId"])

    def follow(self, task_id: str | None = None) -> Json:
        detail, after = self._detail(task_id), 0
        path = f"executions/{self._latest_execution(detail)}/transcript"
        while (part := self._kingdom.get(path, after=after))["entries"] or part["live"]:
            for entry in part["entries"] if self._draws else ():
                if entry["kind"] != "prompt":
                    screen.say(entry["text"], end="" if entry["kind"] == "output" else "\n")
            after = part["last"]
            time.sleep(0 if part["more"] or not part["live"] else FOLLOW_SECONDS)
        detail = self._detail(detail["task"]["taskId"])
        while (claim := detail["task"]["latestClaim"]) and claim["evidence"]["verdict"] == "pending":
            self._kingdom.get("events", since=detail["revision"], limit=1, wait=30)
            detail = self._detail(detail["task"]["taskId"])
        if self._draws:
            screen.ending(detail["task"], self._failed_checks(detail["task"]))
        stands = claim and claim["claimedOutcome"] == detail["task"]["latestExecution"]["state"] == "COMPLETED"
        if not stands or claim["evidence"]["verdict"] in ("contradicted", "suspect"):
            self.status = Exit.WORK_FELL_SHORT
        return detail

    def abort(self) -> Json:
        execution_id = self._latest_execution(self._detail())
        return self._do("execution.abort", execution_id=execution_id, reason=self._options.reason)

    def list(self) -> Json:
        given, cursor = self._options, None
        query = {"status": given.status, "territory_id": self._territory(), "tag": given.tag, "q": given.search}
        query |= {"archived": "true" if given.archived else None, "order": "newest"}
        tasks: Rows = []
        while len(tasks) < given.limit:
            page = self._kingdom.get("tasks", limit=min(1000, given.limit - len(tasks)), cursor=cursor, **query)
            tasks += page["results"]
            if not (cursor := page["next"] and parse_qs(urlsplit(page["next"]).query)["cursor"][0]):
                break
        if self._draws:
            screen.task_list(tasks)
        if self._draws and cursor:
            screen.say("There are more. Raise --limit, or narrow the list.")
        return {"results": tasks, "more": bool(cursor)}

    def show(self) -> Json:
        detail = self._detail()
        if self._draws:
            screen.task_detail(detail, self._failed_checks(detail["task"]))
        return detail

    def diff(self) -> Json:
        path, given = f"tasks/{self._task_id(self._options.task)}/diff", self._options
        whole: Json = {"files": [], "nextOffset": 0}
        while whole["nextOffset"] is not None:
            page = self._kingdom.get(
                path, attempt=given.attempt, since=given.since, offset=whole["nextOffset"], limit=100
            )
            for file in page["files"] if self._draws else ():
                screen.changed_file(file)
            whole = page | {"files": [] if self._draws else whole["files"] + page["files"]}
        return whole

    def review(self) -> Json:
        given = self._options
        task_id = self._task_id(given.task)
        return self._do(
            "review", task_id=task_id, decision=given.decision, reason=given.reason, attempt_no=given.attempt
        )
