"""What `predict` says about a stored repair."""

from evenhand.messages.notice import Kind, option


@Kind
def repair_is_no_success(warning: str) -> str:
    """`warning` is as the repair stored it."""
    return warning


@Kind
def threshold_not_audited(rule: str) -> str:
    return f"{option('threshold')} is for the repaired probability. The verdict was for {rule}."


@Kind
def reasons_from_imitation(fidelity: float) -> str:
    return (
        f"the reasons rest on an imitation of your model, which explains {fidelity:.0%} of the variance in its "
        "log-odds. Where the rest counts most, the reason is the score."
    )


@Kind
def score_as_a_reason(fidelity: float) -> str:
    return (
        f"the features explain only {max(fidelity, 0):.0%} of the variance in your model's log-odds, so the score "
        "stands as one reason. To name what is behind it, repair with all the model's features."
    )
