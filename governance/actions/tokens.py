"""Credentials. A secret is shown once, when it is made."""

import secrets
from collections.abc import Collection
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from governance.actions.entry import Entry, Receipt, action
from governance.models import Binding, SignInLink, Token
from governance.models.credential import digest
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role

LINK_LIFE = timedelta(hours=12)
OWNER_ACCOUNT = "owner"


@action(Role.OWNER)
def create(entry: Entry, *, roles: Collection[Role], name: str | None = None, seat_id: str | None = None) -> Receipt:
    secret = f"kingdom_{secrets.token_urlsafe(32)}"
    held = [role for role in Role if role in roles]
    token = Token.objects.create(
        name=name or "+".join(held).lower(),
        digest=digest(secret),
        roles=held,
        seat=Binding.objects.require(seat_id) if seat_id else None,
        created_at=entry.now,
    )
    entry.log(EventType.TOKEN_CREATED, entry.acting(Role.OWNER), token, name=token.name, roles=held)
    return Receipt(f"The token {token} is created. It is shown only once.", secret=secret)


@action(Role.OWNER)
def revoke(entry: Entry, *, token_id: str) -> Receipt:
    """`token_id` may be a token's id, the start of one, or its name."""
    valid = Token.objects.filter(revoked_at=None)
    found = list(valid.filter(name=token_id) | valid.filter(id__startswith=token_id))
    if not found:
        raise Refusal(Code.TOKEN_NOT_FOUND, f"There is no valid token {token_id}.")
    if len(found) > 1:
        raise Refusal(Code.INVALID_INPUT, f"{len(found)} tokens match {token_id}. Give the id of one.")
    token = found[0]
    valid.filter(pk=token.pk).update(revoked_at=entry.now)
    entry.log(EventType.TOKEN_REVOKED, entry.acting(Role.OWNER), token, name=token.name)
    return Receipt(f"The token {token} is revoked.")


@transaction.atomic
def issue_sign_in_link() -> str:
    """A secret that signs the Owner in once."""
    owner, _ = User.objects.get_or_create(
        username=OWNER_ACCOUNT, defaults={"is_staff": True, "is_superuser": True, "password": "!"}
    )
    secret, now = secrets.token_urlsafe(32), timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    SignInLink.objects.create(digest=digest(secret), user=owner, expires_at=now + LINK_LIFE)
    return secret


@transaction.atomic
def redeem_sign_in_link(secret: str) -> User | None:
    link = SignInLink.objects.filter(digest=digest(secret), expires_at__gt=timezone.now()).first()
    if link is None:
        return None
    link.delete()
    return link.user
