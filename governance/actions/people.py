"""People who sign in with a password. With no role, a person can only look."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.contrib.auth import authenticate, hashers, password_validation
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from governance.actions.entry import Entry, Receipt, action
from governance.actions.tokens import OWNER_ACCOUNT
from governance.models import SignInAttempt
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role

WINDOW = timedelta(minutes=15)
TRIES_PER_NAME, TRIES_PER_ADDRESS = 5, 30


def roles_of(user: User) -> frozenset[Role]:
    return frozenset([Role.OWNER] if user.is_superuser else (Role(group.name) for group in user.groups.all()))


def _hash(fields: dict[str, Any]) -> dict[str, Any]:
    """Hashing is slow on purpose, so it is done before the transaction."""
    if not (password := fields.get("password")):
        return {}
    try:
        password_validation.validate_password(password)
    except ValidationError as error:
        raise Refusal(Code.INVALID_INPUT, f"password: {' '.join(error.messages)}") from None
    return {"password": hashers.make_password(password)}


def _require_a_person(entry: Entry) -> None:
    """A token that could set a password could sign in with it, and so confirm a permission."""
    if not entry.caller.is_person:
        raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "Only the Owner in a browser can add or change a person.")


def give(user: User, roles: Collection[Role]) -> None:
    user.is_superuser = user.is_staff = Role.OWNER in roles
    user.save()
    user.groups.set([Group.objects.get_or_create(name=role.value)[0] for role in roles])


def _require(username: str) -> User:
    if user := User.objects.filter(username=username.lower(), is_active=True).first():
        return user
    raise Refusal(Code.PERSON_NOT_FOUND, f"There is no person named {username}.")


@action(Role.OWNER, _hash)
def add(entry: Entry, *, username: str, password: str = "", roles: Collection[Role] = ()) -> Receipt:
    _require_a_person(entry)
    username = username.lower()
    if not password:
        raise Refusal(Code.INVALID_INPUT, "password: is required.")
    if username == OWNER_ACCOUNT or User.objects.filter(username=username).exists():
        raise Refusal(Code.NAME_TAKEN, f"The name {username} is taken.")
    give(user := User(username=username, password=password), roles)
    entry.log(EventType.PERSON_ADDED, entry.acting(Role.OWNER), user, username=username, roles=list(roles))
    return Receipt(f"{username} can sign in.")


@action(Role.OWNER, _hash)
def update(entry: Entry, *, username: str, password: str = "", roles: Collection[Role] | None = None) -> Receipt:
    _require_a_person(entry)
    user = _require(username)
    user.password = password or user.password
    roles = roles_of(user) if roles is None or user.username == OWNER_ACCOUNT else roles
    give(user, roles)
    facts = {"username": user.username, "roles": sorted(roles), "new_password": bool(password)}
    entry.log(EventType.PERSON_UPDATED, entry.acting(Role.OWNER), user, **facts)
    return Receipt(f"{user.username} is updated.")


@action(Role.OWNER)
def remove(entry: Entry, *, username: str) -> Receipt:
    """The name stays taken, so that the log's mentions of it never come to mean someone else."""
    user = _require(username)
    if user.username == OWNER_ACCOUNT:
        raise Refusal(Code.INVALID_INPUT, "The Owner's own account cannot be removed.")
    user.is_active = False
    user.save()
    entry.log(EventType.PERSON_REMOVED, entry.acting(Role.OWNER), user, username=user.username)
    return Receipt(f"{user.username} can no longer sign in.")


def recognise(username: str, password: str, address: str) -> User:
    """A try is counted before it is made, so that many at once gain nothing. A sign-in link is never throttled."""
    username, now, tries = username.strip().lower()[:150], timezone.now(), SignInAttempt.objects
    with transaction.atomic():
        tries.filter(made_at__lt=now - WINDOW).delete()
        if (
            tries.filter(username=username).count() >= TRIES_PER_NAME
            or tries.filter(address=address).count() >= TRIES_PER_ADDRESS
        ):
            raise Refusal(Code.TOO_MANY_ATTEMPTS, "There were too many tries. Wait 15 minutes.")
        tries.create(username=username, address=address, made_at=now)
    user = authenticate(username=username, password=password)
    if not isinstance(user, User):
        raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "The name or the password is wrong.")
    with transaction.atomic():
        tries.filter(username=username).delete()
    return user


def change_own_password(user: User, old: str, new: str, address: str) -> None:
    recognise(user.username, old, address)
    if not (hashed := _hash({"password": new})):
        raise Refusal(Code.INVALID_INPUT, "password: is required.")
    with transaction.atomic():
        user.password = hashed["password"]
        user.save(update_fields=["password"])
