"""Rows that were left out, or are still waiting, might have gone either way (Manski's worst-case bounds, 1989)."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.judging.checks import rule_estimates
from evenhand.fairness.judging.requirements import Case, Compared, places_like
from evenhand.fairness.judging.scopes import Scope
from evenhand.fairness.measuring.incomplete import ROLES, lacking, vanished, with_stand_ins
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.metrics.catalogue import OF_ROWS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import UNKNOWN, at_worst, case_for, measure_for, needs_of, outcome_of, rejudge
from evenhand.fairness.results import Slice
from evenhand.fairness.rules import Rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.stats.distributions import OfDistributions
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

# A missing value is filled with a low or a high one, or so that it agrees with the row's other side, or does not.
Fill = Literal["low", "high", "right", "wrong"]


def vanished_slices(case: Case) -> Iterator[Notice]:
    """A slice that lost every row was not compared, like one for which the metric has no value."""
    if case.people.absent and not case.spec.exclude_undefined:
        judged = [check["by"] for check in case.result["checks"]]
        people = with_stand_ins(case.people)
        gone = [(values, place) for values, place in vanished(people, case.spec) if list(values) in judged]
        if gone:
            yield doubts.slices_vanished([f"{slice_name(values)}{place}" for values, place in gone])


def unneeded(case: Case) -> Iterator[Notice]:
    """Often only the approved have a label. A rule that needs none is therefore judged with the others too."""
    people, needs = case.people, needs_of(case.rule, case.people, case.spec)
    if people.absent and ((unusable := lacking(people, needs)) != lacking(people)).any():
        verdict, found = rejudge(case.result, people, case.spec)
        if verdict not in ("pass", case.result["verdict"]):
            rows = people.size(np.flatnonzero(~unusable))
            # Beside the first figure, this one could give away a few people's amounts.
            if people.task == "regression" and people.size(np.flatnonzero(lacking(people) & ~unusable)) < FEWEST_CASES:
                found = UNKNOWN.found
            yield doubts.dropping_helped(rows, [need for need in needs if need in ROLES], found)


def at_their_worst(case: Case) -> Iterator[Notice]:
    if not _open_roles(case):
        return
    # A folder's numbers are only there as sums, which can't be filled in.
    verdict, found = UNKNOWN
    if case.rule.metrics[0] in OF_ROWS:
        verdict, found = outcome_of(case.rule, _with_unknown_shares(case))
    elif not case.people.moments:
        values, compared = _values_when_filled(case), []
        for scope, one in case.compared:
            own = _values_in(case.rule, scope, one.measured)
            compared.append((scope, at_worst(one, partial(_leeway, values, own, scope, one.measured))))
        verdict, found = outcome_of(case.rule, compared)
    if verdict != "pass":
        yield may_differ(case, found)


def _with_unknown_shares(case: Case) -> Compared:
    """What goes by order alone has a true worst case: the missing rows lie below all others, or above."""
    (metric,), filled = case.rule.metrics, next(filled_alike(case))
    weights: dict[Hashable, float] = {}
    for scope, measured in places_like(case.result, case.rule, measure_for(case.rule, filled, case.spec)):
        if isinstance(estimates := measured.found[metric].estimates, OfDistributions):
            keys = (_key(scope, measured, metric, values) for values in measured.slices)
            weights |= dict(zip(keys, estimates.weight, strict=True))
    compared = []
    for scope, one in case_for(case.result, _without_waiting_periods(case.people), case.spec).compared:
        (part,), (slices,) = one.parts, one.slices
        if isinstance(estimates := part.estimates, OfDistributions):
            in_all = np.array([weights[_key(scope, one.measured, metric, values)] for values in slices])
            part = replace(part, estimates=estimates.with_unknown((1 - estimates.weight / in_all).clip(min=0)))
        compared.append((scope, one._replace(parts=[part])))
    return compared


def may_differ(case: Case, found: doubts.Finding) -> Notice:
    people, roles = _without_waiting_periods(case.people), _open_roles(case)
    return doubts.dropped_rows_may_differ(people.size(np.flatnonzero(lacking(people, roles))), roles, found)


def _needs(case: Case) -> list[str]:
    return [need.replace("exposure", "score") for need in needs_of(case.rule, case.people, case.spec)]


def _open_roles(case: Case) -> list[str]:
    """What the rule needs and some rows lack, unless the user has said how those would fare."""
    if not case.people.absent or case.spec.missing_at_random:
        return []
    absent = _without_waiting_periods(case.people).absent
    return [role for role, rows in absent.items() if role in _needs(case) and rows.any()]


def filled_alike(case: Case) -> Iterator[Predictions]:
    """The rows, under every way to fill them in that treats all groups alike."""
    if not (roles := _open_roles(case)):
        return
    people, needs = _without_waiting_periods(case.people), _needs(case)
    has_both_sides = "label" in needs and not {"decision", "score"}.isdisjoint(needs)
    fills: list[Fill] = ["low", "high", "right", "wrong"] if has_both_sides else ["low", "high"]
    lacks = [not {"decision", "score"}.isdisjoint(roles), not {"label", "relevance"}.isdisjoint(roles)]
    for of_answers, of_labels in product(*(fills if is_lacking else fills[:1] for is_lacking in lacks)):
        yield _filled(people, of_answers, of_labels, by_score="decision" not in needs)


def _without_waiting_periods(people: Predictions) -> Predictions:
    """A verdict that needs labels is not about the periods that have none yet."""
    if people.period is None or "label" not in people.absent:
        return people
    has_labels = np.bincount(people.period.codes, ~people.absent["label"]) > 0
    return people.selecting(has_labels[people.period.codes])


def _key(scope: Scope, measured: Measured, metric: str, values: Slice) -> Hashable:
    return *scope.place.items(), measured.estimator, metric, *values.items()


def _values_in(rule: Rule, scope: Scope, measured: Measured) -> dict[Hashable, float]:
    return {
        _key(scope, measured, metric, measured.slices[index]): value
        for metric, estimates in zip(rule.metrics, rule_estimates(rule, measured, scope.spec), strict=True)
        for index, value in zip(measured.counted(metric), estimates.value, strict=True)
    }


def _leeway(
    filled: Mapping[Hashable, list[float]],
    own: Mapping[Hashable, float],
    scope: Scope,
    measured: Measured,
    metric: str,
    values: Slice,
) -> tuple[float, float]:
    key = _key(scope, measured, metric, values)
    moves = np.array([own[key], *filled.get(key, [])]) - own[key]
    return moves.min(), moves.max()


def _values_when_filled(case: Case) -> dict[Hashable, list[float]]:
    """Each slice's values, under every way of filling in."""
    found = defaultdict(list)
    for filled in filled_alike(case):
        for scope, measured in places_like(case.result, case.rule, measure_for(case.rule, filled, case.spec)):
            for key, value in _values_in(case.rule, scope, measured).items():
                found[key].append(value)
    return found


def _filled(people: Predictions, of_answers: Fill, of_labels: Fill, *, by_score: bool) -> Predictions:
    """`by_score` says that a label is right or wrong beside the score, and not beside the decision."""
    absent = people.absent
    fill = _fill_number if people.task == "regression" else _fill

    def outcomes(arrays: Mapping[str, np.ndarray | None]) -> dict[str, np.ndarray]:
        known = {role: values for role, values in arrays.items() if values is not None}
        for role in ("decision", "score", "exposure", "label", "relevance"):
            if role in known and (rows := absent.get(role.replace("exposure", "score"))) is not None:
                is_label = role in ("label", "relevance")
                other = known.get(("score" if by_score else "decision") if is_label else "label")
                known[role] = fill(known[role], rows, of_labels if is_label else of_answers, other)
        return known

    own: dict[str, Any] = outcomes({role: getattr(people, role) for role in (*ROLES, "exposure")})
    filled = replace(people, **own, absent={}, classes={name: outcomes(one) for name, one in people.classes.items()})
    if people.correct is not None:
        filled = replace(filled, correct=np.where(lacking(people), "high" in (of_answers, of_labels), people.correct))
    stages, reached = {}, np.ones(len(people), dtype=bool)
    for name, passed in people.stages.items():
        stages[name] = np.where(reached & np.isnan(passed), of_answers == "high", passed)
        reached = stages[name] == 1
    return replace(filled, stages=stages)


def _fill(values: np.ndarray, rows: np.ndarray, fill: Fill, other: np.ndarray | None) -> np.ndarray:
    is_high = np.full(len(values), fill == "high")
    if fill in ("right", "wrong") and other is not None:
        is_yes_or_no = other.dtype == bool or np.isin(other, (0, 1)).all()
        is_high = (other > (0.5 if is_yes_or_no else np.median(other))) == (fill == "right")
    if values.dtype == bool:
        return np.where(rows, is_high, values)
    return np.where(rows, np.where(is_high, values[~rows].max(), values[~rows].min()), values)


def _fill_number(values: np.ndarray, rows: np.ndarray, fill: Fill, other: np.ndarray | None) -> np.ndarray:
    """Where the row has its outcome or its prediction, it is the error that is low, high or none.

    A number has no worst case, so it is taken to lie among the known ones, without the few people at each end.
    """
    base = np.zeros(len(values)) if other is None else other
    known = (values - base)[~rows]
    share = min((FEWEST_PEOPLE - 1) / len(known), 0.05)
    low, high = np.quantile(known, [share, 1 - share])
    errors = {"low": low, "high": high, "right": 0.0, "wrong": max(low, high, key=abs)}
    return np.where(rows, base + errors[fill], values)
