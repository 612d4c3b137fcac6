"""`init`: a working DVC project around one file."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.core.params import DATA, FEEDBACK_SHEETS, PARAMS_FILE, SIMULATION_FILES
from evenhand.data.reader import read_table
from evenhand.data.spec import SPEC_FILE
from evenhand.project.definition import TRACK_NAMES, dvc_yaml, params_yaml
from evenhand.project.drafts import Drafter, Request

_COMMENTS = {
    "positive": "the value that the model predicts",
    "favourable": "1 if a positive decision is good for the person, and 0 if it is a harm",
    "sensitive": "compared in the audit; never model inputs",
    "bins": "the edges between bands",
    "drop": "not features",
    "person": "one person's rows stay in one split",
    "split_date": "the oldest rows train, and the newest test",
}
_FURTHER_KEYS = """\
# Other keys:
# favourable: 0                    a positive decision is a harm, such as a fraud flag
# split_date: COLUMN               train on the past and test on the latest rows
# person: COLUMN                   keep one person's rows in one split
# merge: {COLUMN: {NEW: [OLD, OLD]}}
# filter: {COLUMN: {min: 18}}
"""
_FOLDER_NOTES = {
    "recommend": (FEEDBACK_SHEETS, "Raters' sheets from `evenhand ask` go here.\n"),
    "simulate": (SIMULATION_FILES, "Edge lists, embeddings and Python files that the scenarios name go here.\n"),
}


@dataclass(frozen=True)
class Created:
    inferred: list[str]
    warnings: list[str]
    specs: list[Path]
    is_committed: bool


def create_project(folder: Path, tracks: Sequence[str], request: Request) -> Created:
    """Nothing is written until the data has passed every check, and no file is ever replaced."""
    if unknown := [track for track in tracks if track not in TRACK_NAMES]:
        raise InputError(f"there is no track {unknown[0]!r}. {did_you_mean(unknown[0], TRACK_NAMES)}")
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not on PATH.")
    storage.refuse_file_as_folder(folder)
    drafter, stem = (
        Drafter(read_table(request.csv, request.reading), request),
        re.sub(r"\W+", "_", request.csv.name.partition(".")[0]).strip("_"),
    )
    with_data = [track for track in TRACK_NAMES if track in tracks and track != "simulate"]
    is_free = re.match(r"[^\W\d]", stem) and stem not in ("prepared", FEEDBACK_SHEETS.name, SIMULATION_FILES.name)
    stem = stem if is_free else f"data_{stem}"
    names = {track: f"{stem}_{track}" if with_data[1:] else stem for track in with_data}
    # DVC would take a file with such a name for its own, or its signs for a pattern.
    copy = re.sub(r"[^\w .()-]|^[. -]", "_", request.csv.name)
    copy = f"data_{copy}.txt" if copy in (SPEC_FILE, "dvc.yaml") or copy.endswith(".dvc") else copy
    texts = {
        DATA / name / SPEC_FILE: _spec_text(drafter.draft(track) | {"path": copy}) for track, name in names.items()
    }
    specs = [folder / path for path in texts]
    texts |= {Path("dvc.yaml"): dvc_yaml(tracks), PARAMS_FILE: params_yaml(tracks, _changes(tracks, names))}
    texts |= {place / "README.md": note for track, (place, note) in _FOLDER_NOTES.items() if track in tracks}
    texts[Path("models/.gitignore")] = "*.checkpoint\n*.partial\n"
    reserved = [*texts, *(DATA / name for name in names.values()), DATA / "prepared", Path("dvc.lock")]
    reserved += [Path(place) / track for place in ("models", "plots") for track in (*tracks, "report.html")]
    reserved += [Path(place) / f"{track}.json" for place in ("metrics", "metrics/test") for track in tracks]
    if taken := [str(path) for path in reserved if os.path.lexists(folder / path)]:
        raise InputError(f"{folder} already has {listing(taken)}, and init never overwrites. Choose another folder.")
    for path, text in texts.items():
        storage.write_text(folder / path, text)
    copies = [DATA / name / copy for name in names.values()]
    for path in copies:
        shutil.copyfile(request.csv, folder / path)
    is_committed = _put_under_version_control(folder, list(texts), copies)
    return Created(list(dict.fromkeys(drafter.inferred)), list(dict.fromkeys(drafter.warnings)), specs, is_committed)


def _changes(tracks: Sequence[str], names: Mapping[str, str]) -> dict[str, Any]:
    changes: dict[str, Any] = {f"{track}.dataset": name for track, name in names.items()}
    if "tabular" in tracks:
        changes |= {
            "tabular.reweigh.objective": "equal_opportunity",
            "tabular.audit.require": ["equal_opportunity=0.1"],
        }
    if "simulate" in tracks:
        changes["simulate.deploy.effects"] = {names["tabular"]: {}} if "tabular" in names else {}
    return changes


def _spec_text(keys: Mapping[str, Any]) -> str:
    """Values are written as JSON, which is YAML that no column's name can break."""
    lines = [
        f"{name}: {json.dumps(value, ensure_ascii=False)}" + (f"  # {_COMMENTS[name]}" if name in _COMMENTS else "")
        for name, value in keys.items()
    ]
    further = [line for line in _FURTHER_KEYS.splitlines() if line[2:].partition(":")[0] not in keys]
    return "\n".join([*lines, "", *further, ""])


def _put_under_version_control(folder: Path, files: list[Path], copies: list[Path]) -> bool:
    """A first commit, which experiments need, is made only in a repository that is new."""

    def run(*command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True
        )
        if check and done.returncode:
            raise InputError(
                f"the project's files are in {folder}, but setting up git and DVC failed: {done.stderr.strip()}"
            )
        return done

    dvc, top = (sys.executable, "-P", "-m", "dvc"), run("git", "rev-parse", "--show-toplevel", check=False)
    # A folder that the repository around it ignores needs one of its own.
    is_new = bool(top.returncode) or not run("git", "check-ignore", "--quiet", "dvc.yaml", check=False).returncode
    if is_new:
        run("git", "init", "--quiet")
    if not (folder / ".dvcignore").exists():
        storage.write_text(folder / ".dvcignore", "__pycache__\n*.partial\n")
        files = [*files, Path(".dvcignore")]
    if not (folder / ".dvc").exists():
        run(*dvc, "init", *([] if is_new or Path(top.stdout.strip()) == folder.resolve() else ["--subdir"]))
        storage.write_text(folder / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        files = [*files, Path(".dvc/config")]
    if copies:
        run(*dvc, "add", *copies)
    if not is_new:
        return False
    run("git", "add", "--", *files, *(path.parent for path in copies))
    return not run("git", "commit", "--quiet", "--message", "Start an Evenhand project", check=False).returncode
