"""What a trained model leaves in its folder, and its predictions as the audit takes them."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.dataset import Dataset
from evenhand.data.export import write_csv
from evenhand.fairness.decisions import decide
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSettings
from evenhand.tabular.settings import Training

SEARCH_FORMAT = 1
SCORES_FILE, PREDICTIONS_FILE = "scores.parquet", "preds.csv"
SEARCH_FILE, WEIGHTS_FILE = "search.json", "weights.csv"


def audit_settings(dataset: Dataset, settings: Training) -> AuditSettings:
    """Which decision is favourable is a fact about the data set, unless `decision` says otherwise."""
    decision = {"favourable": dataset.about["favourable"]} | settings.decision.model_dump(exclude_none=True)
    return AuditSettings(**decision, **settings.audit.model_dump())


def stored_predictions(dataset: Dataset, folder: Path, split: str, settings: AuditSettings) -> tuple[Predictions, str]:
    """A stored model's predictions for one split, and its decision rule in words."""
    part = dataset.part(split)
    score = pd.read_parquet(folder / SCORES_FILE)["score"].to_numpy()[dataset.mask(split)]
    weight = part.outcomes["weight"].to_numpy() if "weight" in part.outcomes else None
    decision, rule = decide(score, weight, settings)
    return Predictions(part.attributes(), part.outcomes["label"].to_numpy(), score, decision, weight, part.person), rule


def write_predictions(path: Path, dataset: Dataset, predictions: Predictions, seed: int) -> None:
    """preds.csv: the test rows. Where tied rows share the last places, a seeded draw gives each a 0 or a 1."""
    assert predictions.label is not None
    assert predictions.decision is not None
    test = dataset.part("test")
    drawn = predictions.decision > np.random.default_rng(seed).random(len(test))
    columns = [("row", test.rows["row"])]
    if test.person is not None:
        columns.append((dataset.about["person"], test.rows.get("person_id", test.rows["person"])))
    columns += [
        ("y_true", predictions.label.astype(int)),
        ("y_score", predictions.score),
        ("y_pred", drawn.astype(int)),
    ]
    columns += list(test.sensitive.items())
    if predictions.weight is not None:
        columns.append(("weight", predictions.weight))
    names = [name for name, _ in columns]
    if clashes := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"preds.csv would have two columns named {listing(clashes)}. Rename yours.")
    write_csv(path, pd.DataFrame(dict(columns)))
