"""What a trained model leaves in its folder, and its predictions as the audit takes them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.dataset import Dataset
from evenhand.data.io.export import write_csv
from evenhand.fairness.decisions import quota_of
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSettings
from evenhand.tabular.manifest import load_manifest
from evenhand.tabular.settings import Training

SEARCH_FORMAT = 1
SCORES_FILE = "scores.parquet"
SEARCH_FILE, WEIGHTS_FILE = "search.json", "weights.csv"


def audit_settings(dataset: Dataset, settings: Training) -> AuditSettings:
    """Which decision is favourable is a fact about the data set, unless `decision` says otherwise."""
    decision = {"favourable": dataset.about["favourable"]} | settings.decision.model_dump(exclude_none=True)
    return AuditSettings(**decision, **settings.audit.model_dump())


def stored_predictions(dataset: Dataset, folder: Path, split: str, settings: AuditSettings) -> tuple[Predictions, str]:
    """A stored model's predictions for one split, and its decision rule in words.

    The test rows have the decisions that `predict` gives. Validation rows fill a quota among themselves, so that
    nothing that is tuned on them depends on the test rows.
    """
    part, rule = dataset.part(split), load_manifest(folder).rule
    stored = pd.read_parquet(folder / SCORES_FILE)[dataset.mask(split)]
    score = stored["score"].to_numpy()
    weight = part.outcomes["weight"].to_numpy() if "weight" in part.outcomes else None
    # Format 1 stored no decisions, and broke no ties.
    decision = stored["decision"].to_numpy() if "decision" in stored else score >= rule.threshold
    words = rule.words
    if quota := quota_of(settings, int(dataset.mask("test").sum())):
        if split != "test":
            decision = quota.cut(score, weight).chances(score)
        share = np.average(decision, weights=weight if quota.is_weighted else None)
        words += f", which selects {share:.1%} for a quota of {quota.share:.1%}"
    return Predictions(
        part.attributes(), part.outcomes["label"].to_numpy(), score, decision, weight, part.person
    ), words


def write_predictions(path: Path, dataset: Dataset, predictions: Predictions) -> None:
    """preds.csv: the test rows."""
    assert predictions.label is not None
    assert predictions.decision is not None
    test = dataset.part("test")
    person = None if test.person is None else (dataset.about["person"], test.rows.get("person_id", test.rows["person"]))
    outcomes = (predictions.label, predictions.score, predictions.decision)
    write_csv(path, prediction_frame(test.rows["row"], person, *outcomes, test.sensitive, predictions.weight))


def prediction_frame(
    row: Any,
    person: tuple[str, Any] | None,
    label: np.ndarray,
    score: Any,
    decision: np.ndarray,
    sensitive: pd.DataFrame,
    weight: np.ndarray | None,
) -> pd.DataFrame:
    columns = [("row", row), *([person] if person else [])]
    columns += [("y_true", label.astype(int)), ("y_score", score), ("y_pred", decision.astype(int)), *sensitive.items()]
    columns += [] if weight is None else [("weight", weight)]
    names = [name for name, _ in columns]
    if clashes := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"preds.csv would have two columns named {listing(clashes)}. Rename yours.")
    return pd.DataFrame(dict(columns))
