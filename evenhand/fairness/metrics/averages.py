"""What families share whose metrics are means over rows, in any unit."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.fairness.metrics.family import BySlice, Family, Findings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged, estimate_terms, slice_terms


class Averages(Family):
    allows_for = ("count", "weight", "person", "query")
    if_empty = "its weights are all zero"

    @abstractmethod
    def quantities(self) -> dict[str, Averaged]:
        """Those of its metrics that the predictions give."""

    def averaged(self, name: str) -> Averaged | None:
        return self.quantities().get(name)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        return Findings(
            {name: by_slice(one, self.predictions, slices, self.if_empty) for name, one in self.quantities().items()}
        )

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: influences_on_mean(one, self.predictions, rows) for name, one in self.quantities().items()}


def by_slice(averaged: Averaged, people: Predictions, slices: Sequence[np.ndarray], if_empty: str) -> BySlice:
    terms = slice_terms(averaged, people, slices)
    reasons = [if_empty if np.isnan(term.value) else None for term in terms]
    return BySlice(estimate_terms(terms, averaged, people), reasons)


def influences_on_mean(averaged: Averaged, people: Predictions, rows: np.ndarray) -> np.ndarray:
    (term,) = slice_terms(averaged, people, [rows])
    weight, _ = averaged.weights(people, rows)
    return influences_by_unit(weight * (averaged.values[rows] - term.fitted), people, rows)


def influences_by_unit(pulls: np.ndarray, people: Predictions, rows: np.ndarray) -> np.ndarray:
    if not (units := [unit for unit in (people.person, people.query) if unit is not None]):
        return people.as_if_expanded(pulls, rows)
    return np.concatenate([np.bincount(pd.factorize(unit[rows])[0], pulls) for unit in units])
