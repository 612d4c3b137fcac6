"""What is said of a stored model's predictions, when they are made and when they are audited."""

from evenhand.core.errors import counted
from evenhand.messages.notice import Kind, option


@Kind
def repair_is_no_success(warning: str) -> str:
    """`warning` is as the repair stored it."""
    return warning


@Kind
def threshold_not_audited(rule: str) -> str:
    return f"{option('threshold')} cuts the repaired probability. The repair was audited with {rule}, not at this one."


@Kind
def reasons_from_imitation(fidelity: float) -> str:
    return (
        "your model is not at hand, so its reasons come from an imitation, which explains "
        f"{min(fidelity, 0.999):.1%} of the variation in its scores. To give the model's own, put them in columns "
        "reason_1, reason_2 and so on."
    )


@Kind
def reasons_not_known(fidelity: float) -> str:
    return (
        f"your model's reasons are unknown: the repair's features explain only {max(fidelity, 0):.0%} of the variation "
        "in its scores. Repair again with all the model's features, or put its reasons in columns reason_1, reason_2 "
        "and so on."
    )


@Kind
def main_reason_not_known(rows: int, first: str) -> str:
    return (
        f"check the reasons of {counted(rows, 'row')} before you send them ({first} is the first). What the imitation "
        "misses of your model's score counts for more there than any feature does."
    )


@Kind
def codes_for_assumed_side() -> str:
    return (
        "the reason codes are written where y_pred is 0, since the model does not say which decision is the bad one. "
        "If that is 1, make it again with `favourable` set to 0."
    )


def repaired_statement(uses_attribute: bool, is_all: bool) -> str:
    start = f"{'These' if is_all else 'At least some of these'} predictions come from a repaired model."
    if uses_attribute:
        return (
            f"{start} Its correction uses each person's group, so people who differ in nothing else can get different "
            "decisions. In lending and hiring that is often unlawful."
        )
    return (
        f"{start} Its correction infers each person's group from the features and shifts the score by that guess. It "
        "is therefore a proxy for the attribute, and may be treated in law like using the attribute."
    )
