"""What an audit looks at: arrays with one entry a row, and the user's words for the decisions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.data.columns.labels import Sides, Task, denied
from evenhand.data.columns.periods import Every
from evenhand.data.table import column_key
from evenhand.fairness.results import Words
from evenhand.fairness.stats.moments import Moments

# Each row's probabilities of belonging to the groups of one attribute.

UNKNOWN = -1
# However few of a group seem to be kept, it keeps this much of the overall share, so that every kept row has a group.
_LEAST_KEPT = 0.01


@dataclass(frozen=True)
class Membership:
    """The matrices have a row for each row of the table, and a column for each of the `groups`.

    Attributes:
        chances: The probabilities, which add up to 1 in each row.
        known: The position of each row's true group, or UNKNOWN. None if no true values were given.
        corrected: Weights that are right on average whatever the probabilities get wrong. Some are negative.
    """

    groups: list[str]
    chances: np.ndarray
    known: np.ndarray | None = None
    corrected: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.chances)

    def __getitem__(self, rows: np.ndarray) -> Self:
        known, corrected = (None if values is None else values[rows] for values in (self.known, self.corrected))
        return replace(self, chances=self.chances[rows], known=known, corrected=corrected)

    def of_groups(self, kept: np.ndarray) -> "Membership":
        """Only the groups at these positions."""
        if len(kept) == len(self.groups):
            return self
        # The last entry keeps UNKNOWN as it is.
        renumbered = np.full(len(self.groups) + 1, UNKNOWN)
        renumbered[kept] = np.arange(len(kept))
        known = None if self.known is None else renumbered[self.known]
        corrected = None if self.corrected is None else self.corrected[:, kept]
        return Membership([self.groups[index] for index in kept], self.chances[:, kept], known, corrected)

    @property
    def is_missing(self) -> np.ndarray:
        """Marks the rows that have neither probabilities nor a true value."""
        return self.chances[:, -1] > 0 if MISSING in self.groups else np.zeros(len(self), dtype=bool)

    @property
    def truth(self) -> np.ndarray:
        """1 for each known row's group, and otherwise 0."""
        assert self.known is not None
        return (self.known[:, None] == np.arange(len(self.groups))).astype(float)

    def given(self, is_kept: np.ndarray, weight: np.ndarray) -> Self:
        """The probabilities for someone who is known to be kept, by Bayes' rule.

        If one group passes a stage half as often, those who passed it are less likely to be in that group.
        """
        if is_kept.all():
            return self
        weighted = self.chances.T * weight
        kept_by_group = np.linalg.lstsq(weighted @ self.chances, weighted @ is_kept, rcond=None)[0]
        least = max(_LEAST_KEPT * np.average(is_kept, weights=weight), np.finfo(float).eps)
        joint = self.chances * kept_by_group.clip(least, 1)
        return replace(self, chances=joint / joint.sum(axis=1, keepdims=True))


# What an audit looks at: arrays with one entry a row.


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
    `case` numbers the matched sets of rows, each within one stratum and one `person`, which is then never None. Cases
    are numbered person by person. `name` has the names that stand for the groups in them.
    Where `person` numbers something else that rows share, such as a text, `individual` numbers the people.
    `words` are the user's for the decisions or the outcome.
    A model's held-out rows are all of them, and `is_judged` marks those that its audit's filter keeps. See `judged`.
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
    is_judged: np.ndarray | None = None
    case: np.ndarray | None = None
    name: pd.Categorical | None = None
    individual: np.ndarray | None = None

    def __len__(self) -> int:
        of_classes = (column for arrays in self.classes.values() for column in arrays.values())
        chances = (one.chances for one in self.estimated.values())
        columns = chain(self.attributes.values(), (self.label, self.score, self.decision), of_classes, chances)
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
    def crossing(self) -> np.ndarray | None:
        """The `individual`, where that is a second way in which rows belong together, as raters are beside texts."""
        if self.individual is None or self.person is None:
            return None
        unit = np.zeros(self.individual.max(initial=0) + 1, dtype=self.person.dtype)
        unit[self.individual] = self.person
        return None if (unit[self.individual] == self.person).all() else self.individual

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

    def with_own_groups(self) -> "Predictions":
        """Without the groups, strata and periods that none of these rows has."""
        attributes = {name: values.remove_unused_categories() for name, values in self.attributes.items()}
        period = None if self.period is None else self.period.remove_unused_categories()
        return replace(self.without_empty_strata(), attributes=attributes, period=period)

    def judged(self) -> "Predictions":
        """A model's rows as its verdict takes them. An attribute that is also estimated only gives the true values."""
        estimated = set(map(column_key, self.estimated))
        known = {name: values for name, values in self.attributes.items() if column_key(name) not in estimated}
        people = replace(self, attributes=known, is_judged=None)
        return people if self.is_judged is None else people.take(np.flatnonzero(self.is_judged)).with_own_groups()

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
            None if self.name is None else self.name.codes,
            self.case,
            self.individual,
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


# A report's names for the favourable decision and the other one, from the words of the user's columns.

# A recommender's classes are the items that it offers.
OFFERS = Words(favourable="offered", unfavourable="not offered")


def of_decisions(sides: Sides | None, favoured: int) -> Words:
    if sides is None:
        return Words()
    return as_given(sides if favoured else sides[::-1])


def of_predictions(label: Sides | None, favoured: int) -> Words:
    """Where only the label has words. A decision is then a prediction of it, and not the outcome itself."""
    if label is None:
        return Words()
    if label.negative != denied(label.positive):
        return of_decisions(Sides(f"predicted {label.positive}", f"predicted {label.negative}"), favoured)
    word = f"predicted {label.positive}" if favoured else f"flagged for {label.positive}"
    return of_decisions(Sides(word, denied(word)), favoured)


def as_given(names: Sequence[str]) -> Words:
    """The favourable decision's name comes first."""
    return Words(favourable=names[0], unfavourable=names[1]) if names else Words()
