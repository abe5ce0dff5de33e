"""How a view asks the front to keep a request waiting."""

from typing import TypeVar

from django.http import HttpResponseBase

HOLD, THEN = "X-Kingdom-Hold", "X-Kingdom-Then"

Response = TypeVar("Response", bound=HttpResponseBase)


def hold(response: Response, seconds: float, *, then: str | None = None) -> Response:
    """Send `response` only if the request is `seconds` old. Until then it is asked again whenever the ledger moves.

    A request that must not be repeated names the path to GET in its place.
    """
    response[HOLD] = str(seconds)
    if then:
        response[THEN] = then
    return response
