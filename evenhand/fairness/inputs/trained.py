"""What the model beside a preds.csv says about auditing it."""

from pathlib import Path

from pydantic import BaseModel

from evenhand.core import config, ownership, storage
from evenhand.core.model_store import MANIFEST_FILE, PREDICTIONS_FILE
from evenhand.data.columns.labels import Task
from evenhand.data.copies import Copies
from evenhand.fairness.inputs.repaired import as_repaired
from evenhand.fairness.results import Repaired
from evenhand.fairness.settings import AuditSpec
from evenhand.messages.audits import favourable_as_trained
from evenhand.messages.doubts import no_success, weights_left_behind
from evenhand.messages.notice import Notice


class _Repair(BaseModel):
    warning: str | None = None


class Trained(BaseModel):
    """These keys of model.json. preds.csv has too few columns to show the `copies`, or those `like_weights`."""

    task: Task = "classification"
    favourable: int | None = None
    copies: Copies | None = None
    like_weights: list[str] = []
    repair: _Repair | None = None

    def doubts(self, spec: AuditSpec) -> list[Notice]:
        found = [no_success(self.repair.warning)] if self.repair and self.repair.warning else []
        return found + [weights_left_behind(name) for name in self.like_weights if spec.weight is None]


def read_trained(path: Path) -> Trained:
    manifest = path.with_name(MANIFEST_FILE) if path.name == PREDICTIONS_FILE else None
    stored = storage.json_in(manifest) if manifest else {}
    if not (isinstance(versions := stored.get("versions"), dict) and "evenhand" in versions):
        return Trained()
    return config.parse(Trained, stored, f"{manifest} is damaged")


def repaired_beside(path: Path, spec: AuditSpec) -> Repaired | None:
    """For a preds.csv, under any name, in the folder of a model that `repair` or the search corrected."""
    audited = spec.decision or (spec.score if spec.decision_rules or spec.task == "regression" else None)
    if audited not in (None, "y_pred", "y_score") or not (path.is_file() and path.with_name(MANIFEST_FILE).is_file()):
        return None
    record = storage.json_in(path.with_name("report.json")).get("repair") or {}
    is_repaired = (
        record.get("statement") or storage.json_in(path.with_name("search.json")).get("delivered") == "repaired"
    )
    if not (is_repaired and ownership.is_as_written(path, PREDICTIONS_FILE)):
        return None
    return as_repaired(bool(record.get("uses_attribute")))


def with_trained_favourable(path: Path, trained: Trained, spec: AuditSpec) -> tuple[AuditSpec, list[Notice]]:
    """The settings with training's `favourable` where they leave it open, and a note if that changed them."""
    # With another positive value, a decision of 1 no longer means what it did.
    is_open = spec.favourable is None and spec.positive is None and spec.positive_decision is None
    if not is_open or trained.favourable not in (0, 1):
        return spec, []
    note = favourable_as_trained(trained.favourable, str(path.with_name(MANIFEST_FILE)))
    return spec.changed(favourable=trained.favourable), [note]
