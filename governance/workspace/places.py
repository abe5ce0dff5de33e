"""Which folders can be a territory."""

import os
from pathlib import Path

from governance.rules.errors import Code, Refusal
from governance.workspace import remotes
from governance.workspace.git import Repository, WorkspaceError


def survey(path: str, branch: str | None, kingdom_home: Path) -> tuple[Path, str | None]:
    """The real folder, and the branch that its tasks start from. A plain folder has no branch."""
    try:
        folder = _folder(path, kingdom_home)
        repository = Repository.holding(folder)
        if repository is None:
            if branch:
                raise Refusal(Code.INVALID_INPUT, f"branch: {folder} is not in a git repository.")
            return folder, None
        return folder, _branch(repository, branch)
    except (OSError, WorkspaceError) as error:
        raise Refusal(Code.INVALID_INPUT, f"workspace_path: {error}") from error


def _folder(path: str, kingdom_home: Path) -> Path:
    folder = Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib raises on an unknown ~user)
    if not folder.is_absolute() or "\n" in path:
        raise WorkspaceError("give the folder's full path, on one line.")
    if not folder.is_dir():
        raise WorkspaceError(f"{folder} is not a folder on the server.")
    folder = folder.resolve()
    if folder.is_relative_to(kingdom_home) or kingdom_home.is_relative_to(folder):
        raise WorkspaceError(f"{folder} and Kingdom's own data ({kingdom_home}) must lie apart.")
    if Path.home().resolve().is_relative_to(folder):
        raise WorkspaceError("a territory cannot hold your whole home folder.")
    if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
        raise WorkspaceError(f"{folder} is a bare repository. Give a checkout of it.")
    return folder


def _branch(repository: Repository, wanted: str | None) -> str:
    git = repository.git
    current = git.checked_out()
    if wanted and wanted != current:
        if not git.tip(wanted):
            raise Refusal(Code.INVALID_INPUT, f"branch: the repository has no branch {wanted}.")
        return wanted
    if current is None:
        raise Refusal(Code.INVALID_INPUT, "branch: the repository has a detached HEAD, so name the branch to work on.")
    return current


def survey_remote(url: str, branch: str | None) -> str:
    """The branch that the remote's tasks start from."""
    if not remotes.ADDRESS.fullmatch(url):
        raise Refusal(Code.INVALID_INPUT, "remote: must be a git address, with no password or token in it.")
    try:
        found = remotes.heads(url, branch or "HEAD")
    except WorkspaceError as error:
        raise Refusal(Code.INVALID_INPUT, f"remote: {error}") from error
    if (branch or "HEAD") not in found:
        raise Refusal(Code.INVALID_INPUT, f"branch: the repository has no branch {branch or 'HEAD'}.")
    return branch or found["HEAD"]
