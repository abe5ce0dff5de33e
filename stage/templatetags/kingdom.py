import shlex
import zlib
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from django import template
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from governance.rules.permissions import fingerprint
from stage.views import schedules, sentences, vocabulary

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

register = template.Library()
register.filter("sentence", lambda text: sentences.translated(text or ""))
register.filter("fingerprint", fingerprint)
register.filter("shell", shlex.join)
register.filter("in_words", schedules.in_words)


@register.filter
def label(word: object) -> str:
    return str(vocabulary.LABELS.get(str(word), word))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # No HTML, and no images: fetching one would tell its host that the page was opened.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable("image")

    def heading(renderer: Any, tokens: Any, at: int, *_: Any) -> str:
        return '<p class="heading">' if tokens[at].nesting > 0 else "</p>"

    def cell(renderer: Any, tokens: Any, at: int, *_: Any) -> str:
        return f"<{tokens[at].tag}>"  # its alignment would be an inline style, which the page's policy forbids

    for rule, draw in {"heading_open": heading, "heading_close": heading, "th_open": cell, "td_open": cell}.items():
        parser.add_render_rule(rule, draw)
    return parser


@lru_cache(128)
def _rendered(text: str) -> SafeString:
    return mark_safe(f'<div class="prose">{_parser().render(text)}</div>')


@register.filter
def markdown(text: str | None) -> SafeString:
    return _rendered(text or "")


@register.filter
def when(moment: datetime) -> SafeString:
    local = timezone.localtime(moment)
    clock = f"{local:%H:%M}"
    day = formats.date_format(local, "MONTH_DAY_FORMAT" if local.year == timezone.localdate().year else "DATE_FORMAT")
    shown = clock if local.date() == timezone.localdate() else f"{day} {clock}"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(timespec="seconds"),
        f"{local:%Y-%m-%d %H:%M:%S %Z}",
        shown,
    )


@register.filter
def duration(seconds: float, per_second: int = 1) -> str:
    seconds /= per_second
    if seconds < 60:
        return _("%(count)s s") % {"count": f"{seconds:.1f}" if seconds < 10 else round(seconds)}
    if seconds < 3600:
        return _("%(count)s min") % {"count": round(seconds / 60)}
    return _("%(count)s h") % {"count": f"{seconds / 3600:.1f}"}


@register.filter
def count(number: float) -> str:
    return f"{number:,.0f}"


@register.filter
def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.3f}"


@register.inclusion_tag("parts/field.html")
def field(name: str, title: str, value: object = None, **options: Any) -> dict[str, Any]:
    """Options: `rows` for a text area, `type`, `hint`, `placeholder`, `required`, `code`, `locked`."""
    shown = "\n".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return {"name": name, "title": title, "value": shown, **options}


@register.inclusion_tag("parts/switch.html")
def switch(name: str, title: str, on: object = False, hint: str = "") -> dict[str, Any]:
    return {"name": name, "title": title, "on": on, "hint": hint}


@register.filter
def and_a_blank(rows: list[Any]) -> list[tuple[str, Any]]:
    """The rows of a list of checks, each with its fields' prefix, and an empty one to fill in."""
    return [(f"checks.{number}.", row) for number, row in enumerate([*rows, dict[str, Any]()])]


@register.filter
def and_blank_tags(tags: list[Any]) -> list[tuple[str, Any]]:
    return [(f"tags.{number}.", tag) for number, tag in enumerate([*tags, dict[str, Any](), dict[str, Any]()][:8])]


@register.filter
def hue(name: str) -> int:
    return zlib.crc32(name.casefold().encode()) % 6
