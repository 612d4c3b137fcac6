"""The one definition of the pipeline: this repository's dvc.yaml, params.yaml and stages/. A wheel carries copies."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE, REPORT_PAGE
from evenhand.core.plugins import import_object
from evenhand.core.tracks import AUDIT, DATA, METRICS, PLOTS, SIMULATE, TABULAR, TRACKS, Track, track_of_stage
from evenhand.core.version_control import add_ignore_rules, stages_in
from evenhand.project.dependencies import CODE, remove_marked
from evenhand.project.round_trip import EditedYaml, on_one_line

_JOINING_STAGES = ("report", "gate")
_MITIGATING_STAGES = ("tabular_aim", "tabular_reweigh", "tabular_frontier")
_MITIGATION_FIGURES = ("frontier.png", "learning.png", "learning.csv")
_MITIGATION_KEYS = ("decision", "reweigh", "frontier")
MONITORING_STAGES = ("tabular_monitor", "tabular_challenger", "tabular_compare")
_TREND_TEMPLATE = METRICS / "trend.vl.json"
_TREND = (AUDIT.plots / "trend.csv").as_posix()
_EVERYTHING = ["/*", "!/.gitignore"]


def definition_folder() -> Path:
    packaged = Path(__file__).with_name("pipeline")
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def pipeline_for(tracks: Sequence[Track], *, mitigates: bool = True, monitors: bool = False) -> EditedYaml:
    """A project's dvc.yaml, with the chosen tracks' stages. They run the installed Evenhand, and depend on no code.

    A regressor's pipeline from an earlier release `mitigates` nothing. Only one with dates `monitors` a deployed model.
    """
    pipeline = EditedYaml(definition_folder() / PIPELINE_FILE)
    stages = pipeline.content["stages"]
    absent = [track for track in TRACKS.values() if track not in tracks]
    absent_models = tuple(f"{track.models.as_posix()}/" for track in absent)
    gone = [f"{track.plots.as_posix()}/" for track in absent]
    if not mitigates:
        absent_models += (f"{TABULAR.models.as_posix()}/reweighted",)
        gone += _without_mitigation(stages)
    if not monitors:
        gone += [out for name in MONITORING_STAGES for out in stages.pop(name)["outs"]]
        stages["tabular_prepare"]["params"].remove("tabular.deployed")
    for name, _, stage in stages_in(pipeline.content):
        remove_marked(stage["deps"])
        stage.pop("always_changed", None)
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
        own = {track.name: _stage_of_one_step(track)} if track.run else _template_of(track).get("stages", {})
        for name, stage in own.items():
            stages.insert(len(stages) - len(_JOINING_STAGES), name, stage)
        for name in _JOINING_STAGES if own else ():
            stages[name]["deps"] += [track.page.as_posix(), track.results.as_posix()]
    plots = [plot for plot in pipeline.content["plots"] if not any(path in str(plot) for path in gone)]
    pipeline.content["plots"] = plots + [plot for track in tracks for plot in _template_of(track).get("plots", [])]
    if AUDIT in tracks:
        trend = {"template": _TREND_TEMPLATE.as_posix(), "x": "period", "y": {_TREND: "value"}}
        pipeline.content["plots"].append({"Audit over time": trend})
    return pipeline


def _template_of(track: Track) -> Any:
    return EditedYaml(Path(__file__).with_name("templates") / track.template).content if track.template else {}


def params_for(tracks: Sequence[Track], changes: Mapping[str, object]) -> EditedYaml:
    """A project's params.yaml. `changes` are keyed by dotted path, and a changed key keeps its comment."""
    params = EditedYaml(definition_folder() / PARAMS_FILE)
    content = params.content
    for track in TRACKS.values():
        if track not in tracks:
            content.pop(track.name, None)
        elif track.template:
            content[track.name] = _template_of(track)["params"]
        elif track.run:
            content[track.name] = import_object(track.settings).model_construct().model_dump(mode="json")
    for path, value in changes.items():
        *sections, key = path.split(".")
        place = content
        for section in sections:
            place = place[section]
        if isinstance(value, list):
            place[key][:] = value
        elif isinstance(value, dict) and place.get(key) is None:
            place[key] = on_one_line(value)
        else:
            place[key] = value
    return params


def ignore_rules(tracks: Collection[Track]) -> dict[Path, list[str]]:
    """Each .gitignore with the lines that keep the outputs, which hold people's rows, out of git.

    They lie beside the outputs, so that no rule of the user's outranks them. DVC writes such rules too, but takes them
    back when a run fails. It leaves alone what is already ignored.
    """
    rules = {PLOTS: [f"/{REPORT_PAGE.name}", "/compare.png", "*.partial"], Path("dvc_plots"): _EVERYTHING}
    for track in tracks:
        rules[track.plots] = _EVERYTHING
        if not track.only_audits:
            rules[track.models] = _EVERYTHING
        if track.has_data_set:
            rules[track.prepared.parent] = _EVERYTHING
    return {folder / ".gitignore": lines for folder, lines in rules.items()}


def keep_outputs_ignored(tracks: Collection[Track]) -> list[Path]:
    """Restore the rules that a project lacks, as when its output folders were deleted. Returns the files changed."""
    return [path for path, lines in ignore_rules(tracks).items() if add_ignore_rules(path, lines)]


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


def _stage_of_one_step(track: Track) -> dict[str, object]:
    """The entry of a track that has one step, and so none in this repository's dvc.yaml."""
    editable = [{path.as_posix(): {"persist": True}} for path in (track.slices, track.page)]
    stage: dict[str, object] = {
        "desc": track.title,
        "cmd": f"evenhand stage {track.name}",
        "deps": [f"{DATA}/${{{track.name}.dataset}}"] if track.data else [],
        "params": ["seed", track.name],
        "outs": [track.results.as_posix(), *editable, {track.test_metrics.as_posix(): {"cache": False}}],
        "metrics": [{track.validation_metrics.as_posix(): {"cache": False}}],
    }
    if track == AUDIT:
        record = {track.runs.as_posix(): {"cache": False, "persist": True}}
        stage |= {
            "deps": ["${audit.data}"],
            "params": [track.name],
            "outs": [track.results.as_posix(), _TREND, *editable, record],
        }
    return stage
