from django.contrib import auth
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import trigger_client_event

from governance.actions import people
from governance.actions.tokens import redeem_sign_in_link
from governance.rules.errors import Code, Refusal
from stage.views.commands import refused
from stage.views.frame import Context, page


@require_GET
@transaction.atomic  # every write takes its turn, a session's too
def with_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem_sign_in_link(secret):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        return render(request, "sign_in.html", {"spent": True}, status=401)
    return redirect("home")


@require_http_methods(["GET", "POST"])
def with_password(request: HttpRequest) -> HttpResponse:
    if request.method == "GET":
        return redirect("home")
    username = request.POST.get("username", "").replace("\0", "")
    try:
        user = people.recognise(username, request.POST.get("password", ""), request.META.get("REMOTE_ADDR", ""))
    except Refusal as refusal:
        status = 429 if refusal.code is Code.TOO_MANY_ATTEMPTS else 401
        return render(request, "sign_in.html", {"refusal": refusal, "username": username}, status=status)
    with transaction.atomic():
        auth.login(request, user)
    return redirect("home")


@require_POST
@transaction.atomic
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("home")


def account(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _account(request)
    user, form = request.user, request.POST
    assert isinstance(user, User)
    try:
        people.change_own_password(user, form.get("old", ""), form.get("new", ""), request.META.get("REMOTE_ADDR", ""))
    except Refusal as refusal:
        return refused(request, refusal)
    with transaction.atomic():
        auth.update_session_auth_hash(request, user)
    return trigger_client_event(render(request, "parts/saved.html"), "done")


@page("account.html")
def _account(request: HttpRequest) -> Context:
    return {"section": "account"}
