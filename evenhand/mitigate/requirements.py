"""Aiming at the user's requirements: what the search and `repair` both ask of a model, and say of a pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evenhand.fairness.forecast import Compared, Outlook, TooFewRows, comparisons
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.numbers import number
from evenhand.mitigate.results import RepairOutcome

# Added in turn to the user's margin, for as long as the validation rows show that no model should pass yet.
LADDER = (0.0, 0.5, 1.0, 1.5, 2.25, 3.0)
# A shortfall on the training rows up to this counts as none.
REACHED = 0.005
# A model that keeps less than this share of the baseline's skill is never a success.
LEAST_SKILL = 0.5
# The share of the baseline's skill that is kept on the training rows. It leaves room for noise above LEAST_SKILL.
KEPT_SKILL = 0.6
# From this AUC up, a guess of the group is as good as knowing it.
GIVEN_AWAY = 0.99
USES_THE_ATTRIBUTE = (
    "The correction uses each person's group when it decides, so people who differ in nothing else can get different "
    "decisions. In lending and hiring that is often unlawful."
)

Limit = Literal["max_loss", "skill"]


@dataclass(frozen=True)
class Requirements:
    """`train` and `validation` have those rows' attributes, weights and people. The audit will have `audit_rows`."""

    settings: AuditSpec
    audit_rows: int
    train: Predictions
    validation: Predictions | None

    @property
    def judged(self) -> Predictions:
        """The rows that models are compared on."""
        return self.train if self.validation is None else self.validation

    def compare(self, label: np.ndarray, score: np.ndarray, decision: np.ndarray) -> list[Compared]:
        predictions = self.judged.with_outcomes({"label": label, "score": score, "decision": decision})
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


def rule_values(values: Mapping[str, float], before: Mapping[str, float] | None = None) -> str:
    def described(rule: str) -> str:
        start = f"from {number(before[rule])} to " if before and rule in before else ""
        return f"{parse_rule(rule).title} {start}{number(values[rule])}"

    return ", ".join(map(described, values)) or "no groups to compare"


def result_sentence(outcome: RepairOutcome, before: Outlook, after: Outlook | None) -> str:
    """`after` is None where the model is left as it is."""
    if outcome == "already_met":
        return f"The model is likely to pass as it is ({rule_values(before.values)}), so it is not corrected."
    if after is None:
        return f"No repair is likely to pass, so the model is left as it is ({rule_values(before.values)})."
    values = rule_values(after.values, before.values)
    return f"The repair is {'likely' if outcome == 'repaired' else 'not likely'} to pass ({values})."


def too_few_rows_sentence(found: TooFewRows, audit_rows: int) -> str:
    weakest = slice_name(found.weakest)
    if found.rows_needed is None:
        return (
            f"There are too few rows: a slice, such as {weakest}, has no value for a rule or no room under it, which "
            "rules out a pass. Join slices with `merge`, or set min_size."
        )
    how_often = "hardly ever pass" if found.chance < 0.02 else f"pass only about {found.chance:.0%} of the time"
    return (
        f"There are too few rows: with {audit_rows:,} held out, even groups that were treated alike would {how_often}. "
        f"A likely pass takes about {found.rows_needed:,}. The least evidence is for {weakest}."
    )


def unproven_sentence(rows_needed: int | None, audit_rows: int) -> str:
    enough = "" if rows_needed is None else f" It would take about {rows_needed:,}."
    return f"The rules seem within reach, but {audit_rows:,} held-out rows are too few to show it.{enough}"


def stopped_sentence(max_loss: float) -> str:
    return f"A pass is too costly: the search stopped at the max_loss of {max_loss:g}."


def out_of_reach_sentence(unsteered_rules: Sequence[str]) -> str:
    if unsteered_rules:
        rules = ", ".join(sorted(set(unsteered_rules)))
        return f"The search can't steer by {rules}, whose metric is a plug-in or is not about the model."
    return "No way was found to meet every rule; they may conflict."


def lost_skill_sentence(kept: float, *, uses_attribute: bool) -> str:
    cause = "" if uses_attribute else " The features tell the groups apart by little but the score itself."
    return (
        f"The repaired model keeps only {max(kept, 0):.0%} of the skill that it had (true less "
        f"false positive rate), and decides largely at random.{cause}"
    )


def proxy_statement(guessing_auc: float) -> str:
    if guessing_auc >= GIVEN_AWAY:
        return (
            f"The features give each person's group away (AUC {guessing_auc:.2f}), so the correction is a proxy for "
            "the attribute that is no different from using it."
        )
    return (
        f"The correction guesses each person's group from the features (AUC {guessing_auc:.2f}). That makes it a proxy "
        "for the attribute, and the law may treat it like using the attribute."
    )
