from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from evenhand.recommend.offline.baselines import reference_policies
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.parity import parity_differences
from evenhand.recommend.ppo import BatchedOffers, OfferEnv, PolicyObjective, learn
from evenhand.recommend.settings import ParitySettings

pytestmark = pytest.mark.slow


def objective(estimates, parity, updates=40, **options):
    return PolicyObjective(estimates.rewards, updates, 0.015, 0.02, parity, **options)


def gap(learned, estimates, serve="sample"):
    return max(parity_differences(learned.network.chances(estimates.contexts, serve), estimates.slice))


@pytest.fixture(scope="module")
def fair(train):
    return learn(train, objective(train, ParitySettings(), 60), 0)


@pytest.mark.filterwarnings("ignore")
def test_the_environment_keeps_gymnasiums_contract_and_its_batch_agrees():
    contexts, rewards = np.arange(10.0)[:, None], np.arange(30.0).reshape(10, 3)
    check_env(OfferEnv(contexts, rewards))
    batch = BatchedOffers(OfferEnv(contexts, rewards), 50)
    rows, actions = batch.reset()[:, 0].astype(int), np.arange(50) % 3
    assert (batch.step(actions)[1] == rewards[rows, actions]).all()


def test_ppo_nears_the_optimum_under_parity(demo, train, fair):
    test = demo[1].take(demo[0].mask("test"))
    policies = reference_policies(train, test, ParitySettings()) | {"ppo": fair.network.chances(test.contexts)}
    value = {name: (chances * test.rewards).sum() for name, chances in policies.items()}
    assert value["ppo"] - value["constant"] > 0.95 * (value["lp_optimum"] - value["constant"])
    assert gap(fair, train) < 0.025
    assert gap(fair, test) < 0.05
    assert max(parity_differences(policies["greedy"], test.slice)) > 0.15


def test_ppo_keeps_away_from_what_the_log_hardly_supports():
    # The last action pays best for everyone, but the log has hardly tried it on the half who are new.
    is_new, group = np.arange(1000) % 2 == 0, np.arange(1000) // 500
    rewards, supported = np.tile([0.2, 0.4, 0.8], (1000, 1)), ~(is_new[:, None] & [False, False, True])
    contexts = np.where(is_new, 1, -1).astype(np.float32)[:, None]
    estimates = RowEstimates(contexts, rewards, rewards, supported, group, np.eye(2)[group])
    chances = learn(estimates, objective(estimates, ParitySettings(), 20), 0).network.chances(contexts)[:, 2]
    assert chances[is_new].mean() < 0.15
    assert chances[~is_new].mean() > 0.85


def test_plain_weights_give_the_agents_own_chances(train, fair):
    distribution = fair.agent.policy.get_distribution(torch.tensor(train.contexts[:100])).distribution
    np.testing.assert_allclose(fair.network.chances(train.contexts[:100]), distribution.probs.detach(), atol=1e-5)


def test_a_larger_penalty_buys_a_smaller_gap(train):
    free, mild, strong = (
        gap(learn(train, objective(train, ParitySettings(penalty=one)), 0), train) for one in (0, 0.015, 1)
    )
    assert free > mild + 0.03
    assert mild > strong + 0.03


def test_parity_holds_over_intersections_and_for_the_served_argmax(train):
    rich = (train.contexts[:, 0] > 0).astype(int)
    membership = (train.membership[:, :, None] * np.eye(2)[rich][:, None]).reshape(-1, 4)
    estimates = replace(train, slice=2 * train.slice + rich, membership=membership)
    assert gap(learn(estimates, objective(estimates, None, 20), 0), estimates) > 0.4
    assert (
        gap(
            learn(estimates, objective(estimates, ParitySettings(tolerance=0.05), 80, serve="argmax"), 0),
            estimates,
            "argmax",
        )
        < 0.1
    )


def test_parity_is_not_met_by_memorising_the_training_rows():
    rng = np.random.default_rng(0)
    man = rng.integers(0, 2, 10_000)
    marked = man * (rng.random(len(man)) < 0.6)
    contexts = np.column_stack([marked, rng.standard_normal((len(man), 100))]).astype(np.float32)
    rewards, apparent = np.column_stack([marked - 0.3, 0 * man]), np.where(marked, 1, 0.4 / 1.4)
    estimates = RowEstimates(contexts, rewards, rewards, rewards > -1, man, np.column_stack([1 - apparent, apparent]))
    few, rest = estimates.take(np.arange(1500)), estimates.take(np.arange(1500, len(man)))
    assert gap(learn(few, objective(few, ParitySettings(), 60), 0), rest) < 0.1


def test_parity_holds_where_the_membership_model_sees_nothing(train):
    blind = replace(train, membership=np.full_like(train.membership, 0.5))
    assert gap(learn(blind, objective(blind, ParitySettings(), 100), 0), train) < 0.04


def test_the_kl_penalty_holds_a_policy_near_the_previous_one(train, fair):
    def moved(weight):
        tuned = learn(train, PolicyObjective(-train.rewards, 25, 0.015, weight, previous=fair.network), 0).network
        return np.abs(tuned.chances(train.contexts) - fair.network.chances(train.contexts)).sum(axis=1).mean() / 2

    assert moved(3.0) < 0.2
    assert moved(0.05) > 0.8


def test_the_same_seed_gives_the_same_policy(train):
    first, again, other = (learn(train, objective(train, ParitySettings(), 3), seed).curve for seed in (0, 0, 1))
    assert first == again != other
