"""Every command that a message or a page tells the user to run is one that the command line accepts."""

import ast
import contextlib
import io
import re
import shlex

import pytest

from edge_avloc.commands.cli import build_parser
from tests.support import ROOT

QUOTED = re.compile(r"`(?:sudo )?edge-avloc ([^`]+)`")
ON_ITS_OWN_LINE = re.compile(r"(?m)^(?:sudo |\.venv/bin/)?edge-avloc (.*)")
PLACEHOLDERS = re.compile(r"\b(N|SECONDS|MM)\b")  # for numbers; any word will do for the rest


def texts(tree):
    """A module's strings, with 1 for whatever is formatted into them. Docstrings name commands, and advise none."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "1" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield from texts(node)


def refusals(text, pattern=QUOTED):
    for found in pattern.finditer(text):
        words = shlex.split(PLACEHOLDERS.sub("1", re.split(r" [|>&] ", found[1])[0]), comments=True)
        with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(io.StringIO()):
            try:
                build_parser().parse_args(words)
            except SystemExit as end:
                if end.code:
                    yield f"{found[0].strip()}: {said.getvalue().splitlines()[-1]}"


def test_a_command_that_lacks_an_option_is_caught():
    (refusal,) = refusals("Run `edge-avloc doctor`, then `edge-avloc calibrate camera --board 9x6`.")
    assert "--square-mm" in refusal


def test_the_commands_in_messages_run_as_printed():
    failures = [
        f"{path.relative_to(ROOT)}: {refusal}"
        for path in sorted(ROOT.glob("edge_avloc/**/*.py"))
        for text in texts(ast.parse(path.read_text()))
        for refusal in refusals(text)
    ]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_commands_in_a_pages_examples_run_as_printed(page):
    examples = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).replace("\\\n", " ")
    assert not list(refusals(examples, ON_ITS_OWN_LINE))
