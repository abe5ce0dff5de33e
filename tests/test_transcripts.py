from collections import Counter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from governance.executors.transcript import Kind, Transcript
from tests.support import workers
from tests.support.machine import eventually

pytestmark = pytest.mark.anywhere

SECRET = "sk-密钥-123456"


@given(
    st.lists(st.sampled_from([SECRET, SECRET[:5], "s", "字", "\n", "plain "])), st.lists(st.integers(1, 9), min_size=1)
)
def test_a_secret_is_masked_wherever_the_output_is_cut(pieces, sizes):
    stored, whole = [], "".join(pieces)
    transcript = Transcript(lambda parts, outdated: stored.extend(parts.values()), 1 << 20)
    transcript.hide([SECRET])
    rest = whole.encode()
    while rest:
        size = sizes[len(rest) % len(sizes)]
        transcript.stream(Kind.OUTPUT, rest[:size])
        transcript.flush()
        rest = rest[size:]
    transcript.flush(last=True)
    assert "".join(text for part in stored for _, text in part) == whole.replace(SECRET, "[secret]")


@given(st.lists(st.lists(st.integers(1, 40_000), max_size=3), max_size=12))
def test_past_its_cap_a_follower_reads_nothing_twice_and_the_end_is_kept(flushes):
    def store(parts, outdated):
        stored.update(parts)
        for number in outdated:
            stored.pop(number, None)
        followed.extend(entry for number in sorted(parts) if number > max(seen) for entry in parts[number])
        seen.update(parts)

    def output(entries):
        return "".join(text for kind, text in entries if kind != Kind.NOTE)

    stored, seen, followed, whole, letters = {}, {0}, [], "", map(chr, count(0x4E00))
    transcript = Transcript(store, 1000)
    for sizes in flushes:
        for size in sizes:
            transcript.stream(Kind.OUTPUT, piece := next(letters) * size)
            whole += piece
        transcript.flush()
    kept = [entry for number in sorted(stored) for entry in stored[number]]
    left_out = [int(text.split()[0].replace(",", "")) for kind, text in kept if kind == Kind.NOTE]
    assert (len(output(kept)) + sum(left_out), len(left_out) <= 1) == (len(whole), True)
    assert output(kept).endswith(whole[-30_000:])
    assert len(output(kept)) < 100_000
    assert not Counter(output(followed)) - Counter(whole)
    assert not Counter(output(kept)) - Counter(output(followed))


def test_a_variable_that_was_passed_on_is_masked_in_all_that_is_stored(court, monkeypatch):
    monkeypatch.setenv("DEPLOY_PHRASE", SECRET)
    says = """echo $DEPLOY_PHRASE >&2; echo '{"outcome": "FAILED", "summary": "'$DEPLOY_PHRASE'"}'"""
    for script in (says, f"{says}; exit 1"):
        court.use(workers.bare(script), env=["DEPLOY_PHRASE"])
        task_id = court.attempt(court.assigned())["taskId"]
        for shown in (str(court.detail(task_id)), str(court.transcript(task_id))):
            assert ("[secret]" in shown, SECRET in shown) == (True, False)


def test_a_transcript_can_be_read_while_the_worker_runs(server):
    server.use(workers.bare("echo so far so good; sleep 99"))
    server.start(task_id := server.assigned())
    eventually(lambda: ("output", "so far so good\n") in server.transcript(task_id))
    eventually(lambda: server.task(task_id)["latestExecution"]["activity"] == "so far so good")
