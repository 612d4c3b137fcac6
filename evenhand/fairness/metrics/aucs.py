"""The family of AUCs: how well the scores rank a slice's people, among themselves and against everyone else."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from evenhand.fairness.metrics.family import BySlice, Family, Findings, Metric
from evenhand.fairness.metrics.ranking import Ranking
from evenhand.fairness.metrics.ranking_by_person import RankingByPerson
from evenhand.fairness.predictions import Predictions

# Borkan's composite score joins the slices' AUCs by a power mean, which leans toward the worst.
COMPOSITE_POWER = -5


class Aucs(Family):
    allows_for = ("count", "weight", "person")
    metrics = {
        "auc": Metric(
            "AUC",
            "How well scores rank people within the group: 0.5 is chance and 1 is perfect.",
            ("label", "score"),
            "better",
            unit="index",
        ),
        "bpsn_auc": Metric(
            "BPSN AUC",
            "How often other groups' positives outscore this group's negatives. Low: it is scored too high.",
            ("label", "score"),
            "selected less",
            unit="index",
            needs_other_rows=True,
        ),
        "bnsp_auc": Metric(
            "BNSP AUC",
            "How often this group's positives outscore other groups' negatives. Low: it is scored too low.",
            ("label", "score"),
            "selected more",
            unit="index",
            needs_other_rows=True,
        ),
    }

    def __init__(self, predictions: Predictions) -> None:
        super().__init__(predictions)
        assert predictions.score is not None
        assert predictions.label is not None
        self._score = predictions.score
        self._label = predictions.label

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        ranking = self._by_row if self.predictions.person is None else self._by_person
        found = [ranking.measure(rows) for rows in slices]
        return Findings({name: BySlice.of([one[name] for one in found]) for name in self.metrics})

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        found = self._by_person.influences(rows)
        if self.predictions.count is None:
            return found
        # The AUC inside a slice has an influence for each of its rows, and the other two have one for every row.
        everyone = np.arange(len(self.predictions))
        return {
            name: self.predictions.as_if_expanded(one, everyone if self.metrics[name].needs_other_rows else rows)
            for name, one in found.items()
        }

    @cached_property
    def _by_row(self) -> Ranking:
        weight = None if self.predictions.is_plain else self.predictions.weights
        return Ranking(self._score, self._label, weight, self.predictions.squares)

    @cached_property
    def _by_person(self) -> RankingByPerson:
        return RankingByPerson(self._score, self._label, self.predictions.weights, self.predictions.person)
