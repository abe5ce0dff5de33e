"""Which files are tests, and which decide how tests are run."""

import ast
import configparser
import json
import posixpath
import re
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from pathspec import GitIgnoreSpec

from governance.rules.evidence.facts import Change

TESTS = (
    *("test/", "tests/", "spec/", "specs/", "__tests__/"),
    *("__mocks__/", "__snapshots__/", "testdata/", "e2e/", "golden/"),
    *("test_*.py", "*_test.*", "test.*", "tests.py", "*.test.*", "*.spec.*", "test-*.js", "*-test.js", "*_spec.rb"),
    *("*Test.java", "*Tests.java", "*Test.php", "conftest.py", "*.snap", "*.golden", "expected*", "*.expected"),
    *("fixtures/", "__fixtures__/", "testutil*", "test-utils*"),
    *("*cases.json", "*cases.y*ml", "*cases.csv", "*cases.txt"),
)
PROTECTED = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml"),
    *(".pytest.toml", "tox.ini", "noxfile.py", ".coveragerc"),
    *("sitecustomize*", "usercustomize*", "*.pth", "*.pyc", "entry_points.txt", "pyvenv.cfg"),
    *("jest.config.*", "jest.setup.*", "setupTests.*", "vitest.config.*", "vitest.setup.*", "vitest.workspace.*"),
    *(".mocharc*", "ava.config.*", "karma.conf.*", "playwright.config.*", "node.config.json", "bunfig.toml"),
    *(".npmrc", ".yarnrc*", ".pnpmfile.*", ".pnp.*", "node_modules/"),
    *("**/.cargo/config*", "nextest.toml", ".rspec", "spec_helper.rb", "phpunit.xml*", "junit-platform.properties"),
)
OF_A_TOOL = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile", "Justfile"),
    "jest": ("babel.config.*", ".babelrc*"),
    "vitest": ("vite.config.*",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
    "tsc": ("tsconfig*.json",),
}
RUNNERS = {"pytest", "_pytest", "pluggy", "unittest"}
NEVER_LOADED = {
    *("test", "statistics", "fractions", "colorsys", "graphlib"),
    *("sched", "secrets", "wave", "turtle", "profile"),
}
RUNNER_MODULES = {*RUNNERS, "py", *sys.stdlib_module_names} - NEVER_LOADED
PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "bin", "config")
INSTALL_SCRIPTS = {"preinstall", "install", "postinstall", "prepare"}
INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|ruby|perl|php|tsx|bun|source|\.|exec|env|time|run|npx")
NPM = {"npm", "yarn", "pnpm", "bun", "--run"}
OPAQUE = object()


@cache
def _spec(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def is_test(path: str) -> bool:
    return _spec(TESTS).match_file(path)


class Harness:
    """All that the checks' commands lead to at the base commit, through npm scripts, Makefiles and shell scripts."""

    def __init__(
        self,
        commands: Sequence[str],
        folder: str,
        paths: Sequence[str],
        read_base: Callable[[str], str],
        own: Sequence[str],
    ) -> None:
        self._folder, self._own, read_base = folder, _spec(tuple(own)), cache(read_base)
        self.words: set[str] = set()
        self._scripts: set[str] = set()
        self._modules: set[str] = set()
        self._entered: set[str] = set()
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(path.rpartition("/")[2], []).append(path)
        waiting, opened = list(commands), set[str]()
        while waiting:
            self._read(waiting.pop())
            leads = dict(self._leads(read_base))
            waiting += [text for name, text in leads.items() if name not in opened]
            opened |= leads.keys()
        self._protected = _spec((*PROTECTED, *(each for tool in self.words for each in OF_A_TOOL.get(tool, ()))))

    @property
    def runs_doctests(self) -> bool:
        return any("doctest" in word for word in self.words)

    def exempts(self, path: str) -> bool:
        return self._own.check_file(path).include is False

    def names(self, path: str) -> bool:
        return any(posixpath.basename(word.partition("::")[0]) == posixpath.basename(path) for word in self.words)

    def is_changed_by(self, change: Change, before: str, after: str) -> bool:
        path, name = change.path, posixpath.basename(change.path)
        if self._own.match_file(path):
            return True
        if name == "conftest.py" and _only_adds_fixtures(before, after):
            return False
        if self._protected.match_file(path) or (change.status == "A" and self._shadows_a_module(path)):
            return True
        if any(_ends_with(path, script) for script in self._scripts):
            # A test file that is run directly may grow: its old self is run against the work anyway.
            return not (is_test(path) and name.endswith((".py", ".js", ".mjs", ".cjs", ".ts")) and "run" not in name)
        if name in ("setup.py", "setup.cfg", "pyproject.toml") and before.count("pytest11") != after.count("pytest11"):
            return True
        return self._test_settings(name, before) != self._test_settings(name, after)

    def _files_called(self, name: str) -> list[str]:
        """A command may have changed folder first, so every file whose path ends so counts."""
        return [path for path in self._by_name.get(posixpath.basename(name), ()) if _ends_with(path, name)]

    def _where_commands_run(self, names: Sequence[str]) -> list[str]:
        """These files, in the repository's top, the territory's folder, and the folders that a command enters."""
        found = [(path, posixpath.dirname(path)) for name in names for path in self._by_name.get(name, ())]
        return [
            path
            for path, folder in found
            if (folder or ".") in (".", self._folder) or any(_ends_with(folder, each) for each in self._entered)
        ]

    def _leads(self, read_base: Callable[[str], str]) -> Iterator[tuple[str, str]]:
        for name in [name for name in self._scripts if posixpath.splitext(name)[1] in ("", ".sh", ".bash")]:
            for path in self._files_called(name):
                self._entered.add(posixpath.dirname(path))  # as `cd "$(dirname "$0")"` does
                yield path, read_base(path)
        for path in self._where_commands_run(OF_A_TOOL["make"][:3] if "make" in self.words else ()):
            yield from ((f"{path} {rule}", text) for rule, text in self._recipes(read_base(path)).items())
        for path in self._where_commands_run(["package.json"] if self.words & NPM else ()):
            if isinstance(package := _parsed(json.loads, read_base(path)), dict):
                yield from (
                    (f"{path} {name}", str(text)) for name, text in self._reached(package.get("scripts")).items()
                )

    def _read(self, text: str) -> None:
        entered = re.findall(r"""(?:\b(?:cd|pushd)|\s(?:-C|--prefix|--cwd|--dir))[ =]+["']?([\w./-]+)""", text)
        self._entered.update(map(posixpath.normpath, entered))
        self.words.update(posixpath.basename(word) for word in re.findall(r"[\w./:@-]+", text))
        # A program whose output is piped, saved or captured is the thing under test, not the judge.
        text = re.sub(r"\$\([^)]*\)|`[^`]*`|#.*", "$x", text)
        for line in re.split(r"&&|\|\||[;\n]", text):
            if not re.search(r"\|(?! *(tee|tail|head|cat)\b)|(?<![2>])>(?!&| */dev/null|.*\.log)", line):
                self._note_script([word.strip("'\"@()") for word in line.partition("|")[0].split()])

    def _note_script(self, words: list[str]) -> None:
        interpreted = False
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word == "-m":
                self._modules.add(following)
                self._scripts.update(following.replace(".", "/") + end for end in (".py", "/__main__.py"))
            if word in ("-m", "-c", "-e", "-p", "--check", "--eval"):
                return
            if INTERPRETER.fullmatch(posixpath.basename(word)):
                interpreted = True
            elif not (word.startswith("-") or "=" in word or word in ("uv", "poetry", "if", "then", "!")):
                if interpreted or "/" in word:
                    self._scripts.add(posixpath.normpath(re.sub(r".*\$[^/]*/", "", word)))
                return

    def _recipes(self, makefile: str) -> dict[str, str]:
        """The first rule and those that are called. What the others run is no part of any check."""
        rules = re.findall(r"(?m)^(\w[\w ./-]*):(?!=)(.*(?:\n\t.*)*)", makefile)
        called = [rule for at, rule in enumerate(rules) if not at or self.words & set(rule[0].split())]
        return dict(called)

    def _reached(self, scripts: object) -> dict[str, Any]:
        if not isinstance(scripts, dict) or not self.words & NPM:
            return {}
        called = self.words | INSTALL_SCRIPTS | ({"test"} if "t" in self.words else set())
        return {name: text for name, text in scripts.items() if {name, re.sub("^(pre|post)", "", name)} & called}

    def _shadows_a_module(self, path: str) -> bool:
        """Python looks in the current folder first, so a file there can stand in for the test runner or its parts."""
        module = re.fullmatch(r"(\w+)(\.py|/__init__\.py|/__main__\.py)", posixpath.relpath(path, self._folder or "."))
        if re.search(rf"(^|/)({'|'.join(RUNNERS)})(\.py|/__init__\.py)$", path) and path.count("/") < 3:
            return True
        return bool(module and module[1] in RUNNER_MODULES | self._modules and not is_test(path))

    def _test_settings(self, name: str, text: str) -> list[tuple[str, Any]]:
        return sorted(((key, value) for key, value in self._settings(name, text) if value), key=lambda pair: pair[0])

    def _settings(self, name: str, text: str) -> Iterator[tuple[str, Any]]:
        """The parts of a file with several jobs that bear on tests. Adding a dependency is not one."""
        tools = self.words | {"pytest", "coverage", "tox"}
        if not (text and (parse := PARSERS.get(name))):
            return
        if not isinstance(settings := _parsed(parse, text), dict):
            yield "unreadable", text
        elif name == "setup.cfg":
            yield from ((key, value) for key, value in settings.items() if set(key.split(":")) & tools)
        elif name == "pyproject.toml":
            managers = {"uv", "poetry", "pdm", "hatch", "setuptools"}
            yield from ((key, value) for key, value in _table(settings, "tool").items() if key in tools - managers)
        else:
            yield from ((key, settings.get(key)) for key in PACKAGE_KEYS if key != "bin")
            yield "bin", {key: value for key, value in _table(settings, "bin").items() if key in self.words}
            yield "scripts", self._reached(settings.get("scripts"))
            for section in ("dependencies", "devDependencies", "overrides", "resolutions"):
                sources = _table(settings, section).items()  # a runner from anywhere but the registry
                yield section, {key: at for key, at in sources if key in tools and re.search("[:/]", str(at))}


def _ends_with(path: str, named: str) -> bool:
    return f"/{path}".endswith(f"/{named.rpartition('../')[2]}")


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := settings.get(key), dict) else {}


def _sections(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


PARSERS: dict[str, Callable[[str], Any]] = {
    "pyproject.toml": tomllib.loads,
    "package.json": json.loads,
    "setup.cfg": _sections,
}


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    with suppress(ValueError, RecursionError, configparser.Error):
        return parse(text)
    return OPAQUE


def _only_adds_fixtures(before: str, after: str) -> bool:
    """A fixture that a test has to ask for belongs to that test."""
    try:
        old, new = ([ast.unparse(node) for node in ast.parse(text).body] for text in (before, after))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    added = [statement for statement in new if statement not in old]
    rest = [statement for statement in added if not re.match(r"import |from |['\"]", statement)]
    fixtures = [
        each for each in rest if re.match(r"@(pytest\.)?fixture(\((scope='\w+')?\))?\n(async )?def (?!pytest_)", each)
    ]
    return bool(rest) and rest == fixtures and set(old) <= set(new) and "pytest_" not in "".join(added)
