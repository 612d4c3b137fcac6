"""A fitted shift on rows that it never saw: weakened while they pass it, and then held to the guards."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import amounts as said
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.regression.fitting import FittedShift, interval_of, of_means
from evenhand.mitigate.regression.learning import skill
from evenhand.mitigate.regression.shift import Shift
from evenhand.mitigate.repair.learning import as_judged, comparisons_as_judged
from evenhand.mitigate.repair.path import SideEffects
from evenhand.mitigate.repair.record import after_walk, unjudged, with_findings
from evenhand.mitigate.results import BeforeAndAfter, RepairRecord
from evenhand.mitigate.sequence import Walk, objection, weaken_while_sound
from evenhand.mitigate.settings import RepairSettings

# At more digits, R² could give away one person's wild error.
SKILL_DIGITS = 3
# Two samples of the same people seldom give intervals that differ by this factor, unless one lacks the tail.
FAR_WIDER = 1.5


class Delivered(NamedTuple):
    """`after` are the judging rows under the `shift`. There is no `walk` where there was nothing to weaken."""

    shift: Shift
    after: Predictions
    walk: Walk | None
    record: RepairRecord


def deliver(
    fitted: FittedShift,
    before: Predictions,
    inputs: Any,
    spec: AuditSpec,
    settings: RepairSettings,
    passes: Callable[[Predictions], bool],
) -> Delivered:
    """`before` has the model's own predictions for the judging rows, and `inputs` what the shift takes of them."""
    assert before.score is not None
    own, shift, after, walk = before.score, fitted.path.strong, before, None
    lacks_the_tail, guard, had = partial(_lacks_the_tail, fitted, spec), Guard(before, spec), skill(before, own)

    def side_effects(rows: Predictions) -> SideEffects:
        assert rows.score is not None
        has = skill(before, rows.score)
        kept, harm = has / had if had > 0 else float(has >= had), guard.harm(rows)
        return SideEffects(kept, harm, *objection(kept, said.lost_skill(kept), harm, allow_harm=settings.allow_harm))

    if shift.is_active and not settings.weaken:
        after = replace(before, score=shift.apply(own, inputs))
    elif shift.is_active:
        membership = shift.membership(own, inputs)

        def at(strength: float) -> Predictions:
            return replace(before, score=fitted.path.at(strength).with_membership(own, membership))

        walk = weaken_while_sound(
            at,
            lambda rows: not side_effects(rows).warning,
            lambda rows: passes(as_judged(rows, spec)) and not lacks_the_tail(rows),
        )
        shift, after = fitted.path.at(walk.strength), at(walk.strength)

    found = side_effects(after)
    if not found.warning and lacks_the_tail(after) and passes(as_judged(after, spec)):
        found = replace(found, warning=said.extremes_not_held_out(), obstacle="too_few_rows")
    record = unjudged(fitted, settings, fitted.rows, "r2")
    if walk:
        record = after_walk(record, walk if shift.is_active else walk._replace(strength=0))
    record = with_findings(record, found, len(before), {})
    record["skill_kept"] = round(found.skill_kept, SKILL_DIGITS)
    record["statement"] = fitted.statement if shift.is_active else None
    record["figures"] = [change_in_skill(before, after)]
    return Delivered(shift, after, walk, record)


def _lacks_the_tail(fitted: FittedShift, spec: AuditSpec, judged: Predictions) -> bool:
    """Whether these rows would not pass with the far wider intervals that the learning rows foresee.

    A sample that happens to miss a few huge amounts has both a wrong mean and a narrow interval around it.
    """
    for key, one in of_means(comparisons_as_judged(judged, spec, len(judged)) if fitted.intervals else []):
        own, standing = interval_of(one), one.standing(one.found)
        factor = fitted.intervals.get(key, own) / own.clip(min=1e-300)
        if ((factor > FAR_WIDER) & (standing.room < factor * standing.interval)).any():
            return True
    return False


def change_in_skill(before: Predictions, after: Predictions) -> BeforeAndAfter:
    had, has = (round(skill(before, one.score), SKILL_DIGITS) for one in (before, after) if one.score is not None)
    title = "R²" if before.label is not None else "R² against the model's own predictions"
    return BeforeAndAfter(title=title, before=had, after=has)
