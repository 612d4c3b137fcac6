"""The brief's one picture: each group's level, before and after, or beside the limit."""

from functools import partial

from evenhand.fairness.results import Audit, Slice, SliceResult
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Bar, Picture
from evenhand.report.brief.focus import Focus, exactly, small_group
from evenhand.report.brief.limit import limit_for, shortfall
from evenhand.report.favourable import as_shown
from evenhand.report.terms import Terms
from evenhand.report.wording import level, sentence_case

MOST_BARS = 12


def picture(audit: Audit, focus: Focus | None) -> Picture | None:
    if focus is None:
        return _of_found_group(audit)
    title = sentence_case(phrases.metric_title(audit, focus)) + phrases.where(audit, focus)
    worse, better = (focus.entry(values) for values in (focus.worse, focus.better))
    telling = [worse, better, small_group(focus), focus.benchmark]
    entries = [entry for entry in focus.entries if focus.judged_level(entry) is not None]
    entries.sort(key=lambda entry: _interest(focus, telling, entry))
    bars = [_bar(audit, focus, entry) for entry in entries[:MOST_BARS]]
    title += ", like for like" * (focus.basis != "raw")
    limit = limit_for(focus, worse)
    if limit is not None and limit <= 0 <= min(focus.levels):
        limit = None
    return Picture(title, bars, partial(level, focus.metric), len(entries), limit, focus.direction >= 0)


def _interest(focus: Focus, telling: list[SliceResult | None], entry: SliceResult) -> tuple[int, float]:
    """The telling groups first, and then those that are most surely behind."""
    found = focus.level(entry)
    best_end = (found["high"] or 0.0) if focus.direction >= 0 else -(found["low"] or 0.0)
    return next((place for place, one in enumerate(telling) if one is entry), len(telling)), best_end


def _bar(audit: Audit, focus: Focus, entry: SliceResult) -> Bar:
    values = entry["slice"]
    # Like for like, only the difference between two groups has an interval.
    now = focus.level(entry) if focus.basis == "raw" else exactly(focus.judged_level(entry) or 0.0)
    owed = limit_for(focus, entry) if shortfall(focus, entry) else None
    return Bar(phrases.name(audit, values), now, _earlier_level(focus, values), values == focus.worse, owed)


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
