"""What a verdict does not cover, each in a few words. None of these is ever cut from the first screen."""

from collections.abc import Iterator
from typing import cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Report
from evenhand.fairness.rules import parse_rule
from evenhand.messages.audits import notes_to_read
from evenhand.messages.columns import no_label_yet, no_labels
from evenhand.messages.notice import Notice, restored
from evenhand.messages.texts import texts_with_a_twin
from evenhand.report.brief import phrases
from evenhand.report.estimate_sentences import TRUSTED
from evenhand.report.terms import Terms
from evenhand.report.verdict_sentences import POOR_OVERLAP, is_too_loose
from evenhand.report.withheld import withheld_caveat
from evenhand.report.wording import series

_PLAIN_TO_SEE = {kind.name for kind in (no_labels, no_label_yet, texts_with_a_twin)}


def caveats(audit: Audit) -> Iterator[str]:
    yield from _not_judged(audit)
    if "incomplete" in audit:
        yield f"Left out: {counted(audit['incomplete']['rows'], 'incomplete row')}."
    if audit["weighted"]:
        yield "Rates are weighted."
    if "estimated" in audit:
        yield "The groups are estimated from probabilities." + f" {TRUSTED}" * audit.get("estimates_trusted", False)
    bases = {parse_rule(one["rule"]).basis for one in audit["requirements"]}
    if "adjusted" in bases:
        yield f"Bias that acts through {series(map(phrases.short, audit['adjusted_for']), 3)} is not counted."
    if any(check.get("overlap", 1) < POOR_OVERLAP for one in audit["requirements"] for check in one["checks"]):
        yield "Few of the groups' rows are alike."
    if "strata" in audit and audit["verdict"] == "pass":
        yield "Groups are compared within strata only."
    if any(is_too_loose(audit, one) for one in audit["requirements"]):
        yield "The rate is too extreme for this limit to say much."
    yield from withheld_caveat(audit)
    yield from _assumed(audit)
    report = cast(Report, audit)
    if "provenance" in report and report["provenance"]["parameters"].get("filter"):
        yield "The rows were filtered."
    if notes := worth_reading(restored(report.get("notes", []), report.get("notices", []))):
        yield notes_to_read(len(notes))


def worth_reading(notes: list[Notice]) -> list[Notice]:
    return [note for note in notes if note.kind not in _PLAIN_TO_SEE]


def _not_judged(audit: Audit) -> Iterator[str]:
    requirements = audit["requirements"]
    unjudged = [set(one.get("attributes_not_judged", [])) for one in requirements]
    names = [name for name in audit["sensitive"] if unjudged and name in set.intersection(*unjudged)]
    left_out = [entry for one in requirements for check in one["checks"] for entry in check["left_out"]]
    slices = [entry["slice"] for entry in left_out if entry["by_setting"]]
    # A group that is left out takes its intersections with it, so those need no mention.
    singles = [values for values in slices if len(values) == 1]
    names += [
        phrases.name(values)
        for values in sorted(slices, key=len)
        if values in singles or not any(single.items() <= values.items() for single in singles)
    ]
    rows = max((entry["rows"] for one in requirements for entry in one.get("not_compared", [])), default=0)
    if names:
        # A group that is left without a rival is not compared either.
        own = sum(
            entry["rows"]
            for entry in audit["slices"]
            if entry["slice"] in slices and phrases.name(entry["slice"]) in names
        )
        count = counted(rows, "row") + " not compared in all" * (rows > own)
        yield f"Not judged: {_first_of(names)}" + (f" ({count})." if rows else ".")
    elif rows:
        yield f"Not judged: {counted(rows, 'row')}."


def _first_of(names: list[str]) -> str:
    first, *others = dict.fromkeys(names)
    return series([first, *others]) if len(others) < 2 else f"{first} and {len(others):,} more"


def _assumed(audit: Audit) -> Iterator[str]:
    if not audit["favourable_assumed"] or "classes" in audit:
        return
    if audit.get("task") == "regression":
        yield "A high value is assumed to be good."
    else:
        yield f"Being {Terms.of(audit).favourable} is assumed to be good."
