"""The two groups that a brief is about, in one metric and one part of the audit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from evenhand.fairness.checks import is_within
from evenhand.fairness.results import Check, Figure, Interval, Place, Slice, SliceResult, Summary, figure
from evenhand.fairness.rules import Basis, Rule
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.report.favourable import RATE, rest
from evenhand.report.parts import slices_by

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

    @property
    def basis(self) -> Basis:
        return self.rule.basis if self.rule else "raw"

    @property
    def difference(self) -> float:
        return abs(self.levels[0] - self.levels[1])

    @cached_property
    def entries(self) -> list[SliceResult]:
        """The groups that the two are compared with, and the two themselves."""
        entries = slices_by(self.summary, list(self.worse))
        return [one for one in entries if "excluded" not in one and self.level(one)["value"] is not None]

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
