"""The one definition of the pipeline: this repository's dvc.yaml, params.yaml and stages/. A wheel carries copies."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.extras import needing
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE, load_params
from evenhand.core.tracks import SIMULATE, TABULAR, TRACKS, Track, track_of_stage
from evenhand.project import one_step
from evenhand.project.dependencies import CODE, remove_marked
from evenhand.project.ignoring import keep_outputs_ignored
from evenhand.project.round_trip import EditedYaml

_JOINING_STAGES = ("report", "gate")
_MITIGATING_STAGES = ("tabular_reweigh", "tabular_frontier")
_MITIGATION_FIGURES = ("frontier.png", "learning.png", "learning.csv")
_MITIGATION_KEYS = ("decision", "reweigh", "frontier")


def definition_folder() -> Path:
    packaged = Path(__file__).with_name("pipeline")
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def run_stage(name: str, arguments: Sequence[str]) -> int | None:
    scripts = {path.stem: path for path in (definition_folder() / "stages").glob("[a-z]*.py")}
    steps = {track.name: track for track in TRACKS.values() if track.run}
    if name not in scripts and name not in steps:
        raise InputError(f"there is no stage {name!r}. {did_you_mean(name, sorted([*scripts, *steps]))}")
    keep_outputs_ignored(load_params().tracks)
    track = track_of_stage(name)
    with needing(track.extra if track else None):
        if name in steps:
            one_step.run_step(steps[name])
            return None
        sys.argv = [name, *arguments]
        return runpy.run_path(str(scripts[name]))["main"]()


def dvc_yaml(tracks: Sequence[Track], *, mitigates: bool = True) -> str:
    """The chosen tracks' stages. They run the installed Evenhand, so they depend on no code.

    A regressor's pipeline `mitigates` nothing.
    """
    pipeline = EditedYaml(definition_folder() / PIPELINE_FILE)
    stages = pipeline.content["stages"]
    absent = [track for track in TRACKS.values() if track not in tracks]
    absent_models = tuple(f"{track.models.as_posix()}/" for track in absent)
    gone = [f"{track.plots.as_posix()}/" for track in absent]
    if not mitigates:
        absent_models += (f"{TABULAR.models.as_posix()}/reweighted",)
        gone += _without_mitigation(stages)
    for name in list(stages):
        stage = stages[name].get("do", stages[name])
        remove_marked(stage["deps"])
        needs_absent_model = any(path.startswith(absent_models) for path in stage["deps"])
        if track_of_stage(name) in absent or needs_absent_model:
            gone += [out for out in stage["outs"] if isinstance(out, str)]
            del stages[name]
            continue
        stage["cmd"] = stage["cmd"].replace("python -m stages.", "evenhand stage ")
        stage["deps"] = [path for path in stage["deps"] if not path.startswith((*CODE, *gone))]

    if list(tracks) == [SIMULATE]:
        # Beside other tracks', these many figures would make DVC's tables unreadable.
        page = stages["simulate_page"]
        page["metrics"] = [page["outs"].pop()]
    for track in tracks:
        if track.run:
            stages.insert(len(stages) - len(_JOINING_STAGES), track.name, one_step.stage_definition(track))
            for name in _JOINING_STAGES:
                stages[name]["deps"] += [track.page.as_posix(), track.results.as_posix()]
    plots = pipeline.content["plots"]
    pipeline.content["plots"] = [plot for plot in plots if not any(path in str(plot) for path in gone)]
    return pipeline.text()


def _without_mitigation(stages: Any) -> list[str]:
    """Takes it out of the tabular stages, and returns the outputs that go with it."""
    gone = [out for name in _MITIGATING_STAGES for out in stages.pop(name)["outs"]]
    gone += [(TABULAR.plots / name).as_posix() for name in _MITIGATION_FIGURES]
    unused = {*gone, *(f"{TABULAR.name}.{key}" for key in _MITIGATION_KEYS)}
    for name in [name for name in stages if track_of_stage(name) == TABULAR]:
        for key in ("deps", "params", "outs"):
            for entry in [one for one in stages[name].get(key, []) if isinstance(one, str) and one in unused]:
                stages[name][key].remove(entry)
    stages["tabular_evaluate"]["desc"] = "Audit the model"
    return gone


def params_yaml(tracks: Sequence[Track], changes: Mapping[str, object], *, mitigates: bool = True) -> str:
    """`changes` are keyed by dotted path. A changed key keeps its comment."""
    params = EditedYaml(definition_folder() / PARAMS_FILE)
    content = params.content
    for track in TRACKS.values():
        if track not in tracks:
            content.pop(track.name, None)
        elif track.run:
            content[track.name] = one_step.default_settings(track)
    if not mitigates:
        for key in _MITIGATION_KEYS:
            del content[TABULAR.name][key]
        content[TABULAR.name]["audit"].yaml_add_eol_comment("a gap in the label's units, or mae_ratio>=0.8", "require")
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
