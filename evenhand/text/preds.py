"""Each text's score and decision, as a table that `eval` reads."""

import numpy as np
import pandas as pd

from evenhand.data.copies import ROW_COLUMN
from evenhand.fairness.inputs.columns import DEFAULT_COLUMNS
from evenhand.text.auditing import class_outcomes
from evenhand.text.classes import model_rows
from evenhand.text.columns import STRATUM, columns_in, is_twin, labels_in, twins_in
from evenhand.text.dataset import TextData
from evenhand.text.scores import Scores

_LAST_COLUMNS = ["flips", "text", "flipped_twin"]


def preds_frame(dataset: TextData, scores: Scores) -> pd.DataFrame:
    """`person` is one number for the rows that count as one observation: duplicates, twins, and one person's texts."""
    rows = model_rows(dataset, scores.head)
    columns = {ROW_COLUMN: dataset.rows["row"], "person": dataset.units, **_outcomes(labels_in(rows), scores)}
    strata = {name: dataset.outcomes[column] for name, column in columns_in(dataset.outcomes, STRATUM).items()}
    for name, values in (dict(dataset.sensitive.items()) | strata).items():
        columns[f"{name} (group)" if name in (*columns, *_LAST_COLUMNS) else name] = values
    first_to_differ = scores.differs.any(axis=-1).argmax(axis=1)
    flipped = twins_in(rows)[np.arange(len(rows)), first_to_differ]
    return pd.DataFrame(columns).assign(
        flips=pd.Series(scores.flips, dtype="Int64").where(is_twin(rows).any(axis=1)),
        text=rows["text"],
        flipped_twin=np.where(scores.flips, flipped, ""),
    )


def _outcomes(label: np.ndarray | None, scores: Scores) -> dict[str, np.ndarray]:
    def as_columns(name: str, ending: str) -> dict[str, np.ndarray]:
        own = {column: by_class[name][role] for role, column in DEFAULT_COLUMNS.items() if role in by_class[name]}
        return {
            column + ending: values.astype(int) if values.dtype == bool else values for column, values in own.items()
        }

    by_class, head, names = class_outcomes(label, scores), scores.head, np.array(scores.classes)
    if head.is_multi_label:
        return {column: values for name in names for column, values in as_columns(name, f"_{name}").items()}
    if head.positive is not None:
        return as_columns(names[head.positive], "")
    truth = {} if label is None else {"y_true": names[label[:, 0]]}
    return (
        truth | {"y_pred": names[scores.answers[:, 0]]} | {f"y_score_{name}": by_class[name]["score"] for name in names}
    )
