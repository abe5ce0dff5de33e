"""Times Kingdom through each of its interfaces, at several sizes, and beside Paperclip if that is given."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench import interfaces, peer
from tests.support.machine import ROOT, clean_environment


def time_the_board(folder, env):
    print("\n| Mean, ms | Small | Large | Large ÷ small |\n|---|---|---|---|")
    for kind, sizes in {"schedules": (100, 10_000), "tree": (50, 1000), "imports": (1000, 100_000)}.items():
        runs = []
        for size in sizes:
            home = {"KINGDOM_HOME": str(folder / f"{kind}-{size}"), "DJANGO_SETTINGS_MODULE": "kingdom_site.settings"}
            argv = [sys.executable, "-m", "tests.bench.board", kind, str(size)]
            runs.append(json.loads(subprocess.check_output(argv, env=env | home, cwd=ROOT)))
        for label, small in runs[0].items():
            large, label = runs[1][label], f"{label} ({sizes[0]:,} and {sizes[1]:,})"
            print(f"| {label} | {small * 1000:.2f} | {large * 1000:.2f} | {large / small:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--idle", type=int, default=25, help="seconds of quiet before the last start")
    parser.add_argument("--paperclip", type=Path, help="the folder that it is installed in, with its Node on PATH")
    parser.add_argument("--only", choices=["interfaces", "board", "peer"])
    options = parser.parse_args()
    if options.only in (None, "interfaces"):
        interfaces.time_the_interfaces(options)
    if options.only in (None, "board"):
        with tempfile.TemporaryDirectory(prefix="kingdom-bench-") as folder:
            time_the_board(Path(folder), clean_environment(Path(folder)))
    if options.only in (None, "peer") and options.paperclip:
        peer.main(options.paperclip.resolve())


main()
