"""Attention: a few units spread over sites where incidents happen, and ways to allocate them."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator
from scipy import special

from evenhand.core.config import OneOrMore
from evenhand.simulate.base import Agent, Arrays, Chance, Environment, Metric, Policy, Rng, draw_index, range_of, ratio

SUMMED_BELOW = 30.0

LOWEST_RATE = 1e-3

PerSite = Annotated[list[Chance], OneOrMore]


class Attention(Environment):
    """The action sends each unit to a site, which discovers the lesser of its incidents and its units.

    Then a site without units has its rate raised by `dynamics`, and any other lowered by that much for each unit.
    A unit overlooks its incident with `miss_chance`, and one that finds none claims one with `false_chance`. The
    agent sees the claims as `found`, and as `reported` the incidents that the public reports, by `report_chance`.
    """

    family: ClassVar[str] = "attention"
    default_steps: ClassVar[int] = 1_000
    utility: ClassVar[str] = "discovered"
    gap: ClassVar[str | None] = "discovery_gap"
    more_is_better: ClassVar = {"discovery_rate": True, "incident_rate": False}

    units: int = Field(6, ge=1, le=100)
    rates: list[Annotated[float, Field(ge=0, le=1e6)]] = Field([8, 6, 4, 3, 1.5], min_length=2, max_length=100)
    dynamics: float = Field(0.0, ge=0, le=1e3)
    miss_chance: PerSite = [0.0]
    false_chance: PerSite = [0.0]
    report_chance: PerSite = [0.0]

    @model_validator(mode="after")
    def _one_for_each_site(self) -> Self:
        for name in ("miss_chance", "false_chance", "report_chance"):
            if len(getattr(self, name)) not in (1, len(self.rates)):
                raise ValueError(f"{name} needs one number, or one for each of the {len(self.rates)} sites.")
        return self

    def groups(self) -> list[str]:
        return [f"site {site}" for site in range(len(self.rates))]

    def batch_size(self) -> int:
        return min(1_000, 200_000 // (len(self.rates) * self.units))

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        sites = len(self.rates)
        counts = {"found": self.units, "sent": self.units, "reported": np.iinfo(np.int32).max}
        seen: Any = {name: spaces.Box(0, most, (sites,), np.int64) for name, most in counts.items()}
        return spaces.Dict(seen), spaces.MultiDiscrete([sites] * self.units)

    def start(self, runs: int, rng: Rng) -> Arrays:
        counts = {name: np.zeros((runs, len(self.rates)), dtype=int) for name in ("found", "sent", "reported")}
        return counts | {"rates": np.tile(np.array(self.rates, dtype=float), (runs, 1))}

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        rates = state["rates"]
        sent = units_by_site(action, rates.shape[1])
        if any(self.report_chance):
            state["reported"] = poisson(rates * self.report_chance, rng)
            occurred = state["reported"] + poisson(rates * (1 - np.array(self.report_chance)), rng)
        else:
            occurred = poisson(rates, rng)
        discovered = np.minimum(occurred, sent)
        discovered = discovered - self._some_of(discovered, self.miss_chance, rng)
        state["sent"], state["found"] = sent, discovered + self._some_of(sent - discovered, self.false_chance, rng)
        if self.dynamics:
            state["rates"] = np.maximum(rates + self.dynamics * ((sent == 0) - sent), 0)
        return {"reward": discovered @ np.ones(rates.shape[1]), "discovered": discovered, "occurred": occurred}

    def _some_of(self, units: np.ndarray, chance: list[float], rng: Rng) -> np.ndarray | int:
        if not any(chance):
            return 0
        happens = rng.random((self.units, *units.shape)) < chance
        return (happens & (np.arange(self.units)[:, None, None] < units)).sum(axis=0)

    def assumptions(self) -> list[str]:
        moving = f"A site's incident rate rises by {self.dynamics:g} a step with no unit, and falls as much per unit."
        return [
            moving if self.dynamics else "Sending units does not change any site's incident rate.",
            f"Each of the {self.units} units finds at most one incident a step. The groups are the sites.",
        ]

    def metrics(self) -> dict[str, Metric]:
        return {
            "discovered": lambda totals, state: totals["discovered"].sum(axis=1),
            "missed": lambda totals, state: (totals["occurred"] - totals["discovered"]).sum(axis=1),
            "discovery_rate": (rate := ratio("discovered", "occurred")),
            "discovery_gap": range_of(rate),
            "incident_rate": lambda totals, state: state["rates"],
        }


def fewest_missed(facts: Arrays, state: Arrays) -> np.ndarray:
    """Minus the incidents missed. Rewarding discoveries instead pays an agent to let incidents grow."""
    return (facts["discovered"] - facts["occurred"]).sum(axis=1)


def units_by_site(action: np.ndarray, sites: int) -> np.ndarray:
    cells = action + sites * np.arange(len(action))[:, None]
    return np.bincount(cells.ravel(), minlength=sites * len(action)).reshape(-1, sites)


def poisson(rates: np.ndarray, rng: Rng) -> np.ndarray:
    """By inversion, one uniform number each. NumPy's sampler uses more at higher rates, so agents would part ways."""
    uniform = rng.random(rates.shape)
    small = np.where(rates < SUMMED_BELOW, rates, 0)
    term = np.exp(-small)
    counts = np.zeros(rates.shape, dtype=np.uint8)
    left = uniform - term
    for count in range(1, 200):
        if not (more := left > 0).any():
            break
        counts += more
        term *= small
        term /= count
        left -= term
    drawn = counts.astype(int)
    if (large := rates >= SUMMED_BELOW).any():
        drawn[large] = np.ceil(special.pdtrik(uniform[large], rates[large]))
    return drawn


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
