"""What families share whose metrics are means over rows, in any unit."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from evenhand.fairness.metrics.family import BySlice, Family, Findings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged, Term, estimate_terms, slice_terms

NOTHING_COUNTS = "its weights are all zero"


class Averages(Family):
    allows_for = ("count", "weight", "person")

    @abstractmethod
    def quantities(self) -> dict[str, Averaged]:
        """Those of its metrics that the predictions give."""

    def averaged(self, name: str) -> Averaged | None:
        return self.quantities().get(name)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        return Findings({name: by_slice(one, self.predictions, slices) for name, one in self.quantities().items()})

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: influences_on_mean(one, self.predictions, rows) for name, one in self.quantities().items()}


def by_slice(
    averaged: Averaged, people: Predictions, slices: Sequence[np.ndarray], if_empty: str = NOTHING_COUNTS
) -> BySlice:
    return of_terms(slice_terms(averaged, people, slices), averaged, people, if_empty)


def of_terms(terms: Sequence[Term], averaged: Averaged, people: Predictions, if_empty: str) -> BySlice:
    reasons = [if_empty if np.isnan(term.value) else None for term in terms]
    return BySlice(estimate_terms(terms, averaged, people), reasons)


def influences_on_mean(averaged: Averaged, people: Predictions, rows: np.ndarray) -> np.ndarray:
    (term,) = slice_terms(averaged, people, [rows])
    weight, _ = averaged.weights(people, rows)
    return influences_by_unit(weight * (averaged.values[rows] - term.fitted), people, rows)


def influences_by_unit(pulls: np.ndarray, people: Predictions, rows: np.ndarray) -> np.ndarray:
    if people.person is None:
        return people.as_if_expanded(pulls, rows)
    return np.bincount(np.unique(people.person[rows], return_inverse=True)[1], pulls)
