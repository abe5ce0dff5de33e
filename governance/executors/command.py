"""Any program as a worker: the prompt on its stdin, the claim on the last line of its stdout."""

import orjson

from governance.executors.base import Job, WorkerExecutor, crashed
from governance.executors.streams import Tail
from governance.executors.transcript import Kind
from governance.rules.claims import Ending, Failed, MalformedClaim, read_claim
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
    takes_a_model = False

    def work(self, job: Job) -> Ending:
        tails = {STDOUT: Tail(CLAIM_BYTES), STDERR: Tail()}
        text = job.prompt(HOW_TO_CLAIM)
        job.meter.begin_turn()
        job.transcript.add(Kind.PROMPT, text)
        with job.spawn(self.command(job.agent), {"KINGDOM_MODEL": job.agent.model} if job.agent.model else {}) as child:
            for stream, chunk in child.output(text.encode()):
                if chunk:
                    tails[stream].add(chunk)
                    job.transcript.stream(Kind.OUTPUT, chunk, stream)
            if status := child.status():
                return crashed(status, job.transcript.mask(tails[STDERR].text or tails[STDOUT].text))
        last_line = tails[STDOUT].text.rstrip().rpartition("\n")[2].removeprefix("\ufeff")
        if not last_line:
            return Failed("The worker ended without a claim.")
        try:
            return read_claim(orjson.loads(last_line))
        except orjson.JSONDecodeError:
            shown = excerpt(job.transcript.mask(last_line), 300)
            return Failed(f"The worker ended without a claim. Its last line is not JSON: {shown}")
        except MalformedClaim as flaw:
            return Failed(f"The worker's claim is malformed: {flaw}.")
