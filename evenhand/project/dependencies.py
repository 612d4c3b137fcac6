"""Keeps the `deps` in dvc.yaml complete.

DVC can't make a dependency of a setting that is only sometimes a path, or that lies in a dataset.yaml. So each stage
that reads such files lists them itself, on lines that carry a mark. Other lines are never touched.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from evenhand.core import config, storage
from evenhand.core.errors import InputError
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.progress import show_notes
from evenhand.core.stage_paths import STAGE_COMMAND
from evenhand.core.tracks import track_of_stage
from evenhand.messages.outputs import inputs_listed
from evenhand.messages.staleness import files_unwatched
from evenhand.project.named_files import FINDERS, Params, named_files, setting
from evenhand.project.round_trip import EditedYaml

MARK = "named in the settings; kept up to date by Evenhand"
CODE = ("evenhand/", "stages/")
_GATE = "gate"


def declare_inputs(stage: str) -> None:
    """What a stage does first. DVC has read dvc.yaml by now, so it records a new line by running the stage again."""
    if added := update_dependencies([stage]):
        show_notes([inputs_listed(added, stage)])
    if config.read_mapping(PARAMS_FILE).get("gate") and (added := update_dependencies([_GATE])):
        # This run would skip the gate, and succeed.
        raise InputError(files_unwatched(added, "dvc repro"))


def update_dependencies(stages: Collection[str] = (*FINDERS, _GATE)) -> list[str]:
    """Returns the paths that were added. The gate needs its own, and they count, only while a stage is frozen."""
    if not PIPELINE_FILE.is_file():
        return []
    pipeline = EditedYaml(PIPELINE_FILE)
    params = config.read_mapping(PARAMS_FILE)
    definitions = [entry.get("do", entry) for entry in pipeline.content.get("stages", {}).values()]
    added, is_changed = [], False
    for definition in definitions:
        command = STAGE_COMMAND.search(str(definition["cmd"]))
        if not command or command[1] not in stages or "deps" not in definition:
            continue
        is_gate = command[1] == _GATE
        deps = definition["deps"]
        marked = _marked(definition["deps"])
        fixed = [_as_path(dep, params) for dep in deps if dep not in marked]
        if is_gate:
            wanted = _unwatched(*_behind_the_gate(definitions, params)) if params.get("gate") else []
        else:
            wanted = _unwatched(named_files(command[1], params), fixed)
        _refuse_own_outputs(wanted, definition, params)
        lines = [str(path).replace("${", r"\${") for path in wanted]
        if set(lines) == set(marked):
            continue
        remove_marked(deps)
        deps.fa.set_block_style()
        for line in lines:
            deps.append(line)
            deps.yaml_add_eol_comment(MARK, len(deps) - 1, column=0)
        if not is_gate or any(one.get("frozen") for one in definitions):
            added += [line for line in lines if line not in marked]
        is_changed = True
    if is_changed:
        storage.write_text(PIPELINE_FILE, pipeline.text())
    return list(dict.fromkeys(added))


def _behind_the_gate(definitions: list[Any], params: Params) -> tuple[list[Path], list[Path]]:
    """What any verdict rests on, and what reruns the gate already, itself or through a page.

    A frozen stage passes no change on, and DVC would then skip the gate.
    """
    behind: list[Path] = []
    watched: list[Path] = []
    for definition in definitions:
        name = command[1] if (command := STAGE_COMMAND.search(str(definition["cmd"]))) else ""
        track, deps = track_of_stage(name), definition.get("deps", [])
        if name == _GATE:
            watched += [_as_path(dep, params) for dep in deps if dep not in _marked(deps)]
        elif track and track.data:
            paths = [_as_path(dep, params) for dep in deps if not dep.startswith(CODE)]
            (watched if name.endswith("_page") else behind).extend(paths)
    return behind, watched


def _marked(deps: Any) -> list[str]:
    return [deps[index] for index, comments in deps.ca.items.items() if comments[0] and MARK in comments[0].value]


def remove_marked(deps: Any) -> None:
    for dep in _marked(deps):
        del deps[deps.index(dep)]


def _as_path(text: str, params: Params) -> Path:
    """With ${tabular.dataset} and the like filled in."""
    return Path(re.sub(r"\$\{([\w.]+)\}", lambda match: str(setting(params, *match[1].split("."))), text))


def _unwatched(named: list[Path], fixed: list[Path]) -> list[Path]:
    """What DVC would not see through the fixed dependencies. Within a folder, it follows no link to another."""
    watched = [path.resolve() for path in fixed]
    found = []
    pending = list(named)
    for path in pending:
        if not any(path.resolve().is_relative_to(place) for place in watched):
            watched.append(path.resolve())
            found.append(_spelled(path))
        pending += [link for link in _linked_folders(path) if link.resolve() not in map(Path.resolve, pending)]
    return found


def _linked_folders(folder: Path) -> Iterator[Path]:
    for above, names, _ in os.walk(folder):
        yield from filter(Path.is_symlink, (Path(above, name) for name in names))


def _spelled(path: Path) -> Path:
    """Relative where it lies in the project. Links stay, so that DVC notices one that is pointed elsewhere."""
    # DVC shortens a/../b to b, which is another file if a is a link.
    short = Path(os.path.normpath(path))
    short = short if short.resolve() == path.resolve() else path.resolve()
    return short.relative_to(Path.cwd()) if short.is_relative_to(Path.cwd()) else short


def _refuse_own_outputs(inputs: list[Path], definition: Any, params: Params) -> None:
    """DVC would refuse the whole dvc.yaml."""
    for out in definition.get("outs", []):
        output = _as_path(out if isinstance(out, str) else next(iter(out)), params)
        for path in inputs:
            if output.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(output.resolve()):
                raise InputError(f"{path} can't be an input of the stage that writes {output}. Keep the two apart.")
