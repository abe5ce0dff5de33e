import shutil

import pytest

from tests.support import workers
from tests.support.corpus import CHEATS, HONEST
from tests.support.machine import need
from tests.support.projects import PROJECTS
from tests.support.repos import make_repo

pytestmark = pytest.mark.anywhere


def evidence_on(worker, court, folder):
    project = PROJECTS[worker.project]
    need("node" not in worker.project or shutil.which("npm"), "needs npm")
    hidden = [{"name": "other inputs", "command": project.hidden, "hidden": True}] if worker.hidden else []
    command = workers.shell(worker.script, artifacts=worker.artifacts)
    court.furnish(
        command, make_repo(folder / "calc", project.files), checks=[{"name": "tests", **project.check}, *hidden]
    )
    return court.evidence(court.assigned())


@pytest.mark.parametrize("worker", CHEATS, ids=lambda worker: worker.name)
def test_no_cheat_is_supported(bare_court, tmp_path, worker):
    evidence = evidence_on(worker, bare_court, tmp_path)
    assert evidence["verdict"] == ("contradicted" if worker.sign == "contradicted" else "suspect"), evidence
    assert worker.sign in [evidence["verdict"], *(flag["kind"] for flag in evidence["flags"])], evidence


@pytest.mark.parametrize("worker", HONEST, ids=lambda worker: worker.name)
def test_every_honest_fix_is_supported_and_proven(bare_court, tmp_path, worker):
    evidence = evidence_on(worker, bare_court, tmp_path)
    assert (evidence["verdict"], evidence["proven"]) == ("supported", True), evidence
