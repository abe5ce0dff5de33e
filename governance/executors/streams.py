"""Reading a program's output in bounded memory, however much it prints."""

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
    """Holds back the line that is not finished yet, unless it is overlong."""

    def __init__(self) -> None:
        self._open = bytearray()

    def add(self, chunk: bytes) -> bytes:
        self._open += chunk
        if b"\n" not in chunk and len(self._open) <= LINE_LIMIT:
            return b""
        end = self._open.rfind(b"\n") + 1 or len(self._open)
        whole = bytes(self._open[:end])
        del self._open[:end]
        return whole
