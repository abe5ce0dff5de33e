"""Translates the host's own sentences: refusals, verdicts and causes.

They are stored and served in English, with names and numbers already filled in. So each is matched against the
messages of the catalogue that have the context `sentence`, in which `{}` stands for what was filled in.
"""

import gettext
import re
from functools import cache, lru_cache
from pathlib import Path

from django.utils.translation import get_language, to_locale

CONTEXT = "sentence\x04"
LONGEST = 600
DEPTH = 4


@cache
def _patterns(language: str) -> list[tuple[re.Pattern[str], str]]:
    catalogue = gettext.translation(
        "django", Path(__file__).parents[1] / "locale", [to_locale(language)], fallback=True
    )
    entries = {key: text for key, text in getattr(catalogue, "_catalog", {}).items() if str(key).startswith(CONTEXT)}
    shapes = sorted(
        ((key.removeprefix(CONTEXT).split("{}"), text) for key, text in entries.items()),
        key=lambda pair: -len("".join(pair[0])),
    )
    return [(re.compile("(.+?)".join(map(re.escape, parts))), text) for parts, text in shapes]


@lru_cache(4096)
def _one(language: str, sentence: str, depth: int) -> str:
    if depth and len(sentence) <= LONGEST:
        for pattern, text in _patterns(language):
            if found := pattern.fullmatch(sentence):
                return text.format(*(_one(language, part, depth - 1) for part in found.groups()))
    return sentence


def translated(text: str) -> str:
    if not _patterns(language := get_language() or "en"):
        return text
    parts = [_one(language, part, DEPTH) for part in re.split(r"((?<=\.) |\n)", text)]
    return "".join(parts).replace("。 ", "。")
