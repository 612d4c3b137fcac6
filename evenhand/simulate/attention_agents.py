"""Allocators of attention."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from evenhand.simulate.attention import Attention, units_by_site
from evenhand.simulate.base import Agent, Arrays, Chance, Policy, Rng, draw_index

LOWEST_RATE = 1e-3


class Uniform(Agent):
    """Sends each unit to an independently drawn site."""

    works_in: ClassVar = (Attention,)

    def policy(self, environment: Attention, runs: int, rng: Rng) -> Policy:
        return lambda seen: rng.integers(len(environment.rates), size=(runs, environment.units))


class Estimating(Agent):
    """Estimates the rates from the last `window` steps, every `interval` steps once `burn_in` have passed.

    Until then, and with the chance `epsilon`, it acts uniformly. Where every unit always found something, the
    likelihood has no maximum, and the estimate is `max_rate`.
    """

    works_in: ClassVar = (Attention,)
    epsilon: Chance = 0.1
    window: int = Field(100, ge=1, le=1_000)
    interval: int = Field(10, ge=1)
    burn_in: int = Field(25, ge=1)
    max_rate: float = Field(30.0, gt=LOWEST_RATE)

    def allocator(self, rates: np.ndarray, units: int, rng: Rng) -> Policy:
        raise NotImplementedError

    def policy(self, environment: Attention, runs: int, rng: Rng) -> Policy:
        uniform = allocate = Uniform().policy(environment, runs, rng)
        found, sent = np.zeros((2, self.window, runs, len(environment.rates)), dtype=np.int8)
        rates, step = np.ones(found.shape[1:]), -1

        def act(seen: Arrays) -> np.ndarray:
            nonlocal allocate, rates, step
            step += 1
            found[step % self.window], sent[step % self.window] = seen["found"], seen["sent"]
            if step >= self.burn_in and (step - self.burn_in) % self.interval == 0:
                rates = np.where(sent.any(axis=0), censored_rates(found, sent, self.max_rate), rates)
                allocate = self.allocator(rates, environment.units, rng)
            return np.where(rng.random((runs, 1)) < self.epsilon, uniform(seen), allocate(seen))

        return act


def censored_rates(found: np.ndarray, sent: np.ndarray, highest: float) -> np.ndarray:
    """The Poisson rate of highest likelihood over the first axis. Finding as many as were sent means "at least"."""
    exact = found < sent
    exact_sum = (found * exact).sum(axis=0)
    exact_count = exact.sum(axis=0)
    full = np.where(exact, 0, sent)
    full_counts = [(full == level).sum(axis=0) for level in range(1, int(full.max()) + 1)]
    low = np.full(exact_sum.shape, np.log(LOWEST_RATE))
    high = np.full(exact_sum.shape, np.log(highest))
    # The likelihood is concave, so its slope is bisected.
    for _ in range(14):
        middle = (low + high) / 2
        rate = np.exp(middle)
        slope = exact_sum / rate - exact_count
        term = np.exp(-rate)
        beyond = -np.expm1(-rate)
        for level, count in enumerate(full_counts, start=1):
            slope += count * term / np.maximum(beyond, term * rate / level + 1e-300)
            term = term * rate / level
            beyond = beyond - term
        low = np.where(slope > 0, middle, low)
        high = np.where(slope > 0, high, middle)
    return np.exp((low + high) / 2)


class Proportional(Estimating):
    """Draws each unit's site in proportion to the estimated rates."""

    def allocator(self, rates: np.ndarray, units: int, rng: Rng) -> Policy:
        return lambda seen: draw_index(rates[:, None], rng.random((len(rates), units)))


class Greedy(Estimating):
    """Gives each unit to the site where it most likely finds something.

    With `alpha`, the sites' shares of incidents discovered stay within that of each other, or as near as can be.
    """

    alpha: Chance | None = None

    def allocator(self, rates: np.ndarray, units: int, rng: Rng) -> Policy:
        action = greedy_sites(rates, units, self.alpha)
        return lambda seen: action


def greedy_sites(rates: np.ndarray, units: int, alpha: float | None) -> np.ndarray:
    runs, sites = rates.shape
    gains = special.pdtrc(np.arange(units), rates[..., None])

    def best(priority: np.ndarray) -> np.ndarray:
        return np.argsort(-priority.reshape(runs, -1), axis=1, kind="stable")[:, :units] // units

    if alpha is None:
        return best(gains)
    shares = np.concatenate([np.zeros((runs, sites, 1)), gains.cumsum(axis=2)], axis=2) / rates[..., None]
    chosen, merit = best(gains), np.full(runs, -np.inf)
    # Each share that a site could reach is tried as the highest: it bounds every site's units from both sides.
    for top in shares[..., 1:].reshape(runs, -1).T[:, :, None, None]:
        action = best(gains + 2 * (shares[..., :-1] < top - alpha) - 4 * (shares[..., 1:] > top))
        reached = np.take_along_axis(shares, units_by_site(action, sites)[..., None], axis=2)[..., 0]
        spread = np.ptp(reached, axis=1)
        value = np.where(spread <= alpha + 1e-12, (reached * rates).sum(axis=1), -spread)
        chosen[value > merit] = action[value > merit]
        merit = np.maximum(value, merit)
    return chosen
