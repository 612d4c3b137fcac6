"""What is said of fixing a model that predicts a number."""

from evenhand.messages.notice import Kind


def no_signal(kept: float | None, guessing_auc: float | None) -> str:
    """`kept` is the share of R² that is left on the way to a pass, if that is too little."""
    cost = "No correction meets the rules."
    if kept is not None:
        cost = f"Going for the rules leaves only {max(kept, 0):.0%} of the model's skill (R²), which is no success."
    if guessing_auc is None:
        return cost
    return (
        f"{cost} There is too little signal for a blind correction: it tells the groups apart with an AUC of "
        f"{guessing_auc:.2f}, where 0.5 is chance."
    )


def too_many_ties(share: float) -> str:
    return (
        f"{share:.0%} of one group get the very same prediction, and a correction moves them together, so it can't "
        "match the distributions. Use a model with finer predictions, or a rule on the mean or the median."
    )


def extremes_not_held_out() -> str:
    return (
        "The rows that the repair learned from have extreme amounts that the held-out rows lack. With those allowed "
        "for, the rows are too few for a pass; a rule on the median needs fewer."
    )


def lost_skill(kept: float) -> str:
    return f"The fixed model keeps only {max(kept, 0):.0%} of the skill that it had (R²)."


@Kind
def predictions_stand_for_outcomes() -> str:
    return "there are no true outcomes, so the repair's cost is measured against the model's own predictions."


@Kind
def no_rule_to_aim_at() -> str:
    return (
        "No fix was tried, since there is no rule that another model could meet. Add one on the predictions, such as "
        "distribution_gap=0.1, to audit.require, with `requirements` for reweigh.objective."
    )


@Kind
def no_stage_to_fix_it() -> str:
    return "No fix was tried, since this pipeline has no stage for one. A project from `evenhand init` does."
