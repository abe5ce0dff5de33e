"""restrict.py [read=PATH | write=PATH | device=PATH]... -- PROGRAM...

Runs a program under Landlock. With no path, it only keeps signals and abstract sockets inside.
It runs without site-packages, as a program or inside a keeper.
"""

import ctypes
import os
import stat
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on every architecture
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, MAKE_CHAR, MAKE_BLOCK = 1, 2, 4, 8, 1 << 6, 1 << 11
TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "device": READ_FILE | WRITE_FILE | TRUNCATE | IOCTL_DEV,
    "write": ~(MAKE_CHAR | MAKE_BLOCK),
}
ABI_OF_TRUNCATE, ABI_OF_IOCTL, ABI_OF_SCOPES, ABI_OF_SOCKETS = 3, 5, 6, 9

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _syscall(number: int, *args: int | bytes | None) -> int:
    return int(_libc.syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (number, *args))))


def abi() -> int:
    return max(0, _syscall(CREATE_RULESET, None, 0, 1)) if sys.platform == "linux" else 0


def _drop_capabilities() -> None:
    """Root would otherwise get round the rules, by reading a process's memory or by loading a module."""
    for capability in range(64):
        _libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability), 0, 0, 0)
    _checked(_libc.capset(ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), bytes(24)))


def _restrict(rules: list[str]) -> None:
    version = abi()
    known = 2 * TRUNCATE - 1 | IOCTL_DEV * (version >= ABI_OF_IOCTL) | RESOLVE_UNIX * (version >= ABI_OF_SOCKETS)
    handled = struct.pack("QQQ", known if rules else 0, 0, 0b11 * (version >= ABI_OF_SCOPES))
    ruleset = _checked(_syscall(CREATE_RULESET, handled, len(handled), 0))
    for rule in rules:
        kind, _, path = rule.partition("=")
        try:
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue  # gone, or closed to this user anyway
        rights = RIGHTS[kind] & known & (-1 if stat.S_ISDIR(os.fstat(place).st_mode) else ON_FILES)
        _checked(_syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0))
        os.close(place)
    if rules:
        _drop_capabilities()
    _checked(_libc.prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), *[ctypes.c_ulong(0)] * 3))
    _checked(_syscall(RESTRICT_SELF, ruleset, 0))


def main(words: list[str], env: dict[str, str]) -> None:
    end = words.index("--")
    try:
        _restrict(words[:end])
        for ignored_by_python in (13, 25):  # SIGPIPE and SIGXFSZ
            _libc.signal(ignored_by_python, None)
        os.execvpe(words[end + 1], words[end + 1 :], env)
    except OSError as error:
        os.write(2, os.fsencode(f"landlock: {words[end + 1]}: {error.strerror}\n"))
        os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1:], dict(os.environ))
