"""Selecting one of the models that a search tried, and saying why: for a weight, a tolerance or the requirements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from evenhand.core.errors import listing
from evenhand.fairness.forecast import Outlook, rows_to_pass
from evenhand.messages.models import ALLOWING_HARM_IN_A_SEARCH, harmful_alternative
from evenhand.mitigate.problem import Candidate, Objective, Problem, distinct
from evenhand.mitigate.requirements import (
    out_of_reach_sentence,
    rule_values,
    stopped_sentence,
    too_few_rows_sentence,
    unproven_sentence,
)
from evenhand.mitigate.results import Episode, Fate, Obstacle, Outcome
from evenhand.mitigate.settings import REQUIREMENTS
from evenhand.mitigate.validation import Validation

# A spread must shrink by this share, and any other gap by this amount, to count as helped.
LEAST_SHARE, LEAST_AMOUNT = 0.1, 0.002
# A model that is a proxy for the groups is chosen over another only if it performs better by more than this.
SAME_COST = 0.005
# Shortfalls that differ by less than this are as close as each other.
AS_CLOSE = 0.02


@dataclass(frozen=True)
class Choice:
    """`curve` is that of the chosen model or, if the baseline is kept, of the one that came closest.

    `why_not` says why another model lost, if it is sound.
    """

    chosen: Candidate
    outcome: Outcome
    message: str
    curve: Sequence[Episode]
    warning: str | None = None
    obstacle: Obstacle | None = None
    why_not: Callable[[Candidate], Fate] = lambda _: "misses"

    def fate_of(self, one: Candidate) -> Fate:
        if one is self.chosen:
            return "chosen"
        return cast(Fate, one.harm.kind) if one.harm else "collapsed" if one.collapsed else self.why_not(one)


class Tolerance(NamedTuple):
    """The widest gap allowed, which a model must stay under by `margin` standard errors."""

    gap: float
    margin: float

    def bound_on(self, candidate: Candidate) -> float:
        return np.inf if candidate.collapsed else candidate.gap + self.margin * (candidate.gap_error or 0.0)

    def is_met_by(self, candidate: Candidate) -> bool:
        return self.bound_on(candidate) <= self.gap


def choose_for_requirements(tried: Sequence[Candidate], problem: Problem) -> Choice:
    """`tried` starts with the baseline."""
    baseline, margin, count = tried[0], problem.settings.margin, len(distinct(tried))
    if should_pass(baseline, margin):
        message = f"The baseline is likely to pass ({_values(baseline)}), and is kept."
        return Choice(baseline, "already_met", message, [], why_not=lambda _: "yardstick")
    sound = _sound(tried, problem)
    passing = _should_pass_among(sound, margin)
    passing = passing or _closest([one for one in sound if _outlook(one).margin >= 0])
    within = [one for one in sound if _has_reached(one) and _outlook(one).is_within]
    harmful = max((one for one in tried if _is_only_harmful(one, baseline, problem)), key=_merit, default=None)
    if harmful and all(_outlook(one).is_plainly_outside for one in sound):
        # A guarded model may go far to get nowhere.
        within = [baseline]
    finalists = passing or within or _closest(sound)
    best = _best(finalists, baseline)

    def why_not(one: Candidate) -> Fate:
        if _costs_too_much(one, baseline, problem):
            return "too_costly"
        if not any(one is other for other in finalists) or best is baseline:
            return "little_room" if _outlook(one).margin >= 0 else "misses"
        return "proxy" if one.performance > best.performance else "performs_worse"

    chosen = partial(Choice, best, curve=best.proposal.curve or max((one.proposal.curve for one in tried), key=len))
    described = _described(best, baseline, problem)
    if passing:
        outcome: Outcome = "already_met" if best is baseline else best.proposal.kind
        message = f"Of {count} models, the best that is likely to pass is {described}"
        if harmful and harmful.performance > best.performance:
            message += f" {_set_aside(harmful, _values(harmful))}"
        return chosen(outcome, message, why_not=why_not)

    obstacle, why = _obstacle(best, tried, problem)
    if harmful and (_outlook(harmful).margin >= 0 or not _outlook(best).is_within):
        obstacle, why = "harm", _set_aside(harmful, _values(harmful))
    elif closer := [one for one in tried if one.harm and not one.collapsed and one.gap < best.gap - AS_CLOSE]:
        why += f" {_set_aside(closer[0], _values(closer[0]))}"
    opening = f"None of the {count} models is likely to pass{' without harm' * (obstacle == 'harm')}."
    message = f"{opening} {why} The closest is {described}"
    return chosen("not_met" if best is baseline else "closest", message, obstacle=obstacle, why_not=why_not)


def choose_for_tolerance(
    tried: Sequence[Candidate], tolerance: Tolerance, max_loss: float | None, objective: Objective
) -> Choice:
    """The best-performing model that meets it. `tried` starts with the baseline."""
    baseline = tried[0]
    goal = f"the tolerance of {tolerance.gap:g}, with a margin of {tolerance.margin:g} standard error"
    count = len(distinct(tried))

    def why_not(one: Candidate) -> Fate:
        return "performs_worse" if tolerance.is_met_by(one) else "little_room" if one.gap <= tolerance.gap else "misses"

    if tolerance.is_met_by(baseline):
        return Choice(baseline, "already_met", f"The baseline already meets {goal}, and is kept.", [], why_not=why_not)
    meeting = sorted(filter(tolerance.is_met_by, tried), key=lambda one: -one.performance)
    if best := next((one for one in meeting if not one.harm), None):
        message = f"Of {count} models, the best that meets {goal}, gave {_change(baseline, best, objective)}."
        if best.proposal.weights is None:
            message += f" It came from {best.method}."
        return Choice(best, best.proposal.kind, message, best.proposal.curve, why_not=why_not)
    if meeting:
        harmful = meeting[0]
        message = f"None of the {count} models meets {goal}, without harm, so the baseline is kept."
        message += f" {_set_aside(harmful, _change(baseline, harmful, objective))}"
        return Choice(baseline, "not_met", message, harmful.proposal.curve, obstacle="harm", why_not=why_not)

    closest = min(tried, key=tolerance.bound_on)
    message = f"None of the {count} models meets {goal}, so the baseline is kept."
    if not closest.collapsed:
        change = _change(baseline, closest, objective)
        message += f" The closest gave {change}; its standard error is {closest.gap_error:.2g}."
    if max_loss is not None:
        message += " With max_loss set to null, the search may give up more performance."
    return Choice(baseline, "not_met", message, closest.proposal.curve, why_not=why_not)


def choose_for_weight(
    baseline: Candidate, proposed: Sequence[Candidate], fairness_weight: float, validation: Validation
) -> Choice:
    """The model with the highest reward, if it closes enough of the gap to be worth what it costs."""
    objective = validation.objective
    # Steadied like the reward, so that one tiny slice can't veto a real gain.
    steadied = objective.trade_off(validation.rows, as_reward=True)
    performance, gap = steadied(np.array([one.scores for one in (baseline, *proposed)])).T
    loss = performance[0] - performance[1:]
    closed = gap[0] - gap[1:]
    gain = fairness_weight * closed - loss
    least = LEAST_SHARE * gap[0] if objective.is_a_spread else LEAST_AMOUNT
    helps = (closed > least) & (gain > 0)

    def merit(index: int) -> tuple[bool, bool, bool, float]:
        return not proposed[index].collapsed, helps[index], not proposed[index].harm, gain[index]

    def why_not(one: Candidate) -> Fate:
        return "worse_trade" if any(one is other for other in (baseline, *proposed)) else "yardstick"

    index = max(range(len(proposed)), key=merit)
    best = proposed[index]
    method = "Reweighting" if best.proposal.weights is not None else best.method.capitalize()
    change = _change(baseline, best, objective)
    kept = partial(Choice, baseline, curve=best.proposal.curve, why_not=why_not)
    if best.collapsed:
        message = f"{method} closed the gap only by treating nearly everyone alike, so the baseline is kept."
        return kept("collapsed", f"{message} It gave {change}.")
    if not helps[index]:
        message = (
            f"{method} does not help enough at a fairness weight of {fairness_weight:g}, so the baseline is kept. "
            f"It gave {change}. With the noise of small slices discounted, the gap went from {gap[0]:.3g} "
            f"to {gap[1 + index]:.3g}."
        )
        return kept("no_help", message)
    if best.harm:
        return kept("not_met", f"The baseline is kept. {_set_aside(best, change)}", obstacle="harm")
    return Choice(best, best.proposal.kind, f"{method} gave {change}.", best.proposal.curve, why_not=why_not)


def with_caveats(choice: Choice, baseline: Candidate, validation: Validation) -> Choice:
    caveats = validation.objective.caveats(choice.chosen, baseline)
    sentences = [choice.message, *filter(None, caveats)]
    small = [name for name, counts in zip(validation.rows.slice_names, validation.counted, strict=True) if not counts]
    if small and validation.objective.name != REQUIREMENTS:
        sentences.append(f"Too small to count in that gap: {listing(small)}.")
    return replace(choice, message=" ".join(sentences), warning=caveats.warning)


def should_pass(one: Candidate, margin: float) -> bool:
    """The validation rows pass it, and the margin is there too, on them or on the training rows."""
    found = _outlook(one).margin
    return found >= margin or (found >= 0 and _has_reached(one))


def has_a_pass(tried: Sequence[Candidate], problem: Problem) -> bool:
    return bool(_should_pass_among(_sound(tried, problem), problem.settings.margin))


def _set_aside(one: Candidate, figures: str) -> str:
    return harmful_alternative(f"A model with {figures}", str(one.harm), ALLOWING_HARM_IN_A_SEARCH)


def _change(before: Candidate, after: Candidate, objective: Objective) -> str:
    return (
        f"{objective.gap_title} {after.gap:.3g} against the baseline's {before.gap:.3g}, "
        f"and {objective.performance_title} {after.performance:.3f} against {before.performance:.3f}"
    )


def _outlook(one: Candidate) -> Outlook:
    assert one.outlook is not None
    return one.outlook


def _has_reached(one: Candidate) -> bool:
    return one.proposal.aimed is not None and one.proposal.aimed.is_reached


def _is_too_costly(one: Candidate) -> bool:
    return one.proposal.aimed is not None and one.proposal.aimed.is_too_costly


def _sound(tried: Sequence[Candidate], problem: Problem) -> list[Candidate]:
    return [one for one in tried if not (one.collapsed or one.harm or _costs_too_much(one, tried[0], problem))]


def _is_only_harmful(one: Candidate, baseline: Candidate, problem: Problem) -> bool:
    """It meets the rules, and nothing else speaks against it."""
    return bool(one.harm) and _outlook(one).is_within and not (one.collapsed or _costs_too_much(one, baseline, problem))


def _merit(one: Candidate) -> tuple[bool, float]:
    return _outlook(one).margin >= 0, one.performance


def _should_pass_among(models: Sequence[Candidate], margin: float) -> list[Candidate]:
    """So that no proxy is chosen needlessly, another model counts if it has as much room as a proxy that counts."""
    proxies = [_outlook(one).margin for one in models if should_pass(one, margin) and _is_proxy(one)]
    enough = min(proxies, default=margin)
    return [
        one for one in models if should_pass(one, margin) or (not _is_proxy(one) and _outlook(one).margin >= enough)
    ]


def _costs_too_much(one: Candidate, baseline: Candidate, problem: Problem) -> bool:
    """A model that was not held to `max_loss` in training is held to it here."""
    if one.proposal.aimed is not None:
        return one.proposal.aimed.is_too_costly
    allowed = problem.settings.max_loss
    return allowed is not None and baseline.performance - one.performance > allowed


def _is_proxy(one: Candidate) -> bool:
    return one.proposal.proxy is not None


def _closest(models: Sequence[Candidate]) -> list[Candidate]:
    least = min((_outlook(one).shortfall for one in models), default=0.0)
    return [one for one in models if _outlook(one).shortfall <= least + AS_CLOSE]


def _best(models: Sequence[Candidate], baseline: Candidate) -> Candidate:
    if any(one is baseline for one in models):
        return baseline
    return max(models, key=lambda one: one.performance + SAME_COST * (not _is_proxy(one)))


def _values(one: Candidate) -> str:
    return rule_values(_outlook(one).values)


def _described(one: Candidate, baseline: Candidate, problem: Problem) -> str:
    if one is baseline:
        return f"the baseline ({_values(one)}), which is kept."
    values = rule_values(_outlook(one).values, _outlook(baseline).values)
    performance = f"{problem.objective.performance_title} from {baseline.performance:.3f} to {one.performance:.3f}"
    described = f"a {one.proposal.kind} one ({values}, {performance})."
    return f"{described} {one.proposal.proxy}" if _is_proxy(one) else described


def _obstacle(closest: Candidate, tried: Sequence[Candidate], problem: Problem) -> tuple[Obstacle, str]:
    assert problem.requirements is not None
    audit_rows = problem.requirements.audit_rows
    in_the_model = _obstacle_in_the_model(closest, tried, problem)
    if too_few := problem.too_few_rows:
        also = f" {in_the_model[1]}" if in_the_model else ""
        return "too_few_rows", f"{too_few_rows_sentence(too_few, audit_rows)}{also}"
    if in_the_model:
        return in_the_model
    return "too_few_rows", unproven_sentence(rows_to_pass(closest.compared, audit_rows), audit_rows)


def _obstacle_in_the_model(
    closest: Candidate, tried: Sequence[Candidate], problem: Problem
) -> tuple[Obstacle, str] | None:
    """None where nothing but more rows is needed."""
    baseline, max_loss = tried[0], problem.settings.max_loss
    would_pass = [one for one in tried[1:] if _has_reached(one) or _outlook(one).margin >= 0]
    if costly := [one for one in would_pass if _is_too_costly(one) and not one.collapsed]:
        loss = baseline.performance - max(one.performance for one in costly)
        title = problem.objective.performance_title
        return (
            "too_costly",
            f"A pass is too costly: it takes about {loss:.3f} of {title}, and max_loss is {max_loss:g}.",
        )

    stopped_by = {one.proposal.aimed.stopped_by for one in tried if one.proposal.aimed}
    no_signal = "Without the attribute, the rules are met only by deciding nearly at random."
    if any(one.collapsed for one in would_pass):
        return "no_signal", no_signal
    if max_loss is not None and "max_loss" in stopped_by:
        return "too_costly", stopped_sentence(max_loss)
    if "skill" in stopped_by:
        return "no_signal", no_signal
    found = _outlook(closest)
    if found.is_within or (any(map(_has_reached, tried)) and not found.is_plainly_outside):
        return None
    unsteered = [one.written for one in closest.compared if one.metric not in problem.objective.steerable]
    return "no_signal", out_of_reach_sentence(unsteered)
