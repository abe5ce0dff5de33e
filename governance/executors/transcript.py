"""What an execution said and did, with secrets masked, in bounded memory and bounded storage."""

import codecs
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from enum import StrEnum

from governance.rules.text import printable

PART = 32_000  # characters
BACKLOG = 32  # parts that may wait in memory
ENTRY_COST = 30  # so that a flood of tiny entries is bounded too
SHORTEST_SECRET = 6
MASK = "[secret]"

Entry = list[str]  # kind, text
Store = Callable[[dict[int, list[Entry]], range], None]  # the parts to write, by number, and those to delete


class Kind(StrEnum):
    PROMPT = "prompt"
    MESSAGE = "message"
    TOOL = "tool"
    RESULT = "result"
    OUTPUT = "output"
    NOTE = "note"


class Transcript:
    """Past its cap it keeps the beginning, and an end that moves along."""

    def __init__(self, store: Store, cap: int, heard: Callable[[], None] = lambda: None) -> None:
        self.activity: str | None = None
        self._store, self._room, self._heard = store, cap, heard
        self._turn = threading.RLock()
        self._secrets: list[str] = []
        self._decoders: dict[int, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")("replace")
        )
        self._held: dict[tuple[Kind, int], str] = {}
        self._parts: list[list[Entry]] = []
        self._filled, self._next = PART, 1
        self._end: deque[tuple[int, Entry]] = deque()  # each with the number of its part
        self._end_size = self._left_out = 0
        self._end_begins: int | None = None  # as it is stored
        self._end_moved = False

    def hide(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in list(secrets) for line in secret.splitlines()}
        known = {*self._secrets, *(line for line in lines if len(line) >= SHORTEST_SECRET)}
        self._secrets = sorted(known, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text.replace("\0", "\ufffd")

    def add(self, kind: Kind, text: str) -> None:
        with self._turn:
            self._release()
            if text := self.mask(text.encode(errors="replace").decode()).strip():
                self._keep(kind, text, joined=False)

    def stream(self, kind: Kind, piece: str | bytes, channel: int = 0) -> None:
        """Text that comes in pieces. An end that may be the start of a secret waits for the next piece."""
        with self._turn:
            text = self._decoders[channel].decode(piece) if isinstance(piece, bytes) else piece
            text = self.mask(self._held.pop((kind, channel), "") + text)
            if (cut := self._start_of_a_secret(text)) < len(text):
                self._held[kind, channel] = text[cut:]
            self._keep(kind, text[:cut], joined=True)

    def flush(self, *, last: bool = False) -> None:
        with self._turn:
            if last:
                self._release()
            parts, outdated = dict(enumerate(self._parts, self._next)), range(0)
            if self._end_moved:  # a part keeps its number, so that a follower reads nothing twice
                oldest, newest = self._end[0][0], self._end[-1][0]
                parts |= {each: [entry for at, entry in self._end if at == each] for each in (oldest, newest)}
                if self._left_out:
                    parts[oldest].insert(0, [Kind.NOTE, f"{self._left_out:,} characters are left out here."])
                outdated = range(self._end_begins or oldest, oldest)
            if parts:
                self._store(parts, outdated)
                self._next, self._end_begins = max(parts) + 1, outdated.stop or None
                self._parts, self._filled, self._end_moved = [], PART, False

    def _start_of_a_secret(self, text: str) -> int:
        cut = len(text)
        for secret in self._secrets:
            at = text.find(secret[0], max(0, len(text) - len(secret)))
            while 0 <= at < cut and not secret.startswith(text[at:]):
                at = text.find(secret[0], at + 1)
            cut = at if 0 <= at < cut else cut
        return cut

    def _release(self) -> None:
        held, self._held = self._held, {}
        for (kind, _), text in held.items():
            self._keep(kind, text, joined=True)

    def _keep(self, kind: Kind, text: str, *, joined: bool) -> None:
        self._heard()
        if kind in (Kind.TOOL, Kind.MESSAGE, Kind.OUTPUT):
            lines = (text[-300:] if joined else text[:300]).strip().splitlines()
            self.activity = printable(lines[-1 if joined else 0][:120]) if lines else self.activity
        for at in range(0, len(text), PART):
            piece = text[at : at + PART]
            if self._room <= 0:
                self._keep_at_end(kind, piece)
                continue
            if self._filled >= PART:
                self._parts.append([])
                self._filled = 0
            part = self._parts[-1]
            if joined and part and part[-1][0] == kind:
                part[-1][1] += piece
            else:
                part.append([kind, piece])
            self._filled += len(piece) + ENTRY_COST
            self._room -= len(piece) + ENTRY_COST
            if len(self._parts) > BACKLOG:
                self.flush()

    def _keep_at_end(self, kind: Kind, piece: str) -> None:
        self._end.append((self._next + len(self._parts), [kind, piece]))
        self._end_size += len(piece) + ENTRY_COST
        self._end_moved = True
        while self._end_size > 2 * PART:
            dropped = len(self._end.popleft()[1][1])
            self._end_size -= dropped + ENTRY_COST
            self._left_out += dropped
