"""From a regressor's predictions to a finished repair, and what is to be expected of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.results import DIGITS
from evenhand.fairness.forecast import Compared, Outlook, outlook, rows_to_pass, too_few_rows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import amounts as said
from evenhand.messages import models
from evenhand.messages.notice import Notice
from evenhand.mitigate import requirements
from evenhand.mitigate.classification.figures import labelled_weights
from evenhand.mitigate.regression.forecast import DISTRIBUTION, MEANS, STEERABLE
from evenhand.mitigate.regression.learning import ShiftLearner, ShiftPath, rows_to_learn_from, skill
from evenhand.mitigate.repair.correction import SliceKey, known_slices
from evenhand.mitigate.repair.fitting import FEWEST_ROWS
from evenhand.mitigate.requirements import LEAST_SKILL, REACHED
from evenhand.mitigate.results import Fate, Obstacle, RepairOutcome, RepairTried
from evenhand.mitigate.sequence import STRENGTHS
from evenhand.mitigate.settings import RepairSettings

# A shift that does not meet the rules is delivered only if it leaves no more than this share of their shortfall.
MOST_LEFT = 0.5
# The share of its skill that a model must keep on the rows that teach it. It leaves room for noise above LEAST_SKILL.
ENOUGH_SKILL = 0.55


class _Candidate(NamedTuple):
    """On the rows that it learned from. `harm` is None also where that is allowed."""

    method: str
    path: ShiftPath
    compared: list[Compared]
    outlook: Outlook
    skill: float
    harm: Notice | None


@dataclass(frozen=True)
class FittedShift:
    """It is pickled with a FairRegressor, so its fields must stay, and hold nobody's values.

    It learned from so many `rows`. Only a shift that is `told` the slices has their keys, and their `shares`.
    `intervals` are as wide as those rows foresee them for the judging rows.
    """

    path: ShiftPath
    rows: int
    told: list[SliceKey]
    shares: np.ndarray
    outcome: RepairOutcome
    obstacle: Obstacle | None
    message: str
    guessing_auc: float | None
    alternatives: list[RepairTried]
    intervals: dict[str, np.ndarray]

    @property
    def statement(self) -> str:
        """What kind of correction it is, in the eyes of the law."""
        auc = self.guessing_auc
        return requirements.USES_THE_ATTRIBUTE if auc is None else requirements.proxy_statement(auc)


def fit_shift(
    people: Predictions, features: np.ndarray | None, spec: AuditSpec, audit_rows: int, settings: RepairSettings
) -> FittedShift:
    """`people` have the model's predictions as their scores. Without `features`, the shift is told their slices."""
    rows = rows_to_learn_from(len(people), spec, settings.seed)
    people, features = people.take(rows), None if features is None else features[rows]
    _refuse_too_little(people)
    learner = ShiftLearner(people, features, spec, audit_rows, settings.seed)
    if not learner.compared:
        raise InputError("there are not two groups that count, so there is nothing to repair.")
    _refuse_ratios_of_negatives(learner.compared)

    def measured(method: str, path: ShiftPath) -> _Candidate:
        amounts = learner.shifted(path.strong)
        compared = learner.compare(amounts) if path.strong.is_active else learner.compared
        harm = None if settings.allow_harm else learner.guard.harm(replace(people, score=amounts))
        return _Candidate(method, path, compared, outlook(compared, settings.margin), skill(people, amounts), harm)

    def candidates(method: str, *, is_guarded: bool) -> Iterator[_Candidate]:
        yield (whole := measured(method, learner.path(settings.margin, settings.max_loss, is_guarded=is_guarded)))
        if whole.skill < ENOUGH_SKILL * own.skill and not whole.outlook.is_plainly_outside:
            # The rules may yet be met with less room, and enough skill.
            skills = ((one, skill(people, learner.shifted(whole.path.at(one)))) for one in STRENGTHS[:-1])
            if strength := next((one for one, found in skills if found >= ENOUGH_SKILL * own.skill), None):
                yield measured(f"{method}, weakened", whole.path.starting_at(strength))

    tried = [own := measured("as it is", ShiftPath(learner.no_shift(), learner.no_shift(), 1))]
    steered = outlook([one for one in learner.compared if one.metric in STEERABLE], settings.margin)
    if steered.values and not (steered.margin >= 0 and steered.shortfall <= REACHED):
        tried += candidates("repair", is_guarded=False)
        if tried[-1].harm and tried[-1].harm.kind != models.levels_down.name:
            tried += candidates("repair, guarded", is_guarded=True)
    chosen = tried[-1] if _is_of_use(tried[-1], own) else own

    obstacle, why = _obstacle(chosen, tried, learner, audit_rows, settings)
    outcome: RepairOutcome = "closest" if obstacle else "already_met" if chosen is own else "repaired"
    message = [requirements.result_sentence(outcome, own.outlook, None if chosen is own else chosen.outlook), why]
    if harmful := next((one for one in tried if one.harm), None):
        model = f"A repair with {requirements.rule_values(harmful.outlook.values)}"
        message.append(models.harmful_alternative(model, str(harmful.harm), models.allowing_harm()))
    return FittedShift(
        path=chosen.path,
        rows=len(people),
        told=known_slices(pd.DataFrame(people.attributes), learner.slice) if features is None else [],
        shares=np.bincount(learner.slice) / len(people),
        outcome=outcome,
        obstacle=obstacle,
        message=" ".join(filter(None, message)),
        guessing_auc=learner.guessing_auc,
        alternatives=[_record(one, chosen, own) for one in tried],
        intervals={key: interval_of(one) for key, one in of_means(chosen.compared)},
    )


def of_means(compared: Sequence[Compared]) -> Iterator[tuple[str, Compared]]:
    """Those that a few extreme values can move, each with a key by which other rows have it too."""
    seen: Counter[str] = Counter()
    for one in compared:
        if one.metric in MEANS:
            seen[key := f"{one.written} {one.slices}"] += 1
            yield f"{key} {seen[key]}", one


def interval_of(one: Compared) -> np.ndarray:
    """For each pair, in terms that don't depend on the rows' spread."""
    return one.standing(one.found).interval * (1.0 if one.rule.is_ratio else one.unit)


def _refuse_ratios_of_negatives(compared: Sequence[Compared]) -> None:
    for one in compared:
        if one.rule.is_ratio and one.found.min() <= 0:
            raise InputError(
                f"{one.written!r} is a ratio, and a group's figure is not above 0. Bound the gap in its own units, as "
                f"in {one.metric}={float(f'{np.ptp(one.found) / 2:.1g}'):g}."
            )


def _most_tied(learner: ShiftLearner) -> float | None:
    """The largest share of a slice with one and the same prediction, if that stands in a rule's way."""
    shares = [
        share
        for one in learner.compared
        if one.metric == DISTRIBUTION
        for rows in one.rows
        if (share := np.unique(learner.own[rows], return_counts=True)[1].max() / len(rows)) > one.rule.bound / 2
    ]
    return float(max(shares)) if shares else None


def _refuse_too_little(people: Predictions) -> None:
    assert people.score is not None
    if (rows := int((labelled_weights(people) > 0).sum())) < FEWEST_ROWS:
        raise InputError(f"a repair needs at least {FEWEST_ROWS} rows to learn from, and there are {rows}.")
    if not np.ptp(people.score):
        raise InputError("the model predicts the same number for everyone, so there is nothing to keep.")
    if (found := skill(people, people.score)) <= 0:
        raise InputError(
            f"the predictions are further from the outcomes than their mean is (R² {max(found, -99):.2f}), so there is "
            "nothing to keep. Are both on the same scale? One may be a logarithm, or in thousands."
        )


def _is_of_use(one: _Candidate, own: _Candidate) -> bool:
    """A shift may go far to get nowhere. The model is then better left as it is."""
    comes_near = one.outlook.is_within or one.outlook.shortfall <= MOST_LEFT * own.outlook.shortfall
    return comes_near and not one.harm and one.skill >= LEAST_SKILL * own.skill


def _obstacle(
    chosen: _Candidate, tried: list[_Candidate], learner: ShiftLearner, audit_rows: int, settings: RepairSettings
) -> tuple[Obstacle | None, str]:
    own, found = tried[0], chosen.outlook
    too_few = too_few_rows(learner.compared, audit_rows)
    # A shift can make small slices look equal on the very rows that it was fitted to.
    if found.margin >= 0 and not (too_few and chosen is not own):
        return None, ""
    if any(one.harm and one.outlook.is_within and one.skill >= LEAST_SKILL * own.skill for one in tried):
        return "harm", ""
    if found.is_within or (too_few and not found.is_plainly_outside and chosen is tried[-1]):
        if too_few:
            return "too_few_rows", requirements.too_few_rows_sentence(too_few, audit_rows)
        return "too_few_rows", requirements.unproven_sentence(rows_to_pass(chosen.compared, audit_rows), audit_rows)
    if settings.max_loss is not None:
        unlimited = learner.shifted(learner.learn(settings.margin, None))
        if (
            outlook(learner.compare(unlimited)).is_within
            and skill(learner.people, unlimited) >= LEAST_SKILL * own.skill
        ):
            return "too_costly", requirements.stopped_sentence(settings.max_loss)
    if tied := _most_tied(learner):
        return "no_signal", said.too_many_ties(tied)
    if (kept := min(one.skill for one in tried) / own.skill) < LEAST_SKILL:
        return "no_signal", said.no_signal(kept, learner.guessing_auc)
    unsteered = [one.written for one in learner.compared if one.metric not in STEERABLE]
    if not unsteered and len({one.written for one in learner.compared}) == 1:
        return "no_signal", said.no_signal(None, learner.guessing_auc)
    return "no_signal", requirements.out_of_reach_sentence(unsteered)


def _record(one: _Candidate, chosen: _Candidate, own: _Candidate) -> RepairTried:
    would_pass = one.outlook.margin >= 0
    fate: Fate = "collapsed" if one.skill < LEAST_SKILL * own.skill else "little_room" if would_pass else "misses"
    return RepairTried(
        method=one.method,
        rules={rule: float(f"{value:.6g}") for rule, value in one.outlook.values.items()},
        accuracy=round(one.skill, DIGITS),
        would_pass=would_pass,
        fate="chosen" if one is chosen else cast(Fate, one.harm.kind) if one.harm else fate,
    )
