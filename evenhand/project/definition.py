"""The one definition of the pipeline: this repository's dvc.yaml, params.yaml and stages/. A wheel carries copies."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE, TRACKS, load_params
from evenhand.project.dependencies import remove_marked
from evenhand.project.ignoring import keep_outputs_ignored
from evenhand.project.round_trip import EditedYaml

TRACK_NAMES = tuple(paths.track for paths in TRACKS)
_CODE = ("evenhand/", "stages/")


def definition_folder() -> Path:
    packaged = Path(__file__).with_name("pipeline")
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def run_stage(name: str, arguments: Sequence[str]) -> Any:
    scripts = {path.stem: path for path in (definition_folder() / "stages").glob("[a-z]*.py")}
    if name not in scripts:
        raise InputError(f"there is no stage {name!r}. {did_you_mean(name, sorted(scripts))}")
    keep_outputs_ignored(load_params().tracks)
    sys.argv = [name, *arguments]
    return runpy.run_path(str(scripts[name]))["main"]()


def dvc_yaml(tracks: Sequence[str]) -> str:
    """The chosen tracks' stages. They run the installed Evenhand, so they depend on no code."""
    pipeline = EditedYaml(definition_folder() / PIPELINE_FILE)
    content = pipeline.content
    absent = [track for track in TRACK_NAMES if track not in tracks]
    gone = [f"plots/{track}/" for track in absent]
    for name in list(content["stages"]):
        stage = content["stages"][name]
        stage = stage.get("do", stage)
        remove_marked(stage["deps"])
        if name.partition("_")[0] in absent or any(
            f"models/{track}/" in path for track in absent for path in stage["deps"]
        ):
            gone += [out for out in stage["outs"] if isinstance(out, str)]
            del content["stages"][name]
            continue
        stage["cmd"] = stage["cmd"].replace("python -m stages.", "evenhand stage ")
        stage["deps"] = [path for path in stage["deps"] if not path.startswith((*_CODE, *gone))]
    content["plots"] = [plot for plot in content["plots"] if not any(path in str(plot) for path in gone)]
    return pipeline.text()


def params_yaml(tracks: Sequence[str], changes: Mapping[str, Any]) -> str:
    """`changes` are keyed by dotted path. A changed key keeps its comment."""
    params = EditedYaml(definition_folder() / PARAMS_FILE)
    content = params.content
    for track in set(TRACK_NAMES) - set(tracks):
        del content[track]
    for path, value in changes.items():
        *sections, key = path.split(".")
        place = content
        for section in sections:
            place = place[section]
        if isinstance(value, list):
            place[key][:] = value
        else:
            place[key] = value
    return params.text()
