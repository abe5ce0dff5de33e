"""All that an extension imports. Its code runs only in processes of its own, never in Kingdom's."""

import faulthandler
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any, BinaryIO, ClassVar, TypeVar

import orjson

API_VERSION = 1
SLOTS = ("card", "task", "settings")

Json = dict[str, Any]
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Setting:
    """A line of text that the Owner fills in. A secret is never shown again."""

    name: str
    label: str
    default: str = ""
    hint: str = ""
    secret: bool = False


class Extension:
    api_version: ClassVar[int]
    title: ClassVar[str] = ""
    settings: ClassVar[Sequence[Setting]] = ()
    slots: ClassVar[Mapping[str, str]] = {}  # Django templates
    poll_seconds: ClassVar[float] = 60
    patience: ClassVar[float] = 30  # seconds for one call

    def __init__(self, host: Any) -> None:
        self.host = host

    def poll(self) -> None: ...

    def on_status_changed(self, task_id: str, status: str, previous: str | None) -> None: ...

    def on_execution_ended(self, task_id: str, execution_id: str, state: str) -> None: ...

    def on_task_deleted(self, task_id: str) -> None: ...


def _marking(mark: str, facts: Json) -> Callable[[Method], Method]:
    def decorate(method: Method) -> Method:
        setattr(method, mark, facts | {"description": inspect.getdoc(method) or ""})
        return method

    return decorate


def action(role: str = "OWNER") -> Callable[[Method], Method]:
    """Marks a method of `task_id` and `payload` that `extension.action` calls, for a caller who holds the role."""
    return _marking("as_action", {"role": role})


def tool(role: str = "OWNER", **parameters: Json) -> Callable[[Method], Method]:
    """Marks a method as an agent tool. Each parameter is given as its JSON Schema."""
    return _marking("as_tool", {"role": role, "parameters": parameters})


def installed() -> dict[str, EntryPoint]:
    """Of two with one name, the first counts."""
    return {point.name: point for point in reversed([*entry_points(group="kingdom.extensions")])}


def load(extension_id: str) -> type[Extension]:
    found = installed()[extension_id].load()
    if (version := getattr(found, "api_version", None)) != API_VERSION:
        raise ImportError(f"It is written for API version {version}, and this Kingdom has version {API_VERSION}.")
    if not issubclass(found, Extension) or found.slots.keys() - set(SLOTS):
        raise ImportError(f"It must be a subclass of Extension, with no slots but {', '.join(SLOTS)}.")
    return found  # type: ignore[no-any-return]


def manifest(found: type[Extension]) -> Json:
    def marked(mark: str) -> Json:
        return {name: getattr(each, mark) for name, each in inspect.getmembers(found) if hasattr(each, mark)}

    return {
        "title": str(found.title),
        "description": inspect.cleandoc(found.__doc__ or ""),
        "settings": [asdict(setting) for setting in found.settings],
        "slots": {name: str(template) for name, template in found.slots.items()},
        "actions": marked("as_action"),
        "tools": marked("as_tool"),
        "patience": min(300.0, max(1.0, float(found.patience))),
    }


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, ImportError | TimeoutError) else f"{type(error).__name__}: {error}"


def own_output() -> BinaryIO:
    """Keeps what an extension prints out of its answer."""
    answer = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    return answer


def answer_with_the_manifest() -> None:
    answer = own_output()
    faulthandler.dump_traceback_later(60, exit=True)  # should Kingdom have died meanwhile
    try:
        answer.write(orjson.dumps({"result": manifest(load(sys.argv[1]))}))
    except BaseException as error:
        answer.write(orjson.dumps({"fault": describe(error)}))
    os._exit(0)  # whatever threads it has started
