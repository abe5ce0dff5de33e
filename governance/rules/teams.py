"""What the members of a team are called."""

import hashlib
from collections.abc import Iterable, Iterator

from governance.rules.claims import Interrupted
from governance.rules.text import slug

LEAD_ENDED = Interrupted("lead-ended", "It was stopped when its Lead ended.")


def names(members: Iterable[tuple[str, str]], run_group_id: str) -> Iterator[str]:
    """A different name for each task id and title. A title may give no letters at all, as a Chinese one does."""
    taken = set()
    for task_id, title in members:
        mark = task_id
        while True:
            mark = hashlib.sha256(mark.encode()).hexdigest()
            if (name := f"{slug(title, 32) or 'subtask'}-{mark[:4]}-{run_group_id[:8]}") not in taken:
                break
        taken.add(name)
        yield name
