"""Lists of several offers, and parity on categories."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from benchmarks.logs import simulated_log
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run
from evenhand.fairness.spec import AuditSpec
from evenhand.recommend.evaluation import Gaps, as_predictions, leaning
from evenhand.recommend.offers import ItemGroups, as_served, draw
from evenhand.recommend.offline.baselines import reference_policies
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.ppo import PolicyObjective, learn
from evenhand.recommend.settings import ParitySettings, RewardModelSettings


@given(st.integers(0, 2**32 - 1), st.integers(1, 7), st.sampled_from([0.1, 3, 300]))
def test_chances_are_proportional_up_to_a_cap_of_one(seed, size, spread):
    scores = np.random.default_rng(seed).normal(0, spread, 8)
    shift = optimize.brentq(lambda by: np.exp(np.minimum(scores + by, 0)).sum() - size, -5_000, 5_000)
    assert as_served(scores[None], "sample", size)[0] == pytest.approx(np.exp(np.minimum(scores + shift, 0)), abs=1e-8)


def test_every_item_is_drawn_by_its_chance_in_every_place_and_never_twice():
    chances = np.array([1, 0.9, 0.5, 0.3, 0.2, 0.1, 0])
    lists = draw(np.tile(chances, (40_000, 1)), 3, np.random.default_rng(0))
    assert (np.diff(np.sort(lists), axis=1) > 0).all()
    for place in lists.T:
        assert np.bincount(place, minlength=7) / len(place) == pytest.approx(chances / 3, abs=0.01)


def test_exposure_is_the_share_of_the_places_that_a_shelf_could_fill():
    item_groups = ItemGroups(["one item", "two", "five"], np.eye(3, dtype=bool)[[0, 1, 1, 2, 2, 2, 2, 2]], list_size=3)
    assert item_groups.exposure(np.array([[1.0, 1, 0, 1, 0, 0, 0, 0]]))[0] == pytest.approx([1, 1 / 2, 1 / 3])


@pytest.fixture(scope="module")
def log():
    return simulated_log("real gain", 10_000, 10_000, 0.2, seed=0, items=12)


@pytest.mark.slow
@pytest.mark.parametrize("by_category", [False, True])
def test_ppo_fills_a_list_under_parity_and_its_value_is_estimated(log, by_category):
    estimates = fit_estimates(log.dataset, RewardModelSettings(), 0)[0]
    rows = np.flatnonzero(log.dataset.mask("test"))
    train, test = estimates.take(log.dataset.mask("train")), estimates.take(rows)
    by_lean = np.corrcoef(train.slice, train.rewards.T)[0, 1:].argsort().argsort() // 4
    item_groups = (
        ItemGroups(list("abc"), np.eye(3, dtype=bool)[by_lean], 4) if by_category else ItemGroups.single(12, 4)
    )
    learned = learn(
        train, PolicyObjective(train.rewards, 50, 0.015, 0.02, ParitySettings(), item_groups=item_groups), 0
    )
    chances = learned.network.chances(test.contexts)
    policies = reference_policies(train, test, ParitySettings(), item_groups)

    def gap(one):
        return max(parity_differences(item_groups.exposure(one), test.slice))

    assert gap(chances) < 0.04 < 0.06 < gap(policies["greedy"])
    constant, ceiling = (log.value(policies[name], rows) for name in ("constant", "lp_optimum"))
    assert log.value(chances, rows) - constant > 0.8 * (ceiling - constant)
    value = Valuer(log.dataset.take(rows), test, alpha=0.001).value(chances)
    assert value["low"] < log.value(chances, rows) < value["high"] < value["low"] + 0.07
    of_agent = learned.agent.policy.get_distribution(torch.tensor(test.contexts[:50])).distribution.probs
    np.testing.assert_allclose(chances[:50] / 4, of_agent.detach(), atol=1e-4)


def test_the_gaps_of_many_items_at_once_are_the_audits(log):
    part = log.dataset.take(np.arange(600))
    # Each person is in one group. The audit pairs those who are in several, which this quick figure does not.
    part = replace(part, rows=part.rows.assign(person=np.arange(600) // 4 * 2 + part.slices()[0]))
    chances = as_served(np.outer(part.features.x0, np.linspace(-1, 1, 45)), "sample", 3)
    gap, offers = Gaps(part, AuditSpec()).widest(chances)
    people = Predictions(part.attributes(), person=part.person)
    audit = run(
        AuditRows(as_predictions(people, [str(item) for item in range(45)], chances)),
        AuditSpec(confidence=1 - 0.05 / 45),
    )
    ranges = [
        next(one["range"] for one in item["gaps"] if one["metric"] == "selection_rate") for item in audit["classes"]
    ]
    assert gap == pytest.approx({end: max(one[end] for one in ranges) for end in gap})
    assert np.sum(offers["rates"], axis=1) == pytest.approx([3, 3])


def test_two_catalogues_show_although_no_item_has_a_wide_gap(log):
    parts = [log.dataset.take(rows) for rows in np.split(np.arange(2_000), 2)]
    is_a = [(part.sensitive.group == "a").to_numpy() for part in parts]
    apart = [(one[:, None] == (np.arange(200) < 100)) / 100 for one in is_a]
    assert max(parity_differences(apart[1], is_a[1])) == pytest.approx(0.01)
    found = leaning(*zip(parts, apart, strict=True), min_size=30, alpha=0.05)
    assert (found["items"], found["gap"]["low"] > 0.95) == (100, True)
    by_chance = [np.eye(200)[np.random.default_rng(seed).integers(200, size=1_000)] for seed in (0, 1)]
    assert leaning(*zip(parts, by_chance, strict=True), min_size=30, alpha=0.05)["gap"]["low"] == 0
