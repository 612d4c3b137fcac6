"""Debiasing with no labels: the first model's mean answer over a text and its twins stands in for the truth."""

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.text.classifier import Classifier
from evenhand.text.columns import LABEL, column_of, is_twin, role_in_training, twins_in
from evenhand.text.scores import Head
from evenhand.text.settings import DebiasSettings


def without_labels(settings: DebiasSettings) -> DebiasSettings:
    """Balancing the classes would draw the answers away from the first model's, which are all there is to keep."""
    needing = [key for key in ("worst_group", "tpr_gap", "fpr_gap", "exempt_classes") if getattr(settings, key)]
    needing += [f"the method {settings.method}"] * (settings.method in ("group_dro", "last_layer"))
    if needing:
        raise InputError(f"{needing[0]} goes by the true labels, and the data set has no `label` column.")
    return settings.model_copy(update={"balance": 0.0})


def mean_chances(classifier: Classifier, rows: pd.DataFrame) -> np.ndarray:
    """By text and class. An exempt text keeps its own, and held-out twins are not looked at."""
    role = role_in_training(rows)
    versions = np.column_stack([rows["text"].to_numpy(dtype=object), twins_in(rows, role)])
    counts = np.column_stack([np.ones(len(rows), dtype=bool), is_twin(rows, role) & ~rows[["exempt"]].to_numpy()])
    totals = np.zeros((len(rows), len(classifier.classes)))
    np.add.at(totals, counts.nonzero()[0], classifier.chances(versions[counts].tolist()))
    return totals / counts.sum(axis=1, keepdims=True)


def labelled_by(rows: pd.DataFrame, head: Head, chances: np.ndarray) -> pd.DataFrame:
    columns = [column_of(LABEL, name) for name in head.classes] if head.is_multi_label else [LABEL]
    return rows.assign(**dict(zip(columns, head.answers(chances).T, strict=True)))
