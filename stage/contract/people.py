from django.http import HttpRequest

from governance.actions.people import roles_of
from governance.rules.callers import Caller


def signed_in(request: HttpRequest) -> Caller | None:
    user = request.user
    if not user.is_authenticated:
        return None
    return Caller(f"person {user.get_username()}", roles_of(user), is_person=True)
