"""The alarm: evidence, period by period, that one slice is further below another than a rule allows.

It is gathered by betting, as Chugg and others (2023) propose. A bet's expected payoff is at most 1 for any model within
the bound, so by Ville's inequality a capital of 1 ever reaches 20 with a chance of at most one in 20. A stake depends
on the period's sizes and on earlier periods, and never on the period's own rates.

A rule says that low ≥ ratio × high − difference, for every ordered pair. Matrices are indexed [low, high].
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.core.errors import InputError
from evenhand.fairness.judging.checks import Comparisons
from evenhand.fairness.results import BrokenPair, Place
from evenhand.fairness.rules import Rule
from evenhand.fairness.stats.distributions import OfDistributions
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import Means
from evenhand.fairness.stats.proportions import Proportions

# Each bettor expects the bound to be broken by so many standard errors a period, and gets this share of new capital.
BOLDNESS = np.array([0.15, 0.4, 1.0, 2.0, 3.2])
SHARES = np.array([0.05, 0.08, 0.12, 0.15, 0.6])
# Earlier periods count as at most this many cases in what is expected of the next, so that it follows a change.
MEMORY = 200.0
# With no earlier period, the capital is spread over these guesses at the rates.
FIRST_GUESSES = (0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
# The most of its capital that a bettor may lose on one row.
MOST_AT_STAKE = 0.75
_EDGE = 1e-3
_TAIL_Z = 3.0
_LADDER = np.arange(0, 8.1, 0.25)
_MOST_LOG_PAYOFF, _MOST_CAPITAL = 200.0, 1e100


class Bound(NamedTuple):
    ratio: float
    difference: float


class Expected(NamedTuple):
    """What earlier periods say of each slice. `variance` is that of one case, and `size` the last period's."""

    value: np.ndarray
    variance: np.ndarray
    size: np.ndarray


class Book:
    """The capital on every ordered pair of one grouping's slices, in one metric."""

    def __init__(self) -> None:
        self.positions: dict[tuple[str, ...], int] = {}
        self.capital = np.zeros((0, 0, len(BOLDNESS)))
        self._expected = Expected(*np.zeros((3, 0)))
        self._remembered = np.zeros(0)

    def bet(
        self, names: list[tuple[str, ...]], estimates: Estimates, is_compared: np.ndarray, bound: Bound, grant: float
    ) -> None:
        """One period. Each pair that `is_compared` first gets a `grant` of new capital."""
        is_first = not self.positions
        slices = self._register(names)
        if isinstance(estimates, OfDistributions):
            payoffs = first_payoffs = _tested_payoffs(estimates, bound)
        else:
            payoffs, first_payoffs = self._payoffs(slices, estimates, bound, is_first=is_first)
        pairs = np.ix_(slices, slices)
        won = (self.capital[pairs] * payoffs + grant * SHARES * first_payoffs).clip(max=_MOST_CAPITAL)
        self.capital[pairs] = np.where(is_compared[..., None], won, self.capital[pairs])

    def _payoffs(
        self, slices: np.ndarray, estimates: Estimates, bound: Bound, *, is_first: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """On old capital and on new, with stakes that go by earlier periods. This one is then remembered too."""
        seen = Expected(estimates.value, _variance_of_a_case(estimates), estimates.size)
        is_new = self._remembered[slices] == 0
        expected = Expected(
            *(np.where(is_new, now, past[slices]) for now, past in zip(seen, self._expected, strict=True))
        )
        if not isinstance(estimates, Proportions):
            payoffs = first_payoffs = _normal_payoffs(seen, expected, bound)
        else:
            # A new slice's own rate is an outcome, so it can't set the stake.
            guesses = FIRST_GUESSES if is_first else [self._expected.value[self._remembered > 0].mean()]
            guessed = (expected._replace(value=np.where(is_new, guess, expected.value)) for guess in guesses)
            payoffs, first_payoffs = np.mean([_exact_payoffs(seen, one, bound) for one in guessed], axis=0)
        self._remember(slices, seen)
        return payoffs, first_payoffs

    def _register(self, names: list[tuple[str, ...]]) -> np.ndarray:
        slices = np.array([self.positions.setdefault(name, len(self.positions)) for name in names])
        if more := len(self.positions) - len(self._remembered):
            self.capital = np.pad(self.capital, [(0, more), (0, more), (0, 0)])
            self._expected = Expected(*(np.pad(values, (0, more)) for values in self._expected))
            self._remembered = np.pad(self._remembered, (0, more))
        return slices

    def _remember(self, slices: np.ndarray, seen: Expected) -> None:
        past = self._remembered[slices].clip(max=MEMORY)
        for old, new in ((self._expected.value, seen.value), (self._expected.variance, seen.variance)):
            old[slices] = (past * old[slices] + seen.size * new) / (past + seen.size)
        self._expected.size[slices] = seen.size
        self._remembered[slices] = past + seen.size


def _variance_of_a_case(estimates: Estimates) -> np.ndarray:
    """From the limits, far out and on the wider side, so that it allows for skew and for a small slice."""
    low, high = (estimates.unbounded() if isinstance(estimates, Means) else estimates).tail_limits(_TAIL_Z)
    return (np.maximum(estimates.value - low, high - estimates.value) / _TAIL_Z) ** 2 * estimates.size


def _variance(low: np.ndarray, high: np.ndarray, size: np.ndarray, bound: Bound) -> np.ndarray:
    """Of ratio × high − low, from the variances of one case."""
    return low / size[:, None] + bound.ratio**2 * high / size


def _stakes(low: np.ndarray, high: np.ndarray, seen: Expected, expected: Expected, bound: Bound) -> np.ndarray:
    """Each bettor's, on each unit by which the bound is broken.

    A period that is smaller than the last is bet on as the first part of one like it. Looks at a period that is still
    filling up are then looks at one bet.
    """
    variance, last = (_variance(low, high, sizes, bound).clip(min=1e-300) for sizes in (seen.size, expected.size))
    return (np.sqrt(np.minimum(variance, last)) / variance)[..., None] * BOLDNESS


def _exact_payoffs(seen: Expected, expected: Expected, bound: Bound) -> tuple[np.ndarray, np.ndarray]:
    """For rates, at any size. Each row of the low slice is bet to lie below a mark, and each of the high one above.

    The two marks lie on the bound, and the stakes balance, so that whatever the true rates are the expected payoff is
    at most exp(stake × the amount by which they break the bound). Marks near the true rates only make it pay more.

    It returns the payoffs on old capital, and those on new.
    """
    ratio, difference = bound
    low_size, high_size = seen.size[:, None], seen.size[None, :]
    pulled = high_size * expected.value + low_size * ratio * (expected.value[:, None] + difference)
    high_mark = (pulled / (high_size + low_size * ratio**2)).clip((difference + _EDGE * ratio) / ratio, 1 - _EDGE)
    low_mark = ratio * high_mark - difference
    stakes = _stakes(low_mark * (1 - low_mark), high_mark * (1 - high_mark), seen, expected, bound)
    most = MOST_AT_STAKE * np.minimum(low_size / (1 - low_mark), high_size / (ratio * high_mark))
    stakes = np.minimum(stakes, most[..., None])

    def log_payoff(rate: np.ndarray, size: np.ndarray, mark: np.ndarray, stake: np.ndarray) -> np.ndarray:
        rate, size, mark = rate[..., None], size[..., None], mark[..., None]
        return size * (rate * np.log1p(stake / size * (1 - mark)) + (1 - rate) * np.log1p(-stake / size * mark))

    on_low = log_payoff(seen.value[:, None], low_size, low_mark, -stakes)
    on_high = log_payoff(seen.value[None, :], high_size, high_mark, ratio * stakes)
    payoffs = np.exp((on_low + on_high).clip(max=_MOST_LOG_PAYOFF))
    return payoffs, payoffs * _leverage(stakes, low_mark, high_mark, seen.size, ratio)


def _leverage(
    stakes: np.ndarray, low_mark: np.ndarray, high_mark: np.ndarray, size: np.ndarray, ratio: float
) -> np.ndarray:
    """How much larger a pair's new bets can be, up to twice, because it can't break the bound in both directions.

    The two expected payoffs are each at most 1, and the smaller is at most the root of their product. In that product
    each slice has a factor that is quadratic in its true rate, and is taken here at its peak.
    """
    size = size[:, None, None]
    as_low, as_high = stakes / size, ratio * stakes.swapaxes(0, 1) / size
    under, over = low_mark[..., None], high_mark.T[..., None]
    peak = ((under + 1 / as_low + over - 1 / as_high) / 2).clip(0, 1)
    log_factor = size * (np.log1p(as_low * (under - peak)) + np.log1p(as_high * (peak - over)))
    smaller = np.exp(((log_factor + log_factor.swapaxes(0, 1)) / 2).clip(max=0))
    return 2 / (1 + smaller)


def _normal_payoffs(seen: Expected, expected: Expected, bound: Bound) -> np.ndarray:
    """For any other estimate. It pays for the larger of the variance that was expected and the one that was seen."""
    stakes = _stakes(expected.variance[:, None], expected.variance, seen, expected, bound)
    larger = np.maximum(seen.variance, expected.variance)
    variance = _variance(larger[:, None], larger, seen.size, bound)
    excess = bound.ratio * seen.value - bound.difference - seen.value[:, None]
    return np.exp((stakes * (excess[..., None] - stakes * variance[..., None] / 2)).clip(max=_MOST_LOG_PAYOFF))


def _tested_payoffs(estimates: OfDistributions, bound: Bound) -> np.ndarray:
    """For medians and distances, whose errors are not normal: a bet on the z up to which the bound is broken.

    Each step of that pays what a normal bet would on average, over results that are as rare.
    """
    steps = np.zeros((len(estimates), len(estimates)), dtype=int)
    for z in _LADDER:
        if bound.ratio == 1:
            is_broken = bound.difference < estimates.difference_floors(z).T
        else:
            is_broken = estimates.ratio_floors(z).T * bound.ratio > 1
        if not is_broken.any():
            break
        steps += is_broken
    edges = np.array([-np.inf, *_LADDER, np.inf])[:, None]
    if_broken, if_met = (np.diff(special.ndtr(shift - edges), axis=0) for shift in (BOLDNESS, 0))
    return np.asarray((if_broken / if_met)[steps])


# One requirement's bets, over all that it compares.

# Every ordered pair of slices has capital of its own.
MAX_WATCHED = 300
# Half of all capital is granted within this many years.
HALF_GRANTED_YEARS = 2

Compared = Sequence[tuple[Place, Comparisons]]


def grant(position: int, periods_a_year: int) -> float:
    """The new capital for the period at this position. All grants add up to 1.

    Bettors who began early lose their capital over a fair history. Those who begin at a change have lost nothing.
    """
    half = HALF_GRANTED_YEARS * periods_a_year
    return half / ((position + half) * (position + half + 1))


class _Wager(NamedTuple):
    """The pairs of one metric in one grouping, in one period."""

    key: Hashable
    names: list[tuple[str, ...]]
    estimates: Estimates
    is_compared: np.ndarray


class Bettors:
    def __init__(self, rule: Rule) -> None:
        self._bound = Bound(rule.bound, 0.0) if rule.is_ratio else Bound(1.0, rule.bound)
        self._rule = rule
        self._books: dict[Hashable, Book] = {}
        self._where: dict[Hashable, tuple[Place, list[str]]] = {}

    @property
    def capital(self) -> float:
        return float(sum(book.capital.sum() for book in self._books.values()))

    def bet(self, compared: Compared, capital: float) -> bool:
        """Whether there was anything to bet on. The new `capital` is shared equally by the groupings."""
        by_grouping = [wagers for place, one in compared if (wagers := list(self._wagers(place, one)))]
        for wagers in by_grouping:
            each = capital / len(by_grouping) / sum(int(wager.is_compared.sum()) for wager in wagers)
            for key, names, estimates, is_compared in wagers:
                self._books.setdefault(key, Book()).bet(names, estimates, is_compared, self._bound, each)
        return bool(by_grouping)

    def surest_pair(self) -> BrokenPair:
        key, book = max(self._books.items(), key=lambda entry: entry[1].capital.sum(axis=2).max())
        by_pair = book.capital.sum(axis=2)
        place, by = self._where[key]
        names = list(book.positions)
        lower, higher = (
            dict(zip(by, names[at], strict=True)) for at in np.unravel_index(by_pair.argmax(), by_pair.shape)
        )
        return {**place, "by": by, "lower": lower, "higher": higher}

    def _wagers(self, place: Place, comparisons: Comparisons) -> Iterator[_Wager]:
        by = comparisons.measured.by
        earlier: Counter[Hashable] = Counter()
        for part, slices in zip(comparisons.parts, comparisons.slices, strict=True):
            # A pooled or adjusted rule has a part for each pair, and any rule has one for each of its metrics.
            pair = None if self._rule.basis == "raw" else tuple(tuple(values.values()) for values in slices)
            earlier[pair] += 1
            key = (*place.items(), *by, comparisons.measured.estimator, pair, earlier[pair])
            kept = np.flatnonzero(~part.estimates.is_thin)
            if len(kept) > MAX_WATCHED:
                raise InputError(
                    f"{' × '.join(by)} has {len(kept):,} slices in a period; the limit for an alarm is {MAX_WATCHED}. "
                    "Set min_size, or limit the rule with `attributes`."
                )
            reliable = part.without_thin()
            if len(reliable.estimates) > 1 and self._can_be_broken(reliable.estimates):
                self._where[key] = place, by
                names = [tuple(slices[index].values()) for index in kept]
                yield _Wager(key, names, reliable.estimates.alone, reliable.estimates.ordered_pairs(reliable.reference))

    def _can_be_broken(self, estimates: Estimates) -> bool:
        if self._rule.is_ratio:
            return self._rule.bound > 0 and bool(estimates.value.min() >= 0)
        return self._rule.bound < 0.99 * estimates.widest_gap
