"""Choosing among the alternatives, for a fairness weight or for a tolerance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.core.errors import listing
from evenhand.tabular.alternatives import Alternative, Bench
from evenhand.tabular.objectives import Judge, Objective
from evenhand.tabular.settings import ReweighSettings

FRONTIER_WEIGHTS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0, 2.0)
# For a tolerance, the training gap is aimed this many standard errors under it.
AIMS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# A spread must shrink by this share, and any other gap by this amount, to count as helped.
LEAST_SHARE, LEAST_AMOUNT = 0.1, 0.002
# A change of this much in the share selected is a change of policy, which the user must hear of.
LARGE_SHIFT = 0.1


@dataclass(frozen=True)
class Choice:
    """`outcome` is reweighted, already_met, not_met, no_help or collapsed. All but the first keep the baseline."""

    chosen: Alternative
    outcome: str
    message: str
    curve: list[dict[str, Any]]
    warning: str | None = None


def frontier_weights(objective: Objective) -> list[float]:
    return [round(objective.weight_scale * weight, 6) for weight in FRONTIER_WEIGHTS]


def most_episodes(settings: ReweighSettings, is_linear: bool) -> int:
    if settings.tolerance is not None:
        return len(AIMS) * settings.episodes
    return settings.episodes + (0 if is_linear else settings.refit_episodes)


def search(bench: Bench) -> Choice:
    settings = bench.trainer.settings
    if settings.tolerance is None:
        choice = _for_weight(bench, settings.fairness_weight)
    else:
        choice = _for_tolerance(bench, settings.tolerance, settings.margin)
    if warning := _shift_in_selection(bench, choice.chosen):
        choice = replace(choice, message=f"{choice.message} {warning}", warning=warning)
    if small := [name for name, counts in zip(bench.rows.slice_names, bench.counted, strict=True) if not counts]:
        return replace(choice, message=f"{choice.message} Too small to count in that gap: {listing(small)}.")
    return choice


def _shift_in_selection(bench: Bench, chosen: Alternative) -> str | None:
    """A reward for accuracy pulls against a threshold far from 0.5, by shifting the scores."""
    before, after = bench.selected(bench.baseline), bench.selected(chosen)
    if abs(after - before) < LARGE_SHIFT:
        return None
    return (
        f"The reweighted model selects {after:.0%} of the rows, where the baseline selects {before:.0%}. "
        "To hold that share, decide by an approval rate and not by a threshold."
    )


def _for_weight(bench: Bench, fairness_weight: float) -> Choice:
    baseline, learned = bench.baseline, bench.try_weight(fairness_weight, refine=True)
    # Steadied like the reward, so that one tiny slice can't veto a real gain.
    before, after = Judge(bench.objective, bench.rows, as_reward=True)(np.array([baseline.logits, learned.logits]))
    loss, closed = before[0] - after[0], before[1] - after[1]
    least = LEAST_SHARE * before[1] if bench.objective.is_a_spread else LEAST_AMOUNT
    change = _change(bench, learned)
    if learned.collapsed:
        message = "Reweighting closed the gap only by treating nearly everyone alike, so the baseline is kept."
        return Choice(baseline, "collapsed", f"{message} It gave {change}.", learned.curve)
    if closed <= least or fairness_weight * closed <= loss:
        message = (
            f"Reweighting does not help enough at a fairness weight of {fairness_weight:g}, so the baseline is kept. "
            f"It gave {change}. With the noise of small slices discounted, the gap went from {before[1]:.3g} "
            f"to {after[1]:.3g}."
        )
        return Choice(baseline, "no_help", message, learned.curve)
    return Choice(learned, "reweighted", f"Reweighting gave {change}.", learned.curve)


def _for_tolerance(bench: Bench, tolerance: float, margin: float) -> Choice:
    def bound(one: Alternative) -> float:
        return np.inf if one.collapsed else one.gap + margin * (one.gap_error or 0.0)

    baseline, goal = (bench.baseline, f"the tolerance of {tolerance:g}, with a margin of {margin:g} standard error")
    bench.add_errors(bench.tried)
    if bound(baseline) <= tolerance:
        return Choice(baseline, "already_met", f"The baseline already meets {goal}, and is kept.", [])
    targets = {float(f"{max(tolerance - aim * (baseline.gap_error or 0.0), 0):.3g}") for aim in AIMS}
    bench.add_errors([bench.try_target(target) for target in sorted(targets, reverse=True)])
    if meeting := [one for one in bench.tried if bound(one) <= tolerance]:
        best = max(meeting, key=lambda one: one.performance)
        message = f"Of {len(bench.tried)} models, the best that meets {goal}, gave {_change(bench, best)}."
        return Choice(best, "reweighted", message, best.curve)
    closest = min(bench.tried, key=bound)
    message = f"None of {len(bench.tried)} models meets {goal}, so the baseline is kept."
    if not closest.collapsed:
        message += f" The closest gave {_change(bench, closest)}; its standard error is {closest.gap_error:.2g}."
    if bench.trainer.settings.max_loss is not None:
        message += " With max_loss set to null, the search may give up more performance."
    return Choice(baseline, "not_met", message, closest.curve)


def _change(bench: Bench, after: Alternative) -> str:
    before, objective = bench.baseline, bench.objective
    performance = "accuracy" if objective.is_about_decisions else "AUC"
    return (
        f"{objective.name} {objective.spread if objective.is_a_spread else 'shortfall'} {after.gap:.3g} against "
        f"the baseline's {before.gap:.3g}, and {performance} {after.performance:.3f} against {before.performance:.3f}"
    )
