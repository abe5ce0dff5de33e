"""An import that was asked for in the browser. It holds the ledger's write lock, so its progress is kept in files."""

import json
import logging
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.db import connection

from governance.importers.intake import bring_in
from governance.importers.source import Values, unfit
from governance.rules.callers import Caller
from governance.rules.errors import Refusal
from governance.workspace.locks import acquire, is_held

KEPT_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


class Upload:
    def __init__(self, upload_id: str) -> None:
        self.id, self._folder = upload_id, Path(settings.KINGDOM_HOME, "imports", upload_id)
        if not (re.fullmatch("[0-9a-f]{32}", upload_id) and self._folder.is_dir()):
            raise unfit("That upload is gone. Choose the file again.")

    @classmethod
    def begin(cls) -> "Upload":
        root = Path(settings.KINGDOM_HOME, "imports")
        for old in root.iterdir():
            if old.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        (folder := root / uuid.uuid4().hex).mkdir(0o700)
        return cls(folder.name)

    def receive(self, chunks: Iterable[bytes], suffix: str = "") -> None:
        with (self._folder / f"source{suffix}").open("wb") as file:
            file.writelines(chunks)

    def point_at(self, path: Path) -> None:
        (self._folder / "source").symlink_to(path.resolve())

    def run(self, caller: Caller, *, dry_run: bool) -> None:
        try:
            lock = acquire(self._folder / "lock", wait=False)
        except BlockingIOError:
            raise unfit("This file is being read already.") from None
        self._record(dry_run=dry_run, percent=0)
        threading.Thread(target=self._run, args=[caller, dry_run, lock], name="import", daemon=True).start()

    def _run(self, caller: Caller, dry_run: bool, lock: int) -> None:
        def progress(share: float) -> None:
            self._record(dry_run=dry_run, percent=int(share * 100))

        try:
            report = bring_in(caller, self._folder / "source", dry_run=dry_run, progress=progress)
            self._record(dry_run=dry_run, report=report.as_json())
            for part in () if dry_run else self._folder.glob("source*"):
                part.unlink()
        except Refusal as refusal:
            self._record(refusal=refusal.message)
        except Exception:
            log.exception("An import broke down")
        finally:
            connection.close()
            os.close(lock)

    def _record(self, **state: object) -> None:
        (draft := self._folder / "draft").write_text(json.dumps(state))
        draft.replace(self._folder / "state")

    def state(self) -> Values:
        is_running = is_held(self._folder / "lock")
        state: Values = json.loads((self._folder / "state").read_text())
        if "percent" in state and not is_running:
            return {"refusal": "The import was interrupted. The server's log may have the cause."}
        return state
