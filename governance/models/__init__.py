from governance.models.activity import DailyUse, TranscriptPart
from governance.models.base import reading
from governance.models.binding import Binding
from governance.models.claim import Claim
from governance.models.credential import SignInLink, Token
from governance.models.event import Event
from governance.models.execution import Execution
from governance.models.kingdom import Kingdom
from governance.models.review import Review
from governance.models.task import Task
from governance.models.territory import Territory

__all__ = [
    "Binding",
    "Claim",
    "DailyUse",
    "Event",
    "Execution",
    "Kingdom",
    "Review",
    "SignInLink",
    "Task",
    "Territory",
    "Token",
    "TranscriptPart",
    "reading",
]
