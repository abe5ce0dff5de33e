"""Which of a claim's artifacts name a file that is not there. An artifact may also be an address, or plain words."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath

ENDINGS = re.compile(
    r"\.(py|pyi|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|[ch](pp)?|cc|cs|sh|sql|html?|s?css|vue|md|rst|txt|json|ya?ml|toml"
    r"|ini|cfg|xml|csv|lock|log|pdf|png|jpe?g|svg|patch|diff|zip|ipynb)$",
    re.IGNORECASE,
)
NAMES_OF_THINGS = re.compile(r"(node|next|nuxt|vue|react|express|three|chart|d3)\.js|console\.log", re.IGNORECASE)
REMARK = re.compile(r"\s+[(\[].*|\s+[-–—]\s.*|:(\s.*|\d.*|:.*)|#.*", re.DOTALL)


def missing(artifacts: Sequence[str], tree: Path, folder: Path, known: Callable[[], Sequence[str]]) -> Iterator[str]:
    """`known` gives the repository's paths, with those that the work deleted."""
    paths: str | None = None
    for artifact in artifacts:
        name = REMARK.sub("", artifact).strip("`'\" ").removeprefix("./")
        if any(os.path.lexists(os.path.join(start, each)) for start in (folder, tree) for each in (artifact, name)):  # noqa: PTH118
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
