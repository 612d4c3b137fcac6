"""What the model beside a preds.csv says about auditing it."""

from pathlib import Path

from evenhand.core import ownership
from evenhand.core.model_store import MANIFEST_FILE, PREDICTIONS_FILE
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.settings import Groups


def with_trained_favourable(path: Path, columns: Columns, groups: Groups) -> tuple[Groups, list[str]]:
    """The settings with training's `favourable` where they leave it open, and a note if that changed them."""
    manifest = path.with_name(MANIFEST_FILE) if path.name == PREDICTIONS_FILE else None
    # With another positive value, a decision of 1 no longer means what it did.
    is_open = groups.favourable is None and columns.positive is None and columns.positive_decision is None
    if not (is_open and manifest and ownership.is_manifest(manifest)):
        return groups, []
    favourable = ownership.json_in(manifest).get("favourable")
    if favourable not in (0, 1):
        return groups, []
    note = f"`favourable` is {favourable}, as {manifest} says it was in training. --favourable changes it."
    return groups.model_copy(update={"favourable": favourable}), [note]
