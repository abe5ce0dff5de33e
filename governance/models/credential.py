"""Proofs of who a caller is. Only a hash of each secret is stored."""

import hashlib
from typing import ClassVar

from django.conf import settings
from django.db import models

from governance.models.base import new_id
from governance.models.binding import Binding
from governance.models.statements import Prepared
from governance.rules.callers import Caller
from governance.rules.states import Role


def digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


@Prepared
def _valid(hashed: str) -> models.QuerySet["Token"]:
    return Token.objects.filter(digest=hashed, revoked_at=None, seat__retired_at=None).only("name", "roles", "seat")


class TokenManager(models.Manager["Token"]):
    def caller(self, secret: str) -> Caller | None:
        token = _valid.first(digest(secret))
        return Caller(f"token {token}", frozenset(map(Role, token.roles)), token.seat_id) if token else None


class Token(models.Model):
    id = models.TextField(primary_key=True, default=new_id)
    name = models.TextField()
    digest = models.TextField(unique=True)
    roles = models.JSONField()
    seat = models.ForeignKey(Binding, models.PROTECT, null=True, related_name="tokens")
    created_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    objects: ClassVar[TokenManager] = TokenManager()

    def __str__(self) -> str:
        return f"{self.name} ({self.id[:8]})"


class SignInLink(models.Model):
    digest = models.TextField(primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    expires_at = models.DateTimeField()


class SignInAttempt(models.Model):
    """A try at a password that has not succeeded."""

    username = models.TextField(db_index=True)
    address = models.TextField(db_index=True)
    made_at = models.DateTimeField()
