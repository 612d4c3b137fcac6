"""Every period's figures, the alarm, and what they do to the verdict."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.core.errors import InputError
from evenhand.data.columns.periods import PERIODS_A_YEAR, natural_length, periods_between, read_periods
from evenhand.data.table import Table
from evenhand.fairness.analyses.periods.alarm import Bettors, Compared, grant
from evenhand.fairness.analyses.periods.timeline import Timeline, examine_all_periods
from evenhand.fairness.analysis import Analysis, AuditRows, Examine
from evenhand.fairness.judging.checks import fails, is_within
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import finding_of
from evenhand.fairness.results import Audit, Period, RequirementResult, RuleInPeriod, Watch
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.fairness.slicing import count_slices, rows_by_code
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.deciding import deciding_interval
from evenhand.fairness.verdict import Doubt, Examined, only_for
from evenhand.messages.doubts import lately_broken, periods_too_thin
from evenhand.messages.notice import Notice
from evenhand.messages.reading import periods_without_rows

MAX_SLICES_OVER_TIME = 50_000
# A pass is checked against so many, since the very last may have only just begun.
LATEST_PERIODS = 2


@dataclass
class _Watcher:
    """One requirement, from period to period."""

    text: str
    rule: Rule
    watch: Watch = field(default_factory=lambda: Watch(alarm=None, periods=0))
    latest: deque[tuple[str, Compared]] = field(default_factory=lambda: deque(maxlen=LATEST_PERIODS))

    def __post_init__(self) -> None:
        self._lasting = Bettors(self.rule)

    def look(
        self, period: str, everyone: Compared, newcomers: Compared | None, capital: float, alpha: float
    ) -> RuleInPeriod:
        """`newcomers` is for where people may recur, and is None otherwise.

        Someone who recurs is no fresh evidence, so lasting bets are on the newcomers only. The other half of the
        capital is on everyone, for this period alone, which holds however the periods depend on each other.
        """
        bettors = [self._lasting]
        if newcomers is None:
            has_bet = self._lasting.bet(everyone, capital)
        else:
            self._lasting.bet(newcomers, capital / 2)
            bettors.append(Bettors(self.rule))
            has_bet = bettors[-1].bet(everyone, capital / 2)
        if has_bet:
            self.watch["periods"] += 1
            self.latest.append((period, everyone))
        richest = max(bettors, key=lambda one: one.capital)
        evidence = richest.capital * alpha
        if evidence >= 1 and self.watch["alarm"] is None:
            self.watch["alarm"], self.watch["pair"] = period, richest.surest_pair()
        return _worst_figure(self.text, self.rule, everyone, evidence, alpha)


class Periods(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        every = spec.every or natural_length(table, str(spec.period))
        periods = read_periods(table, str(spec.period), every)
        if skipped := periods_between(list(periods.categories), every):
            table.note(periods_without_rows(skipped))
        return replace(people, period=periods, every=every)

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = examine_all_periods(rows, spec, inner)
        audit, of_periods = _with_periods(audit, rows.independent(spec), rows.against, spec)
        return audit, [*of_periods, *doubts]


def _with_periods(audit: Audit, people: Predictions, against: Predictions | None, spec: AuditSpec) -> Examined:
    spec, every = in_the_datas_spelling(spec, people.groups), people.every
    assert people.period is not None
    names = list(people.period.categories)
    if (slices := count_slices(people) * len(names)) > MAX_SLICES_OVER_TIME:
        raise InputError(
            f"{len(names):,} {every}s make {slices:,} slices; the limit is {MAX_SLICES_OVER_TIME:,}. "
            "Take longer periods, or fewer attributes."
        )
    watchers = [_Watcher(one.rule, parse_rule(one.rule)) for one in spec.require]
    timeline, of_newcomers = Timeline(spec), Timeline(spec)
    is_new = _first_appearances(people)
    periods: list[Period] = []
    for position, (name, rows) in enumerate(zip(names, rows_by_code(people.period.codes, len(names)), strict=True)):
        earlier = None if against is None else replace(against, person=people.person).take(rows)
        period, compared = timeline.measure(name, people.take(rows), earlier)
        fresh: Sequence[Compared | None] = [None] * len(watchers)
        if is_new is not None and watchers:
            fresh = (
                of_newcomers.measure(name, people.take(rows[is_new[rows]]))[1]
                if is_new[rows].any()
                else [[]] * len(watchers)
            )
        capital = grant(position, PERIODS_A_YEAR[every]) / max(len(watchers), 1)
        for watcher, everyone, newcomers in zip(watchers, compared, fresh, strict=True):
            period["rules"].append(watcher.look(name, everyone, newcomers, capital, spec.alpha))
        period["alarm"] = any(watcher.watch["alarm"] is not None for watcher in watchers)
        periods.append(period)

    doubts = [_heed(one, result, spec) for one, result in zip(watchers, audit["requirements"], strict=True)]
    alarm = next((period["period"] for period in periods if period["alarm"]), None)
    return {**audit, "every": every, "periods": periods, "alarm": alarm}, doubts


def _first_appearances(people: Predictions) -> np.ndarray | None:
    """Marks the rows that lie in their person's first period."""
    if people.person is None or people.period is None:
        return None
    first = np.full(people.person.max() + 1, len(people.period.categories))
    np.minimum.at(first, people.person, people.period.codes)
    return first[people.person] == people.period.codes


def _worst_figure(text: str, rule: Rule, compared: Compared, evidence: float, alpha: float) -> RuleInPeriod:
    """Of the groupings outside the bound, the one that is most surely so. If there is none, the nearest to it."""
    sign = -1 if rule.is_ratio else 1
    candidates: list[tuple[tuple[bool, float], RuleInPeriod]] = []
    for place, comparisons in compared:
        found = deciding_interval(comparisons.parts, alpha, alpha, is_ratio=rule.is_ratio)
        if found["value"] is not None:
            is_outside = not is_within(rule, found["value"])
            badness = min(sign * found["low"], sign * found["high"]) if is_outside else sign * found["value"]
            entry: RuleInPeriod = {**place, "rule": text, "by": comparisons.measured.by, **found, "evidence": evidence}
            candidates.append(((is_outside, badness), entry))
    if not candidates:
        return RuleInPeriod(rule=text, by=[], value=None, low=None, high=None, evidence=evidence)
    return max(candidates, key=lambda one: one[0])[1]


def _heed(watcher: _Watcher, result: RequirementResult, spec: AuditSpec) -> Doubt:
    """An alarm is a first answer of fail. And all periods together can look fine when the latest ones are not."""
    result["watch"] = watcher.watch
    if watcher.watch["alarm"] is not None:
        result["verdict"], result["rows_needed"] = "fail", None

    def test(_: RequirementResult) -> Iterator[Notice]:
        for period, compared in reversed(watcher.latest):
            for place, comparisons in compared:
                if fails(watcher.rule, comparisons, spec.alpha / len(compared)):
                    yield lately_broken(period, period, finding_of(watcher.rule, place, comparisons, spec))
                    return
        if not watcher.latest:
            yield periods_too_thin()

    return only_for([result], Doubt(test))
