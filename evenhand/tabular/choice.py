"""Choosing among the models that a search tried, for a fairness weight or for a tolerance, and saying why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from evenhand.core.errors import listing
from evenhand.messages import fixes
from evenhand.tabular.alternatives import Validation
from evenhand.tabular.mitigation import Alternative, distinct
from evenhand.tabular.objectives import Objective
from evenhand.tabular.results import Episode, Fate, Obstacle, Outcome
from evenhand.tabular.settings import REQUIREMENTS
from evenhand.tabular.trade_off import TradeOff

# A spread must shrink by this share, and any other gap by this amount, to count as helped.
LEAST_SHARE, LEAST_AMOUNT = 0.1, 0.002
# A change of this much in the share selected is a change of policy, which the user must hear of.
LARGE_SHIFT = 0.1


@dataclass(frozen=True)
class Choice:
    """`curve` is that of the chosen model or, if the baseline is kept, of the one that came closest.

    `why_not` says why another model lost, if it is sound.
    """

    chosen: Alternative
    outcome: Outcome
    message: str
    curve: Sequence[Episode]
    warning: str | None = None
    obstacle: Obstacle | None = None
    why_not: Callable[[Alternative], Fate] = lambda _: "misses"

    def fate_of(self, one: Alternative) -> Fate:
        if one is self.chosen:
            return "chosen"
        return cast(Fate, one.harm.kind) if one.harm else "collapsed" if one.collapsed else self.why_not(one)


def set_aside(one: Alternative, figures: str) -> str:
    return fixes.harmful_alternative(f"A model with {figures}", str(one.harm), fixes.ALLOWING_HARM_IN_A_SEARCH)


class Tolerance(NamedTuple):
    """The widest gap allowed, which a model must stay under by `margin` standard errors."""

    gap: float
    margin: float

    def bound_on(self, alternative: Alternative) -> float:
        return np.inf if alternative.collapsed else alternative.gap + self.margin * (alternative.gap_error or 0.0)

    def is_met_by(self, alternative: Alternative) -> bool:
        return self.bound_on(alternative) <= self.gap


def choose_for_weight(
    baseline: Alternative, proposed: Sequence[Alternative], fairness_weight: float, validation: Validation
) -> Choice:
    """The model with the highest reward, if it closes enough of the gap to be worth what it costs."""
    objective = validation.objective
    # Steadied like the reward, so that one tiny slice can't veto a real gain.
    steadied = TradeOff(objective, validation.rows, as_reward=True)
    performance, gap = steadied(np.array([one.logits for one in (baseline, *proposed)])).T
    loss = performance[0] - performance[1:]
    closed = gap[0] - gap[1:]
    gain = fairness_weight * closed - loss
    least = LEAST_SHARE * gap[0] if objective.is_a_spread else LEAST_AMOUNT
    helps = (closed > least) & (gain > 0)

    def merit(index: int) -> tuple[bool, bool, bool, float]:
        return not proposed[index].collapsed, helps[index], not proposed[index].harm, gain[index]

    def why_not(one: Alternative) -> Fate:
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
        return kept("not_met", f"The baseline is kept. {set_aside(best, change)}", obstacle="harm")
    return Choice(best, "reweighted", f"{method} gave {change}.", best.proposal.curve, why_not=why_not)


def choose_for_tolerance(
    tried: Sequence[Alternative], tolerance: Tolerance, max_loss: float | None, objective: Objective
) -> Choice:
    """The best-performing model that meets it. `tried` starts with the baseline."""
    baseline = tried[0]
    goal = f"the tolerance of {tolerance.gap:g}, with a margin of {tolerance.margin:g} standard error"
    count = len(distinct(tried))

    def why_not(one: Alternative) -> Fate:
        return "performs_worse" if tolerance.is_met_by(one) else "little_room" if one.gap <= tolerance.gap else "misses"

    if tolerance.is_met_by(baseline):
        return Choice(baseline, "already_met", f"The baseline already meets {goal}, and is kept.", [], why_not=why_not)
    meeting = sorted(filter(tolerance.is_met_by, tried), key=lambda one: -one.performance)
    if best := next((one for one in meeting if not one.harm), None):
        message = f"Of {count} models, the best that meets {goal}, gave {_change(baseline, best, objective)}."
        if best.proposal.weights is None:
            message += f" It came from {best.method}."
        return Choice(best, "reweighted", message, best.proposal.curve, why_not=why_not)
    if meeting:
        harmful = meeting[0]
        message = f"None of the {count} models meets {goal}, without harm, so the baseline is kept."
        message += f" {set_aside(harmful, _change(baseline, harmful, objective))}"
        return Choice(baseline, "not_met", message, harmful.proposal.curve, obstacle="harm", why_not=why_not)

    closest = min(tried, key=tolerance.bound_on)
    message = f"None of the {count} models meets {goal}, so the baseline is kept."
    if not closest.collapsed:
        change = _change(baseline, closest, objective)
        message += f" The closest gave {change}; its standard error is {closest.gap_error:.2g}."
    if max_loss is not None:
        message += " With max_loss set to null, the search may give up more performance."
    return Choice(baseline, "not_met", message, closest.proposal.curve, why_not=why_not)


def with_caveats(choice: Choice, baseline: Alternative, validation: Validation) -> Choice:
    sentences, warning = [choice.message], None
    is_reweighted = choice.chosen.proposal.weights is not None
    usual, proposed = baseline.proposal.rule.threshold, choice.chosen.proposal.rule.threshold
    if not is_reweighted and proposed != usual and validation.objective.quota is None:
        sentences.append(f"It decides at a threshold of {proposed:.3g}, in place of {usual:.3g}.")
    before, after = baseline.selected_share, choice.chosen.selected_share
    if abs(after - before) >= LARGE_SHIFT:
        model = "reweighted" if is_reweighted else "chosen"
        warning = (
            f"The {model} model selects {after:.0%} of the rows, where the baseline selects {before:.0%}. "
            "To hold that share, decide by an approval rate and not by a threshold."
        )
        sentences.append(warning)
    small = [name for name, counts in zip(validation.rows.slice_names, validation.counted, strict=True) if not counts]
    if small and validation.objective.gap != REQUIREMENTS:
        sentences.append(f"Too small to count in that gap: {listing(small)}.")
    return replace(choice, message=" ".join(sentences), warning=warning)


def _change(before: Alternative, after: Alternative, objective: Objective) -> str:
    performance = objective.performance_title
    gap = f"{objective.name.replace('_', ' ')} {objective.spread if objective.is_a_spread else 'shortfall'}"
    return (
        f"{gap} {after.gap:.3g} against the baseline's {before.gap:.3g}, "
        f"and {performance} {after.performance:.3f} against {before.performance:.3f}"
    )
