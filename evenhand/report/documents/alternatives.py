"""The other models that were tried, as a memo lists them."""

from typing import NamedTuple

from evenhand.fairness.results import Audit, Summary
from evenhand.report.brief.cost import has_changed
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.parts import gap_entry, key_metrics, overall_figures
from evenhand.report.terms import Terms
from evenhand.report.wording import interval, sentence_case

MOST_ALTERNATIVES = 6


class Alternatives(NamedTuple):
    note: str
    headings: list[str]
    rows: list[list[str]]


def of_audit(audit: Audit) -> Alternatives:
    """An audit knows of one other model at most."""
    if not has_changed(audit):
        return Alternatives("None. This is an audit of one model as it stands.", [], [])
    shown, terms = as_shown(audit), Terms.of(audit)
    overall = [name for name in ("accuracy", "mae", RATE) if name in overall_figures(shown)]
    compared = key_metrics(shown, shown)[:2]

    def row(name: str, model: Summary) -> list[str]:
        gaps = [gap_entry(model["gaps"], metric, audit["sensitive"]) for metric in compared]
        cells = [*(gap["range"] if gap else None for gap in gaps), *map(model["overall"].get, overall[:1])]
        return [name, *map(interval, cells)]

    headings = [f"Gap in {terms.title(name)}" for name in compared] + [terms.title(name) for name in overall[:1]]
    rows = [row("The earlier model", shown["against"]), row("This model", shown)]
    return Alternatives("Two models, on the same rows.", ["Model", *map(sentence_case, headings)], rows)
