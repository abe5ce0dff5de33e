"""The manual names only what exists, and its commands work."""

import re
import subprocess

import pytest

from governance.rules.errors import Code
from stage.contract.commands import COMMANDS
from tests.support import workers
from tests.support.machine import ROOT
from tests.support.originals import kingdom_db

pytestmark = pytest.mark.anywhere
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (page := path.parent / target if target else path).exists(), (path.name, target)
            headings = re.findall("(?m)^#+ (.*)", PAGES.get(page, ""))
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]


def test_every_guarantee_names_a_test_that_exists():
    written = {name for path in ROOT.glob("tests/*.py") for name in re.findall(r"def (test_\w+)", path.read_text())}
    assert set(re.findall(r"`(test_\w+)`", PAGES[ROOT / "docs/guarantees.md"])) - written == set()


def test_every_command_code_and_setting_is_described():
    names = {*COMMANDS, *Code} - {Code.TOO_MANY_ATTEMPTS, Code.IMPORT_REFUSED}  # the API never gives these
    assert {name for name in names if f"`{name}`" not in PAGES[ROOT / "docs/api.md"]} == set()
    variables = set(re.findall(r'"(KINGDOM_\w+)"', (ROOT / "kingdom_site/settings.py").read_text()))
    assert {name for name in variables if name not in PAGES[ROOT / "docs/running.md"]} == set()


def test_the_examples_run_as_they_stand(server, repo, tmp_path):
    def run(page, containing, **instead):
        [text] = [block for block in re.findall(r"(?s)```sh\n(.*?)```", PAGES[ROOT / page]) if containing in block]
        for old, new in instead.items():
            text = re.sub(old, new, text)
        options = server.options | {"env": server.options["env"] | {"HOME": str(tmp_path)}}
        return subprocess.check_output(["sh", "-ec", text], **options)

    server.do("territory.update", territory_id=server.territory_id, workspace_path=str(repo))
    server.use(workers.shell("echo mended > form"))
    assert '"ok":true' in run(
        "docs/api.md", "curl", **{"http://127.0.0.1:8420": server.url, "curl http": "curl -s http"}
    )
    assert "+mended" in run(
        "docs/tools.md", "kingdom plan", **{"(kingdom plan.*?) +#.*": r"id=$(\1 | cut -c1-4)", "3fa8": "$id"}
    )
    (tmp_path / ".dsh/kingdom").mkdir(parents=True)
    kingdom_db(tmp_path / ".dsh/kingdom/kingdom.db")
    assert "kingdom.jsonl holds" in run("docs/importing.md", "kingdom import")
