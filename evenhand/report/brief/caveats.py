"""What was audited, and what the verdict does not cover. None of this is ever cut from the first screen."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from evenhand.core.errors import counted
from evenhand.core.results import Subject
from evenhand.fairness.results import Audit, Report, WrittenCondition
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import DECISION_RULES
from evenhand.messages.audits import notes_to_read
from evenhand.messages.notice import Notice
from evenhand.messages.ranking import Rank, rank_of
from evenhand.messages.reading import filter_keeps, periods_without_rows
from evenhand.report.brief import phrases
from evenhand.report.brief.content import split_sentences
from evenhand.report.parts import find_part, left_out_groups, notes_of
from evenhand.report.sentences.analyses import TRUSTED, in_words
from evenhand.report.sentences.findings import withheld_caveat
from evenhand.report.sentences.verdict import POOR_OVERLAP, is_too_loose
from evenhand.report.wording import Terms, sentence_case, series

# A group that was left out is named if it is among the largest few, or has this share of the rows.
NOTABLE_SHARE, FEWEST_NAMED, MOST_NAMED = 0.01, 3, 12


class _LeftOut(NamedTuple):
    rows: int
    text: str


def caveats(audit: Audit, data_set: Subject | None = None) -> Iterator[str]:
    """The notes and the filter are those of the `data_set`, for a track, and otherwise the report's own."""
    about = cast(Mapping[str, Any], data_set or audit)
    notes = notes_of(audit, data_set)
    conditions = about.get("filter") or about.get("provenance", {}).get("parameters", {}).get("filter")
    left_out = [*_filtered(conditions or {}, notes), *_not_judged(audit), *_incomplete(audit)]
    if own := audit.get("filter"):
        text = f"Judged only where {in_words(own['conditions'])}: {audit['rows']:,} of {own['of']:,} rows."
        left_out.append(_LeftOut(own["of"] - audit["rows"], text))
    yield from (one.text for one in sorted(left_out, key=lambda one: -one.rows))
    yield from dict.fromkeys(
        one["text"] for one in audit.get("notices", []) if one["kind"] == periods_without_rows.name
    )
    yield from (f"Note: {split_sentences(one)[0]}" for one in notes if rank_of(one) == Rank.BEARS_ON_THE_VERDICT)
    yield from _decision_rule(audit)
    if audit["weighted"]:
        yield "Rates are weighted."
    if "estimated" in audit:
        yield "The groups are estimated from probabilities." + f" {TRUSTED}" * audit["estimates_trusted"]
    bases = {parse_rule(one["rule"]).basis for one in audit["requirements"]}
    if "adjusted" in bases:
        columns = series((phrases.short(audit, name) for name in audit["adjusted_for"]), MOST_NAMED)
        yield f"Bias that acts through {columns} is not counted."
    if any(check.get("overlap", 1) < POOR_OVERLAP for one in audit["requirements"] for check in one["checks"]):
        yield "Few of the groups' rows are alike."
    if "strata" in audit and audit["verdict"] == "pass":
        yield "Groups are compared within strata only."
    if any(is_too_loose(audit, one) for one in audit["requirements"]):
        yield "This limit allows one group's rate to be many times another's."
    yield from withheld_caveat(audit)
    yield from _assumed(audit)
    if unread := sum(rank_of(note) in (Rank.UNKNOWN, Rank.INTERPRETS) for note in notes):
        yield notes_to_read(unread)


def _filtered(conditions: Mapping[str, WrittenCondition], notes: list[Notice]) -> Iterator[_LeftOut]:
    kept, rows = next(((one.fields["kept"], one.fields["rows"]) for one in filter_keeps.among(notes)), (0, 0))
    if conditions:
        yield _LeftOut(rows - kept, f"Only rows where {in_words(conditions)}{f': {kept:,} of {rows:,}' * bool(rows)}.")
    elif rows:
        yield _LeftOut(rows - kept, f"A filter kept {kept:,} of {rows:,} rows.")


def _incomplete(audit: Audit) -> Iterator[_LeftOut]:
    periods = [one for one in audit.get("periods", []) if one.get("without_label") and "labelled" not in one]
    waiting = sum(one["without_label"] for one in periods)
    if rules := list(dict.fromkeys(rule["rule"] for one in periods for rule in one["rules"] if not rule["by"])):
        which = f" by {series(rules, MOST_NAMED)}" * (len(rules) < len(audit["requirements"]))
        names = series([one["period"] for one in periods], FEWEST_NAMED)
        yield _LeftOut(waiting, f"Not judged yet{which}: {names}, where {counted(waiting, 'row')} had no label.")
    if (incomplete := audit.get("incomplete")) and not (rules and incomplete["rows"] == waiting):
        rows, lacking = incomplete["rows"], " or ".join(incomplete["lacking"])
        yield _LeftOut(rows, f"Left out: {counted(rows, 'row')} with no {lacking}{_share(rows, incomplete['of'])}.")


def _share(rows: int, of: int) -> str:
    return f", {rows / of:.0%} of all" * (rows >= NOTABLE_SHARE * of)


def _not_judged(audit: Audit) -> Iterator[_LeftOut]:
    requirements = audit["requirements"]
    unjudged = [set(one["attributes_not_judged"]) for one in requirements]
    if names := [name for name in audit["sensitive"] if unjudged and name in set.intersection(*unjudged)]:
        yield _LeftOut(audit["rows"], f"No requirement is about {series(names, MOST_NAMED)}.")
    rows = max((entry["rows"] for one in requirements for entry in one["not_compared"]), default=0)
    if not (sizes := _unjudged_groups(audit).most_common()):
        yield from [_LeftOut(rows, f"Not judged: {counted(rows, 'row')}.")] if rows else []
        return
    notable = sum(size >= NOTABLE_SHARE * audit["rows"] for _, size in sizes)
    shown = len(sizes) if len(sizes) <= FEWEST_NAMED + 1 else min(max(notable, FEWEST_NAMED), MOST_NAMED)
    listed = [f"{name} ({counted(size, 'row')})" for name, size in sizes[:shown]]
    if rest := sizes[shown:]:
        listed.append(f"{counted(len(rest), 'smaller group')} ({counted(sum(size for _, size in rest), 'row')})")
    # Groups may overlap, and one that is left without a rival is not compared either.
    in_all = f"; {counted(rows, 'row')} were not compared" * (0 < rows != sum(size for _, size in sizes))
    yield _LeftOut(rows, f"Not judged: {series(listed, len(listed))}{in_all}{_share(rows, audit['rows'])}.")


def _unjudged_groups(audit: Audit) -> Counter[str]:
    """Each one's rows. A group that is left out takes its intersections with it, so those need no mention."""
    found: dict[tuple[str | None, frozenset[tuple[str, str]]], tuple[str, int]] = {}
    for requirement in audit["requirements"]:
        for check in (check for check in requirement["checks"] if "stage" not in check):
            stratum = check.get("stratum")
            if stratum is not None and check["verdict"] is None and len(check["by"]) == len(audit["sensitive"]):
                name = f"{phrases.short(audit, stratum)}, which has one group"
                found[stratum, frozenset()] = name, find_part(audit, check)["rows"]
        for check, one, rows in left_out_groups(audit, requirement):
            if "stage" not in check and (one["by_setting"] or requirement["verdict"] == "fail"):
                found[check.get("stratum"), frozenset(one["slice"].items())] = phrases.name(audit, one["slice"]), rows
    sizes: Counter[str] = Counter()
    namesakes = Counter(name for _, name in {(values, name) for (_, values), (name, _) in found.items()})
    for (stratum, values), (name, rows) in found.items():
        wider = [frozenset(), *(frozenset([one]) for one in values)]
        if not any(one != values and (stratum, one) in found for one in wider):
            attributes = " × ".join(sorted(attribute for attribute, _ in values))
            sizes[f"{name} in {attributes}" if namesakes[name] > 1 else name] += rows
    return sizes


def _decision_rule(audit: Audit) -> Iterator[str]:
    """Where the decisions were made from scores."""
    report = cast(Report, audit)
    is_assumed = report.get("threshold_assumed", False)
    is_of_a_file = "provenance" in report and "repair" not in report
    is_cut = is_assumed or not is_of_a_file or not report["provenance"]["parameters"].keys().isdisjoint(DECISION_RULES)
    if is_cut and audit["selected"]:
        decision = sentence_case(Terms.of(audit).positive)
        yield f"“{decision}” means {audit['selected']}{', as assumed' * is_assumed}."


def _assumed(audit: Audit) -> Iterator[str]:
    if not audit["favourable_assumed"] or "classes" in audit:
        return
    if audit["task"] == "regression":
        yield "A high value is assumed to be good."
    else:
        yield f"Being {Terms.of(audit).favourable} is assumed to be good."
