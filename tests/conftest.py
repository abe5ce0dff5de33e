import atexit
import os
import shutil
import sqlite3
import tempfile
import uuid
from contextlib import ExitStack, closing
from functools import cache
from itertools import cycle
from pathlib import Path

import django
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support.api import Server
from tests.support.machine import AS_STARTED, clean_environment, need
from tests.support.repos import make_repo
from tests.support.services import Postgres, Redis

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

FOLDER = Path(tempfile.mkdtemp(prefix="kingdom-tests-")).resolve()
FOLDER.chmod(0o755)
atexit.register(shutil.rmtree, FOLDER, ignore_errors=True)
CLEAN = clean_environment(FOLDER)


ON_POSTGRES = AS_STARTED.get("KINGDOM_TEST_DATABASE") == "postgres"
STARTED, _TURNS = ExitStack(), cycle([True, False])
atexit.register(STARTED.close)


@cache
def postgres():
    return STARTED.enter_context(Postgres(FOLDER / "postgres"))


@cache
def redis():
    return STARTED.enter_context(Redis())


def pytest_configure(config):
    if getattr(config.option, "numprocesses", None) and not hasattr(config, "workerinput"):
        return  # it only hands out tests, and its workers must see the machine as it is
    os.environ.clear()
    os.environ.update(CLEAN, KINGDOM_HOME=str(FOLDER / "kingdom"), DJANGO_SETTINGS_MODULE="kingdom_site.settings")
    if ON_POSTGRES:
        os.environ["KINGDOM_DATABASE_URL"] = postgres().database("here")
    django.setup()


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        thorough = not AS_STARTED.get("KINGDOM_TEST_THOROUGHLY") and item.get_closest_marker("thorough")
        if thorough and any(f"[{case}" in item.name for case in thorough.args):
            return True
        return item.get_closest_marker("anywhere" if ON_POSTGRES else "postgres")

    items[:] = [item for item in items if not is_left_out(item)]
    items.sort(key=lambda item: (item.path, "browser" in item.fixturenames))  # Django will not run beside its loop


@pytest.fixture(scope="session")
def blank_ledger():
    """A function that puts the ledger back as the migrations left it."""
    from django.db import connection

    from governance.schema import bring_up_to_date

    bring_up_to_date()
    if ON_POSTGRES:
        connection.close()
        postgres().database("blank", like="here")
        yield lambda: (connection.close(), postgres().database("here", like="blank"))
        return
    with closing(sqlite3.connect(":memory:")) as blank:
        connection.connection.backup(blank)
        yield lambda: (connection.ensure_connection(), blank.backup(connection.connection))


@pytest.fixture
def wipe(blank_ledger):
    """Empties the ledger. It stays a real database, with its triggers and real commits."""
    from huey.contrib.djhuey import HUEY

    def wipe():
        blank_ledger()
        HUEY.flush()

    wipe()
    return wipe


@cache
def _founded(shared):
    """What `kingdom init` and `kingdom token create` make, once, for servers to begin from."""
    env = {"KINGDOM_DATABASE_URL": postgres().database("founded")} if shared else {}
    server = Server(FOLDER / f"founded-{shared}", CLEAN | env)
    server.cli("init")
    server.token = server.cli("token", "create", "--role", "owner")
    return server


def new_server(home, env=(), *, founded=False, shared=ON_POSTGRES, **options):
    """On PostgreSQL, servers take turns with Huey's two storages."""
    model, places = _founded(shared) if founded else None, {}
    if shared:
        places["KINGDOM_DATABASE_URL"] = url = postgres().database(like="founded" if founded else "template0")
        places["KINGDOM_QUEUE_URL"] = url if next(_TURNS) else redis().url
    server = Server(home, CLEAN | places | dict(env), **options)
    if model:
        home.mkdir(0o700)
        for file in model.home.glob("kingdom.sqlite3*"):
            shutil.copy(file, home)
        server.token = model.token
    return server


@pytest.fixture
def bare_court(wipe):
    from tests.support.court import Court

    return Court()


@pytest.fixture
def court(bare_court):
    return bare_court.furnish()


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project")


@pytest.fixture
def make_server(tmp_path):
    made = []

    def make_server(env=(), **options):
        made.append(new_server(tmp_path / f"kingdom-{len(made)}", env, **options))
        return made[-1]

    yield make_server
    for server in made:
        server.stop()
        assert not server.log.exists() or "Traceback" not in server.log.read_text(), server.log.read_text()


@pytest.fixture
def server(make_server):
    server = make_server(founded=True)
    return server.boot().furnish()


@pytest.fixture(scope="module")  # while Playwright runs, its event loop has this thread
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, (shutil.which(name, path=AS_STARTED["PATH"]) for name in names)), None)
    need(found, "needs Chromium on PATH")
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=found)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
        page.on("pageerror", lambda error: faults.append(str(error)))
        # Chromium logs each refusal and each lost connection, which are not faults of the page.
        page.on(
            "console", lambda note: note.type == "error" and "to load" not in note.text and faults.append(note.text)
        )
        yield page
    assert faults == []


@pytest.fixture
def word():
    """Marks the processes of one test."""
    return uuid.uuid4().hex
