from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from governance.actions.tokens import redeem_sign_in_link


@require_GET
@transaction.atomic  # every write takes its turn, a session's too
def sign_in(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem_sign_in_link(secret):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        return render(request, "sign_in.html", {"spent": True}, status=401)
    return redirect("home")


@require_POST
@transaction.atomic
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("home")
