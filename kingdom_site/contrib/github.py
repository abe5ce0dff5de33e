"""Brings labelled GitHub issues into the backlog, and writes back what became of them."""

import hashlib
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from governance.extensions import Extension, Json, Setting, action, tool

if TYPE_CHECKING:
    from requests import Response

LINK = ("provider", "owner", "repository", "issueNumber")  # as dsh-task-board spells it, so imported links hold
WRITES_IN_A_ROUND = 20
CARD = '{% if data.issueNumber %}<span class="badge">#{{ data.issueNumber }}</span>{% endif %}'
TASK = """{% if data.issueNumber %}<h2>GitHub</h2><p>{% if data.issueUrl|slice:":8" == "https://" %}
<a href="{{ data.issueUrl }}" rel="noreferrer">{% endif %}{{ data.owner }}/{{ data.repository }}#{{ data.issueNumber }}
{% if data.issueUrl|slice:":8" == "https://" %}</a>{% endif %}</p>{% endif %}"""
SYNC = """<form class="buttons" hx-post="/do/extension.action" hx-target="find output">
<input type="hidden" name="extension_id" value="{{ extension_id }}"><button name="action" value="sync">Sync now</button>
<span class="faint">Linked tasks: {{ published.linked|default:0 }}</span><output hx-morph-skip></output></form>"""


class Gone(ConnectionError):
    pass


def _content(issue: Json) -> dict[str, str | None]:
    def fit(text: str | None, limit: int) -> str | None:
        return re.sub("[\0\ud800-\udfff]", "", text or "")[:limit].strip() or None

    return {"title": fit(issue["title"], 500) or f"#{issue['number']}", "description": fit(issue["body"], 100_000)}


def _digest(content: Json) -> str:
    return hashlib.sha256(ascii([content["title"], content["description"]]).encode()).hexdigest()[:16]


class GitHubIssues(Extension):
    """Labelled issues become tasks in the backlog. The outcome is written back as a comment."""

    api_version = 1
    title = "GitHub issues"
    patience = 300
    settings = (
        Setting("repository", "Repository", hint="As owner/name."),
        Setting("token", "Access token", hint="It needs to read and write issues.", secret=True),
        Setting("label", "Label of the issues to take", "kingdom"),
        Setting("territory", "Territory's name", hint="Leave it out if there is only one."),
        Setting("api", "Address of the API", "https://api.github.com"),
    )
    slots = {"card": CARD, "task": TASK, "settings": SYNC}

    def poll(self) -> None:
        if not re.fullmatch(r"[\w-]+/[\w.-]+", self.host.settings["repository"], re.ASCII):
            raise ValueError("Give the repository as owner/name.")
        try:
            self._take_issues()
        finally:  # an issue that cannot be taken in holds up no other's outcome
            self._write_back()
        self.host.publish(repository=self.host.settings["repository"], linked=len(self._links()))

    @action("CHANCELLOR")
    @tool("CHANCELLOR")
    def sync(self, task_id: str | None = None, payload: Json | None = None) -> Json:
        """Fetch labelled GitHub issues into the backlog now, and write back outcomes."""
        self.poll()
        return {"linked": len(self._links())}

    def on_status_changed(self, task_id: str, status: str, previous: str | None) -> None:
        task = self.host.tasks.get(task_id) if status == "CREATED" else None
        if task and (link := self.host.read(task["rerunOfTaskId"] or "")):
            self.host.write(task_id, **{name: link.get(name) for name in (*LINK, "issueUrl")})

    def _links(self) -> dict[str, Json]:
        name = self.host.settings["repository"].lower()
        linked = self.host.tasks.linked().items()
        return {pk: link for pk, link in linked if f"{link.get('owner')}/{link.get('repository')}".lower() == name}

    def _take_issues(self) -> None:
        settings, links = self.host.settings, self._links()
        known = {link.get("issueNumber"): task_id for task_id, link in links.items()}
        query = {"labels": settings["label"], "state": "open", "sort": "updated", "per_page": 100}
        # Any change to a labelled issue puts it on the first page, so one unchanged page means no news.
        asked, (asked_before, etag) = [settings["repository"], settings["label"]], self.host.memory.get("seen", [0, 0])
        first = self._ask(
            "GET", "issues", params=query, headers={"If-None-Match": etag} if asked == asked_before else {}
        )
        if first.status_code == 304:
            return
        owner, repository = settings["repository"].split("/")
        for issue in self._items(first):
            if "pull_request" in issue:
                continue
            content, number = _content(issue), issue["number"]
            if number not in known:
                link = dict(zip(LINK, ("github", owner, repository, number), strict=True))
                link |= {"issueUrl": issue["html_url"], "digest": _digest(content)}
                known[number] = self.host.tasks.create(territory_id=self._territory(), data=link, **content)["taskId"]
            elif known[number] in links:
                self._follow_an_edit(known[number], links[known[number]].get("digest"), content)
        self.host.remember(seen=[asked, first.headers.get("ETag", "")])

    def _follow_an_edit(self, task_id: str, digest: str | None, content: Json) -> None:
        """Only while nobody here has edited the task, or taken it out of the backlog to be run as it stands."""
        task = self.host.tasks.get(task_id) if digest != _digest(content) else None
        if not task or task["acceptanceCriteria"] or task["prompt"] or digest != _digest(task):
            return
        if task["backlog"] and "task.move" in task["moreActions"]:
            self.host.tasks.patch(task_id, **content)
            self.host.write(task_id, digest=_digest(content))

    def _territory(self) -> str | None:
        ids = {each["name"]: each["territoryId"] for each in self.host.territories()}
        if (name := self.host.settings["territory"]) and name not in ids:
            raise ValueError(f"There is no territory named {name}.")
        return ids.get(name)

    def _write_back(self) -> None:
        open_links = {pk: link for pk, link in self._links().items() if not link.get("settled")}
        written = 0
        for task_id, link in open_links.items():
            task = self.host.tasks.get(task_id)
            landing = task and task["landing"] and task["landing"]["state"]
            if task and task["status"] in ("DONE", "FAILED") and landing not in ("pending", "blocked"):
                if landing == "kept" and link.get("toldAsKept"):
                    continue
                if task["importedAs"] != task["status"]:
                    self._report(task, int(link["issueNumber"]))
                    written += 1
                self.host.write(task_id, **{"toldAsKept" if landing == "kept" else "settled": True})  # it may yet land
            if written == WRITES_IN_A_ROUND:
                return

    def _report(self, task: Json, number: int) -> None:
        """Only the host's own facts go out: an agent's words might hold a secret, and an issue may be public."""
        commit = task["landing"] and task["landing"]["commit"]
        mark, text = (
            f"<!-- kingdom:{task['taskId']}{' landed' if commit else ''} -->",
            "Kingdom's attempt at this failed.",
        )
        if task["status"] == "DONE":
            text = f"Kingdom accepted work on this. Its evidence was: {task['latestClaim']['evidence']['verdict']}."
            text += f" It landed as {commit}." if commit else ""
        try:
            # A comment may have been stored though its answer was lost.
            said = self._items(self._ask("GET", f"issues/{number}/comments", params={"per_page": 100}))
            if not any(mark in (comment["body"] or "") for comment in said):
                self._ask("POST", f"issues/{number}/comments", json={"body": f"{text}\n\n{mark}"})
            if commit:
                self._ask("PATCH", f"issues/{number}", json={"state": "closed", "state_reason": "completed"})
        except Gone:
            return

    def _items(self, response: "Response") -> Iterator[Json]:
        yield from response.json()
        while following := response.links.get("next"):
            yield from (response := self._ask("GET", following["url"])).json()

    def _ask(self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any) -> "Response":
        import requests

        settings, memory = self.host.settings, self.host.memory
        api = settings["api"].rstrip("/")
        url = path if "://" in path else f"{api}/repos/{settings['repository']}/{path}"
        if not url.startswith(f"{api}/"):
            raise ConnectionError("GitHub's next page is at another address, which gets no token.")
        if (wait := memory.get("not_before", 0) - time.time()) > 0:
            raise ConnectionError(f"GitHub has asked for a pause. It ends in {wait:.0f} seconds.")
        time.sleep(0 if method == "GET" else 1)  # as GitHub asks of writes
        sent = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", **(headers or {})}
        sent |= {"Authorization": f"Bearer {settings['token']}"} if settings["token"] else {}
        # With no `auth` of its own, requests would send a password from ~/.netrc.
        response = requests.request(method, url, headers=sent, timeout=20, auth=lambda request: request, **options)
        if until := _pause(response, memory.get("pauses", 0)):
            self.host.remember(not_before=until, pauses=memory.get("pauses", 0) + 1)
        elif memory.get("pauses"):
            self.host.remember(pauses=0)
        if response.status_code >= 400:
            kind = Gone if response.status_code in (404, 410) else ConnectionError
            raise kind(f"GitHub answered {response.status_code} to {method} {path}: {response.text[:200]}")
        return response


def _pause(response: "Response", pauses: int) -> float | None:
    """Until when GitHub's rate limits forbid another request."""
    headers = response.headers
    if headers.get("Retry-After", "").isdecimal():
        return time.time() + int(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0":
        return float(headers.get("X-RateLimit-Reset", time.time() + 60))
    if response.status_code == 429 or (response.status_code == 403 and "rate limit" in response.text.lower()):
        return time.time() + 60 * float(2 ** min(pauses, 6))
    return None
