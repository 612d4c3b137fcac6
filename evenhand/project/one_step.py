"""The stage of a track that has one step, and so needs no script and no entry in this repository's dvc.yaml."""

from evenhand.core import storage
from evenhand.core.params import load_track
from evenhand.core.plugins import import_object
from evenhand.core.progress import show_notes
from evenhand.core.tracks import DATA, Track
from evenhand.data.spec import load_spec
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs


def stage_definition(track: Track) -> dict[str, object]:
    """Its entry in a project's dvc.yaml."""
    editable = [{path.as_posix(): {"persist": True}} for path in (track.slices, track.page)]
    return {
        "desc": track.title,
        "cmd": f"evenhand stage {track.name}",
        "deps": [f"{DATA}/${{{track.name}.dataset}}"] if track.data else [],
        "params": ["seed", track.name],
        "outs": [track.results.as_posix(), *editable, {track.test_metrics.as_posix(): {"cache": False}}],
        "metrics": [{track.validation_metrics.as_posix(): {"cache": False}}],
    }


def default_settings(track: Track) -> dict[str, object]:
    """Its section of a project's params.yaml."""
    return dict(import_object(track.settings).model_construct().model_dump(mode="json"))


@worded_for("file")
def run_step(track: Track) -> None:
    from evenhand.project.pages import draw_track

    assert track.run is not None
    declare_inputs(track.name)
    settings, seed = load_track(import_object(track.settings), track.name)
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
