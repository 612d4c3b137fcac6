"""Choosing the best model that should pass or, if none should, the closest, and saying what stands in the way."""

from collections.abc import Sequence
from functools import partial

from evenhand.fairness.outlook import Outlook, rows_to_pass
from evenhand.tabular.choice import Choice, set_aside
from evenhand.tabular.mitigation import Alternative, Task, distinct
from evenhand.tabular.passing import wording
from evenhand.tabular.passing.forecast import STEERABLE
from evenhand.tabular.results import Fate, Obstacle, Outcome

# A correction is a proxy for the groups, so it is chosen over weights only if it performs better by more than this.
SAME_COST = 0.005
# Shortfalls that differ by less than this are as close as each other.
AS_CLOSE = 0.02


def _outlook(one: Alternative) -> Outlook:
    assert one.outlook is not None
    return one.outlook


def _has_reached(one: Alternative) -> bool:
    return one.proposal.aimed is not None and one.proposal.aimed.is_reached


def _is_too_costly(one: Alternative) -> bool:
    return one.proposal.aimed is not None and one.proposal.aimed.is_too_costly


def should_pass(one: Alternative, margin: float) -> bool:
    """The validation rows pass it, and the margin is there too, on them or on the training rows."""
    found = _outlook(one).margin
    return found >= margin or (found >= 0 and _has_reached(one))


def _sound(tried: Sequence[Alternative], task: Task) -> list[Alternative]:
    return [one for one in tried if not (one.collapsed or one.harm or _costs_too_much(one, tried[0], task))]


def has_a_pass(tried: Sequence[Alternative], task: Task) -> bool:
    return bool(_should_pass_among(_sound(tried, task), task.settings.margin))


def choose_for_requirements(tried: Sequence[Alternative], task: Task) -> Choice:
    """`tried` starts with the baseline."""
    baseline, margin, count = tried[0], task.settings.margin, len(distinct(tried))
    if should_pass(baseline, margin):
        message = f"The baseline is likely to pass ({_values(baseline)}), and is kept."
        return Choice(baseline, "already_met", message, [], why_not=lambda _: "yardstick")
    sound = _sound(tried, task)
    passing = _should_pass_among(sound, margin)
    passing = passing or _closest([one for one in sound if _outlook(one).margin >= 0])
    within = [one for one in sound if _has_reached(one) and _outlook(one).is_within]
    harmful = max((one for one in tried if _is_only_harmful(one, baseline, task)), key=_merit, default=None)
    if harmful and all(_outlook(one).is_plainly_outside for one in sound):
        # A guarded model may go far to get nowhere.
        within = [baseline]
    finalists = passing or within or _closest(sound)
    best = _best(finalists, baseline)

    def why_not(one: Alternative) -> Fate:
        if _costs_too_much(one, baseline, task):
            return "too_costly"
        if not any(one is other for other in finalists) or best is baseline:
            return "little_room" if _outlook(one).margin >= 0 else "misses"
        return "proxy" if one.performance > best.performance else "performs_worse"

    chosen = partial(Choice, best, curve=best.proposal.curve or max((one.proposal.curve for one in tried), key=len))
    described = _described(best, baseline, task)
    if passing:
        outcome: Outcome = "already_met" if best is baseline else "reweighted" if _is_reweighted(best) else "repaired"
        message = f"Of {count} models, the best that is likely to pass is {described}"
        if harmful and harmful.performance > best.performance:
            message += f" {set_aside(harmful, _values(harmful))}"
        return chosen(outcome, message, why_not=why_not)

    obstacle, why = _obstacle(best, tried, task)
    if harmful and (_outlook(harmful).margin >= 0 or not _outlook(best).is_within):
        obstacle, why = "harm", set_aside(harmful, _values(harmful))
    elif closer := [one for one in tried if one.harm and not one.collapsed and one.gap < best.gap - AS_CLOSE]:
        why += f" {set_aside(closer[0], _values(closer[0]))}"
    opening = f"None of the {count} models is likely to pass{' without harm' * (obstacle == 'harm')}."
    message = f"{opening} {why} The closest is {described}"
    return chosen("not_met" if best is baseline else "closest", message, obstacle=obstacle, why_not=why_not)


def _is_only_harmful(one: Alternative, baseline: Alternative, task: Task) -> bool:
    """It meets the rules, and nothing else speaks against it."""
    return bool(one.harm) and _outlook(one).is_within and not (one.collapsed or _costs_too_much(one, baseline, task))


def _merit(one: Alternative) -> tuple[bool, float]:
    return _outlook(one).margin >= 0, one.performance


def _should_pass_among(models: Sequence[Alternative], margin: float) -> list[Alternative]:
    """So that no proxy is chosen needlessly, weights count if they do as well on these rows as a repair that counts."""
    repairs = [_outlook(one).margin for one in models if should_pass(one, margin) and not _is_reweighted(one)]
    enough = min(repairs, default=margin)
    return [
        one for one in models if should_pass(one, margin) or (_is_reweighted(one) and _outlook(one).margin >= enough)
    ]


def _costs_too_much(one: Alternative, baseline: Alternative, task: Task) -> bool:
    """A model that was not held to `max_loss` in training is held to it here."""
    if one.proposal.aimed is not None:
        return one.proposal.aimed.is_too_costly
    allowed = task.settings.max_loss
    return allowed is not None and baseline.performance - one.performance > allowed


def _is_reweighted(one: Alternative) -> bool:
    return one.proposal.guessing_auc is None


def _closest(models: Sequence[Alternative]) -> list[Alternative]:
    least = min((_outlook(one).shortfall for one in models), default=0.0)
    return [one for one in models if _outlook(one).shortfall <= least + AS_CLOSE]


def _best(models: Sequence[Alternative], baseline: Alternative) -> Alternative:
    if any(one is baseline for one in models):
        return baseline
    return max(models, key=lambda one: one.performance + SAME_COST * _is_reweighted(one))


def _values(one: Alternative) -> str:
    return wording.rule_values(_outlook(one).values)


def _described(one: Alternative, baseline: Alternative, task: Task) -> str:
    if one is baseline:
        return f"the baseline ({_values(one)}), which is kept."
    values = wording.rule_values(_outlook(one).values, _outlook(baseline).values)
    performance = f"{task.fitter.objective.performance_title} from {baseline.performance:.3f} to {one.performance:.3f}"
    described = f"a {'reweighted' if _is_reweighted(one) else 'repaired'} one ({values}, {performance})."
    auc = one.proposal.guessing_auc
    return described if auc is None else f"{described} {wording.proxy_statement(auc)}"


def _obstacle(closest: Alternative, tried: Sequence[Alternative], task: Task) -> tuple[Obstacle, str]:
    assert task.requirements is not None
    audit_rows = task.requirements.audit_rows
    in_the_model = _obstacle_in_the_model(closest, tried, task)
    if too_few := task.too_few_rows:
        also = f" {in_the_model[1]}" if in_the_model else ""
        return "too_few_rows", f"{wording.too_few_rows_sentence(too_few, audit_rows)}{also}"
    if in_the_model:
        return in_the_model
    return "too_few_rows", wording.unproven_sentence(rows_to_pass(closest.compared, audit_rows), audit_rows)


def _obstacle_in_the_model(
    closest: Alternative, tried: Sequence[Alternative], task: Task
) -> tuple[Obstacle, str] | None:
    """None where nothing but more rows is needed."""
    baseline, max_loss = tried[0], task.settings.max_loss
    would_pass = [one for one in tried[1:] if _has_reached(one) or _outlook(one).margin >= 0]
    if costly := [one for one in would_pass if _is_too_costly(one) and not one.collapsed]:
        loss = baseline.performance - max(one.performance for one in costly)
        title = task.fitter.objective.performance_title
        return (
            "too_costly",
            f"A pass is too costly: it takes about {loss:.3f} of {title}, and max_loss is {max_loss:g}.",
        )

    stopped_by = {one.proposal.aimed.stopped_by for one in tried if one.proposal.aimed}
    no_signal = "Without the attribute, the rules are met only by deciding nearly at random."
    if any(one.collapsed for one in would_pass):
        return "no_signal", no_signal
    if max_loss is not None and "max_loss" in stopped_by:
        return "too_costly", wording.stopped_sentence(max_loss)
    if "skill" in stopped_by:
        return "no_signal", no_signal
    found = _outlook(closest)
    if found.is_within or (any(map(_has_reached, tried)) and not found.is_plainly_outside):
        return None
    unsteered = [one.written for one in closest.compared if one.metric not in STEERABLE]
    return "no_signal", wording.out_of_reach_sentence(unsteered)
