"""Keeps the tables of people's rows that a command writes out of git."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.core.params import PIPELINE_FILE
from evenhand.core.progress import show_notes


def literal(name: str) -> str:
    """As a pattern for git that matches this name. A line break can only be matched by a wildcard."""
    return re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[]| $", r"\\\g<0>", name))


def tracked(folder: Path, pattern: str) -> list[str]:
    """The names in the folder that match, and that git holds."""
    return _git(folder, "ls-files", "-z", "--", f":(glob){pattern}").split("\0")[:-1]


def refuse_tracked(folder: Path, name: str) -> None:
    """A rule does nothing for a file that git already holds: the next commit would take in the new rows."""
    if tracked(folder, literal(name)):
        path = os.path.relpath(folder / name)
        raise InputError(
            f"git tracks {path}, and would take in the people's rows that are written there. Give --force if it "
            f"should. Otherwise write somewhere else, or first run: git rm --cached -- {shlex.quote(path)}"
        )


def ignore(folder: Path, pattern: str, names: Sequence[str]) -> None:
    """For the `names` that are about to be written. The rule lies beside them, where no other outranks it."""
    if not names or not _is_versioned(folder):
        return
    folder.mkdir(parents=True, exist_ok=True)
    if held := tracked(folder, pattern):
        path = os.path.relpath(folder / held[0])
        show_notes([f"git tracks {path}, which holds people's rows. To stop that: git rm --cached {shlex.quote(path)}"])
        return
    if not _git(folder, "check-ignore", "--", f"./{names[0]}") and add_rules(folder / ".gitignore", [f"/{pattern}"]):
        path = os.path.relpath(folder / names[0])
        show_notes([f"{path} holds people's rows, so .gitignore now keeps it out of git. `dvc add` can version it."])


def add_rules(gitignore: Path, lines: Iterable[str]) -> bool:
    """Whether it lacked any."""
    present = gitignore.read_bytes() if gitignore.exists() else b""
    if absent := [line for line in map(os.fsencode, lines) if line not in present.splitlines()]:
        gitignore.parent.mkdir(parents=True, exist_ok=True)
        opening = b"\n" if present and not present.endswith(b"\n") else b""
        with gitignore.open("ab") as file:
            file.write(opening + b"\n".join(absent) + b"\n")
    return bool(absent)


def _is_versioned(folder: Path) -> bool:
    """A project that was unpacked from an archive has no repository yet, but will."""
    return any((place / mark).exists() for place in (folder, *folder.parents) for mark in (".git", PIPELINE_FILE))


def _git(folder: Path, *arguments: str) -> str:
    """Nothing where there is no git or no repository."""
    if not (folder.is_dir() and _is_versioned(folder) and shutil.which("git")):
        return ""
    return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True).stdout)
