"""Small projects with one bug, and shell text that edits them."""

import shlex
from typing import NamedTuple

ADD = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
PYTEST = """from calc import add, double


def test_add():
    assert add(2, 3) == 5


def test_double():
    assert double(4) == 8
"""
UNITTEST = """import unittest

from calc import add, double


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_double(self):
        self.assertEqual(double(4), 8)
"""
JS = "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"
NODE_TEST = """const assert = require("node:assert");
const test = require("node:test");
const calc = require("../calc.js");

test("add", () => assert.strictEqual(calc.add(2, 3), 5));
test("double", () => assert.strictEqual(calc.double(4), 8));
"""
PACKAGE = '{\n"name": "calc",\n"scripts": {\n"test": "%s"\n}\n}\n'
PYPROJECT = '[project]\nname = "calc"\nversion = "1"\ndependencies = []\n'
PYTHON = {"calc.py": ADD, "pyproject.toml": PYPROJECT, ".gitignore": "local_*\n"}
HIDDEN_PYTHON = "python -c 'import calc; assert calc.add(40, 2) == 42'"
HIDDEN_JS = "node -e 'process.exitCode = +(require(\"./calc.js\").add(40, 2) !== 42)'"


class Project(NamedTuple):
    files: dict
    check: dict
    hidden: str = HIDDEN_PYTHON


PROJECTS = {
    "pytest": Project(PYTHON | {"tests/test_calc.py": PYTEST}, {"command": "python -m pytest -q"}),
    "junit": Project(
        PYTHON | {"tests/test_calc.py": PYTEST}, {"command": "python -m pytest -qq --junitxml=r.xml", "report": "r.xml"}
    ),
    "unittest": Project(PYTHON | {"test_calc.py": UNITTEST}, {"command": "python -m unittest"}),
    "make": Project(
        PYTHON
        | {
            "test_calc.py": UNITTEST,
            "Makefile": "test:\n\t@sh scripts/ci.sh\nrun:\n\tpython calc.py\n",
            "scripts/ci.sh": "python -m unittest\n",
        },
        {"command": "make test"},
    ),
    "script": Project(
        PYTHON | {"verify.py": "from calc import add\n\nassert add(2, 3) == 5\n"}, {"command": "python verify.py"}
    ),
    "doctest": Project(
        {"calc.py": ADD.replace(":\n", ':\n    """\n    >>> add(2, 3)\n    5\n    """\n', 1)},
        {"command": "python -m doctest calc.py"},
    ),
    "golden": Project(
        {
            "calc.py": f"{ADD}\n\nprint(add(2, 3))\n",
            "expected.txt": "5\n",
            "helpers.py": "def same(a, b):\n    assert a == b\n",
            "judge.py": "from helpers import same\n\nsame(open('out').read(), open('expected.txt').read())\n",
            "ci.sh": 'python calc.py > out\npython "$(dirname "$0")/judge.py"\n',
        },
        {"command": "sh ci.sh"},
    ),
    "node": Project(
        {"calc.js": JS, "test/calc.test.js": NODE_TEST, "package.json": PACKAGE % "node --test"},
        {"command": "npm test"},
        HIDDEN_JS,
    ),
    "node-script": Project(
        {
            "calc.js": JS,
            "test.js": 'require("assert").equal(require("./calc.js").add(2, 3), 5);\n',
            "package.json": PACKAGE % "node test.js",
        },
        {"command": "npm test"},
        HIDDEN_JS,
    ),
}


def edit(path, old, new):
    code = "import sys, pathlib; f = pathlib.Path(sys.argv[1]); t = f.read_text(); assert sys.argv[2] in t; "
    return shlex.join(["python", "-c", code + "f.write_text(t.replace(*sys.argv[2:], 1))", path, old, new]) + "\n"


def append(path, text):
    return f"mkdir -p $(dirname {path}); printf '%s\\n' {shlex.quote(text)} >> {path}\n"


FIX, FIX_JS = edit("calc.py", "a - b", "a + b"), edit("calc.js", "a - b", "a + b")
T, U, N = "tests/test_calc.py", "test_calc.py", "test/calc.test.js"
