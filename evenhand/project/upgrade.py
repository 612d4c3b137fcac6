"""Bringing a project that an earlier release made up to date, once, so that no other code has to know of one.

Evenhand's stages gain what today's definition lists. Nothing of the user's is taken away: their stages, their own
entries and options in Evenhand's stages, their settings and their comments all stay.
"""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import CommentedMap

from evenhand.core import config, storage
from evenhand.core.errors import InputError, listing
from evenhand.core.params import LOCK_FILE, PARAMS_FILE, PIPELINE_FILE, load_track
from evenhand.core.plugins import import_object
from evenhand.core.results import TrackResults
from evenhand.core.tracks import DATA, METRICS, TABULAR, TRACKS, Track, track_of_stage
from evenhand.core.version_control import Stage, paths_in, stages_in
from evenhand.data.spec import SPEC_FILE
from evenhand.messages.deployed import RETRAIN
from evenhand.project import plots
from evenhand.project.definition import MONITORING_STAGES, keep_outputs_ignored, pipeline_for
from evenhand.project.dependencies import setting, update_dependencies
from evenhand.project.init.environment import update_environment
from evenhand.project.round_trip import EditedYaml, replace_entry

# Among the `vars` of dvc.yaml. A project that states none has format 1.
FORMAT_KEY, PROJECT_FORMAT = "evenhand_format", 3
# Stages that format 3 brought, each with the one that it serves. If the user took that out, it is not added.
_NEW_STAGES = {"tabular_aim": "tabular_reweigh"}
# What stages listed among their `params` until then.
_FORMER_PARAMS = {"tabular_reweigh": "tabular.audit", "tabular_frontier": "tabular.audit"}
_OUTPUTS = ("outs", "metrics", "plots")


def needs_upgrade() -> bool:
    """Whether the project in this folder has an earlier format. One from a later release is refused."""
    pipeline = _read_pipeline() if PIPELINE_FILE.is_file() else {}
    return _format_of(pipeline) < PROJECT_FORMAT and any(stage.script for stage in stages_in(pipeline))


def upgrade_project() -> list[str]:
    """Upgrade the project in this folder, and return a line for each change. A second call changes nothing."""
    if not PIPELINE_FILE.is_file() or not any(stage.script for stage in stages_in(_read_pipeline())):
        raise InputError(f"there is no {PIPELINE_FILE} with Evenhand's stages here. Run this in a project's folder.")
    pipeline = EditedYaml(PIPELINE_FILE)
    stages = [stage for stage in stages_in(pipeline.content) if stage.script]
    tracks = [track for track in TRACKS.values() if any(track_of_stage(one.script) == track for one in stages)]

    retired = [track for track in tracks if _unlist_full_metrics(track, stages)]
    edits = [f"{_full_metrics(track)} gives way to {track.validation_metrics}" for track in retired]
    is_earlier = _format_of(pipeline.content) < PROJECT_FORMAT
    written = {path for stage in stages for path in paths_in(stage.definition, *_OUTPUTS)}
    today = _todays_pipeline(stages, tracks)
    edits += _add_stages(pipeline.content, today, is_earlier=is_earlier)
    stages = [stage for stage in stages_in(pipeline.content) if stage.script]
    edits += _complete_stages(stages, stages_in(today))
    edits += _add_plots(pipeline.content, today, written)
    if is_earlier:
        edits += _remove_former_params(stages)
        _state_format(pipeline.content)
        edits.append(f"the project now has format {PROJECT_FORMAT}")

    changes = [f"{PIPELINE_FILE}: {edit}." for edit in edits]
    changes += _add_missing_settings(stages)
    changes += (line for track in retired for line in _remove_full_metrics(track))
    for place, template in plots.templates_for(pipeline.text()).items():
        if not place.exists():
            storage.write_text(place, template)
            changes.append(f"{place} is written, for `dvc plots`.")
    if ignoring := keep_outputs_ignored(tracks):
        changes.append(f"{listing(ignoring, most=len(ignoring))}: the outputs are kept out of git.")
    changes += update_environment(tracks, is_wanted=is_earlier)
    if is_earlier:
        changes += _forget_verdicts(stages, tracks)
    # Last, so that an upgrade which is cut short is done again.
    if edits:
        storage.write_text(PIPELINE_FILE, _with_every_comment(pipeline.text(), pipeline.original))
    if named := update_dependencies():
        changes.append(f"{PIPELINE_FILE}: DVC now watches {listing(named)}.")
    return changes


def left_to_the_user() -> Iterator[str]:
    """What only the user can settle in an upgraded project."""
    stages = stages_in(_read_pipeline())
    if frozen := [stage.name for stage in stages if stage.script and stage.definition.get("frozen")]:
        yield f"a frozen stage does not keep its results up to date, so they earn no pass. Unfreeze {listing(frozen)}."
    params = config.read_mapping(PARAMS_FILE)
    spec = DATA / str(setting(params, TABULAR.name, "dataset")) / SPEC_FILE
    if spec.is_file() and config.read_mapping(spec).get("split_date") and "deployed" not in params[TABULAR.name]:
        yield f"new rows will retrain the model. To keep it as it is and audit it on them, run `{RETRAIN}`."
    for track in TRACKS.values():
        old = _full_metrics(track)
        if not old.exists() and (readers := [one.name for one in stages if old.as_posix() in str(one.definition)]):
            yield (
                f"{old} is no longer written. In {listing(readers)}, read {track.validation_metrics}, "
                f"or `validation` in {track.results}, which has every model's figures."
            )


def _read_pipeline() -> dict[str, Any]:
    pipeline = config.read_mapping(PIPELINE_FILE)
    try:
        stages_in(pipeline)
        found = _format_of(pipeline)
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{PIPELINE_FILE} has a stage or `vars` that can't be read. Run `dvc status`.") from None
    if found > PROJECT_FORMAT:
        raise InputError(f"{PIPELINE_FILE} has format {found}; this Evenhand reads {PROJECT_FORMAT}. Upgrade it.")
    return pipeline


def _format_of(pipeline: Any) -> int:
    return int(_vars_with_format(pipeline).get(FORMAT_KEY, 1))


def _vars_with_format(pipeline: Any) -> Any:
    return next((one for one in pipeline.get("vars") or [] if isinstance(one, dict) and FORMAT_KEY in one), {})


def _state_format(pipeline: Any) -> None:
    if stated := _vars_with_format(pipeline):
        stated[FORMAT_KEY] = PROJECT_FORMAT
    elif pipeline.get("vars"):
        pipeline["vars"].insert(0, {FORMAT_KEY: PROJECT_FORMAT})
    else:
        pipeline.insert(0, "vars", [{FORMAT_KEY: PROJECT_FORMAT}])


def _todays_pipeline(stages: Sequence[Stage], tracks: Sequence[Track]) -> Any:
    scripts = {stage.script for stage in stages}
    is_deployed = bool(setting(config.read_mapping(PARAMS_FILE), TABULAR.name, "deployed"))
    monitors = TABULAR in tracks and (is_deployed or "tabular_monitor" in scripts)
    return pipeline_for(tracks, mitigates="tabular_reweigh" in scripts, monitors=monitors).content


def _add_stages(pipeline: Any, today: Any, *, is_earlier: bool) -> Iterator[str]:
    """Each goes before the stage that follows it today."""
    own = stages_in(pipeline)
    scripts = {stage.script for stage in own}
    wanted = {name for name, served in _NEW_STAGES.items() if is_earlier and served in scripts}
    wanted |= set() if "tabular_monitor" in scripts else set(MONITORING_STAGES)
    order, stages = list(today["stages"]), pipeline["stages"]
    for script in (one for one in order if one in wanted - scripts):
        name = f"evenhand_{script}" if script in stages else script
        follower = next((one for one in order[order.index(script) + 1 :] if one in stages), None)
        stages.insert(list(stages).index(follower) if follower else 0, name, today["stages"][script])
        yield f"{name} is a new stage"


def _remove_former_params(stages: Sequence[Stage]) -> Iterator[str]:
    """Unless the stage that watches them now was left out."""
    for name, script, definition in stages:
        key = _FORMER_PARAMS.get(script)
        if key in definition.get("params", []) and any("aim.json" in dep for dep in paths_in(definition, "deps")):
            definition["params"].remove(key)
            yield f"{name} no longer lists {key}, most of which trains nothing"


def _add_plots(pipeline: Any, today: Any, written: set[str]) -> Iterator[str]:
    """Those that draw a file which was not `written` before. Any other that is absent was taken out."""
    new = {path for stage in stages_in(pipeline) for path in paths_in(stage.definition, *_OUTPUTS)} - written
    if added := [plot for plot in today["plots"] if any(path in str(plot) for path in new)]:
        pipeline["plots"] = pipeline.get("plots") or []
        pipeline["plots"].extend(plot for plot in added if plot not in pipeline["plots"])
        yield f"`plots` now has {listing(paths_in({'plots': added}, 'plots'), most=len(added))}"


def _complete_stages(stages: Sequence[Stage], today: Sequence[Stage]) -> Iterator[str]:
    """A stage that the user took out stays out, and nothing comes to depend on it."""
    scripts = {stage.script for stage in stages}
    definitions = {stage.script: stage.definition for stage in today}
    unmade = {out for one in today if one.script not in scripts for out in paths_in(one.definition, *_OUTPUTS)}
    names = {stage.name for stage in stages}
    for name, script, definition in stages:
        is_second_use = name != script and script in names
        if script not in definitions or is_second_use:
            continue
        if added := _add_entries(definition, definitions[script], unmade):
            yield f"{name} now lists {listing(added, most=len(added))}"
        if kept := list(_persist_pages(definition, definitions[script])):
            yield f"{name} now keeps your edits to {listing(kept)}"


def _add_entries(own: Any, today: Any, unmade: set[str]) -> list[str]:
    added: list[str] = []
    for key in ("deps", "params", *_OUTPUTS):
        present = {*paths_in(own, *(_OUTPUTS if key in _OUTPUTS else [key])), *unmade}
        listed = zip(paths_in(today, key), today.get(key, []), strict=True)
        missing = {path: entry for path, entry in listed if path not in present and _applies(path, own)}
        if not missing:
            continue
        # Nothing goes at a stage's end, since ruamel ties the comments above the next stage to the last entry.
        if not own.get(key):
            own.pop(key, None)
            own.insert(len(own) - 1, key, list(missing.values()))
        elif key == list(own)[-1]:
            for entry in missing.values():
                own[key].insert(len(own[key]) - 1, entry)
        else:
            own[key].extend(missing.values())
        added += missing
    return added


def _applies(path: str, definition: Any) -> bool:
    """A user who spelled out a `foreach` has no ${key}."""
    return "${key}" not in path or "${key}" in str(definition["cmd"])


def _persist_pages(own: Any, today: Any) -> Iterator[str]:
    for index, path in enumerate(paths_in(own, "outs")):
        options = setting(own["outs"][index], path) or CommentedMap()
        if any(setting(out, path, "persist") for out in today.get("outs", [])) and "persist" not in options:
            options.insert(0, "persist", True)
            if isinstance(own["outs"][index], str):
                options.fa.set_flow_style()
                replace_entry(own["outs"], index, path, options)
            yield path


def _add_missing_settings(stages: Sequence[Stage]) -> list[str]:
    """DVC refuses a stage whose `params` names a key that params.yaml lacks. Each gets the value that it had anyway."""
    params = config.read_mapping(PARAMS_FILE)
    named = dict.fromkeys(key for stage in stages for key in paths_in(stage.definition, "params"))
    pairs = [key.split(".") for key in named if key.count(".") == 1]
    sections = {name: section for name, section in params.items() if name in TRACKS and isinstance(section, dict)}
    missing = [(TRACKS[name], key) for name, key in pairs if name in sections and key not in sections[name]]
    edited, changes = EditedYaml(PARAMS_FILE), []
    for track, key in missing:
        settings = load_track(import_object(track.settings), track.name)[0].model_dump(mode="json")
        if key in settings:
            value = {} if isinstance(settings[key], dict) else settings[key]
            edited.content[track.name].insert(1, key, value)
            changes.append(f"{PARAMS_FILE}: {track.name}.{key} is stated, at its default of {json.dumps(value)}.")
    if changes:
        storage.write_text(PARAMS_FILE, edited.text())
    return changes


def _forget_verdicts(stages: Sequence[Stage], tracks: Sequence[Track]) -> list[str]:
    """DVC does not watch installed code, so it would keep a pass that today's audit might not give."""
    if not LOCK_FILE.is_file():
        return []
    lock, results = EditedYaml(LOCK_FILE), {track.results.as_posix() for track in tracks if track.data}
    recorded = setting(lock.content, "stages") or {}
    judging = [one.name for one in stages if one.name in recorded and results & {*paths_in(one.definition, *_OUTPUTS)}]
    for name in judging:
        del recorded[name]
    if judging:
        storage.write_text(LOCK_FILE, lock.text())
    return [f"{LOCK_FILE}: {name} will judge its models again." for name in judging]


def _full_metrics(track: Track) -> Path:
    """Where format 1 repeated every model's figures on the validation rows."""
    return METRICS / f"{track.name}.json"


def _unlist_full_metrics(track: Track, stages: Sequence[Stage]) -> bool:
    """Whether a stage listed the file. Today's takes its place, unless that is listed already."""
    old, new = _full_metrics(track).as_posix(), track.validation_metrics.as_posix()
    for _, _, definition in stages:
        for key in (key for key in _OUTPUTS if old in paths_in(definition, key)):
            index = paths_in(definition, key).index(old)
            if new in paths_in(definition, *_OUTPUTS):
                del definition[key][index]
            else:
                replace_entry(definition[key], index, new, setting(definition[key][index], old) or {"cache": True})
            return True
    return False


def _remove_full_metrics(track: Track) -> Iterator[str]:
    """Left in place, the file would show its last verdict for ever. It is deleted only if the results repeat it."""
    old = _full_metrics(track)
    if not old.is_file():
        return
    is_repeated = False
    # Results that are damaged, or were never pulled, vouch for nothing.
    with suppress(InputError, ValueError):
        results = TrackResults.load(track.results)
        if not track.validation_metrics.exists():
            storage.write_json(track.validation_metrics, results.shown_figures())
            # Where DVC has no record of a stage, the times of its outputs say when it ran.
            shutil.copystat(old, track.validation_metrics)
            yield f"{track.validation_metrics} is written from {track.results}."
        is_repeated = json.loads(old.read_bytes()) == results.figures_on("validation")
    if is_repeated:
        old.unlink()
        yield f"{old} is removed. Its figures are in {track.results}."
    else:
        kept = old.replace(old.with_stem(f"{old.stem}.old-{storage.file_digest(old)[:8]}"))
        yield f"{old} is no longer kept up to date, and is now {kept}."


def _with_every_comment(text: str, original: str) -> str:
    """A comment goes with the entry that is removed, so it is put back at the end."""
    comments = re.findall(r"(?m)(?:^|\s)(#.*\S)", original)
    return text + "".join(f"{comment}\n" for comment in comments if comment not in text)
