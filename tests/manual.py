"""Runs the manual's worked examples, and compares what they print with what the page shows.

A `console` block holds commands after `$ `, and a `pycon` block statements after `>>> `, each with its output.
A block marked `title="NAME"` is a file that the reader is told to save. Spacing and line breaks don't count, and `...`
stands for anything. Figures must be exact, unless the block is marked `tolerance=X` because they come from training.
"""

import doctest
import io
import logging
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from tests.helpers import ROOT, evenhand
from tests.project.driver import ENVIRONMENT

BLOCK = re.compile(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# How many of these lines there are depends on the machine's speed.
PROGRESS = re.compile(r"^.*, \w+: \d+/\d+ *\n", re.MULTILINE)
# A figure, unless it is part of a word or of a rule such as fpr=0.05; a word; or one other character.
TOKEN = re.compile(r"(?:[-−+]|(?<![\w=.]))\d+\.\d+|[\w=]+(?:\.\d+)?|─+|\S")
FIGURE = re.compile(r"[-−+]?\d+\.(\d+)")
OMITTED = "..."


class Example(NamedTuple):
    source: str
    shown: str
    printed: str
    tolerance: float


def run_page(page: str) -> Iterator[Example]:
    """Follow a page from top to bottom in the current folder, as its reader would."""
    names: dict[str, object] = {}
    for language, marks, body in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        options = dict(mark.split("=") for mark in shlex.split(marks))
        tolerance = float(options.get("tolerance", 0))
        if language == "diff":
            _add_lines(Path(options["title"]), body.splitlines(keepends=True))
        elif "title" in options:
            Path(options["title"]).write_text(body, encoding="utf-8")
        elif language == "console":
            yield from _run_commands(body, tolerance)
        elif language == "pycon":
            yield from _run_statements(body, tolerance, names)


def _add_lines(path: Path, diff: list[str]) -> None:
    before = "".join(line[1:] for line in diff if line.startswith(" "))
    text = path.read_text(encoding="utf-8")
    assert text.count(before) == 1
    path.write_text(text.replace(before, "".join(line[1:] for line in diff)), encoding="utf-8")


def _run_commands(body: str, tolerance: float) -> Iterator[Example]:
    assert body.startswith("$ ")
    commands = COMMAND.findall(body)
    following = [command for command, _ in commands[1:]] + [None]
    status = 0
    for (command, shown), next_command in zip(commands, following, strict=True):
        if command == "echo $?":
            printed, status = str(status), 0
        else:
            printed, status = run_command(command.replace("\\\n", ""))
        assert status == 0 or next_command == "echo $?", f"`{command}` exited with {status}:\n{printed}"
        yield Example(command, shown, PROGRESS.sub("", printed), tolerance)


def run_command(command: str) -> tuple[str, int]:
    """Evenhand and DVC run in this process, since starting Python for each would take most of the test's time."""
    program, *arguments = shlex.split(command, comments=True)
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        if program == "cd":
            os.chdir(*arguments)
            status = 0
        elif program == "evenhand":
            status = evenhand(*arguments)
        elif program == "dvc":
            status = _dvc(arguments, output)
        else:
            done = subprocess.run(["bash", "-c", command], env=ENVIRONMENT, capture_output=True, encoding="utf-8")
            output.write(done.stdout + done.stderr)
            status = done.returncode
    return output.getvalue(), status


def _dvc(arguments: list[str], output: io.StringIO) -> int:
    from dvc.cli import main
    from dvc.stage.exceptions import StageCmdFailedError

    def run_stage(_shell, command, env, **_options):
        with mock.patch.dict(os.environ, env):
            status = evenhand(*shlex.split(command)[1:])
        if status:
            raise StageCmdFailedError(command, status)

    with (
        mock.patch("dvc.stage.run._run", run_stage),
        mock.patch.object(logging.getLogger("dvc"), "handlers", [logging.StreamHandler(output)]),
    ):
        return main(arguments)


def _run_statements(body: str, tolerance: float, names: dict[str, object]) -> Iterator[Example]:
    for statement in doctest.DocTestParser().get_examples(body):
        output = io.StringIO()
        with redirect_stdout(output):
            exec(compile(statement.source, "<manual>", "single"), names)
        yield Example(statement.source, statement.want, output.getvalue(), tolerance)


def agrees(shown: str, printed: str, tolerance: float = 0) -> bool:
    """Whether the passages between each `...` occur in order, with nothing else before, between or after them."""
    real = TOKEN.findall(printed)
    ends = {0}
    for index, passage in enumerate(shown.split(OMITTED)):
        tokens = TOKEN.findall(passage)
        starts = range(min(ends), len(real) + 1) if index else ends
        ends = {start + len(tokens) for start in starts if _occurs(tokens, real, start, tolerance)}
        if not ends:
            return False
    return len(real) in ends


def _occurs(tokens: list[str], real: list[str], start: int, tolerance: float) -> bool:
    found = real[start : start + len(tokens)]
    return len(found) == len(tokens) and all(_same(*pair, tolerance) for pair in zip(tokens, found, strict=True))


def _same(shown: str, real: str, tolerance: float) -> bool:
    if shown == real or shown[0] == real[0] == "─":
        return True
    figure = FIGURE.fullmatch(shown)
    if not (tolerance and figure and FIGURE.fullmatch(real)):
        return False
    shown_value, real_value = (float(text.replace("−", "-")) for text in (shown, real))
    if len(figure[1]) == 1:
        # Reports give one decimal to percentages and points, and to limits such as 0.8, which don't vary.
        tolerance = 100 * tolerance if abs(shown_value) >= 1 else 0
    return round(abs(shown_value - real_value), 9) <= tolerance
