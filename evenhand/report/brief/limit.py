"""The level that a rule asks of each group, given the levels of those that it is compared with."""

from evenhand.fairness.results import SliceResult
from evenhand.report.brief.focus import Focus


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


def unjudged_beyond(focus: Focus) -> SliceResult | None:
    """Of the groups that were left out, the largest whose whole interval is beyond the limit."""
    beyond = []
    for entry in focus.summary["slices"]:
        if "excluded" in entry and focus.basis == "raw" and (limit := limit_for(focus, entry)) is not None:
            found = focus.level(entry)
            if found["value"] is not None and all(
                focus.sign * (limit - end) > 0 for end in (found["low"], found["high"])
            ):
                beyond.append(entry)
    return max(beyond, key=lambda entry: entry["rows"], default=None)


def _near(focus: Focus, level: float) -> float:
    assert focus.rule is not None
    bound = focus.rule.bound
    return level * bound**focus.sign if focus.rule.is_ratio else level - focus.sign * bound
