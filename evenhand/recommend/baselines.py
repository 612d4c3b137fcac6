"""Policies that need no reinforcement learning, as each row's chance of each action."""

import numpy as np
from scipy import optimize, sparse

from evenhand.recommend.network import one_hot
from evenhand.recommend.parity import held_slices
from evenhand.recommend.settings import ParitySettings
from evenhand.recommend.world import World

MOST_LP_VARIABLES = 60_000


def best_constant(train: World) -> int:
    """Among the actions that the log supports for most people, the one with the highest mean reward."""
    support = train.supported.mean(axis=0)
    return int(np.where(support >= min(0.5, support.max()), train.rewards.mean(axis=0), -np.inf).argmax())


def greedy(world: World) -> np.ndarray:
    return one_hot(world.cautious(world.rewards))


def lp_optimum(rewards: np.ndarray, slices: np.ndarray, held: np.ndarray, settings: ParitySettings) -> np.ndarray:
    """The best that any policy could do on these rows under the parity limit or penalty.

    It sets each row's chances separately, in effect knowing the row's slice, so it is a ceiling and not a
    policy to serve. Past a size limit, a sample's shadow prices decide for all rows.
    """
    step = -(-rewards.size // MOST_LP_VARIABLES)
    sample, sample_slices = rewards[::step], slices[::step]
    (rows, actions) = sample.shape
    groups = np.intersect1d(held, sample_slices)
    if len(groups) < 2:
        return one_hot(rewards)
    members = sample_slices == groups[:, None]
    rates = sparse.kron(sparse.csr_array(members / members.sum(axis=1, keepdims=True)), sparse.eye(actions))
    # The last variables are each action's lowest rate and its range over slices.
    each = sparse.kron(np.ones((len(groups), 1)), sparse.eye(actions))
    widest = settings.tolerance if settings.penalty is None else 1
    result = optimize.linprog(
        np.concatenate([-sample.ravel(), np.zeros(actions), np.full(actions, rows * (settings.penalty or 0))]),
        A_ub=sparse.bmat([[-rates, each, None], [rates, -each, -each]]),
        b_ub=np.zeros(2 * rates.shape[0]),
        A_eq=sparse.hstack(
            [sparse.kron(sparse.eye(rows), np.ones((1, actions))), sparse.csr_array((rows, 2 * actions))]
        ),
        b_eq=np.ones(rows),
        bounds=[(0, 1)] * (sample.size + actions) + [(0, widest)] * actions,
    )
    if step == 1:
        return result.x[: sample.size].reshape(sample.shape).clip(0, 1)
    below, above = result.ineqlin.marginals.reshape(2, len(groups), actions)
    prices = np.zeros((slices.max() + 1, actions))
    prices[groups] = (below - above) / members.sum(axis=1, keepdims=True)
    return one_hot(rewards - prices[slices])


def constant(train: World, rows: int) -> np.ndarray:
    chances = np.zeros((rows, train.rewards.shape[1]))
    chances[:, best_constant(train)] = 1
    return chances


def reference_policies(train: World, world: World, settings: ParitySettings) -> dict[str, np.ndarray]:
    held = held_slices(train.slice, settings)
    return {
        "constant": constant(train, len(world.rewards)),
        "greedy": greedy(world),
        "lp_optimum": lp_optimum(world.cautious(world.rewards), world.slice, held, settings),
    }
