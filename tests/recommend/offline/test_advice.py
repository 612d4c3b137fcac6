"""The advice and the intervals behind it, on simulated logs whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import NormalIndPower
from statsmodels.stats.proportion import proportion_effectsize

from benchmarks.logs import simulated_log
from benchmarks.safe_recommender import advice_trials, trained
from evenhand.data.copies import Copies
from evenhand.recommend.offers import favourites
from evenhand.recommend.offline.advice import Case, advise
from evenhand.recommend.offline.fitting import NOTHING_LEARNED, fit_estimates
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.settings import AdviceSettings, RecommendParams, RewardModelSettings

pytestmark = pytest.mark.slow

PARAMS = RecommendParams(dataset="")


def estimated(log):
    return fit_estimates(log.dataset, RewardModelSettings(), 0)[0]


def held_out(log):
    return np.flatnonzero(log.dataset.mask("test"))


@pytest.mark.parametrize("kind", ["no difference", "good logger", "holes"])
@pytest.mark.parametrize(("rows", "rate"), [(100, 0.5), (2_000, 0.005), (1_000, 0.05)])
def test_a_policy_that_gains_nothing_is_seldom_deployed_and_intervals_cover(kind, rows, rate):
    log = simulated_log(kind, 3_000, 100 * rows, rate, seed=0)
    estimates = replace(estimated(log), pull=0.0)
    chances = np.eye(10)[(np.digitize(log.dataset.features.x1, [-1, 0, 1]))[held_out(log)]]
    found = advice_trials(log, estimates, chances, 100)
    assert not found["gains"].any()
    assert (found["action"] == "deploy").mean() <= 0.05
    assert found[["covers value", "covers gain"]].mean().min() >= 0.93


def test_a_hole_that_the_features_dont_show_is_not_taken_on_the_models_word():
    log = simulated_log("holes", 20_000, 20_000, 0.3, seed=0)
    rows, estimates = held_out(log), estimated(log)
    chances = favourites(estimates.rewards[rows])
    valuer = Valuer(log.dataset.take(rows), estimates.take(rows))
    gain = valuer.gain(chances)
    # Half of its offers were never made, and they are bad ones, so the doubly robust estimate is far too high.
    assert gain["low"] <= log.gain(chances, rows) < 0 < gain["value"] - 0.05


def test_with_no_click_among_the_matching_rows_the_value_is_not_zero_and_stays_in_range():
    log = simulated_log("no difference", 6_000, 2_000, 0.005, seed=1, items=34)
    rows, estimates = held_out(log), estimated(log)
    part = log.dataset.take(rows)
    clicks = part.outcomes.groupby("action", observed=False).reward.sum()
    chances = np.tile(np.eye(34)[clicks.to_numpy().argmin()], (len(rows), 1))
    found = Valuer(part, estimates.take(rows)).describe(chances)
    assert clicks.min() == 0
    assert 0.002 < found["value"]["value"] < 0.008
    for name in ("value", "doubly_robust", "self_normalised"):
        assert 0 <= found[name]["low"] <= log.value(chances, rows) <= found[name]["high"] <= 1


def test_the_logged_values_interval_is_near_the_exact_binomial_one():
    log = simulated_log("real gain", 500, 4_000, 0.01, seed=0)
    rows = held_out(log)
    part = log.dataset.take(rows)
    found = Valuer(part, estimated(log).take(rows)).logged()
    exact = stats.binomtest(int(part.outcomes.reward.sum()), len(part)).proportion_ci()
    assert (found["low"], found["high"]) == pytest.approx((exact.low, exact.high), rel=0.1)


def test_without_evidence_the_policy_stays_near_the_logged_one():
    log = simulated_log("no difference", 6_000, 1_000, 0.05, seed=0)
    short = PARAMS.model_copy(update={"ppo": PARAMS.ppo.model_copy(update={"updates": 20})})
    rows = held_out(log)

    def distance(caution):
        settings = RewardModelSettings(caution=caution)
        estimates, network = trained(log, 0, short.model_copy(update={"reward_model": settings}))
        return abs(network.chances(estimates.contexts[rows]) - log.logging[rows]).sum(axis=1).mean() / 2

    assert distance(2) < 0.15
    assert distance(0) > 0.5


@pytest.fixture(scope="module")
def clear_gain():
    log = simulated_log("real gain", 10_000, 5_000, 0.2, seed=0)
    estimates = estimated(log)

    def advised(dataset=log.dataset, params=PARAMS, rows=5_000, sign=1, share=1.0, **facts):
        test = held_out(log)[:rows]
        valuer, chances = Valuer(dataset.take(test), estimates.take(test)), favourites(sign * estimates.rewards[test])
        chances = share * chances + (1 - share) / 10
        return advise(Case(dataset, valuer, chances, chances, **facts), params)

    return log.dataset, advised


def outcome(advice):
    return advice["action"], advice["reason"]


def test_a_sure_gain_is_deployed_only_with_parity(clear_gain):
    _, advised = clear_gain
    assert outcome(advised()) == outcome(advised(verdict="pass")) == ("deploy", "better")
    assert outcome(advised(verdict="fail")) == ("keep", "parity_fails")
    undecided = advised(verdict="undecided", rows_needed=40_000)
    assert (*outcome(undecided), undecided["experiment"]["people"]) == ("experiment", "parity_undecided", 40_000)
    assert outcome(advised(verdict="undecided", rows_needed=2_300_000)) == ("keep", "parity_too_close")
    in_doubt = advised(verdict="undecided")
    assert (*outcome(in_doubt), "experiment" in in_doubt) == ("keep", "parity_in_doubt", False)
    assert outcome(advised(sign=-1)) == ("keep", "worse")
    assert outcome(advised(rows=300)) == ("experiment", "few_matches")
    assert outcome(advised(rows=20, pull=NOTHING_LEARNED)) == ("keep", "nothing_learned")


def test_a_log_that_cant_bear_the_claim_gets_an_experiment(clear_gain):
    dataset, advised = clear_gain
    outcomes = dataset.outcomes
    unknown = replace(dataset, outcomes=outcomes.drop(columns="propensity"))
    assert outcome(advised(unknown)) == ("experiment", "estimated_propensities")
    trusting = PARAMS.model_copy(update={"advice": AdviceSettings(trust_estimated_propensities=True)})
    trusted = advised(unknown, trusting)
    assert (trusted["action"], trusted["assumes_estimated_propensities"]) == ("deploy", True)
    too_small = replace(dataset, outcomes=outcomes.assign(propensity=outcomes.propensity / 3))
    assert outcome(advised(too_small)) == ("experiment", "wrong_propensities")
    lists = replace(dataset, outcomes=outcomes.assign(position=np.arange(len(dataset)) % 3))
    assert outcome(advised(lists)) == ("experiment", "other_list_size")
    copied = dataset.described({**dataset.about, "copies": Copies(3, "every row occurs 3 times")})
    assert outcome(advised(copied)) == ("experiment", "copies")


def test_an_experiments_size_agrees_with_statsmodels(clear_gain):
    dataset, advised = clear_gain
    advice = advised(share=0.2, verdict="undecided", rows_needed=10)
    base, experiment = dataset.outcomes.reward.mean(), advice["experiment"]
    effect = proportion_effectsize(base + experiment["detects"], base)
    assert experiment["people"] == pytest.approx(
        2 * NormalIndPower().solve_power(effect, alpha=0.05, power=0.8), rel=0.1
    )
    frugal = PARAMS.model_copy(update={"advice": AdviceSettings(largest_experiment=100)})
    assert outcome(advised(share=0.2, verdict="undecided", rows_needed=10, params=frugal)) == ("keep", "too_small")
