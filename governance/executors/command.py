"""Any program as a worker: the prompt on its stdin, the claim on the last line of its stdout."""

import orjson

from governance.executors.base import Job, WorkerExecutor, crashed
from governance.executors.streams import Tail
from governance.rules.claims import Ending, Failed, MalformedClaim, read_claim
from governance.rules.prompts import prompt
from governance.rules.text import excerpt
from governance.workspace.processes import STDERR, STDOUT

CLAIM_BYTES = 3 << 20  # the longest legal claim, with every character escaped
HOW_TO_CLAIM = (
    "End by printing your claim as JSON on one last line: "
    '{"outcome": "COMPLETED", "summary": "what you did", "artifacts": ["files you changed"], "risks": []}.'
)


class Command(WorkerExecutor):
    name = "command"
    title = "Command"

    def work(self, job: Job) -> Ending:
        tails = {STDOUT: Tail(CLAIM_BYTES), STDERR: Tail()}
        with job.cell.spawn(self.command(job.agent)) as child:
            for stream, chunk in child.output(prompt(job.brief, HOW_TO_CLAIM).encode()):
                tails[stream].add(chunk)
            if status := child.status():
                return crashed(status, tails[STDERR].text or tails[STDOUT].text)
        last_line = tails[STDOUT].text.rstrip().rpartition("\n")[2].removeprefix("\ufeff")
        if not last_line:
            return Failed("The worker ended without a claim.")
        try:
            return read_claim(orjson.loads(last_line))
        except orjson.JSONDecodeError:
            return Failed(f"The worker ended without a claim. Its last line is not JSON: {excerpt(last_line, 300)}")
        except MalformedClaim as flaw:
            return Failed(f"The worker's claim is malformed: {flaw}.")
