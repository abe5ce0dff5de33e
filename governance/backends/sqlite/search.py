"""An index of the three-letter runs in each task's text. It narrows a search down, and never decides one."""

from typing import Any

TABLE = "ledger_search"
FEW = 1000
RUNS_ASKED = 24


def _entry(row: str) -> str:
    tags = f"(SELECT group_concat(json_extract(value, '$.name'), ' ') FROM json_each({row}.tags))"
    parts = [f"{row}.title", f"{row}.description", f"{row}.prompt", tags]
    return f"{row}.created_seq, " + " || ' ' || ".join(f"coalesce({part}, '')" for part in parts)


_ADD = f"INSERT INTO {TABLE} (rowid, text) VALUES ({_entry('NEW')});"
_DROP = f"INSERT INTO {TABLE} ({TABLE}, rowid, text) VALUES ('delete', {_entry('OLD')});"
BUILD = [
    f"CREATE VIRTUAL TABLE {TABLE} USING fts5(text, tokenize = 'trigram', content = '', detail = none, columnsize = 0)",
    f"INSERT INTO {TABLE} (rowid, text) SELECT {_entry('task')} FROM governance_task task ORDER BY created_seq",
]
TRIGGERS = [
    f"AFTER INSERT ON governance_task BEGIN {_ADD} END",
    f"AFTER UPDATE OF title, description, prompt, tags ON governance_task BEGIN {_DROP} {_ADD} END",
]


def candidates(cursor: Any, words: list[str]) -> list[str] | None:
    runs = [*dict.fromkeys(word[at : at + 3] for word in words for at in range(len(word) - 2))][:RUNS_ASKED]
    if not runs:
        return None
    asked = " ".join('"{}"'.format(run.replace('"', '""')) for run in runs)
    few = f"SELECT rowid FROM {TABLE} WHERE {TABLE} MATCH %s LIMIT {FEW + 1}"
    cursor.execute(f"SELECT id FROM governance_task WHERE created_seq IN ({few})", [asked])
    found = [task_id for (task_id,) in cursor.fetchall()]
    return found if len(found) <= FEW else None
