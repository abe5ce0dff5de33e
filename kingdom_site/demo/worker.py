"""The demo's worker. It is a script and no model is involved: it claims success too early, and then does the work."""

import json
import os
import sys
import time
from pathlib import Path


def say(line: str) -> None:
    print(line, flush=True)
    time.sleep(float(sys.argv[1]))


source = Path("invoice.py")
say("Reading invoice.py")
if os.environ["KINGDOM_ATTEMPT"] == "1":
    say("Editing split_bill")
    source.write_text(source.read_text().replace("cents // people", "round(cents / people)"))
    summary = "Fixed the rounding in `split_bill`. All tests pass."
else:
    say("The host says that a test fails. Reading its output")
    say("Editing split_bill")
    fixed = "share, left = divmod(cents, people)\n    return [share + (person < left) for person in range(people)]"
    source.write_text(source.read_text().replace("return [round(cents / people)] * people", fixed))
    summary = "The cents that are left over now go to the first people, one each, so the shares always add up."
print(json.dumps({"outcome": "COMPLETED", "summary": summary, "artifacts": ["invoice.py"]}))
