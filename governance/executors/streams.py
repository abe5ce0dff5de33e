"""Reading a program's output in bounded memory, however much it prints."""

from collections.abc import Iterator

LINE_LIMIT = 8 << 20


class Tail:
    """The last bytes of a stream."""

    def __init__(self, limit: int = 4096) -> None:
        self._limit = limit
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        del self._kept[: -self._limit]

    @property
    def text(self) -> str:
        return self._kept.decode(errors="replace")


class Lines:
    """Cuts a stream into lines. An overlong one comes out in pieces."""

    def __init__(self) -> None:
        self._open = bytearray()

    def add(self, chunk: bytes) -> Iterator[bytes]:
        self._open += chunk
        if b"\n" in chunk:
            *whole, rest = bytes(self._open).split(b"\n")
            self._open[:] = rest
            yield from whole
        elif len(self._open) > LINE_LIMIT:
            yield from self.add(b"\n")
