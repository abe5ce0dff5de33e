import hashlib
import json
from enum import StrEnum


class Permission(StrEnum):
    READ_ONLY = "read-only"
    WORKSPACE_WRITE = "workspace-write"
    FULL_ACCESS = "danger-full-access"

    def exceeds(self, other: "Permission") -> bool:
        levels = list(Permission)
        return levels.index(self) > levels.index(other)


def fingerprint(shown: object) -> str:
    """Binds a confirmation to exactly what the person saw."""
    return hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
