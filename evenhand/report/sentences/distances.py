"""A distribution gap in words. It is between two groups, and is told by their shares where they differ most."""

from collections.abc import Sequence

from evenhand.fairness.results import Audit, Summary
from evenhand.report.parts import available
from evenhand.report.wording import Terms, in_hundredths


def compared_amounts(audit: Audit, summary: Summary) -> str:
    """What the distributions are of, such as "predicted salary"."""
    outcome = Terms.of(audit).outcome
    if "mean_prediction" in available(summary):
        return f"predicted {outcome}" if outcome else "prediction"
    return outcome or "outcome"


def shares_above(audit: Audit, summary: Summary, shares: Sequence[float], other: str, place: str = "") -> str:
    """Of one group, against the `other`. The amount itself is someone's own, and no report has it."""
    own, others = (f"{in_hundredths(share)}%" for share in shares)
    amounts = compared_amounts(audit, summary)
    return f"{own} are above the {amounts} at which the two differ most{place}, against {others} for {other}"
