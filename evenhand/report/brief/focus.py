"""The two groups that a brief is about: from a rule's check, an alarm or, with no rule, the surest gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from evenhand.fairness.judging.checks import is_within
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.results import (
    Audit,
    BrokenPair,
    Check,
    Figure,
    Gap,
    Interval,
    Part,
    Period,
    Place,
    RequirementResult,
    RuleInPeriod,
    Slice,
    SliceResult,
    Summary,
    figure,
)
from evenhand.fairness.rules import Basis, Rule, parse_rule
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.report.favourable import RATE, is_turned, rest
from evenhand.report.parts import (
    find_part,
    gap_entry,
    is_judged,
    key_metrics,
    located_parts,
    only_the_place,
    slice_entry,
    slices_by,
    summary_of,
)
from evenhand.report.weakest import leading_pair

# A level that is further than this share of the gap from a group's own is told as like for like.
NOTABLY = 0.05
_Key = tuple[tuple[str, str], ...]


def _key(values: Slice) -> _Key:
    return tuple(values.items())


@dataclass(frozen=True)
class Focus:
    """Two groups, the `worse` off first. Where nobody knows which end is good, `direction` is 0 and it is the lower.

    Attributes:
        summary: The figures of the part of the audit that they are in, and `earlier` those of an earlier model.
        is_other_side: Whether the levels are of those who were not selected, or who scored below the median.
        direction: 1 if a high level is good for a group, and -1 if a low one is.
        period: The one in which an alarm rang, if the levels are that period's.
        is_sure: Whether the two differ by more than chance explains.
        bounded: The two groups' own ratio or gap, as a rule takes it.
        is_uneven: Whether the levels are those on the matched cases that have both groups, and not the groups' own.

    In a distribution gap, only these two have levels: their shares above the amount at which they differ most.
    """

    summary: Summary
    earlier: Summary | None
    place: Place
    metric: str
    is_other_side: bool
    direction: int
    worse: Slice
    better: Slice
    levels: tuple[float, float]
    is_sure: bool
    rule: Rule | None = None
    check: Check | None = None
    bounded: Interval | None = None
    period: str | None = None
    is_uneven: bool = False

    @property
    def basis(self) -> Basis:
        """Uneven cases are strata, over which the two groups are pooled."""
        if self.is_uneven:
            return "pooled"
        return self.rule.basis if self.rule else "raw"

    @property
    def is_distance(self) -> bool:
        return METRICS[self.metric].is_of_pairs

    @property
    def difference(self) -> float:
        return abs(self.levels[0] - self.levels[1])

    @cached_property
    def entries(self) -> list[SliceResult]:
        """The groups that the two are compared with, and the two themselves."""
        entries = slices_by(self.summary, list(self.worse))
        entries = [one for one in entries if "excluded" not in one]
        return [one for one in entries if self.is_distance or self.level(one)["value"] is not None]

    @cached_property
    def benchmark(self) -> SliceResult:
        """The best-off group, which need not be the one that is most surely ahead."""
        # A thinner group can be far ahead by chance alone, and would set a limit that means nothing.
        large = [one for one in self.entries if one["rows"] >= FEWEST_CASES and self.judged_level(one) is not None]
        return max([self.entry(self.better), *large], key=lambda one: self.sign * (self.judged_level(one) or 0.0))

    def judged_level(self, entry: SliceResult) -> float | None:
        """The level that the rule goes by: like for like, where it is pooled or adjusted."""
        if entry["slice"] == self.worse:
            return self.levels[0]
        return self.level(entry)["value"] if self.basis == "raw" else self._like_for_like.get(_key(entry["slice"]))

    @cached_property
    def _like_for_like(self) -> dict[_Key, float]:
        """The report sets every group against one, which also sets them against the better of the two."""
        if self.is_uneven:
            return {_key(self.better): self.levels[1]}
        assert self.rule is not None
        is_ratio, steps = self.rule.is_ratio, dict[_Key, float]()
        kind = ("impact_ratio" if self.is_other_side else "ratio") if is_ratio else "difference"
        for gap in cast(Any, self.summary).get(self.basis, []):
            is_own = gap["metric"] == self.metric and list(gap["slice"]) == list(self.worse)
            if is_own and (step := gap.get(kind, {}).get("value")) is not None:
                steps[_key(gap["slice"])] = -step if self.is_other_side and not is_ratio else step
                steps[_key(gap["against"])] = float(is_ratio)
        better, own = self.levels[1], steps.get(_key(self.better))
        if own is None or (is_ratio and not own):
            return {_key(self.better): better}
        return {key: better * step / own if is_ratio else better + step - own for key, step in steps.items()}

    @property
    def sign(self) -> int:
        """The direction, with the higher level taken for the better where that is not known."""
        return self.direction or 1

    def entry(self, values: Slice) -> SliceResult:
        return self._by_slice[_key(values)]

    @cached_property
    def _by_slice(self) -> dict[_Key, SliceResult]:
        return {_key(entry["slice"]): entry for entry in self.summary["slices"]}

    def level(self, entry: SliceResult) -> Figure:
        found = entry["metrics"][self.metric]
        if self.is_distance and entry["slice"] in (pair := [self.worse, self.better]):
            return exactly(self.levels[pair.index(entry["slice"])])
        if not self.is_other_side or self.metric == RATE:
            return rest(found) if self.is_other_side else found
        # Scores at the median are on neither side, so only the ratios tell how many are below it.
        own, better = (one["metrics"]["scoring_ratio"] for one in (entry, self.entry(self.better)))
        return (
            exactly(self.levels[1] * own["value"] / better["value"])
            if better["value"] and own["value"] is not None
            else rest(found)
        )


def small_group(focus: Focus) -> SliceResult | None:
    """The group that alone holds up a pass, since those with enough evidence are within the rule."""
    check, rule, bounded = focus.check, focus.rule, focus.bounded
    if check is None or rule is None or bounded is None or "least_evidence" not in check:
        return None
    if not (is_within(rule, bounded["low"]) and is_within(rule, bounded["high"])):
        return None
    weakest = check["least_evidence"]["slice"]
    return None if weakest in (focus.worse, focus.better) else focus.entry(weakest)


def exactly(level: float) -> Interval:
    """For a level that has no interval of its own."""
    return figure(level, level, level)


# Finding the two groups


def is_failed_by_alarm_alone(requirement: RequirementResult) -> bool:
    return "pair" in requirement.get("watch", {}) and all(one["verdict"] != "fail" for one in requirement["checks"])


def focus_of_rule(audit: Audit, requirement: RequirementResult, check: Check) -> Focus | None:
    """`check` is the one to lead with. None where no two groups can be compared."""
    rule = parse_rule(requirement["rule"])
    if is_failed_by_alarm_alone(requirement):
        return _of_last_breach(audit, requirement, rule) or _of_alarm(audit, requirement, rule)
    if rule.is_flip_rate:
        return focus_without_a_rule(audit)
    if "telling" in check:
        return _of_check(audit, rule, check)
    if "withheld" in check or rule.basis != "raw":
        return None
    # A check that names no pair may still have a gap, as when one rate of equalised odds has no value.
    found = _of_metrics(audit, find_part(audit, check), check, rule.metrics, rule)
    return found and replace(found, check=check)


def focus_without_a_rule(audit: Audit) -> Focus | None:
    """On the surest gap in the metric that matters most, in the favourable class if there is one."""
    judged = [(place, part) for place, part in located_parts(audit) if is_judged(audit, place)]
    good = " or ".join(audit.get("favourable_classes", []))
    judged = [(place, part) for place, part in judged if place.get("class") == good] or judged
    metrics = key_metrics(audit, judged[-1][1])[:1] if judged else []
    gaps = [(place, part, gap) for place, part in judged for gap in part["gaps"] if gap["metric"] in metrics]
    return _of_gaps(audit, gaps, None)


def every_focus(audit: Audit, requirement: RequirementResult) -> Iterator[Focus]:
    """One for each of a rule's checks, in each of its metrics."""
    rule = parse_rule(requirement["rule"])
    for check in requirement["checks"]:
        if "telling" not in check:
            continue
        yield _of_check(audit, rule, check)
        part = find_part(audit, check)
        others = [name for name in rule.metrics if name != leading_pair(check)["metric"] and rule.basis == "raw"]
        for metric in others:
            if found := _of_metrics(audit, part, check, [metric], rule):
                yield replace(found, check=check)


def later_breaches(audit: Audit, requirement: RequirementResult) -> list[tuple[Period, RuleInPeriod]]:
    """The periods after the alarm in which the rule's whole interval is beyond its bound."""
    if (alarm := requirement.get("watch", {}).get("alarm")) is None:
        return []
    rule, index = parse_rule(requirement["rule"]), audit["requirements"].index(requirement)
    rang = [period["period"] for period in audit["periods"]].index(alarm)
    later = [(period, period["rules"][index]) for period in audit["periods"][rang + 1 :]]
    return [
        (period, found)
        for period, found in later
        if not any(end is None or is_within(rule, end) for end in (found["low"], found["high"]))
    ]


def _of_last_breach(audit: Audit, requirement: RequirementResult, rule: Rule) -> Focus | None:
    """It may harm another group than the one that rang the alarm."""
    if rule.basis != "raw" or not (breaches := later_breaches(audit, requirement)):
        return None
    period, place = breaches[-1]
    found = _of_metrics(audit, _judged_in(period, rule, place), place, rule.metrics, rule)
    return found and replace(found, period=period["period"])


def _of_alarm(audit: Audit, requirement: RequirementResult, rule: Rule) -> Focus | None:
    """The levels in the period in which it rang."""
    alarm, pair = requirement["watch"]["alarm"], requirement["watch"]["pair"]
    try:
        part = _judged_in(next(one for one in audit["periods"] if one["period"] == alarm), rule, pair)
        entries = [slice_entry(part, values) for values in (pair["lower"], pair["higher"])]
    except StopIteration:  # The evidence adds up over periods, so this one may lack a group or a stratum.
        return None
    candidates = filter(None, (_of_entries(audit, part, pair, metric, entries, rule) for metric in rule.metrics))
    found = max(candidates, key=lambda one: one.difference, default=None)
    if rule.is_of_pairs:
        # A period keeps the figures of its clearest pair only.
        found = _of_metrics(audit, part, pair, rule.metrics, rule)
        return found and replace(found, earlier=None, period=alarm)
    return found and replace(found, earlier=None, is_sure=True, period=alarm)


def _judged_in(period: Period, rule: Rule, place: Place) -> Part:
    needs_labels = "label" in METRICS[rule.metrics[0]].needs
    return find_part(period.get("labelled", period) if needs_labels else period, place)


def _of_check(audit: Audit, rule: Rule, check: Check) -> Focus:
    part, pair = find_part(audit, check), leading_pair(check)
    summary = summary_of(audit, check)
    metric, (low, high) = pair["metric"], pair["values"]
    is_other_side = _takes_other_side(audit, check, metric, rule)
    levels = [(pair["lower"], low), (pair["higher"], high)]
    if is_other_side and rule.name not in IMPACT_RATIOS:
        levels = [(values, 1 - level) for values, level in levels]
    is_like_earlier = rule.basis == "raw" and slices_by(summary, check["by"]) == slices_by(part, check["by"])
    is_like_earlier &= metric == RATE or not is_other_side
    earlier = part.get("against") if is_like_earlier else None
    found = _oriented(audit, summary, earlier, check, metric, is_other_side, levels, rule)
    found = replace(found, is_sure=pair["differ"], check=check, bounded=pair["figure"])
    return _anchored(found, rule) if rule.basis == "adjusted" else found


def _anchored(focus: Focus, rule: Rule) -> Focus:
    """Of two adjusted levels only the ratio or the difference means anything, so they are set by the better's own."""
    worse, better = focus.levels
    own = focus.level(focus.entry(focus.better))["value"] or 0.0
    return replace(focus, levels=(own * worse / better if rule.is_ratio else own + worse - better, own))


def _of_metrics(
    audit: Audit, part: Part, place: Check | RuleInPeriod | BrokenPair, metrics: Sequence[str], rule: Rule
) -> Focus | None:
    gaps = filter(None, (gap_entry(part["gaps"], metric, place["by"]) for metric in metrics))
    return _of_gaps(audit, [(place, part, gap) for gap in gaps], rule)


def _of_gaps(audit: Audit, gaps: list[tuple[Place, Part, Gap]], rule: Rule | None) -> Focus | None:
    """The widest of the pairs that surely differ or, if none does, the ends of the gap that is best known."""
    measured = [one for one in gaps if "lowest" in one[2]]
    if not measured:
        return None
    place, part, gap = max(measured, key=lambda one: _sureness(one[2]))
    pair = gap["clearest"]
    ends = (pair["lower"], pair["higher"]) if pair else (gap["lowest"], gap["highest"])
    if ends[0] == ends[1]:
        ends = ends[0], next(one["slice"] for one in slices_by(part, gap["by"]) if one["slice"] != ends[0])
    entries = [slice_entry(part, end) for end in ends]
    found = _of_entries(audit, part, place, gap["metric"], entries, rule, (pair or gap).get("values"))
    return found and replace(found, is_sure=pair is not None)


def _sureness(gap: Gap) -> tuple[float, float]:
    widest = gap["range"]
    surest = gap["clearest"]["difference"]["value"] if gap["clearest"] else 0.0
    return surest, 0.0 if widest["value"] is None else widest["value"] - widest["high"]


def _of_entries(
    audit: Audit,
    part: Part,
    place: Place,
    metric: str,
    entries: list[SliceResult],
    rule: Rule | None,
    values: list[float] | None = None,
) -> Focus | None:
    """`values` stand in for the entries' own."""
    is_other_side = _takes_other_side(audit, place, metric, rule)
    levels = []
    for index, entry in enumerate(entries):
        found = exactly(values[index]) if values else entry["metrics"].get(metric)
        if found is None or found["value"] is None:
            return None
        levels.append((entry["slice"], 1 - found["value"] if is_other_side else found["value"]))
    return _oriented(audit, part, part.get("against"), place, metric, is_other_side, levels, rule)


def _favoured(audit: Audit, place: Place) -> int | None:
    """Whether being selected is good there. None in a class of which nobody has said so."""
    good = audit.get("favourable_classes")
    if good is None or "class" not in place:
        return audit["favourable"]
    return int(place["class"] in (*good, " or ".join(good))) if good else None


def _takes_other_side(audit: Audit, place: Place, metric: str, rule: Rule | None) -> bool:
    if rule and rule.name in IMPACT_RATIOS:
        return _favoured(audit, place) == 0
    return metric == RATE and is_turned(audit) and not (rule and rule.is_ratio)


def _oriented(
    audit: Audit,
    summary: Summary,
    earlier: Summary | None,
    place: Place,
    metric: str,
    is_other_side: bool,
    levels: list[tuple[Slice, float]],
    rule: Rule | None,
) -> Focus:
    favoured = _favoured(audit, place)
    about = METRICS[metric].without_direction() if favoured is None else METRICS[metric]
    direction = 1 if is_other_side else about.benefit(favoured or 0)
    (worse, low), (better, high) = sorted(levels, key=lambda one: one[1], reverse=direction < 0)
    if earlier is not None and earlier["slices"] == summary["slices"]:
        earlier = None
    own = only_the_place(place)
    focus = Focus(summary, earlier, own, metric, is_other_side, direction, worse, better, (low, high), False, rule)
    is_uneven = "matched" in audit and focus.basis == "raw" and _departs_from_its_entries(focus)
    return replace(focus, is_uneven=True, earlier=None) if is_uneven else focus


def _departs_from_its_entries(focus: Focus) -> bool:
    own = (focus.level(focus.entry(values))["value"] or 0.0 for values in (focus.worse, focus.better))
    return any(
        abs(one - level) > NOTABLY * focus.difference + 1e-9 for one, level in zip(own, focus.levels, strict=True)
    )
