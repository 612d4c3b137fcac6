"""What git and DVC do with an output. People's rows are kept out of git, and out of what a stage deletes."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import config
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.core.params import PIPELINE_FILE

# The command of one of Evenhand's stages, and that stage's name.
STAGE_COMMAND = re.compile(r"(?:-m stages\.|evenhand stage )(\w+)")


def keep_out_of_git(folder: Path, pattern: str, names: Sequence[str]) -> None:
    """Ignore the `names` that are about to be written. The rule lies beside them, where no other outranks it."""
    if not names or not _is_versioned(folder):
        return
    folder.mkdir(parents=True, exist_ok=True)
    if held := tracked(folder, pattern):
        path = os.path.relpath(folder / held[0])
        show_notes([f"git tracks {path}, which holds people's rows. To stop that: git rm --cached {shlex.quote(path)}"])
        return
    if not _git(folder, "check-ignore", "--", f"./{names[0]}") and add_ignore_rules(
        folder / ".gitignore", [f"/{pattern}"]
    ):
        path = os.path.relpath(folder / names[0])
        show_notes([f"{path} holds people's rows, so .gitignore now keeps it out of git. `dvc add` can version it."])


def refuse_tracked(folder: Path, name: str) -> None:
    """A rule does nothing for a file that git already holds: the next commit would take in the new rows."""
    if tracked(folder, git_pattern(name)):
        path = os.path.relpath(folder / name)
        raise InputError(
            f"git tracks {path}, and would take in the people's rows that are written there. Give --force if it "
            f"should. Otherwise write somewhere else, or first run: git rm --cached -- {shlex.quote(path)}"
        )


def tracked(folder: Path, pattern: str) -> list[str]:
    """The names in the folder that match, and that git holds."""
    return _git(folder, "ls-files", "-z", "--", f":(glob){pattern}").split("\0")[:-1]


def add_ignore_rules(gitignore: Path, lines: Iterable[str]) -> bool:
    """Append the lines that it lacks, and say whether there were any."""
    present = gitignore.read_bytes() if gitignore.exists() else b""
    if absent := [line for line in map(os.fsencode, lines) if line not in present.splitlines()]:
        gitignore.parent.mkdir(parents=True, exist_ok=True)
        opening = b"\n" if present and not present.endswith(b"\n") else b""
        with gitignore.open("ab") as file:
            file.write(opening + b"\n".join(absent) + b"\n")
    return bool(absent)


def git_pattern(name: str) -> str:
    """A pattern for git that matches this name. A line break can only be matched by a wildcard."""
    return re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[]| $", r"\\\g<0>", name))


def experiment_commits() -> dict[str, str]:
    """The commit of each of DVC's experiments, the oldest first, by the one that it started from and its name."""
    listing = ("for-each-ref", "--sort=committerdate", "--format=%(objectname) %(refname)", "refs/exps/??/*/*")
    lines = (line.split(" ", 1) for line in _git(Path.cwd(), *listing).splitlines())
    return {reference.removeprefix("refs/exps/").replace("/", "", 1): commit for commit, reference in lines}


def as_committed(path: Path) -> str:
    """The file's text in the last commit. Nothing if that lacks it."""
    return _git(path.parent, "show", f"HEAD:./{path.name}")


def _is_versioned(folder: Path) -> bool:
    """A project that was unpacked from an archive has no repository yet, but will."""
    return any((place / mark).exists() for place in (folder, *folder.parents) for mark in (".git", PIPELINE_FILE))


def _git(folder: Path, *arguments: str) -> str:
    """Nothing where there is no git or no repository."""
    if not (folder.is_dir() and _is_versioned(folder) and shutil.which("git")):
        return ""
    return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True).stdout)


class Stage(NamedTuple):
    """An entry of dvc.yaml. `script` names the stage of Evenhand's that it runs, and is empty for the user's own."""

    name: str
    script: str
    definition: Any


def stages_in(pipeline: Mapping[str, Any]) -> list[Stage]:
    """The stages of a dvc.yaml. A `foreach` counts as one."""
    stages = []
    for name, entry in (pipeline.get("stages") or {}).items():
        definition = entry.get("do", entry)
        command = STAGE_COMMAND.search(str(definition.get("cmd")))
        stages.append(Stage(name, command[1] if command else "", definition))
    return stages


def paths_in(definition: Mapping[str, Any], *keys: str) -> list[str]:
    """What a stage lists under these keys, without options such as `cache`."""
    return [one if isinstance(one, str) else next(iter(one)) for key in keys for one in definition.get(key) or []]


def project_around(path: Path) -> Path | None:
    return next((place for place in path.resolve().parents if (place / PIPELINE_FILE).is_file()), None)


def stage_writing(path: Path) -> str | None:
    """The stage of Evenhand's that has the path among its outputs, all of which DVC deletes before it runs."""
    return next((stage.name for stage in _stages_listing(path, "outs", "metrics") if stage.script), None)


def is_read_by_a_stage(path: Path) -> bool:
    return any(_stages_listing(path, "deps"))


def _stages_listing(path: Path, *keys: str) -> Iterator[Stage]:
    """Those that list the path, or a folder above it. A dvc.yaml that is damaged is DVC's to report."""
    if not (project := project_around(path)):
        return
    inside = path.resolve().relative_to(project).as_posix()
    with suppress(InputError, AttributeError, TypeError):
        for stage in stages_in(config.read_mapping(project / PIPELINE_FILE)):
            if any(re.fullmatch(_pattern(one), inside) for one in paths_in(stage.definition, *keys)):
                yield stage


def _pattern(listed: str) -> str:
    """Any name may stand in for a ${setting}."""
    return "[^/]+".join(map(re.escape, re.split(r"\$\{.*?\}", Path(listed).as_posix()))) + "(/.*)?"


def has_stage(script: str) -> bool:
    """Whether the pipeline here runs this script of Evenhand's."""
    return any(stage.script == script for stage in stages_in(config.read_mapping(PIPELINE_FILE)))
