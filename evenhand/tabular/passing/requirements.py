"""The rules that a search aims at, and what a model that it proposes says of its own aim."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evenhand.fairness.incomplete import lacking
from evenhand.fairness.outlook import Compared, comparisons
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSpec

# Added in turn to the user's margin, for as long as the validation rows show that no model should pass yet.
LADDER = (0.0, 0.5, 1.0, 1.5, 2.25, 3.0)
# A shortfall on the training rows up to this counts as none.
REACHED = 0.005
# A model that keeps less than this share of the baseline's skill is never a success.
LEAST_SKILL = 0.5
# The share of the baseline's skill that is kept on the training rows. It leaves room for noise above LEAST_SKILL.
KEPT_SKILL = 0.6

Limit = Literal["max_loss", "skill"]


@dataclass(frozen=True)
class Requirements:
    """`train` and `validation` have those rows' attributes, weights and people. The audit will have `audit_rows`."""

    settings: AuditSpec
    audit_rows: int
    train: Predictions
    validation: Predictions | None

    def compare(
        self, people: Predictions, label: np.ndarray, score: np.ndarray, decision: np.ndarray
    ) -> list[Compared]:
        predictions = people.with_outcomes({"label": label, "score": score, "decision": decision})
        return comparisons(predictions, self.settings, self.audit_rows)


class Aimed(NamedTuple):
    """How a model did on the training rows.

    Attributes:
        margin: The standard errors that it aimed to leave between the audit's interval and the bound.
        is_reached: Whether it left them.
        stopped_by: The limit on its cost that held it back.
        is_too_costly: Whether it gives up more than `max_loss`. It is then shown, and never delivered.
    """

    margin: float
    is_reached: bool
    stopped_by: Limit | None = None
    is_too_costly: bool = False


def skill(selected: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """True less false positive rate, which is 0 for any lottery. The last axis has negatives and positives."""
    rates = selected / totals
    return rates[..., 1] - rates[..., 0]


def by_label(values: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The sum for the negatives, and that for the positives."""
    return np.bincount(label.astype(int), values, 2)


def labelled_weights(predictions: Predictions) -> np.ndarray:
    """A row without a label gets none."""
    return predictions.weights * ~lacking(predictions, ["label"])


def skill_kept(before: Predictions, after: Predictions) -> float:
    """The second model's skill as a share of the first's, on the same rows. With several classes, of the mean."""
    had = _skill_of(before)
    return _skill_of(after) / had if had > 0 else 1.0


def _skill_of(predictions: Predictions) -> float:
    if predictions.classes:
        return float(np.nanmean([_skill_of(predictions.of_class(name)) for name in predictions.classes]))
    label, decision, weight = predictions.label, predictions.decision, labelled_weights(predictions)
    assert label is not None
    assert decision is not None
    with np.errstate(invalid="ignore"):
        return float(skill(by_label(decision * weight, label), by_label(weight, label)))
