"""The level that a rule asks of each group, given the levels of those that it is compared with."""

from evenhand.fairness.results import SliceResult
from evenhand.report.brief.focus import Focus
from evenhand.report.parts import slice_entry

# A group with fewer rows can be far ahead by chance alone, and would set a limit that means nothing.
FEWEST_FOR_A_BENCHMARK = 30


def benchmark(focus: Focus) -> SliceResult:
    """The best-off group, which need not be the one that is most surely ahead."""
    better = slice_entry(focus.summary, focus.better)
    if focus.basis != "raw":
        return better
    large = [entry for entry in focus.entries if entry["rows"] >= FEWEST_FOR_A_BENCHMARK]
    return max([better, *large], key=lambda entry: _sign(focus) * (focus.level(entry)["value"] or 0.0))


def limit_for(focus: Focus, entry: SliceResult) -> float | None:
    """Against a reference, that group must come near the best, and then the others near it."""
    if focus.rule is None or (focus.rule.is_ratio and not focus.rule.bound):
        return None
    best = focus.levels[1] if focus.basis != "raw" else focus.level(benchmark(focus))["value"] or 0.0
    near_best = _near(focus, best)
    reference = focus.check and focus.check.get("reference")
    if focus.basis != "raw" or not reference or entry["slice"] == reference:
        return near_best
    own = focus.level(slice_entry(focus.summary, reference))["value"] or 0.0
    return _near(focus, max(own, near_best, key=lambda level: _sign(focus) * level))


def shortfall(focus: Focus, entry: SliceResult) -> float:
    is_worse = entry["slice"] == focus.worse
    level, limit = focus.levels[0] if is_worse else focus.level(entry)["value"], limit_for(focus, entry)
    # Like is compared with like only within the pair.
    if level is None or limit is None or not (is_worse or focus.basis == "raw"):
        return 0.0
    return max(_sign(focus) * (limit - level), 0.0)


def looks_broken(focus: Focus | None) -> bool:
    return focus is not None and shortfall(focus, slice_entry(focus.summary, focus.worse)) > 0


def unjudged_beyond(focus: Focus) -> SliceResult | None:
    """Of the groups that were left out, the largest whose whole interval is beyond the limit."""
    beyond = []
    for entry in focus.summary["slices"]:
        if "excluded" in entry and focus.basis == "raw" and (limit := limit_for(focus, entry)) is not None:
            found = focus.level(entry)
            if found["value"] is not None and all(
                _sign(focus) * (limit - end) > 0 for end in (found["low"], found["high"])
            ):
                beyond.append(entry)
    return max(beyond, key=lambda entry: entry["rows"], default=None)


def _sign(focus: Focus) -> int:
    return focus.direction or 1


def _near(focus: Focus, level: float) -> float:
    assert focus.rule is not None
    bound = focus.rule.bound
    return level * bound ** _sign(focus) if focus.rule.is_ratio else level - _sign(focus) * bound
