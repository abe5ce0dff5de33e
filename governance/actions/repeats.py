"""Idempotency keys. A command and the record of its reply are one transaction, so a retry can never repeat it."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import orjson
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from governance.actions.entry import Action, Receipt
from governance.models import KeptReply
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal

KEPT_FOR = timedelta(days=7)

Reply = dict[str, Any]


def _hashed(*parts: object) -> str:
    # Keyed, since a body may hold a password.
    return salted_hmac(__name__, json.dumps(parts, sort_keys=True), algorithm="sha256").hexdigest()


def once(
    action: Action[...], caller: Caller, fields: dict[str, Any], key: str, spell: Callable[[Receipt], Reply]
) -> Reply:
    """A refusal is not remembered, since it did nothing. Nor is a new token's secret."""
    key, request = _hashed(caller.name, key), _hashed(action.within.__module__, action.within.__name__, fields)

    def first_reply() -> Reply | None:
        first = KeptReply.objects.filter(key=key, created_at__gt=timezone.now() - KEPT_FOR).first()
        if first and first.request != request:
            raise Refusal(Code.IDEMPOTENCY_KEY_REUSED, "This Idempotency-Key was used for another command.")
        return orjson.loads(first.reply) if first else None

    if reply := first_reply():
        return reply
    fields = action.surveyed(caller, fields)
    with transaction.atomic():
        if reply := first_reply():
            return reply
        receipt, now = action.perform(caller, fields), timezone.now()
        KeptReply.objects.filter(created_at__lte=now - KEPT_FOR).delete()
        kept = orjson.dumps(spell(replace(receipt, secret=None))).decode()
        KeptReply.objects.create(key=key, request=request, reply=kept, created_at=now)
        return spell(receipt)
