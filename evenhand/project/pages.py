"""The pipeline's pages. They show no pass that is out of date, and take the place of nothing that was edited."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from evenhand.core import ownership, storage, version_control
from evenhand.core.console import show_notes
from evenhand.core.params import REPORT_PAGE
from evenhand.core.tracks import PLOTS, Track
from evenhand.messages.projects import edited_output_kept
from evenhand.project import dvc_state, staleness
from evenhand.report import publish

_STALENESS = partial(staleness.of_results, for_a_page=True)


def draw_track(track: Track, *, is_fresh: bool = False) -> None:
    """The results are `fresh` if this very stage made them."""
    with _keeping_edits([track.page, track.slices]):
        publish.publish_track(track, None if is_fresh else _STALENESS)


def draw_report() -> None:
    with _keeping_edits([REPORT_PAGE]):
        publish.publish_report(_STALENESS)


@contextmanager
def _keeping_edits(paths: Sequence[Path]) -> Iterator[None]:
    """dvc.yaml has these `persist`, so DVC leaves them to the stage. That takes no --force, so it moves them aside."""
    for path in filter(Path.is_file, paths):
        if not (ownership.is_unedited(path) or dvc_state.is_kept(path)):
            version_control.add_ignore_rules(PLOTS / ".gitignore", ["*.edited-*"])
            kept = path.replace(path.with_stem(f"{path.stem}.edited-{storage.file_digest(path)[:8]}"))
            show_notes([edited_output_kept(str(path), str(kept))])
    yield
    for path in filter(Path.is_file, paths):
        ownership.record_written(ownership.Output(path, "stage"))
