"""What all parts of a brief go by: the leading rule, its two groups, and who falls short of its limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evenhand.fairness.results import Audit, RequirementResult, SliceResult
from evenhand.report.brief import phrases
from evenhand.report.brief.focus import Focus, every_focus, focus_of_rule, focus_without_a_rule
from evenhand.report.favourable import as_shown
from evenhand.report.parts import slices_by
from evenhand.report.weakest import Weakest, leading_requirement, weakest

IN_MONEY = ("mean_outcome", "mean_prediction", "mean_error")


class Owed(NamedTuple):
    """What brings one group to its limit: so many people's decisions, or so much money. Otherwise the `amount` is 0."""

    focus: Focus
    entry: SliceResult
    amount: float


class Unjudged(NamedTuple):
    """A group that was left out, although its whole interval is too far behind the others, or ahead of them."""

    focus: Focus
    entry: SliceResult
    is_behind: bool


@dataclass(frozen=True)
class Diagnosis:
    """What an audit turns on. Each part is worked out once, however many sentences need it."""

    audit: Audit

    @cached_property
    def shown(self) -> Audit:
        return as_shown(self.audit)

    @cached_property
    def requirement(self) -> RequirementResult | None:
        return leading_requirement(self.audit)

    @cached_property
    def weakest(self) -> Weakest:
        """Of the leading requirement, where there is one."""
        assert self.requirement is not None
        return weakest(self.audit, self.requirement)

    @cached_property
    def focus(self) -> Focus | None:
        if self.requirement is None:
            return focus_without_a_rule(self.audit)
        return focus_of_rule(self.audit, self.requirement, self.weakest.lead)

    @cached_property
    def owed(self) -> dict[tuple[str, ...], list[Owed]]:
        """Those who fall short, by their grouping."""
        return _owed_by_grouping(self.audit, self.requirement, self.focus) if self.focus else {}

    @cached_property
    def unjudged(self) -> Unjudged | None:
        """The largest such group in any check, with those that are behind first."""
        foci = (focus for requirement in self.audit["requirements"] for focus in every_focus(self.audit, requirement))
        found = [one for focus in foci if focus.basis == "raw" for one in _unjudged_in(focus)]
        return max(found, key=lambda one: (one.is_behind, one.entry["rows"]), default=None)


def limit_for(focus: Focus, entry: SliceResult) -> float | None:
    """The level that the rule asks of a group.

    Against a reference, that group must come near the best, and then the others near it.
    """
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


def _owed_by_grouping(
    audit: Audit, requirement: RequirementResult | None, focus: Focus
) -> dict[tuple[str, ...], list[Owed]]:
    """In every stratum, and in each of the rule's metrics, at the same stage and for the same class."""
    shown, foci = focus.check, [focus]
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
