"""What the search and `repair` both say about a pass."""

from collections.abc import Mapping, Sequence

from evenhand.fairness.outlook import TooFewRows
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name

# From this AUC up, a guess of the group is as good as knowing it.
GIVEN_AWAY = 0.99


def rule_values(values: Mapping[str, float], before: Mapping[str, float] | None = None) -> str:
    def described(rule: str) -> str:
        start = f"from {before[rule]:.3f} to " if before and rule in before else ""
        return f"{parse_rule(rule).title} {start}{values[rule]:.3f}"

    return ", ".join(map(described, values)) or "no groups to compare"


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


USES_THE_ATTRIBUTE = (
    "The correction uses each person's group when it decides, so people who differ in nothing else can get different "
    "decisions. In lending and hiring that is often unlawful."
)
