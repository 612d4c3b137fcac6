"""Rules that keep a project's outputs, which hold people's rows, out of git.

DVC writes such rules too, but takes them back when a run fails. It leaves alone what is already ignored.
"""

from collections.abc import Collection
from pathlib import Path

from evenhand.core.out_of_git import add_rules
from evenhand.core.params import REPORT_PAGE
from evenhand.core.tracks import PLOTS, Track

_EVERYTHING = ["/*", "!/.gitignore"]


def ignore_rules(tracks: Collection[Track]) -> dict[Path, list[str]]:
    """Each .gitignore with its lines. They lie beside the outputs, so that no rule of the user's outranks them."""
    rules = {PLOTS: [f"/{REPORT_PAGE.name}", "/compare.png", "*.partial"]}
    for track in tracks:
        rules[track.plots] = _EVERYTHING
        rules[track.models] = _EVERYTHING
        if track.data:
            rules[track.prepared.parent] = _EVERYTHING
    return {folder / ".gitignore": lines for folder, lines in rules.items()}


def keep_outputs_ignored(tracks: Collection[Track]) -> None:
    """Add the rules that a project lacks, because it is older than they are or its output folders were deleted."""
    for path, lines in ignore_rules(tracks).items():
        add_rules(path, lines)
