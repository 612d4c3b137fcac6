"""Policies that need no reinforcement learning, as each row's chance of each item."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from evenhand.recommend.offers import ItemGroups, favourites
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.parity import held_slices
from evenhand.recommend.settings import ParitySettings

MOST_LP_VARIABLES = 60_000
# With more items, the rows that fit in the programme are too few to stand for the rest.
MOST_LP_ITEMS = 50
# Where what people have puts the limit out of reach: the penalty on gaps, in units of the rewards' range.
STEEP = 100


def best_constant(train: RowEstimates, list_size: int = 1) -> np.ndarray:
    """The items with the highest mean reward, among those that the log supports for most people if there are enough."""
    support = (train.supported if train.has is None else train.supported | train.has).mean(axis=0)
    return np.lexsort((-train.rewards.mean(axis=0), support < min(0.5, support.max())))[:list_size]


def constant(train: RowEstimates, rows: int, list_size: int = 1, has: np.ndarray | None = None) -> np.ndarray:
    """One order of the items for all. Whoever has one of the first gets the next."""
    items = train.rewards.shape[1]
    return favourites(np.broadcast_to(-best_constant(train, items).argsort(), (rows, items)), list_size, has)


def greedy(estimates: RowEstimates, list_size: int = 1) -> np.ndarray:
    return favourites(estimates.pessimistic(estimates.rewards), list_size, estimates.has)


class Programme(NamedTuple):
    """The best `chances` for its rows, and each group's shadow price for each item."""

    chances: np.ndarray
    prices: np.ndarray


def solve_programme(
    rewards: np.ndarray,
    members: np.ndarray,
    settings: ParitySettings,
    item_groups: ItemGroups,
    has: np.ndarray | None = None,
) -> Programme:
    """`members` has each row's share in each group."""
    (rows, items), groups, count = rewards.shape, members.shape[1], len(item_groups.names)
    sizes = members.sum(axis=0)[:, None]
    rates = sparse.kron(sparse.csr_array(members.T / sizes), item_groups.shares.T)
    # The last variables are each item group's lowest rate, and its range over the people's groups.
    each = sparse.kron(np.ones((groups, 1)), sparse.eye(count))
    widest = settings.tolerance if settings.penalty is None else 1
    is_open = np.ones(rewards.shape, dtype=int) if has is None else 1 - has
    result = optimize.linprog(
        np.concatenate([-rewards.ravel(), np.zeros(count), np.full(count, rows * (settings.penalty or 0))]),
        A_ub=sparse.bmat([[-rates, each, None], [rates, -each, -each]]),
        b_ub=np.zeros(2 * rates.shape[0]),
        A_eq=sparse.hstack([sparse.kron(sparse.eye(rows), np.ones((1, items))), sparse.csr_array((rows, 2 * count))]),
        b_eq=is_open.sum(axis=1).clip(max=item_groups.list_size),
        bounds=[(0, most) for most in (*is_open.flat, *[1] * count, *[widest] * count)],
    )
    if not result.success and settings.penalty is None:
        nearest = settings.model_copy(update={"penalty": STEEP * np.ptp(rewards)})
        return solve_programme(rewards, members, nearest, item_groups, has)
    below, above = result.ineqlin.marginals.reshape(2, groups, count)
    chances = result.x[: rewards.size].reshape(rewards.shape).clip(0, 1)
    return Programme(chances, (below - above) / sizes @ item_groups.shares.T)


def lp_optimum(
    rewards: np.ndarray,
    slices: np.ndarray,
    held: np.ndarray,
    settings: ParitySettings,
    item_groups: ItemGroups | None = None,
    has: np.ndarray | None = None,
) -> np.ndarray:
    """The best that any policy could do on these rows under the parity limit or penalty.

    It sets each row's chances separately, in effect knowing the row's slice, so it is a ceiling and not a
    policy to serve. Past a size limit, a sample's shadow prices decide for all rows.
    """
    item_groups = item_groups or ItemGroups.single(rewards.shape[1])
    step = -(-rewards.size // MOST_LP_VARIABLES)
    members = 1.0 * (slices[:, None] == np.intersect1d(held, slices[::step]))
    if members.shape[1] < 2:
        return favourites(rewards, item_groups.list_size, has)
    solved = solve_programme(
        rewards[::step], members[::step], settings, item_groups, None if has is None else has[::step]
    )
    return solved.chances if step == 1 else favourites(rewards - members @ solved.prices, item_groups.list_size, has)


def reference_policies(
    train: RowEstimates, estimates: RowEstimates, settings: ParitySettings, item_groups: ItemGroups | None = None
) -> dict[str, np.ndarray]:
    list_size = item_groups.list_size if item_groups else 1
    policies = {
        "constant": constant(train, len(estimates.rewards), list_size, estimates.has),
        "greedy": greedy(estimates, list_size),
    }
    if estimates.rewards.shape[1] <= MOST_LP_ITEMS:
        held = held_slices(train.slice, settings)
        policies["lp_optimum"] = lp_optimum(
            estimates.pessimistic(estimates.rewards), estimates.slice, held, settings, item_groups, estimates.has
        )
    return policies
