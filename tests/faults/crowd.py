"""Many executions at once on one SQLite home, while as many open pages follow the ledger."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.cluster import Cluster
from tests.support.machine import eventually


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200)
    size, closing, draws, waits = parser.parse_args().size, threading.Event(), [], []
    with (
        tempfile.TemporaryDirectory(prefix="kingdom-crowd-") as name,
        Cluster(Path(name), postgres=False, slots=size) as cluster,
        ThreadPoolExecutor(size) as pool,
    ):
        server, go = cluster.server, Path(name, "signals/go")
        go.parent.mkdir()
        worker = [
            *cluster.witness.worker(cluster.word, f"until [ -e {go} ]; do echo waiting; sleep 5; done"),
            str(go.parent),
        ]
        person = {"Cookie": server.boot().furnish(worker).cookie, "HX-Request": "true"}

        def follow():
            """As the page's script does: it redraws when the ledger moves, and every two seconds while work runs."""
            revision = 0
            while not closing.is_set():
                revision = server.request("GET", f"/api/events?limit=1&since={revision}&wait=2", None, person)[1][
                    "revision"
                ]
                began = time.monotonic()
                assert server.request("GET", "/", None, person)[0] == 200
                draws.append(time.monotonic() - began)

        try:
            tasks = [server.assigned(f"Task {number}") for number in range(size)]
            for task_id in tasks:
                server.start(task_id)
            pages = [pool.submit(follow) for _ in range(size)]
            eventually(lambda: len(cluster.witness.seen) == size, 600, 0.5)
            at_once = server.get("/api/snapshot")["queue"]["running"]
            for number in range(10):
                began = time.monotonic()
                server.planned(f"Meanwhile {number}")
                waits.append(time.monotonic() - began)
            go.touch()
            eventually(lambda: not cluster.unsettled(), 600, 1)
        finally:
            closing.set()
        for page in pages:
            page.result()
        in_review = len(server.get("/api/tasks?status=REVIEW&limit=1000")["results"])
        breaches = cluster.breaches(10) + [server.log.read_text()[:500]] * bool(server.log.read_text())
    print(f"At once: {at_once}. Claims: {in_review}. Pages drawn: {len(draws)}.")
    print(
        f"Median seconds for a redraw: {statistics.median(draws):.2f}. For a command: {statistics.median(waits):.2f}."
    )
    breaches += ["not all ran at once and claimed"] * (min(at_once, in_review) < size)
    print(*(f"BROKEN: {breach}" for breach in breaches) if breaches else ["Every promise held."], sep="\n")
    sys.exit(bool(breaches))


if __name__ == "__main__":
    main()
