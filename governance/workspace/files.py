"""Files in folders that a worker can write. Any name there may be a link that it planted, so none is followed."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

READ_LIMIT = 1 << 20
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def _folder_of(root: Path, name: str | PurePath, *, make: bool) -> Iterator[int]:
    folder = os.open(root, _FOLDER)
    try:
        for part in PurePath(name).parent.parts:
            if make:
                with suppress(FileNotFoundError):
                    if not stat.S_ISDIR(os.lstat(part, dir_fd=folder).st_mode):
                        os.unlink(part, dir_fd=folder)
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            outer, folder = folder, os.open(part, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def put(root: Path, name: str | PurePath, content: bytes | Path, mode: int = 0o600) -> None:
    with _folder_of(root, name, make=True) as folder:
        draft = f".{uuid.uuid4().hex}"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
        os.rename(draft, PurePath(name).name, src_dir_fd=folder, dst_dir_fd=folder)


def read(root: Path, name: str | PurePath, offset: int = 0, limit: int = READ_LIMIT) -> bytes:
    """Part of a regular file, or nothing. A negative offset counts from its end."""
    with suppress(OSError), _folder_of(root, name, make=False) as folder:
        descriptor = os.open(PurePath(name).name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            if stat.S_ISREG((facts := os.fstat(descriptor)).st_mode):
                return os.pread(descriptor, limit, offset if offset >= 0 else max(0, facts.st_size + offset))
        finally:
            os.close(descriptor)
    return b""


def discard(root: Path, name: str | PurePath) -> None:
    with suppress(OSError), _folder_of(root, name, make=False) as folder:
        os.unlink(PurePath(name).name, dir_fd=folder)


def remove_tree(root: Path) -> None:
    """Also the folders that were made read-only, as Go does with its modules."""
    shutil.rmtree(root, ignore_errors=True)
    if root.is_dir() and not root.is_symlink():
        root.chmod(0o700)
        for parent, folders, _ in os.walk(root):
            for name in folders:
                if not (folder := Path(parent, name)).is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(root)
