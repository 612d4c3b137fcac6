"""Choosing among the alternatives, for a fairness weight or for a tolerance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.tabular.alternatives import Alternative, Bench
from evenhand.tabular.objectives import Judge, Objective
from evenhand.tabular.settings import ReweighSettings

FRONTIER_WEIGHTS = (0.03, 0.07, 0.12, 0.2, 0.3, 0.5, 1.0, 2.0)
# A standard deviation is about a third of a range, and a variance far less.
WEIGHT_SCALE = {"range": 1, "std": 3, "var": 100}
BISECTIONS = 2
# A spread must shrink by this share, and any other gap by this amount, to count as helped.
LEAST_SHARE, LEAST_AMOUNT = 0.1, 0.002


@dataclass(frozen=True)
class Choice:
    """`outcome` is reweighted, already_met, not_met, no_help or collapsed. All but the first keep the baseline."""

    chosen: Alternative
    outcome: str
    message: str
    curve: list[dict[str, Any]]


def frontier_weights(objective: Objective) -> list[float]:
    scale = WEIGHT_SCALE[objective.spread] if objective.is_a_spread else 4
    return [round(scale * weight, 6) for weight in FRONTIER_WEIGHTS]


def most_episodes(settings: ReweighSettings, is_linear: bool) -> int:
    if settings.tolerance is not None:
        return (len(FRONTIER_WEIGHTS) + BISECTIONS) * settings.episodes
    return settings.episodes + (0 if is_linear else settings.refit_episodes)


def search(bench: Bench) -> Choice:
    settings = bench.trainer.settings
    if settings.tolerance is None:
        return _for_weight(bench, settings.fairness_weight)
    return _for_tolerance(bench, settings.tolerance, settings.margin)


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
        message = f"Reweighting does not help enough at a fairness weight of {fairness_weight:g}"
        return Choice(baseline, "no_help", f"{message}, so the baseline is kept. It gave {change}.", learned.curve)
    return Choice(learned, "reweighted", f"Reweighting gave {change}.", learned.curve)


def _for_tolerance(bench: Bench, tolerance: float, margin: float) -> Choice:
    def bound(one: Alternative) -> float:
        return np.inf if one.collapsed else one.gap + margin * (one.gap_error or 0.0)

    baseline, goal = (bench.baseline, f"the tolerance of {tolerance:g}, with a margin of {margin:g} standard error")
    bench.add_errors(bench.tried)
    if bound(baseline) <= tolerance:
        return Choice(baseline, "already_met", f"The baseline already meets {goal}, and is kept.", [])
    frontier = [bench.try_weight(weight) for weight in frontier_weights(bench.objective)]
    bench.add_errors(frontier)
    if enough := [one.fairness_weight or 0.0 for one in frontier if bound(one) <= tolerance]:
        high = min(enough)
        low = max((weight for weight in frontier_weights(bench.objective) if weight < high), default=0.0)
        for _ in range(BISECTIONS):
            between = bench.try_weight(middle := round((low + high) / 2, 6))
            bench.add_errors([between])
            low, high = (low, middle) if bound(between) <= tolerance else (middle, high)
    if meeting := [one for one in bench.tried if bound(one) <= tolerance]:
        best = max(meeting, key=lambda one: one.performance)
        message = f"Of {len(bench.tried)} models, the best that meets {goal}, gave {_change(bench, best)}."
        return Choice(best, "reweighted", message, best.curve)
    closest = min(bench.tried, key=bound)
    message = f"None of {len(bench.tried)} models meets {goal}, so the baseline is kept."
    if not closest.collapsed:
        message += f" The closest gave {_change(bench, closest)}; its standard error is {closest.gap_error:.3f}."
    return Choice(baseline, "not_met", message, closest.curve)


def _change(bench: Bench, after: Alternative) -> str:
    before, objective = bench.baseline, bench.objective
    performance = "accuracy" if objective.is_about_decisions else "AUC"
    return (
        f"a {objective.name} {objective.spread if objective.is_a_spread else 'shortfall'} of {after.gap:.3g} against "
        f"the baseline's {before.gap:.3g}, and {performance} {after.performance:.3f} against {before.performance:.3f}"
    )
