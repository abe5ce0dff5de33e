"""Scripted `command` workers."""

import json
import shlex


def claim_line(outcome="COMPLETED", summary="done", **more):
    return f"printf '%s\\n' {shlex.quote(json.dumps({'outcome': outcome, 'summary': summary, **more}))}"


def shell(script="", **claim):
    """Runs `script`, then claims."""
    return bare(f"set -e\n{script}\n{claim_line(**claim)}")


def bare(script):
    return ["sh", "-c", script]


def lingering(word):
    """Shell text that leaves a process, findable by `word`, in a session of its own and with no living parent."""
    return f"(setsid sh -c 'while :; do sleep 0.05; done' {word} >/dev/null 2>&1 &)"
