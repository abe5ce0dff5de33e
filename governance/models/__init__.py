from governance.models.activity import DailyUse, TeamMessage, TranscriptPart
from governance.models.base import reading
from governance.models.binding import Binding
from governance.models.claim import Claim
from governance.models.credential import SignInAttempt, SignInLink, Token
from governance.models.event import Event
from governance.models.evidence import CheckRun, Evidence, KnownResult
from governance.models.execution import Execution
from governance.models.extension import Extension, ExtensionData
from governance.models.kingdom import Kingdom
from governance.models.lanes import LaneCount
from governance.models.links import Dependency, Tag, Tagging
from governance.models.occurrence import Occurrence
from governance.models.reply import KeptReply
from governance.models.review import Review
from governance.models.run_group import RunGroup
from governance.models.runner import ChoreLease, RunnerRecord
from governance.models.task import Task
from governance.models.territory import Territory

__all__ = [
    "Binding",
    "CheckRun",
    "ChoreLease",
    "Claim",
    "DailyUse",
    "Dependency",
    "Event",
    "Evidence",
    "Execution",
    "Extension",
    "ExtensionData",
    "KeptReply",
    "Kingdom",
    "KnownResult",
    "LaneCount",
    "Occurrence",
    "Review",
    "RunGroup",
    "RunnerRecord",
    "SignInAttempt",
    "SignInLink",
    "Tag",
    "Tagging",
    "Task",
    "TeamMessage",
    "Territory",
    "Token",
    "TranscriptPart",
    "reading",
]
