"""Bringing a stored audit up to date, once, as it is loaded, so that no other code knows of earlier releases.

An upgrade only adds keys, with the value that the release which stored the audit went by. It changes no figure and no
verdict, and leaves an audit of this release as it is.
"""

from typing import Any

from evenhand.fairness.spec import DECISION_RULES

# As JSON has it, before its keys are checked.
Stored = dict[str, Any]
# What a look-up raises where a file lacks a key, a part or a slice, or has something else there.
DAMAGE = (StopIteration, LookupError, TypeError, ValueError, AttributeError)


def upgrade_report(report: Stored) -> None:
    """An audit that stands alone, as `eval`, `text-eval` or `repair` wrote it."""
    upgrade_audit(report)
    report.setdefault("threshold_assumed", _was_cut_unasked(report))
    if "repair" in report:
        add_missing(report["repair"], flips=None, harm=None, alternatives=[], performance="accuracy")
        add_missing(report["repair"]["settings"], allow_harm=False)


def upgrade_audit(audit: Stored) -> None:
    """A report's, or the one in a track's results. A note without a notice has no kind, and is never passed over."""
    add_missing(audit, doubts=[], notices=[], task="classification")
    for requirement in audit["requirements"]:
        judged = {name for check in requirement["checks"] for name in check["by"]}
        unjudged = [name for name in audit["sensitive"] if name not in judged]
        add_missing(requirement, doubts=[], attributes_not_judged=unjudged, not_compared=[])
    if "adjusted_for" in audit:
        add_missing(audit, adjustment="line")
    if "estimated" in audit:
        add_missing(audit, estimates_trusted=False)
    if "text" in audit and (check := audit["text"]["check"]):
        rates = [line for line in audit["text"]["lines"] if (line["name"], line["of"]) == ("flip_rate", check["of"])]
        add_missing(check, checks=[], doubts=[], rows=rates[0]["rows"] if rates else 0, not_compared={})


def add_missing(stored: Stored, **values: object) -> None:
    stored.update({key: value for key, value in values.items() if key not in stored})


def _was_cut_unasked(report: Stored) -> bool:
    """Before `threshold_assumed`, a report said so only in the words of `selected`."""
    is_cut = str(report["selected"]).startswith("a score of")
    return is_cut and "repair" not in report and report["provenance"]["parameters"].keys().isdisjoint(DECISION_RULES)
