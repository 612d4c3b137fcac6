"""Saying that a figure is withheld, and why."""

from collections.abc import Iterator

from evenhand.fairness.results import Audit
from evenhand.messages import disclosure as said
from evenhand.report.parts import key_metrics
from evenhand.report.terms import Terms
from evenhand.report.wording import series


def shows_withheld(audit: Audit) -> bool:
    """Whether it is in a metric that a reader sees first."""
    return not set(audit.get("withheld", [])).isdisjoint(key_metrics(audit, audit)[:3])


def withheld_sentences(audit: Audit) -> Iterator[str]:
    if metrics := audit.get("withheld"):
        yield said.figures_withheld(series(map(Terms.of(audit).title, metrics), 6))


def withheld_caveat(audit: Audit) -> Iterator[str]:
    if shows_withheld(audit):
        yield said.some_figures_withheld()
