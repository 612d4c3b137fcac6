"""The two groups that a brief is about, in one metric and one part of the audit."""

from dataclasses import dataclass
from functools import cached_property

from evenhand.fairness.checks import is_within
from evenhand.fairness.results import Check, Figure, Interval, Place, Slice, SliceResult, Summary, figure
from evenhand.fairness.rules import Basis, Rule
from evenhand.report.favourable import RATE, rest
from evenhand.report.parts import slices_by

# A group with fewer rows can be far ahead by chance alone, and would set a limit that means nothing.
FEWEST_FOR_A_BENCHMARK = 30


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
        large = [entry for entry in self.entries if entry["rows"] >= FEWEST_FOR_A_BENCHMARK and self.basis == "raw"]
        return max([self.entry(self.better), *large], key=lambda one: self.sign * (self.level(one)["value"] or 0.0))

    @property
    def sign(self) -> int:
        """The direction, with the higher level taken for the better where that is not known."""
        return self.direction or 1

    def entry(self, values: Slice) -> SliceResult:
        return self._by_slice[tuple(values.items())]

    @cached_property
    def _by_slice(self) -> dict[tuple[tuple[str, str], ...], SliceResult]:
        return {tuple(entry["slice"].items()): entry for entry in self.summary["slices"]}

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
