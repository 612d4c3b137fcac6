"""What a family of metrics must provide. Gaps, verdicts, comparisons and pages then work for it unchanged."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from evenhand.data.columns.labels import Task
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Curve
from evenhand.fairness.stats.averages import Averaged, estimate_terms, slice_terms
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.proportions import Proportion, Proportions, undefined

Need = Literal["label", "decision", "score", "probability", "exposure", "relevance"]
# The fields of Predictions that make an entry other than one independent row.
Design = Literal["count", "weight", "person", "query", "crossing"]


@dataclass(frozen=True)
class Metric:
    """What a reader and a rule need to know about a metric.

    Attributes:
        title: Its name in a sentence.
        meaning: One sentence for the page.
        needs: What the predictions must have. A "probability" is a score between 0 and 1.
        high_means: What a high value does to a slice, which settles who is worst off.
        unit: A "share" is shown as a percentage, and an "index" as a number up to 1. "own" is the data's unit.
        can_be_negative: If so, it has no ratios. Any other metric has them unless a slice's value is negative.
        task: The kind of outcome that it is for, or None for any.
        needs_other_rows: Whether it compares a slice with everyone else, and so has no value for all rows.
        is_of_pairs: Whether it is a distance between two slices, so that it has gaps, and no value for a slice.
    """

    title: str
    meaning: str
    needs: tuple[Need, ...]
    high_means: Literal["better", "worse", "selected more", "selected less", "nothing"]
    unit: Literal["share", "index", "own"] = "share"
    can_be_negative: bool = False
    needs_other_rows: bool = False
    task: Task | None = "classification"
    is_of_pairs: bool = False

    def given(self, predictions: Predictions) -> Self:
        """A distance is between the predictions or, where there are none, between the outcomes."""
        return replace(self, needs=("label",)) if self.is_of_pairs and predictions.score is None else self

    def benefit(self, favourable: int) -> int:
        """1 if a high value is good for a slice, -1 if a low one is, 0 if neither."""
        selected = 1 if favourable else -1
        signs = {"better": 1, "worse": -1, "selected more": selected, "selected less": -selected, "nothing": 0}
        return signs[self.high_means]

    def without_direction(self) -> Self:
        """For a class of which nobody has said whether it is good to get."""
        return replace(self, high_means="nothing") if self.high_means.startswith("selected") else self

    @property
    def why_no_ratio(self) -> str | None:
        if self.is_of_pairs:
            return "a distance has no ratio"
        return "the metric can be negative" if self.can_be_negative else None

    @property
    def is_about_the_model(self) -> bool:
        return "decision" in self.needs or "score" in self.needs


@dataclass(frozen=True)
class BySlice:
    """One metric in the slices of one grouping.

    `reasons` has None for each slice with a value, and says why the others have none. `opposite` is the rate on the
    other side, which an impact ratio takes where being selected is a harm.
    """

    estimates: Estimates
    reasons: Sequence[str | None]
    opposite: Estimates | None = None

    @classmethod
    def of(cls, slices: Sequence[Proportion]) -> Self:
        return cls(Proportions.of(slices), [one.reason for one in slices])

    @classmethod
    def without_values(cls, reasons: Sequence[str]) -> Self:
        return cls.of([undefined(reason) for reason in reasons])


@dataclass(frozen=True)
class Findings:
    """A family's metrics in one grouping, and any of the slices' counts and curves that it finds on the way.

    `remarks` are sentences for the report, on how far its figures can be trusted.
    """

    metrics: Mapping[str, BySlice]
    counts: Sequence[Mapping[str, float]] = ()
    calibration: Sequence[Curve] = ()
    remarks: Sequence[str] = ()


class Family(ABC):
    """Metrics that are computed together. One is made for each model, if its predictions allow any of them.

    Attributes:
        metrics: Each by its name in reports and requirements.
        allows_for: The fields of the predictions that its estimates heed. Given any other, it is left out.
        needs_rows: Whether it takes each row's own number, which a folder's moments don't keep.
        asked: The only metrics that it need measure, or None for all.
        shows_small: Whether a figure may be one person's own amount.
    """

    metrics: Mapping[str, Metric]
    allows_for: tuple[Design, ...] = ()
    needs_rows = False
    asked: Collection[str] | None = None
    shows_small = False

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def is_asked(self, name: str) -> bool:
        return self.asked is None or name in self.asked

    @abstractmethod
    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        """Each slice is given by its rising row numbers. A classifier's predictions are in order of score."""

    @abstractmethod
    def influences(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        """For each metric, how far each person pulls one slice's value, up to a common factor.

        Two models' influences are paired to give the interval of a change, so the order must not depend on the scores.
        """

    def averaged(self, name: str) -> Averaged | None:
        """A metric as a mean over rows, if it is one. Its gaps can then be pooled over strata, and adjusted."""
        return None


# What families share whose metrics are means over rows, in any unit.


class Averages(Family):
    allows_for = ("count", "weight", "person", "query", "crossing")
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
    if not (units := [unit for unit in (people.person, people.query, people.crossing) if unit is not None]):
        return people.as_if_expanded(pulls, rows)
    return np.concatenate([np.bincount(pd.factorize(unit[rows])[0], pulls) for unit in units])
