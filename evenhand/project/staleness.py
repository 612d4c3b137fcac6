"""Whether the pipeline's results are still those of its data and settings, as DVC knows."""

import json
from collections.abc import Collection

from evenhand.core.errors import InputError, listing
from evenhand.core.tracks import Track, track_of_stage
from evenhand.project.asking_dvc import ask_dvc


def refuse_stale(tracks: Collection[Track]) -> None:
    """An old pass must not stand for a model or a rule that has since changed. Pages have no part in a verdict."""
    judged = [track for track in tracks if track.data]
    if not judged:
        return
    changed = json.loads(ask_dvc(["status", "--json"], "nobody can tell whether the results are up to date"))
    if stale := [name for name in changed if track_of_stage(name) in judged and not name.endswith("_page")]:
        raise InputError(
            f"the results are out of date, since {listing(stale)} must run again. Run `dvc repro`. To report on them "
            "as they are, name a copy of results.json in another folder."
        )
