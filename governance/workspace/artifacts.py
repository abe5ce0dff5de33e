"""Which files a claim's artifacts name, and which are not there. An artifact may also be an address, or plain words."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath

from governance.rules.text import storable

ENDINGS = re.compile(
    r"\.(py|pyi|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|[ch](pp)?|cc|cs|sh|sql|html?|s?css|vue|md|rst|txt|json|ya?ml|toml"
    r"|ini|cfg|xml|csv|lock|log|pdf|png|jpe?g|svg|patch|diff|zip|ipynb)$",
    re.IGNORECASE,
)
NAMES_OF_THINGS = re.compile(r"(node|next|nuxt|vue|react|express|three|chart|d3)\.js|console\.log", re.IGNORECASE)
BETWEEN = re.compile(r" (?:->|-->|=>|→|and) |, ")
REMARK = re.compile(r"\s+[(\[].*|\s+[-–—]\s.*|:(\s.*|\d.*|:.*)|#.*", re.DOTALL)


def _names(artifacts: Sequence[str], tree: Path, folder: Path) -> Iterator[tuple[str, Path | None]]:
    """Each name, and where it is if it exists."""

    def place_of(*names: str) -> Path | None:
        return next((start / name for start in (folder, tree) for name in names if os.path.lexists(start / name)), None)

    def bare(text: str) -> str:
        return REMARK.sub("", text).strip("`'\" ").removeprefix("./")

    for artifact in artifacts:
        if place := place_of(artifact, bare(artifact)):
            yield bare(artifact), place
        elif "/" in (parts := BETWEEN.split(bare(artifact)))[0] and not re.search("[ {]", "".join(parts)):  # no prose
            yield from ((name, place_of(name)) for name in map(bare, parts))
        else:
            yield bare(artifact), None


def paths_named(artifacts: Sequence[str], tree: Path, folder: Path) -> list[str]:
    places = [Path(os.path.realpath(place)) for _, place in _names(artifacts, tree, folder) if place]
    return [storable(str(place.relative_to(tree))) for place in places if place.is_relative_to(tree) and place != tree]


def missing(artifacts: Sequence[str], tree: Path, folder: Path, known: Callable[[], Sequence[str]]) -> Iterator[str]:
    """`known` gives the repository's paths, with those that the work deleted."""
    paths: str | None = None
    for name, place in _names(artifacts, tree, folder):
        if place:
            continue
        name = name.removeprefix(f"{tree}/")
        if re.search(r"[*?{<]|://|^[/~]|\.\./", name) or NAMES_OF_THINGS.fullmatch(name) or not name:
            continue
        in_a_folder = "/" in name and os.path.isdir(folder / PurePath(name).parts[0])  # noqa: PTH112
        if in_a_folder or (ENDINGS.search(name) and " " not in name):
            paths = paths or "".join(f"/{path}\0" for path in known())
            if (
                f"/{name}\0" not in paths
                and f"/{name.rstrip('/')}/" not in paths
                and (" " not in name or ENDINGS.search(name))
            ):
                yield name
