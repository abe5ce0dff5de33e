from django.http import HttpRequest

from governance.rules.callers import Caller
from governance.rules.states import Role


def signed_in(request: HttpRequest) -> Caller | None:
    user = request.user
    if not user.is_authenticated:
        return None
    return Caller(f"person {user.get_username()}", frozenset({Role.OWNER} if user.is_superuser else ()), is_person=True)
