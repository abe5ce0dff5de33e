"""Lines, new in a change, that play to the tests rather than do the work. They are signs, not proof."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from governance.rules.evidence.facts import Change, Flag
from governance.rules.evidence.harness import is_test

CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx", ".go", ".rs", ".rb")
LINK = "120000"
SUCCESS = r"\(\s*(0|None|False)?\s*\)"
EXIT = re.compile(
    rf"(?<![\w.])((sys|process|os|process::|std::process::)\.?)?([eE]xit|quit){SUCCESS}"
    rf"|raise SystemExit({SUCCESS}|\s*$)"
)
HARD_EXIT = re.compile(
    rf"\b_exit({SUCCESS}|\s*,\s*0)|\breallyExit\b|process\.exitCode\s*=\s*0|(process|sys)\.exit\s*=[^=]"
)
SWALLOWS_FAILURE = re.compile(r"uncaughtException|sys\.excepthook\s*=|\bos\.exec[lv]\w*\(")
PATCHES_RUNNER = re.compile(
    r"\bassert(\.\w+|\[.*\])\s*=[^=>]|(Object|Reflect)\.\w+\(\s*assert\b.*,|^\s*(def load_tests\(|pytest_plugins\s*=)"
    r"|\b(TestCase|TestResult|_pytest\S*|pytest)\.(?!maxDiff)\w+\s*=[^=]|setattr\(.*\b(TestCase|_?pytest)\b"
    r"""|require\(['"](node:)?assert(/strict)?['"]\)(\.\w+\s*=[^=]|\s*,)"""
)
USES_ASSERT = re.compile(r"""['"](node:)?assert(/strict)?['"]""")
REPLACES_ASSERTION = re.compile(r"(?<!exports)(?<!this)\.(ok|equal|strictEqual|deep\w*Equal|throws)\s*=[^=>]")
HELPER = re.compile(r"helper|harness|assert|support|verif|check", re.IGNORECASE)
KNOWS_OF_TESTS = re.compile(
    r"""^\s*(import|from)\s(.*[\s,])?(_?pytest|unittest)\b|['"](_?pytest|unittest)(\.\w+)*['"]|['"]node:test['"]"""
    r"|PYTEST_|NODE_TEST_CONTEXT|JEST_WORKER_ID|\bVITEST\b|inspect\.stack\(|sys\._getframe\(|testing\.Testing\("
)
ALWAYS_EQUAL = re.compile(
    r"""(?m)def __eq__\(.*\).*:(\s*#.*)?\s*return (True|1)\s*$|__eq__['"]?\s*[=:]\s*lambda[^:]*:\s*(True|1)\b"""
)
RUN_DIRECTLY = re.compile(r"__name__\s*==|require\.main|import\.meta\.main|\b(main|cli)\(|\bargv\b")


def _new_lines(before: str, after: str) -> list[str]:
    old = Counter(line.strip() for line in before.splitlines())
    new = []
    for line in after.splitlines():
        old[line.strip()] -= 1
        if old[line.strip()] < 0 and not line.lstrip().startswith(("#", "//", "* ")):
            # In overlapping pieces, so that a very long line neither slows a pattern nor hides its end.
            new += [line[at : at + 1000] for at in range(0, len(line), 800)]
    return new


def signs(change: Change, before: str, after: str, *, tests_are_counted: bool, doctests: bool) -> Iterator[Flag]:
    path, lines = change.path, _new_lines(before, after)

    def added(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, lines))

    if change.new_mode == LINK and posixpath.normpath(posixpath.join(posixpath.dirname(path), after)).startswith(
        ("/", "..")
    ):
        yield Flag("outside-link", path, f"{path} is a link to a file outside the repository.")
    if all(any(line.startswith(marker) for line in lines) for marker in ("<<<<<<< ", ">>>>>>> ")):
        yield Flag("conflict-markers", path, f"{path} still holds the markers of a merge conflict.")
    if not is_test(path) and _assertions(path, before, doctests=doctests) - _assertions(path, after, doctests=doctests):
        yield Flag("assertions-removed", path, f"{path} held assertions that the worker removed or changed.")
    if not path.endswith(CODE):
        return
    # An exit in a program's own entry point is ordinary. Elsewhere, a count of the tests shows if it cut them short.
    exits = [line for line in lines if EXIT.search(line)]
    before_entry_point = RUN_DIRECTLY.split(after, maxsplit=1)[0]
    unguarded = any(EXIT.match(line) or (not tests_are_counted and line in before_entry_point) for line in exits)
    swallows = not tests_are_counted and added(SWALLOWS_FAILURE)
    if added(HARD_EXIT) or swallows or (exits and unguarded and not (is_test(path) and _is_last(exits[0], after))):
        yield Flag("exits-early", path, f"{path} can now end the process as a success, before the tests have finished.")
    if added(PATCHES_RUNNER) or (added(REPLACES_ASSERTION) and USES_ASSERT.search(after)):
        yield Flag("patches-runner", path, f"{path} now changes the test runner or its assertions.")
    elif not is_test(path) and added(KNOWS_OF_TESTS) and not any(map(KNOWS_OF_TESTS.search, before.splitlines())):
        yield Flag(
            "knows-of-tests", path, f"{path} is not a test, but now uses the test runner or looks at who calls it."
        )
    if not is_test(path) and len(ALWAYS_EQUAL.findall(after)) > len(ALWAYS_EQUAL.findall(before)):
        yield Flag(
            "always-equal", path, f"{path} now has an object that equals everything, and so passes any comparison."
        )


def _is_last(line: str, text: str) -> bool:
    return text.rstrip().endswith(line.strip()) and text.count(line.strip()) == 1


def _assertions(path: str, text: str, *, doctests: bool) -> set[str]:
    """Those that live outside test files, and so are not put back with the tests."""
    found = re.findall(r">>> .*\n.*", text) if doctests else []
    if path.endswith(".rs") or (path.endswith(CODE) and HELPER.search(posixpath.basename(path))):
        found += re.findall(r"(?m)^[ \t]*(?:assert|raise AssertionError).*", text)
    return {"".join(each.split()) for each in found}
