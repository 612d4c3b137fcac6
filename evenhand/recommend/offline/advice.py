"""What to do with the policy: deploy it, keep the logged one, or run an experiment.

Deploying takes a gain whose whole interval is above 0, a pass on any requirements, and a log that can bear the claim.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from evenhand.core.results import Verdict
from evenhand.fairness.judging.checks import rounded_up
from evenhand.fairness.results import Interval
from evenhand.recommend.dataset import OfferData, logged_list_size, misfit, reward_range
from evenhand.recommend.offline.fitting import NOTHING_LEARNED
from evenhand.recommend.offline.value import POOR_SAMPLE_SIZE, Valuer
from evenhand.recommend.results import Action, Advice, Experiment, Reason
from evenhand.recommend.settings import RecommendParams

POWER = 0.8
SMALLEST_EXPERIMENT = 200


@dataclass(frozen=True)
class Case:
    """A policy's `chances` on the test rows, which the `valuer` holds, and the `constant` policy's.

    Attributes:
        dataset: The whole of it.
        verdict: The audit's, and `rows_needed` the test rows that would settle one that is undecided, or 0
            if no number is known to.
        pull: How strongly the policy was kept to the logged one.
        is_worse_than_ppo: Whether feedback made it worse on both value and parity.
    """

    dataset: OfferData
    valuer: Valuer
    chances: np.ndarray
    constant: np.ndarray
    verdict: Verdict | None = None
    rows_needed: int = 0
    pull: float = 0.0
    is_worse_than_ppo: bool = False


def advise(case: Case, params: RecommendParams) -> Advice:
    valuer = case.valuer
    gain = valuer.gain(case.chances, None if valuer.is_log else case.constant)

    def advice(action: Action, reason: Reason) -> Advice:
        assumes = valuer.is_log and _lacks_propensities(case.dataset)
        return Advice(action=action, reason=reason, gain=gain, assumes_estimated_propensities=assumes)

    if reason := _why_keep(case, gain):
        return advice("keep", reason)
    if (doubt := next(_doubts(case, gain, params), None)) is None:
        return advice("deploy", "better")
    if doubt == "parity_undecided" and not case.rows_needed:
        return advice("keep", "parity_in_doubt")
    for_the_gain = _people_to_show(case, gain["value"], params.audit.alpha)
    people = rounded_up(max(for_the_gain, case.rows_needed, SMALLEST_EXPERIMENT))
    if people <= params.advice.largest_experiment:
        found = advice("experiment", doubt)
    else:
        found = advice("keep", "parity_too_close" if case.rows_needed > for_the_gain else "too_small")
    return {**found, "experiment": Experiment(people=people, detects=gain["value"], power=POWER)}


def _why_keep(case: Case, gain: Interval) -> Reason | None:
    if case.verdict == "fail":
        return "parity_fails"
    if case.is_worse_than_ppo:
        return "worse_than_ppo"
    if gain["high"] < 0:
        return "worse"
    if case.pull == NOTHING_LEARNED and gain["low"] <= 0:
        return "nothing_learned"
    return "no_gain" if gain["value"] <= 0 else None


def _lacks_propensities(dataset: OfferData) -> bool:
    outcomes = dataset.outcomes
    return "propensity" not in outcomes or bool(outcomes["propensity"][dataset.mask("test")].isna().any())


def _doubts(case: Case, gain: Interval, params: RecommendParams) -> Iterator[Reason]:
    """First those that more rows would not remove."""
    dataset, valuer = case.dataset, case.valuer
    if not valuer.is_log:
        yield "choices"
    if ("propensity" in dataset.outcomes and misfit(dataset.outcomes).are_too_small) or valuer.is_overweighted(
        case.chances
    ):
        yield "wrong_propensities"
    if _lacks_propensities(dataset) and not params.advice.trust_estimated_propensities:
        yield "estimated_propensities"
    if params.list_size != logged_list_size(dataset):
        yield "other_list_size"
    if dataset.about.get("is_drawn_by_date"):
        yield "drawn_by_date"
    if dataset.copies:
        yield "copies"
    if gain["low"] <= 0:
        yield "unsure"
    if valuer.effective_sample_size(case.chances) < POOR_SAMPLE_SIZE:
        yield "few_matches"
    if case.verdict == "undecided":
        yield "parity_undecided"


def _people_to_show(case: Case, gain: float, alpha: float) -> float:
    """For a two-sided test of two means. A person counts as one offer, so more offers each only add power."""
    lowest, highest = reward_range(case.dataset)
    if case.valuer.is_log:
        reward = case.dataset.outcomes["reward"]
        mean, variance = reward.mean(), reward.var()
    else:
        mean = np.clip(case.valuer.value(case.constant)["value"], 0.001, 0.999)
        variance = mean * (1 - mean)
    # Rare rewards vary more as they get commoner.
    growth = (mean + gain - lowest) * (highest - mean - gain) / ((mean - lowest) * (highest - mean))
    z = special.ndtri(1 - alpha / 2) + special.ndtri(POWER)
    each_arm = z**2 * variance * (1 + max(growth, 1)) / gain**2
    return float(2 * each_arm)
