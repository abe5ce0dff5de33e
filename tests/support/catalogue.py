"""Finds every message that a page can show."""

import ast
import re

from tests.support.machine import ROOT

# Whatever these are given may be shown to a person. So may all that the files below say.
SPEAKERS = {"Refusal", "Failed", "Interrupted", "WorkspaceError", "SetUpFailed", "Finding", "Flag", "Ruling"}
SPEAKERS |= {"ValidationError", "MalformedClaim", "abstain", "Caller", "supervised", "unfit", "note"}
SPEAKING_FILES = ("evidence/verdicts.py", "confinement/mechanisms.py", "rules/limits.py", "contract/health.py")
SPEAKING_FILES += ("workspace/checks.py", "actions/gate.py", "rules/text.py", "contract/fields.py", "rules/cron.py")
SPOKEN_NAMES = {"message", "cause", "how", "problem", "remedy", "flaw", "detail", "title", "done", "note"}
SPOKEN_NAMES |= {"HERE_ALREADY", "NO_PLACE", "UNCHECKED"}
# Names, and text that goes to git or a shell.
NOT_FOR_READERS = {"Claude Code", "DeepSeek Harness", "Gemini CLI", "exit 0"}
NOT_FOR_READERS |= {
    "Kingdom-Task: {}",
    "Merge: {}",
    "Begin from the work of another task",
}


def labels():
    for path in [*ROOT.glob("templates/**/*.html"), *ROOT.glob("stage/**/*.py")]:
        text = path.read_text()
        yield from (found[1] for found in re.findall(r"""\b_\((["'])(.+?)\1\)""", text))
        for block in re.findall(r"{% blocktranslate.*?%}(.*?){% endblocktranslate %}", text):
            yield re.sub(r"{{ (\w+) }}", r"%(\1)s", block)


def _texts(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
        for part in node.values:
            yield from _texts(part.value) if isinstance(part, ast.FormattedValue) else ()
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # a docstring
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)


def _speaks(node):
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] in SPEAKERS
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in SPOKEN_NAMES


def sentences():
    """The host's own, cut as `stage.views.sentences` cuts them."""
    for path in [*ROOT.glob("governance/**/*.py"), *ROOT.glob("stage/contract/*.py"), *ROOT.glob("stage/views/*.py")]:
        tree = ast.parse(path.read_text())
        for node in [tree] if str(path).endswith(SPEAKING_FILES) else filter(_speaks, ast.walk(tree)):
            for text in _texts(node):
                for sentence in re.split(r"(?<=\.) |(?<=\.)(?={})|\n", text):
                    if re.search(r"[A-Za-z]{2}\S* +\S|\S +[A-Za-z]{2}", sentence) and not re.search(
                        r"^\(|\\|\|", sentence
                    ):
                        yield sentence.strip()
