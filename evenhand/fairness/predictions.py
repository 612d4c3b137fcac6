"""What an audit looks at: arrays with one entry a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from evenhand.data.columns.labels import Task
from evenhand.data.columns.periods import Every
from evenhand.fairness.estimated.membership import Membership
from evenhand.fairness.results import Words
from evenhand.fairness.stats.moments import Moments


@dataclass(frozen=True)
class Predictions:
    """One yes-or-no question, or several in `classes`, each a class or action against the rest.

    A decision between 0 and 1 is the chance of being selected. `correct` is for several classes only.
    An entry may stand for `count` rows alike; `weight` and `squares` then sum their weights and squared weights.
    `attributes` are those that are known for each row, and `estimated` has those that are probabilities.
    `absent` marks the rows that have no "label", "decision" or "score", and hold a stand-in for it.
    `query` numbers the ranked lists, in which a row has an `exposure` and may have a `relevance`.
    In a funnel, each of the `stages` has its own decisions, and NaN for the rows that got none there.
    `adjusting` has the columns that gaps are adjusted for.
    `good_classes` are those that are good for the person, and the others are then harms. It is empty if nobody knows
    which they are, and None if every class counts as the settings say, as a recommender's actions do.
    In regression, `label` is a number and `score` its prediction. `moments` then describe entries of unlike rows.
    `period` has the rows' periods, whose length is `every`.
    `words` are the user's for the decisions or the outcome.
    """

    attributes: dict[str, pd.Categorical]
    label: np.ndarray | None = None
    score: np.ndarray | None = None
    decision: np.ndarray | None = None
    weight: np.ndarray | None = None
    person: np.ndarray | None = None
    stratum: pd.Categorical | None = None
    named: dict[str, np.ndarray] = field(default_factory=dict)
    classes: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    correct: np.ndarray | None = None
    count: np.ndarray | None = None
    squares: np.ndarray | None = None
    absent: dict[str, np.ndarray] = field(default_factory=dict)
    query: np.ndarray | None = None
    exposure: np.ndarray | None = None
    relevance: np.ndarray | None = None
    stages: dict[str, np.ndarray] = field(default_factory=dict)
    adjusting: dict[str, np.ndarray | pd.Categorical] = field(default_factory=dict)
    good_classes: frozenset[str] | None = None
    task: Task = "classification"
    moments: dict[str, Moments] = field(default_factory=dict)
    estimated: dict[str, Membership] = field(default_factory=dict)
    period: pd.Categorical | None = None
    every: Every = "month"
    words: Words = field(default_factory=Words)

    def __len__(self) -> int:
        of_classes = (column for arrays in self.classes.values() for column in arrays.values())
        columns = chain(self.attributes.values(), (self.label, self.score, self.decision), of_classes)
        return len(next(column for column in columns if column is not None))

    @property
    def weights(self) -> np.ndarray:
        return self.sizes if self.weight is None else self.weight

    @property
    def sizes(self) -> np.ndarray:
        """How many rows each entry stands for."""
        return np.ones(len(self)) if self.count is None else self.count.astype(float)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The values of every attribute, known or estimated."""
        known = {name: list(values.categories) for name, values in self.attributes.items()}
        return known | {name: one.groups for name, one in self.estimated.items()}

    @property
    def is_plain(self) -> bool:
        return self.weight is None and self.count is None

    @property
    def has_probabilities(self) -> bool:
        return self.score is not None and 0 <= self.score.min() <= self.score.max() <= 1

    @property
    def figures(self) -> np.ndarray | None:
        """The column that tells rows apart best: the scores, or else a numeric outcome."""
        return self.label if self.score is None and self.task == "regression" else self.score

    def has(self, needs: Iterable[str]) -> bool:
        """Whether these fields are there. A "probability" is a score between 0 and 1."""
        return all(
            self.has_probabilities if need == "probability" else getattr(self, need) is not None for need in needs
        )

    def size(self, rows: np.ndarray | None = None) -> int:
        """How many rows these entries stand for."""
        if self.count is None:
            return len(self if rows is None else rows)
        return int((self.count if rows is None else self.count[rows]).sum())

    def counted(self, count: np.ndarray) -> "Predictions":
        """Each row as `count` rows alike."""
        if self.weight is None:
            return replace(self, count=count, squares=count.astype(float))
        return replace(self, count=count, weight=count * self.weight, squares=count * self.weight**2)

    def as_if_expanded(self, influences: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Entries' influences, scaled so that their products add up as those of the rows behind them would."""
        if self.count is None or self.person is not None or not len(influences):
            return influences
        return influences / np.sqrt(self.count[rows])

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(**_take(vars(self), rows))

    def selecting(self, is_kept: np.ndarray) -> "Predictions":
        """The rows that something has let through, which may depend on their groups."""
        estimated = {name: one.given(is_kept, self.weights) for name, one in self.estimated.items()}
        return replace(self, estimated=estimated).take(np.flatnonzero(is_kept)).without_empty_strata()

    def of_class(self, name: str) -> "Predictions":
        return self.with_outcomes(self.classes[name])

    def of_stage(self, name: str) -> "Predictions":
        """Those who got a result at this stage, with that for their decision."""
        decision = self.stages[name]
        people = replace(
            self.with_outcomes({"decision": decision}), stages={}, absent={}, exposure=None, relevance=None
        )
        return people.selecting(~np.isnan(decision))

    def without_empty_strata(self) -> "Predictions":
        return self if self.stratum is None else replace(self, stratum=self.stratum.remove_unused_categories())

    @property
    def any_good_class(self) -> str | None:
        """The class that stands for getting any of the good ones, if those are known."""
        return " or ".join(name for name in self.classes if name in (self.good_classes or ())) or None

    def with_outcomes(self, arrays: Mapping[str, np.ndarray]) -> "Predictions":
        """The same people under one yes-or-no question, given by any of "label", "score" and "decision"."""
        label = arrays.get("label")
        score = arrays.get("score")
        decision = arrays.get("decision")
        return replace(self, label=label, score=score, decision=decision, classes={}, correct=None)

    def in_score_order(self) -> "Predictions":
        """Rows by rising score, with ties in an order that the input's own order can't change."""
        if self.score is not None:
            order = np.argsort(self.score)
            if np.diff(self.score[order]).all():
                return self.take(order)
        codes = [values.codes for values in self.attributes.values()]
        keys = [
            *codes,
            self.query,
            self.relevance,
            self.person,
            self.count,
            self.weight,
            self.correct,
            self.decision,
            self.label,
            self.score,
        ]
        present = [key for key in (*self.named.values(), *keys) if key is not None]
        return self.take(np.lexsort(present)) if present else self


def _take(value: Any, rows: np.ndarray) -> Any:
    if isinstance(value, dict):
        return {name: _take(part, rows) for name, part in value.items()}
    return value[rows] if isinstance(value, np.ndarray | pd.Categorical | Moments | Membership) else value
