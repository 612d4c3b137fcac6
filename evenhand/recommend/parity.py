"""Demographic parity as prices in the reward: one Lagrange multiplier for each slice and item, or category.

Slices are the intersection of all attributes. A single attribute's rates are averages of theirs, so a limit on
the slices holds for each attribute too.
"""

import numpy as np

from evenhand.recommend.offers import ItemGroups
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.settings import ParitySettings

# Gains of a proportional-integral controller, in units of the rewards' spread. The proportional part damps the
# oscillation of plain dual ascent (Stooke, Achiam and Abbeel 2020).
INTEGRAL_GAIN = 2.0
PROPORTIONAL_GAIN = 4.0
FASTEST_PACE = 4
# In standard errors.
LUCKY = 2.5


def held_slices(slices: np.ndarray, settings: ParitySettings) -> np.ndarray:
    return np.flatnonzero(np.bincount(slices) >= settings.min_size)


def slice_rates(chances: np.ndarray, slices: np.ndarray, which: np.ndarray) -> np.ndarray:
    """How often each of the slices in `which` gets each action."""
    members = slices == which[:, None]
    return members @ chances / members.sum(axis=1, keepdims=True)


def parity_differences(exposure: np.ndarray, slices: np.ndarray) -> list[float]:
    """The demographic parity difference in each column."""
    return np.ptp(slice_rates(exposure, slices, np.unique(slices)), axis=0).tolist()


class ParityPrices:
    """The limit is held twice: over the slices that rows are in, and over those that their contexts suggest.

    Held to the first alone, a policy can meet it by memorising who is who in the training rows. The second can't
    be memorised, but is blind to any proxy that the membership model misses. Where some people have
    more rows than others, it is held a third time, with each of them counted once. A policy that
    goes by the log is held to all of these again for its next offers, which leave out all that people took by its end.
    """

    def __init__(
        self, estimates: RowEstimates, settings: ParitySettings, stakes: float, item_groups: ItemGroups
    ) -> None:
        held = held_slices(estimates.slice, settings)
        self._item_groups = item_groups
        views = [(estimates.slice[:, None] == held) * 1.0, estimates.membership[:, held]] if len(held) > 1 else []
        if views and estimates.weight is not None:
            views.append(views[0] * estimates.weight[:, None])
        unit = len(views) * stakes * (1 if estimates.has_later is None else 2)
        self._multipliers, self._later = (
            [_Multipliers(one, item_groups, settings, unit, _luck(one, has, estimates.rows_each)) for one in views]
            for has in (estimates.has, estimates.has_later)
        )

    def charge(self, chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Update the prices from the current policy on these rows, and return each one's price for each item."""
        return self._charge(self._multipliers, chances, rows)

    def charge_later(self, chances: np.ndarray, rows: np.ndarray, has: np.ndarray) -> np.ndarray:
        """Likewise for the next offers. An item that the person then has costs what their offers do on average."""
        prices = self._charge(self._later, chances, rows)
        usual = (prices * chances).sum(axis=1, keepdims=True) / chances.sum(axis=1, keepdims=True).clip(min=1)
        return np.where(has, usual, prices)

    def _charge(self, multipliers: list["_Multipliers"], chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        exposure = self._item_groups.exposure(chances)
        prices = sum((one.charge(exposure, rows) for one in multipliers), np.zeros_like(exposure))
        return self._item_groups.by_item(prices)


def _luck(members: np.ndarray, has: np.ndarray | None, rows_each: np.ndarray | None) -> np.ndarray | float:
    """For each slice, how far chance alone has moved the share of it that has an item.

    No policy can close the gap that follows, but by keeping the item from everyone. So that much is free.
    """
    if has is None:
        return 0.0
    shares, usual = members / members.sum(axis=0), has.mean(axis=0)
    # A person's rows are much alike in what they have.
    spread = np.sqrt(((1 if rows_each is None else rows_each) * (shares.T - 1 / len(has)) ** 2).sum(axis=1))
    by_chance = LUCKY * np.outer(spread, np.sqrt(usual * (1 - usual)))
    moved = abs(shares.T.astype(np.float32) @ has - usual)
    return np.where(moved <= by_chance, moved, 0).max(axis=1, keepdims=True)


class _Multipliers:
    """Under a tolerance the prices grow until it is met. A fixed penalty caps them, which is the dual of
    subtracting the penalty times each action's range over slices.
    """

    def __init__(
        self,
        members: np.ndarray,
        item_groups: ItemGroups,
        settings: ParitySettings,
        unit: float,
        luck: np.ndarray | float,
    ) -> None:
        self._members = members
        self._share = members.mean(axis=0)[:, None]
        self._tolerance = (settings.tolerance if settings.penalty is None else 0.0) + 2 * luck
        self._cap = np.inf if settings.penalty is None else 2 * settings.penalty / unit
        self._integral = np.zeros((members.shape[1], len(item_groups.names)))
        # Most of a list's items are on it for certain, so it takes a higher price to move their exposure.
        self._pace = min(item_groups.list_size, FASTEST_PACE)

    def charge(self, exposure: np.ndarray, rows: np.ndarray) -> np.ndarray:
        members = self._members[rows]
        # A slice with no row among these counts as average.
        rates = (members.T @ exposure + 1e-6 * exposure.mean(axis=0)) / (members.sum(axis=0)[:, None] + 1e-6)
        self._integral = self._ascend(rates, self._pace * INTEGRAL_GAIN)
        return members @ self._ascend(rates, self._pace**0.5 * PROPORTIONAL_GAIN)

    def _ascend(self, rates: np.ndarray, gain: float) -> np.ndarray:
        """A proximal step: rates within half the tolerance of a centre are free, and an action's prices sum to 0."""
        raised = self._integral + gain * rates
        slack = gain * self._tolerance / 2
        low, high = raised.min(axis=0), raised.max(axis=0)
        for _ in range(30):
            centre = (low + high) / 2
            prices = raised - centre - (raised - centre).clip(-slack, slack)
            too_low = (self._share * prices).sum(axis=0) > 0
            low = np.where(too_low, centre, low)
            high = np.where(too_low, high, centre)
        size = (self._share * abs(prices)).sum(axis=0)
        return prices * np.minimum(1, self._cap / np.maximum(size, 1e-12))
