"""Whether people got different answers at all. A model with one answer has no gaps, and must not pass for that."""

from collections.abc import Sequence

import numpy as np

from evenhand.fairness.predictions import Predictions

# For decisions and for scores: the lowest and the highest in a slice, with one column a class.
Span = dict[str, np.ndarray]


class Answers:
    def __init__(self, predictions: Predictions) -> None:
        self._counts = None if predictions.weight is None else predictions.weight > 0
        decisions = [predictions.decision, *(arrays.get("decision") for arrays in predictions.classes.values())]
        self._columns = {
            "decision": [one for one in decisions if one is not None],
            "score": [] if predictions.score is None else [predictions.score],
        }

    def span(self, rows: np.ndarray) -> Span:
        if self._counts is not None:
            rows = rows[self._counts[rows]]
        span = {}
        for kind, columns in self._columns.items():
            if columns and len(rows):
                values = [column[rows] for column in columns]
                span[kind] = np.array([[one.min() for one in values], [one.max() for one in values]], dtype=float)
        return span


def vary(spans: Sequence[Span], kind: str) -> bool:
    """Whether any two people in these slices got a different decision, or score."""
    ends = [span[kind] for span in spans if kind in span]
    return bool(ends) and bool(np.ptp(np.concatenate(ends), axis=0).any())
