"""The level that a rule asks of each group, given the levels of those that it is compared with, and who falls short."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand.fairness.results import Audit, SliceResult
from evenhand.report.brief import phrases
from evenhand.report.brief.focus import Focus, every_focus
from evenhand.report.parts import slices_by
from evenhand.report.weakest import leading_requirement

IN_MONEY = ("mean_outcome", "mean_prediction", "mean_error")


def limit_for(focus: Focus, entry: SliceResult) -> float | None:
    """Against a reference, that group must come near the best, and then the others near it."""
    if focus.rule is None or (focus.rule.is_ratio and not focus.rule.bound):
        return None
    near_best = _near(focus, focus.judged_level(focus.benchmark) or 0.0)
    reference = focus.check and focus.check.get("reference")
    if not reference or entry["slice"] == reference:
        return near_best
    own = focus.judged_level(focus.entry(reference)) or 0.0
    return _near(focus, max(own, near_best, key=lambda level: focus.sign * level))


def shortfall(focus: Focus, entry: SliceResult) -> float:
    level, limit = focus.judged_level(entry), limit_for(focus, entry)
    return 0.0 if level is None or limit is None else max(focus.sign * (limit - level), 0.0)


def looks_broken(focus: Focus | None) -> bool:
    return focus is not None and shortfall(focus, focus.entry(focus.worse)) > 0


class Owed(NamedTuple):
    """What brings one group to its limit: so many people's decisions, or so much money. Otherwise the `amount` is 0."""

    focus: Focus
    entry: SliceResult
    amount: float


def owed_by_grouping(audit: Audit, focus: Focus) -> dict[tuple[str, ...], list[Owed]]:
    """In every stratum, and in each of the rule's metrics, at the same stage and for the same class."""
    shown, requirement, foci = focus.check, leading_requirement(audit), [focus]
    if shown is not None and requirement is not None:
        keys = ("stage", "class")
        checks = [one for one in requirement["checks"] if all(one.get(key) == shown.get(key) for key in keys)]
        # Of several estimates for one grouping, the first is the report's own.
        estimates = {tuple(one["by"]): one.get("estimate") for one in (*reversed(checks), shown)}
        checks = [one for one in checks if one.get("estimate") == estimates[tuple(one["by"])]]
        foci = list(every_focus(audit, {**requirement, "checks": checks})) or foci
    owed: dict[tuple[str, ...], list[Owed]] = {}
    for one in foci:
        for entry in one.entries:
            if gap := shortfall(one, entry):
                size = entry["rows"] if one.metric in IN_MONEY else phrases.base(one, entry) or 0
                owed.setdefault(tuple(one.worse), []).append(Owed(one, entry, size * gap))
    return owed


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
