"""The family for ranked lists: how much attention a group's places get."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.fairness.metrics.family import Averages, BySlice, Findings, Metric, influences_by_unit
from evenhand.fairness.stats.averages import Averaged, Term, estimate_terms, slice_terms

PER_RELEVANCE = "exposure_per_relevance"


class _Attention(Averaged):
    @property
    def bounds(self) -> tuple[float, float]:
        """The first place has 1."""
        return 0.0, 1.0


class Exposure(Averages):
    metrics = {
        "exposure": Metric(
            "exposure",
            "The group's mean attention: 1 in the first place of a list, 0.63 in the second, 0.29 in the tenth.",
            ("score", "exposure"),
            "selected more",
            unit="index",
        ),
        PER_RELEVANCE: Metric(
            "exposure per relevance",
            "The group's mean exposure over its mean relevance. Low: it is ranked below its merit.",
            ("score", "exposure", "relevance"),
            "selected more",
            unit="own",
        ),
    }

    def quantities(self) -> dict[str, Averaged]:
        return {"exposure": _Attention(self._exposure.values)}

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        found = dict(super().measure(slices, alpha).metrics)
        if self.predictions.relevance is not None:
            found[PER_RELEVANCE] = self._by_relevance(slices)
        return Findings(found)

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        found = super().influences(rows)
        if self.predictions.relevance is not None:
            residuals = self._exposure.values[rows] - self._per_relevance(rows).fitted
            pulls = self.predictions.weights[rows] * residuals
            found[PER_RELEVANCE] = influences_by_unit(pulls, self.predictions, rows)
        return found

    def _by_relevance(self, slices: Sequence[np.ndarray]) -> BySlice:
        people = self.predictions
        assert people.relevance is not None
        terms = [self._per_relevance(rows) for rows in slices]
        ratios = estimate_terms(terms, self._exposure, people)
        if people.person is not None:
            # An able person's exposure seems to cancel their relevance, but it is taken from rivals in the same slice.
            # So the ratio can vary as much as its denominator does alone.
            relevance = Averaged(people.relevance)
            merit = estimate_terms(slice_terms(relevance, people, slices), relevance, people)
            scale = ratios.value / np.where(merit.value > 0, merit.value, 1)
            ratios = replace(ratios, variance=np.fmax(ratios.variance, scale**2 * merit.variance))
        return BySlice(ratios, ["none of its rows is relevant" if np.isnan(term.value) else None for term in terms])

    @property
    def _exposure(self) -> Averaged:
        assert self.predictions.exposure is not None
        return Averaged(self.predictions.exposure)

    def _per_relevance(self, rows: np.ndarray) -> Term:
        assert self.predictions.relevance is not None
        weight, _ = self._exposure.weights(self.predictions, rows)
        relevance = self.predictions.relevance[rows]
        if not (total := weight @ relevance):
            return Term(np.nan, rows[:0], 0.0, 0.0)
        ratio = float(weight @ self._exposure.values[rows] / total)
        return Term(ratio, rows, 1 / total, ratio * relevance)
