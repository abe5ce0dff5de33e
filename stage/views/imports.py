"""Importing from the browser: choose a file, read what it would do, and confirm."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from governance.importers.intake import found_here, require_the_owner
from governance.importers.source import unfit
from governance.importers.uploads import Upload
from governance.rules.errors import Refusal
from stage.views.commands import refused
from stage.views.frame import Context, caller_of, page


@page("settings/import.html", owners_only=True)
def choose(request: HttpRequest) -> Context:
    return {"section": "settings", "tab": "import", "still": True, "found": found_here()}


@require_POST
def upload(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    try:
        require_the_owner(caller)
        found = {str(path): path for path in found_here()}.get(request.POST.get("found", ""))
        sent = [each for each in request.FILES.getlist("file") if not str(each.name).endswith("-shm")]
        files = {"-wal" if str(each.name).endswith("-wal") else "": each for each in sent}
        if not found and ("" not in files or len(files) < len(sent)):
            raise unfit("Choose one file. A database may come with its -wal file.")
        begun = Upload.begin()
        if found:
            begun.point_at(found)
        for suffix, file in () if found else files.items():
            begun.receive(file.chunks(), suffix)
        begun.run(caller, dry_run=True)
    except Refusal as refusal:
        return refused(request, refusal)
    return HttpResponseClientRedirect(reverse("upload", args=[begun.id]))


@require_POST
def confirm(request: HttpRequest, upload_id: str) -> HttpResponse:
    try:
        require_the_owner(caller := caller_of(request))
        Upload(upload_id).run(caller, dry_run=False)
    except Refusal as refusal:
        return refused(request, refusal)
    return HttpResponseClientRedirect(reverse("upload", args=[upload_id]))


@page("settings/upload.html", owners_only=True)
def progress(request: HttpRequest, upload_id: str) -> Context:
    state = Upload(upload_id).state()
    pace = {"stale_in": 500} if "percent" in state else {"still": True}
    return {"section": "settings", "tab": "import", "upload_id": upload_id, "state": state, **pace}
