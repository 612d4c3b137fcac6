"""`evenhand stage`: running one stage of a project that `init` made."""

import os
import runpy
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evenhand.core import storage
from evenhand.core.console import show_notes
from evenhand.core.errors import InputError, did_you_mean, needing
from evenhand.core.params import PIPELINE_FILE, computing_as_set, load_params, load_track
from evenhand.core.plugins import import_object
from evenhand.core.tracks import AUDIT, DATA, SIMULATE, TABULAR, TRACKS, Track, track_of_stage
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.audited_data import digests_of_keys
from evenhand.project.definition import definition_folder, keep_outputs_ignored
from evenhand.project.dependencies import declare_inputs
from evenhand.project.upgrade import left_to_the_user, needs_upgrade, upgrade_project

if TYPE_CHECKING:
    from evenhand.fairness.track import AuditParams


def run_stage(name: str, arguments: Sequence[str]) -> int | None:
    """Run the stage's script in this process, in a project that is first brought up to date."""
    scripts = {path.stem: path for path in (definition_folder() / "stages").glob("[a-z]*.py")}
    steps = {track.name: track for track in TRACKS.values() if track.run}
    if name not in scripts and name not in steps:
        raise InputError(f"there is no stage {name!r}. {did_you_mean(name, sorted([*scripts, *steps]))}")
    # The summary only looks.
    if needs_upgrade() and name != "summary":
        _upgrade_first()
    keep_outputs_ignored(load_params().tracks)
    if name == "gate":
        _refuse_lost_months()
    track = track_of_stage(name)
    with needing(track.extra if track else None):
        if name in steps:
            _run_step(steps[name])
            return None
        return runpy.run_path(str(scripts[name]))["main"](*(arguments[:1] if name == SIMULATE.name else ()))


@worded_for("file")
def _refuse_lost_months() -> None:
    """Without its newest month the data is as it once was, so DVC restores the stages that would have noticed."""
    if (getattr(load_params(), TABULAR.name) or {}).get("deployed"):
        from evenhand.project.deployed import Deployment

        Deployment.of(*load_track(import_object(TABULAR.settings), TABULAR.name)).refuse_lost_rows()


def _upgrade_first() -> None:
    show_notes([*upgrade_project(), *left_to_the_user()])
    if "DVC_STAGE" in os.environ:
        raise InputError(
            f"this project is from an earlier release. It is now up to date, but DVC had read the old {PIPELINE_FILE}. "
            "Run `dvc repro --force`. For CI or queued experiments, first run `evenhand upgrade` and commit."
        )


@worded_for("file")
def _run_step(track: Track) -> None:
    """The stage of a track that has one step, and so needs no script."""
    from evenhand.project.pages import draw_track

    assert track.run is not None
    declare_inputs(track.name)
    settings, seed = load_track(import_object(track.settings), track.name)
    if track == AUDIT:
        _run_audit(settings)
        return
    dataset = None
    if track.data:
        folder = DATA / settings.dataset
        spec = load_spec(import_object(track.data.spec), folder)
        dataset = import_object(track.data.prepare)(spec, folder, settings.split, seed)
        show_notes(dataset.about["notes"])
    results = import_object(track.run)(dataset, settings, seed)
    results.save()
    if not results.test:
        # The stage declares the file, so DVC needs it even when it is empty.
        storage.write_json(track.test_metrics, {})
    draw_track(track, is_fresh=True)


def _run_audit(settings: "AuditParams") -> None:
    from evenhand.fairness.track import evaluate
    from evenhand.project import runs
    from evenhand.project.lost_rows import refuse_lost_rows
    from evenhand.project.pages import draw_track

    refuse_lost_rows(settings.paths[0], settings, settings.period)
    with computing_as_set():
        results = evaluate(settings, digests_of_keys())
    show_notes(results.details["dataset"]["notes"])
    results.save()
    with runs.recording(AUDIT) as record:
        runs.add_audit(record, results)
    draw_track(AUDIT, is_fresh=True)
