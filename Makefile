PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test test-postgres lint bench agents messages pins

run: .venv/.run
	@$(BIN)/kingdom serve $(ARGS)

test: .venv/.test
	$(BIN)/pytest --numprocesses 3 $(ARGS)

test-postgres:
	KINGDOM_TEST_DATABASE=postgres $(MAKE) test

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	KINGDOM_HOME=.venv/lint-home $(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.test
	$(BIN)/python -m tests.bench $(ARGS)

# The tests' own copies of the agent programs. It needs npm.
agents:
	mkdir -p .tools/agents
	cp tests/agents/package.json .tools/agents/
	npm install --prefix .tools/agents --no-package-lock --no-audit --no-fund

# Compiles the translations. It needs gettext.
messages:
	cd stage/locale/zh_Hans/LC_MESSAGES && msgfmt --output-file django.mo django.po

pins: .venv/.test .venv/.lint
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Kingdom needs Python 3.11 or later. Try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@
