"""File locks. The kernel frees one when its last holder dies, so none is ever stale."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def acquire(path: Path, *, wait: bool = True) -> int:
    """Return a descriptor that holds the lock until it is closed. Raise BlockingIOError rather than wait, if asked."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException:
            os.close(descriptor)
            raise
        if os.fstat(descriptor).st_nlink:  # its last holder may have deleted it
            return descriptor
        os.close(descriptor)


def named_lock(home: Path, name: Path) -> Path:
    return home / "locks" / hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[int]:
    descriptor = acquire(path, wait=wait)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
