"""Expected performance and shortfalls for a batch of corrected log-odds, of two classes or of several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from evenhand.fairness.outlook import Compared
from evenhand.tabular.objectives import Objective
from evenhand.tabular.passing.forecast import SOFTNESS, Forecast, RuleSums
from evenhand.tabular.passing.harm import Limits
from evenhand.tabular.rescaling import NEAR_ENOUGH
from evenhand.tabular.rows import Rows

# A slice's own labels count for half when it has this many rows of its rarer one.
HALF_TRUSTED = 250


class Scored(NamedTuple):
    """By candidate. `shortfalls` should be at most 0, and `limits` must be."""

    performance: np.ndarray
    shortfalls: np.ndarray
    limits: np.ndarray


class Scoring(Protocol):
    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Scored:
        """`logits` are by candidate, column and row."""


def expected_labels(logits: np.ndarray, terms: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's chance of each class. Performance is taken from these, as they are far less noisy than the labels."""
    inputs = np.column_stack([logits, terms])
    model = LogisticRegression(max_iter=1000).fit(inputs, label, sample_weight=weight)
    chances = np.zeros((len(label), max(logits.shape[1], 2)))
    chances[:, model.classes_.astype(int)] = model.predict_proba(inputs)
    return chances


def steadied_labels(logits: np.ndarray, terms: np.ndarray, rows: Rows, weight: np.ndarray) -> np.ndarray:
    """A small slice's labels are drawn toward their chances, or its error rates would be fitted to a few rows' luck."""
    slices = len(rows.slice_names)
    of_slice = np.eye(slices)[rows.slice]
    chance = expected_labels(logits, np.column_stack([terms, of_slice]), rows.label, weight)[:, 1]
    rarer = np.bincount(rows.cell, weight > 0, 2 * slices).reshape(-1, 2).min(axis=1)
    trust = (rarer / (rarer + HALF_TRUSTED))[rows.slice]
    return chance + trust * (rows.label - chance)


class TwoClasses:
    def __init__(
        self,
        objective: Objective,
        rows: Rows,
        compared: Sequence[Compared],
        favoured: int,
        expected: np.ndarray,
        positive: np.ndarray | None,
        limits: Limits | None = None,
    ) -> None:
        self._limits = limits
        self._objective = objective
        self._forecast = Forecast(compared, rows, favoured)
        self._sums = RuleSums(objective, rows, with_scores=self._forecast.needs_scores, positive=positive)
        self._weight = rows.weight
        self._expected = expected * rows.weight[:, None]

    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Scored:
        logits = logits[:, 0]
        scales = self._sums.scales(logits)
        decisions = self._sums.decisions(logits, scales) if is_soft else self._objective.chances(logits, self._weight)
        performance = self._objective.performance(decisions @ self._expected, self._expected.sum(axis=0))
        sums = self._sums.of_decisions(decisions, logits, scales)
        breaches = np.zeros((len(logits), 0)) if self._limits is None else self._limits.breaches(sums)
        return Scored(performance, self._forecast.shortfalls(sums, margin), breaches)


class SeveralClasses:
    """The likeliest class is the decision. No rescaling would keep that, so the mean probabilities are limits here."""

    def __init__(
        self,
        rows: Rows,
        label: np.ndarray,
        classes: Sequence[str],
        compared: Sequence[Compared],
        favoured: int,
        expected: np.ndarray,
    ) -> None:
        self._label = label
        self._share = rows.weight / rows.weight.sum()
        self._expected = expected.T * self._share
        self._rates = self._expected.sum(axis=1)
        # Last comes accuracy over all classes, for which a right answer stands in as a true positive.
        questions = [label == index for index in range(len(classes))] + [np.ones(len(label), dtype=bool)]
        self._questions = []
        for name, is_positive in zip([*classes, None], questions, strict=True):
            forecast = Forecast([one for one in compared if one.of_class == name], rows, favoured)
            sums = RuleSums(Objective(), replace(rows, label=is_positive), with_scores=forecast.needs_scores)
            self._questions.append((forecast, sums))

    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Scored:
        chances = special.softmax(logits, axis=1)
        if is_soft:
            width = SOFTNESS * logits.std(axis=1).mean(axis=1) + 1e-9
            decisions = special.softmax(logits / width[:, None, None], axis=1)
        else:
            decisions = 1.0 * (logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])[:, None])
        is_right = decisions[:, self._label, np.arange(len(self._label))]

        shortfalls = []
        for index, (forecast, sums) in enumerate(self._questions):
            selected = decisions[:, index] if index < logits.shape[1] else is_right
            scores = special.logit(chances[:, index].clip(1e-9, 1 - 1e-9)) if forecast.needs_scores else selected
            shortfalls.append(forecast.shortfalls(sums.of_decisions(selected, scores, sums.scales(scores)), margin))
        drift = chances @ self._share - self._rates
        limits = np.column_stack([drift, -drift]) - NEAR_ENOUGH
        return Scored(np.einsum("ckr,kr->c", decisions, self._expected), np.column_stack(shortfalls), limits)
