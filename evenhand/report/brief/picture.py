"""The brief's one picture: the two groups and their nearest rivals, before and after, or beside the limit."""

from functools import partial

from evenhand.fairness.results import Audit, Slice, SliceResult
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Bar, Picture
from evenhand.report.brief.focus import Focus, exactly, small_group
from evenhand.report.favourable import as_shown
from evenhand.report.terms import Terms
from evenhand.report.wording import level, sentence_case

MOST_BARS = 6


def picture(audit: Audit, focus: Focus | None) -> Picture | None:
    if focus is None:
        return _of_found_group(audit)
    title = sentence_case(phrases.metric_title(audit, focus)) + phrases.where(audit, focus)
    if focus.basis == "raw":
        entries = sorted(focus.entries, key=lambda entry: _interest(focus, entry))
        bars = [_bar(focus, entry) for entry in entries[:MOST_BARS]]
    else:
        # Only the two groups' difference has an interval.
        entries, title = [], f"{title}, like for like"
        pair = zip((focus.worse, focus.better), focus.levels, strict=True)
        bars = [Bar(phrases.name(values), exactly(value), is_marked=values == focus.worse) for values, value in pair]
    limit = focus.limit if focus.limit is not None and (focus.limit > 0 or min(focus.levels) < 0) else None
    return Picture(title, bars, partial(level, focus.metric), len(entries), limit, focus.direction >= 0)


def _interest(focus: Focus, entry: SliceResult) -> tuple[bool, bool, float]:
    """The two groups first, then any that holds up a pass, and then those that are most surely behind."""
    found = focus.level(entry)
    best_end = (found["high"] or 0.0) if focus.direction >= 0 else -(found["low"] or 0.0)
    return entry["slice"] not in (focus.worse, focus.better), entry is not small_group(focus), best_end


def _bar(focus: Focus, entry: SliceResult) -> Bar:
    values = entry["slice"]
    return Bar(phrases.name(values), focus.level(entry), _earlier_level(focus, values), values == focus.worse)


def _earlier_level(focus: Focus, values: Slice) -> float | None:
    earlier = [] if focus.earlier is None else focus.earlier["slices"]
    entries = (entry for entry in earlier if entry["slice"] == values and focus.metric in entry["metrics"])
    return next((focus.level(entry)["value"] for entry in entries), None)


def _of_found_group(audit: Audit) -> Picture | None:
    if not (found := as_shown(audit).get("found")):
        return None
    first = found[0]
    bars = [Bar("That group", first["value"], is_marked=True), Bar("Everyone else", first["rest"])]
    title, is_lower = Terms.of(audit).title(first["metric"]), first["value"]["value"] < first["rest"]["value"]
    return Picture(sentence_case(title), bars, partial(level, first["metric"]), is_high_good=is_lower)
