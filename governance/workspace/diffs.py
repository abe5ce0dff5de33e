"""What differs between two commits. No program of the user's configuration is run to find out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from governance.rules.evidence.facts import Change
from governance.workspace.git import Git

TEXT_LIMIT = 1 << 20
BATCH = 50


def changes(git: Git, old: str, new: str) -> list[Change]:
    entries = git.entries("diff-tree", "-r", "-z", "--no-renames", old, new)
    found = []
    for facts, path in zip(entries[::2], entries[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = facts[1:].split()
        found.append(Change(path, status, old_mode, new_mode, old_id, new_id))
    return found


def texts(git: Git, names: Sequence[str]) -> dict[str, str]:
    """The files that these object names stand for. Those that are missing or very large are left out."""
    facts = git("cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize)", stdin="\n".join(names) + "\n")
    rows = [line.split() for line in facts.split("\n")]
    wanted = {
        name: row for name, row in zip(names, rows, strict=True) if row[1:2] == ["blob"] and int(row[2]) <= TEXT_LIMIT
    }
    data = git.raw("cat-file", "--batch=", stdin="".join(f"{row[0]}\n" for row in wanted.values())) if wanted else b""
    found, at = {}, 0
    for name, row in wanted.items():  # each is an empty line, the content and a newline
        found[name] = data[at + 1 : at + 1 + int(row[2])].decode("utf-8-sig", errors="replace")
        at += int(row[2]) + 2
    return found


def both_sides(git: Git, changed: Sequence[Change]) -> Iterator[tuple[Change, str, str]]:
    for at in range(0, len(changed), BATCH):
        batch = changed[at : at + BATCH]
        read = texts(git, [name for change in batch for name in (change.old_id, change.new_id)])
        yield from ((change, read.get(change.old_id, ""), read.get(change.new_id, "")) for change in batch)


def patches(git: Git, old: str, new: str, changed: Sequence[Change]) -> list[str]:
    """The hunks of each file. A binary or very large file has none."""
    if not changed:
        return []
    git = replace(git, settings=(("core.bigFileThreshold", str(TEXT_LIMIT)),))
    paths = [f":(top,literal){change.path}" for change in changed]
    text = git.raw("diff-tree", "-r", "-p", "--no-renames", "--full-index", old, new, "--", *paths).decode(
        errors="replace"
    )
    hunks: dict[str, str] = {}
    for section in f"\n{text}".split("\ndiff --git ")[1:]:
        head, found, body = section.partition("\n@@")
        hunks[head.partition("\nindex ")[2].partition("\n")[0].partition(" ")[0]] = (
            f"@@{body}".rstrip("\n") if found else ""
        )

    def of(change: Change) -> str:
        nothing = "0" * len(change.old_id)
        halves = [f"{change.old_id}..{nothing}", f"{nothing}..{change.new_id}"]  # a file that became a link is two
        keys = halves if change.status == "T" else [f"{change.old_id}..{change.new_id}"]
        return "\n".join(hunks.get(key, "") for key in keys)

    return [of(change) for change in changed]
