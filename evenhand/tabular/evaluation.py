"""The baseline and the reweighted model, before and after, through the audit engine."""

from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.core.results import TrackResults, provenance, seeded_parameters
from evenhand.data.dataset import Dataset
from evenhand.fairness.engine import run_audit
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.rules import Requirement
from evenhand.fairness.settings import AuditSettings
from evenhand.tabular.headline import measure_headline
from evenhand.tabular.outputs import SEARCH_FILE, SEARCH_FORMAT, audit_settings, stored_predictions
from evenhand.tabular.settings import Training

_RULE_OF_OBJECTIVE = {"subgroup_auc": "auc"} | {name: name for name in ("bpsn_auc", "bnsp_auc", *CRITERIA)}


def judged_settings(dataset: Dataset, settings: Training) -> AuditSettings:
    """A tolerance on a range is also a requirement, judged once on the test rows."""
    audit, reweigh = audit_settings(dataset, settings), settings.reweigh
    if reweigh.tolerance is None or reweigh.spread != "range" or reweigh.objective not in _RULE_OF_OBJECTIVE:
        return audit
    requirement = Requirement(rule=f"{_RULE_OF_OBJECTIVE[reweigh.objective]}={reweigh.tolerance:g}")
    return audit.model_copy(update={"require": [requirement, *(one for one in audit.require if one != requirement)]})


def evaluate(dataset: Dataset, settings: Training, seed: int, models: dict[str, Path], frontier: Path) -> TrackResults:
    """`models` holds the folders of the baseline and of the reweighted model, in that order."""
    audit = judged_settings(dataset, settings)
    figures: dict[str, Any] = {
        split: {
            name: measure_headline(stored_predictions(dataset, folder, split, audit)[0], audit)
            for name, folder in models.items()
        }
        for split in ("validation", "test")
    }
    (before, _), (after, rule) = (stored_predictions(dataset, folder, "test", audit) for folder in models.values())
    tried = {"alternatives": list[dict]}
    shape = tried | {"outcome": str, "message": str, "settings": dict, "weights": list[dict], "curve": list}
    record = storage.read_versioned(models["reweighted"] / SEARCH_FILE, SEARCH_FORMAT, shape)
    record["alternatives"] = _joined(
        record["alternatives"], storage.read_versioned(frontier, SEARCH_FORMAT, tried)["alternatives"]
    )
    details = {
        "dataset": dataset.about,
        "audit": run_audit(after, audit, before, dataset.copies, rule),
        "search": record,
        "provenance": provenance(dataset.about["files"], seeded_parameters(settings, seed), "scikit-learn"),
    }
    return TrackResults("tabular", figures["validation"], figures["test"], details)


def _joined(searched: list[dict[str, Any]], frontier: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def identity(one: dict[str, Any]) -> tuple[Any, ...]:
        return one["method"], one.get("fairness_weight"), one.get("target"), one.get("setting"), one["accuracy"]

    seen = set(map(identity, searched))
    joined = searched + [one for one in frontier if identity(one) not in seen]
    return sorted(joined, key=lambda one: (bool(one.get("randomised")), one.get("fairness_weight") or 0))
