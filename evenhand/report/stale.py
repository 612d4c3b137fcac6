"""A stored result that may no longer hold, as it is shown: with no pass, and with the command that mends it."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from evenhand.core.results import TrackResults
from evenhand.fairness.results import Audit
from evenhand.fairness.verdict import withhold
from evenhand.messages.notice import Notice
from evenhand.report.brief.content import Brief, Choice

_Audit = TypeVar("_Audit", bound=Audit)


def stale_audit(audit: _Audit, notice: Notice) -> _Audit:
    """One without a rule is undecided too, since a rule may have been set since."""
    # The first release stored the flip rate's check without these.
    if flips := cast(Any, audit).get("text", {}).get("check"):
        flips.setdefault("checks", [])
    withheld = withhold(audit, notice)
    withheld["verdict"] = withheld["verdict"] or "undecided"
    return withheld


def stale_results(results: TrackResults[Any], notice: Notice) -> TrackResults[Any]:
    """Advice on whether to deploy a model rests on its verdict, and goes with that."""
    details = {key: value for key, value in results.details.items() if key != "advice"}
    if "audit" in details:
        details["audit"] = stale_audit(details["audit"], notice)
    return replace(results, details=details)


def stale_brief(brief: Brief, notice: Notice) -> Brief:
    brief = replace(brief, choices=[Choice("Bring the results up to date.", notice.fields["command"])])
    if brief.verdict == "fail":
        return replace(brief, caveats=(notice, *brief.caveats))
    return replace(brief, own_headline="Undecided: the stored verdict may no longer hold.", finding=notice)
