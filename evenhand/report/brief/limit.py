"""The level that a rule asks of each group, given the levels of those that it is compared with."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand.fairness.results import Audit, SliceResult
from evenhand.report.brief.focus import Focus
from evenhand.report.brief.focusing import every_focus
from evenhand.report.parts import slices_by


def limit_for(focus: Focus, entry: SliceResult) -> float | None:
    """Against a reference, that group must come near the best, and then the others near it."""
    if focus.rule is None or (focus.rule.is_ratio and not focus.rule.bound):
        return None
    best = focus.levels[1] if focus.basis != "raw" else focus.level(focus.benchmark)["value"] or 0.0
    near_best = _near(focus, best)
    reference = focus.check and focus.check.get("reference")
    if focus.basis != "raw" or not reference or entry["slice"] == reference:
        return near_best
    own = focus.level(focus.entry(reference))["value"] or 0.0
    return _near(focus, max(own, near_best, key=lambda level: focus.sign * level))


def shortfall(focus: Focus, entry: SliceResult) -> float:
    is_worse = entry["slice"] == focus.worse
    level, limit = focus.levels[0] if is_worse else focus.level(entry)["value"], limit_for(focus, entry)
    # Like is compared with like only within the pair.
    if level is None or limit is None or not (is_worse or focus.basis == "raw"):
        return 0.0
    return max(focus.sign * (limit - level), 0.0)


def looks_broken(focus: Focus | None) -> bool:
    return focus is not None and shortfall(focus, focus.entry(focus.worse)) > 0


class Unjudged(NamedTuple):
    """A group that was left out, although its whole interval is too far behind the others, or ahead of them."""

    focus: Focus
    entry: SliceResult
    is_behind: bool


def unjudged_beyond(audit: Audit) -> Unjudged | None:
    """The largest such group in any check, with those that are behind first."""
    foci = (focus for requirement in audit["requirements"] for focus in every_focus(audit, requirement))
    found = [one for focus in foci if focus.basis == "raw" for one in _unjudged_in(focus)]
    return max(found, key=lambda one: (one.is_behind, one.entry["rows"]), default=None)


def _unjudged_in(focus: Focus) -> Iterator[Unjudged]:
    for entry in slices_by(focus.summary, list(focus.worse)):
        if "excluded" not in entry or (limit := limit_for(focus, entry)) is None:
            continue
        found = focus.level(entry)
        if found["value"] is None:
            continue
        ends = found["low"], found["high"]
        if all(focus.sign * (limit - end) > 0 for end in ends):
            yield Unjudged(focus, entry, is_behind=True)
        elif all(focus.sign * (_near(focus, end) - focus.levels[0]) > 0 for end in ends):
            yield Unjudged(focus, entry, is_behind=False)


def _near(focus: Focus, level: float) -> float:
    assert focus.rule is not None
    bound = focus.rule.bound
    return level * bound**focus.sign if focus.rule.is_ratio else level - focus.sign * bound
