"""Do groups of raters disagree on the same items, by how much, and on which?

On each item, a group's mean opinion is set beside that of the other raters. The squared difference, less what each
side's own scatter explains, is unbiased for the true one, so a group that is only noisier or sees other items shows
none. Its mean over the items is the square of the group's gap. The test permutes the raters' groups, and the interval
leaves out raters in turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.parallel import in_threads
from evenhand.fairness.results import Interval, figure
from evenhand.raters.audit.opinions import Opinions
from evenhand.raters.estimates import FEWEST_RATERS, TOO_FEW, Estimate, jackknife_error

NO_OVERLAP = "no item was judged by raters both in and outside a group"
NEVER_TWO = "too few items were judged by two raters of one group, so their taste can't be told from noise"
NO_SPREAD = "a group gives one rating to nearly everything"
# The parts of the test's level that go to the ratings without each rater's own level, and with it.
LEVEL_SHARES = (0.7, 0.3)
# Permuting is exact only if the groups' raters are alike in all else, so the p-value has a margin.
TEST_MARGIN = 1.4
NEARLY_ALL = 0.995
BLOCKS = 20
# Permutations stop at this many that reach the real statistic (Besag and Clifford 1991), or else at the most.
ENOUGH_REACHED = 12
AT_A_TIME = 24
MOST_PERMUTATIONS = 1_000
# Fewer are drawn where they would come to more opinions than this in all.
MOST_WORK = 100_000_000
MANY_OPINIONS = 200_000
# So far beyond the first permutations, in their standard deviations, a statistic needs no more of them.
PLAINLY = 12.0
MOST_LEVELS = 32
ENOUGH_FREEDOM = 10
# What a group's use of the scale explains is known only roughly, so the test allows this many times as much.
SCALE_MARGIN = 2.0


@dataclass(frozen=True)
class Gap(Estimate):
    """Held as its square, whose error grows with it.

    Attributes:
        by_chance: The error if there is no gap.
        growth: A quarter of the least rise in variance for each unit of the square.
        allowance: What more the use of the scale may explain.
    """

    by_chance: float = 0.0
    growth: float = 0.0
    allowance: float = 0.0

    def limits(self, alpha: float) -> tuple[float, float, float]:
        quantile, sure = self.quantile(alpha), max(self.value - self.allowance, 0)
        # The lower limit has the error that it would itself have, as in Wilson's interval.
        pull = quantile**2 * (self.error**2 - self.by_chance**2) / (2 * max(self.value, 1e-12))
        low = sure + pull - np.sqrt(pull**2 + 2 * pull * sure + (quantile * self.by_chance) ** 2)
        high = max(self.value, 0) + quantile * self.error + quantile**2 * self.growth
        value, low, high = np.sqrt(np.clip([self.value, low, high], 0, self.span[1] ** 2))
        return value, low, high


class _Cells(NamedTuple):
    """Each group on each item that other raters have seen too: the count, the mean and the squares of both sides."""

    item: np.ndarray
    group: np.ndarray
    raters: np.ndarray
    mean: np.ndarray
    squares: np.ndarray


class _Squares(NamedTuple):
    """For each group. `by_scale` is the part of `gap` that another use of the rating scale explains."""

    gap: np.ndarray
    by_scale: np.ndarray
    # The gap's standard error if no rater's opinions were related, and what the scatter took off it.
    error: np.ndarray
    scatter: np.ndarray


class Disputed(NamedTuple):
    group: int
    item: int
    raters: int
    difference: Interval


@dataclass(frozen=True)
class _Widest(Estimate):
    """The larger of two readings of one gap, at each end."""

    readings: tuple[Estimate, ...] = ()

    def limits(self, alpha: float) -> tuple[float, float, float]:
        found = [one.limits(alpha) for one in self.readings]
        value, low, _ = max(found, key=lambda limits: limits[1])
        return value, low, max(high for _, _, high in found)


class GroupComparison:
    """For one attribute. `codes` has each rater's group.

    Taking out each rater's level sharpens the test. But raters who get items of one topic then seem only harsh or mild
    about it, so such ratings are also compared as they are, less only the level of the whole group.
    """

    def __init__(self, opinions: Opinions, codes: np.ndarray, level: float, seed: int = 0) -> None:
        """Enough permutations are drawn for a p-value under the `level`."""
        every = [_Reading(one, codes, level, seed) for one in (opinions, opinions.unlevelled) if one is not None]
        measured = [one for one in every if one.is_measured.any()]
        self._readings, self.is_measured = measured or every[-1:], bool(measured)
        shares = LEVEL_SHARES if len(measured) > 1 else [1]
        p_values = [one.p_value() / share for one, share in zip(self._readings, shares, strict=True)]
        self.p_value = min(TEST_MARGIN * min(p_values), 1.0)
        surest = self._readings[int(np.argmin(p_values))]
        self.scores, self.disputed = surest.scores, surest.disputed

    def gaps(self, *, differs: bool) -> list[Estimate]:
        """Unless the attribute `differs`, every interval starts at 0."""
        gaps: list[Estimate] = []
        for readings in zip(*(one.gaps(differs=differs) for one in self._readings), strict=True):
            # The last reading has all the raters, and hides nothing.
            measured = tuple(one for one in readings if not one.reason)
            gaps.append(readings[-1] if readings[-1].reason else _Widest(readings=measured))
        return gaps


class _Reading:
    """The comparison on one form of the opinions."""

    def __init__(self, opinions: Opinions, codes: np.ndarray, level: float, seed: int) -> None:
        self._opinions, self._codes, self._level, self._seed = opinions, codes, level, seed
        self._groups = int(codes.max()) + 1
        self._active = np.flatnonzero(np.bincount(opinions.rater, minlength=len(codes)))
        self._sizes = np.bincount(codes[self._active], minlength=self._groups)
        self._is_large = (self._sizes >= FEWEST_RATERS) & (len(self._active) - self._sizes >= FEWEST_RATERS)
        item, self._items = pd.factorize(opinions.item)
        value = opinions.value - opinions.value.sum() / max(len(opinions.value), 1)
        self._first_cell, self._terms = item * self._groups, [None, value, value**2]
        self._is_big = len(value) > MANY_OPINIONS
        self._is_large &= ~self._is_flat()

    @property
    def is_measured(self) -> np.ndarray:
        return self._is_large & np.isfinite(self._real.gap) if self._is_large.any() else self._is_large

    def _is_flat(self) -> np.ndarray:
        """Whether a group, or the rest, nearly always gives one rating, which any opinion would fit."""
        if self._opinions.rating is None or not len(self._active):
            return np.zeros(self._groups, bool)
        sides = self._level_counts(self._codes)
        return np.any([side.max(axis=1) >= NEARLY_ALL * side.sum(axis=1).clip(1) for side in sides], axis=0)

    def reasons(self) -> list[str]:
        """Why each group might have no gap."""
        own, rest = self._sides(self._codes)
        is_shared, is_flat = self._by_group(own, rest.raters) > 0, self._is_flat()
        sizes = np.bincount(self._codes)
        is_small = np.minimum(sizes, len(self._codes) - sizes) < FEWEST_RATERS
        causes = [is_small, ~is_shared, is_flat, ~self._is_large]
        return np.select(causes, [TOO_FEW, NO_OVERLAP, NO_SPREAD, TOO_FEW], NEVER_TWO).tolist()

    @cached_property
    def _real(self) -> _Squares:
        return self._squares(self._codes)

    def p_value(self) -> float:
        return self._permuted[0] if self.is_measured.any() else 1.0

    def gaps(self, *, differs: bool) -> list[Estimate]:
        absent = [Estimate(reason=reason) for reason in self.reasons()]
        if not self.is_measured.any():
            return absent
        real, order = self._real, np.random.default_rng([self._seed, 1]).random(len(self._active))
        block = np.zeros(len(self._codes), int)
        blocks = min(BLOCKS // 2 if self._is_big else BLOCKS, len(self._active))
        block[self._active[np.lexsort((order, self._codes[self._active]))]] = np.arange(len(order)) % blocks
        without = in_threads(lambda at: self._squares(self._codes, block != at), range(blocks), self._is_big)
        left_out = jackknife_error(np.array([one.gap - one.by_scale for one in without]))
        by_chance = self._permuted[1] * real.error
        growth = np.minimum(by_chance**2 / (2 * real.scatter).clip(1e-12), by_chance / np.sqrt(2))
        widest = 1.0 if self._opinions.rating is None else float(np.ptp(self._opinions.rating))
        freedom = np.minimum(np.minimum(self._sizes, len(self._active) - self._sizes), blocks) - 1
        return [
            Gap(
                real.gap[at] - real.by_scale[at],
                max(left_out[at], by_chance[at]),
                freedom[at],
                (0.0, widest),
                by_chance=by_chance[at],
                growth=growth[at],
                allowance=(SCALE_MARGIN - 1) * real.by_scale[at] if differs else np.inf,
            )
            if self.is_measured[at] and np.isfinite(left_out[at])
            else absent[at]
            for at in range(self._groups)
        ]

    def scores(self) -> np.ndarray:
        """How far each group stands out, in standard deviations of chance."""
        return self._scores(self._real) / self._permuted[1].clip(1e-9)

    def disputed(self, shown: np.ndarray, alpha: float) -> Iterator[Disputed]:
        """The items on which a `shown` group surely differs, allowing for all of them. The widest come first."""
        own, rest = self._sides(self._codes)
        weight = own.raters * rest.raters / (own.raters + rest.raters)
        shift = self._by_group(own, weight * (own.mean - rest.mean)) / self._by_group(own, weight).clip(1e-9)
        # Raters who happen to agree perfectly borrow the scatter of two from all the items.
        usual = (own.squares + rest.squares).sum() / (own.raters + rest.raters - 2).clip(0).sum()
        error = np.sqrt(
            sum((side.squares + 2 * usual) / (side.raters + 1) / side.raters.clip(1) for side in (own, rest))
        )
        freedom = np.minimum(own.raters, rest.raters).astype(int) - 1
        difference = own.mean - rest.mean - shift[own.group] * (self._opinions.rating is not None)
        tested = np.flatnonzero((freedom >= FEWEST_RATERS - 1) & np.isin(own.group, shown))
        alpha /= max(len(tested), 1)
        quantiles = special.stdtrit(np.arange(freedom.max(initial=0) + 1), 1 - alpha / 2)
        sure = tested[abs(difference[tested]) > quantiles[freedom[tested]] * error[tested]]
        for at in sure[np.argsort(-abs(difference[sure]), kind="stable")]:
            found = figure(*Estimate(difference[at], error[at], freedom[at]).limits(alpha))
            yield Disputed(own.group[at], self._items[own.item[at]], int(own.raters[at]), found)

    # The statistic

    def _by_group(self, cells: _Cells, values: np.ndarray) -> np.ndarray:
        return np.bincount(cells.group, values, self._groups)

    def _sides(self, codes: np.ndarray, kept: np.ndarray | None = None) -> tuple[_Cells, _Cells]:
        """A group's cells, and beside each the other raters' on that item, which may be none."""
        cell, keys = self._first_cell + codes[self._opinions.rater], None
        if len(self._items) * self._groups > 4 * len(cell):
            cell, keys = pd.factorize(cell)
        terms = self._terms
        if kept is not None:
            is_kept = kept[self._opinions.rater]
            terms = [is_kept, *(one * is_kept for one in terms[1:])]
        count = np.bincount(cell, terms[0])
        filled = np.flatnonzero(count)
        sums = [count[filled].astype(float), *(np.bincount(cell, one)[filled] for one in terms[1:])]
        key = filled if keys is None else keys[filled]
        item = key // self._groups
        group = key - item * self._groups
        others = [np.bincount(item, own)[item] - own for own in sums]

        def cells(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> _Cells:
            mean = total / count.clip(1)
            return _Cells(item, group, count, mean, (squares - total * mean).clip(0))

        return cells(*sums), cells(*others)

    def _scatter(
        self, side: _Cells, cells: np.ndarray, otherwise: np.ndarray, freedom: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance within these cells and its degrees of freedom, for the groups in which they have enough."""
        own = self._by_group(side, (side.raters - 1) * cells)
        variance = self._by_group(side, side.squares * cells) / own
        return np.where(own >= ENOUGH_FREEDOM, variance, otherwise), np.where(own >= ENOUGH_FREEDOM, own, freedom)

    @np.errstate(divide="ignore", invalid="ignore")
    def _squares(self, codes: np.ndarray, kept: np.ndarray | None = None) -> _Squares:
        own, rest = self._sides(codes, kept)
        # Each side's usual scatter on an item. The other raters' includes the items that the group has not seen.
        count = own.raters + rest.raters
        weight = own.raters * rest.raters / count
        apart, share = own.mean - rest.mean, own.raters / count
        whole = own.squares + rest.squares + weight * apart**2
        own_freedom = self._by_group(own, own.raters - 1)
        rest_freedom = share @ (count - 1) + self._by_group(own, (rest.raters - 1).clip(0) - (count - 1))
        own_usual = self._by_group(own, own.squares) / own_freedom
        rest_usual = (share @ whole + self._by_group(own, rest.squares - whole)).clip(0) / rest_freedom.round()
        # Items that both sides have seen may be harder than the others, so the scatter is taken there if it can be.
        is_shared = rest.raters > 0
        own_usual, own_freedom = self._scatter(own, is_shared, own_usual, own_freedom)
        rest_usual, rest_freedom = self._scatter(rest, is_shared, rest_usual, rest_freedom)

        # Where the group is alone, a cell has no weight.
        rest = rest._replace(raters=rest.raters.clip(1))
        total = self._by_group(own, weight)

        def mean(values: np.ndarray) -> np.ndarray:
            return self._by_group(own, weight * values) / total

        # A lone rater has their side's usual scatter, and whatever more the other side shows on this item.
        usual = own_usual[own.group], rest_usual[own.group]
        beyond = [
            np.where(side.raters > 1, side.squares / (side.raters - 1) - one, 0)
            for side, one in zip((own, rest), usual, strict=True)
        ]
        own_noise = (usual[0] + np.where(own.raters > 1, beyond[0], beyond[1])) / own.raters
        rest_noise = (usual[1] + np.where(rest.raters > 1, beyond[1], beyond[0])) / rest.raters
        scatter = mean(own_noise + rest_noise)
        gap = mean(apart**2) - scatter
        expected = usual[0] / own.raters + usual[1] / rest.raters
        variance = 2 * mean(weight * expected**2 * (1 + 1 / (own.raters + rest.raters - 2).clip(1))) / total
        variance += 2 * (mean(own.raters == 1) * own_usual) ** 2 / own_freedom
        variance += 2 * (mean(rest.raters == 1) * rest_usual) ** 2 / rest_freedom
        by_scale = np.zeros(self._groups)
        if self._opinions.rating is not None:
            gap -= mean(apart) ** 2
            spreads = [
                mean(side.mean**2 - noise) - mean(side.mean) ** 2
                for side, noise in ((own, own_noise), (rest, rest_noise))
            ]
            by_scale = np.minimum(self._by_scale(codes, spreads, gap), gap.clip(0))
        return _Squares(gap, by_scale, np.sqrt(variance).clip(1e-9), scatter)

    @cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The points of the rating scale, and each opinion's. A fine scale is cut into levels of equal size."""
        rating = self._opinions.rating
        assert rating is not None
        if len(edges := np.unique(rating)) > MOST_LEVELS:
            edges = np.quantile(rating, np.arange(MOST_LEVELS) / MOST_LEVELS)
        level = np.unique(np.searchsorted(edges, rating, side="right"), return_inverse=True)[1]
        return np.bincount(level, rating) / np.bincount(level), level

    def _level_counts(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How often each group gives each rating, and how often the other raters do."""
        points, level = self._levels
        own = np.bincount(codes[self._opinions.rater] * len(points) + level, minlength=self._groups * len(points))
        own = own.reshape(self._groups, -1)
        return own, own.sum(axis=0) - own

    def _by_scale(self, codes: np.ndarray, spreads: list[np.ndarray], gap: np.ndarray) -> np.ndarray:
        """The squared gap between two sides that feel the same, and only cut that feeling into ratings elsewhere.

        A side's cuts follow from how often it gives each rating. Its mean rating is then a curve in the items'
        worth, whose first three Hermite coefficients are compared. `spreads` are the variances of those curves.
        """
        points, curves = self._levels[0], []
        for counts in self._level_counts(codes):
            cuts = special.ndtri(counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)).clip(-8, 8)
            steps = np.diff(points) * np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
            curves.append(
                np.array([(steps * one).sum(axis=1) for one in (1, cuts / np.sqrt(2), (cuts**2 - 1) / np.sqrt(6))])
            )
        shared = np.max(
            [spread / curve[0].clip(1e-6) ** 2 for spread, curve in zip(spreads, curves, strict=True)], axis=0
        ).clip(0, 1)
        terms = shared ** np.arange(1, 4)[:, None] * (curves[0] - curves[1]) ** 2
        # Noise or another taste spreads ratings too. Only the slope of one side's means on the other's is a stretch.
        covariance = (sum(spreads) - gap) / 2
        stretches = [(covariance - spread) ** 2 / spread.clip(1e-12) for spread in spreads]
        return np.min([terms[0], *stretches], axis=0) + terms[1:].sum(axis=0)

    # The test

    def _scores(self, squares: _Squares) -> np.ndarray:
        return (
            np.nan_to_num((squares.gap - SCALE_MARGIN * squares.by_scale) / squares.error, posinf=0, neginf=0)
            * self._is_large
        )

    @cached_property
    def _permuted(self) -> tuple[float, np.ndarray]:
        """The p-value, and how much each group's score varies by chance."""

        def shuffled(draw: int) -> np.ndarray:
            codes = self._codes.copy()
            codes[self._active] = np.random.default_rng([self._seed, 2, draw]).permutation(codes[self._active])
            return self._scores(self._squares(codes))

        real = np.linalg.norm(self._scores(self._real).clip(0))
        most = max(
            min(MOST_WORK // len(self._first_cell), MOST_PERMUTATIONS), min(5 / self._level, 10 * MOST_PERMUTATIONS)
        )
        drawn: list[np.ndarray] = []
        p_value = None
        while p_value is None:
            drawn += in_threads(shuffled, range(len(drawn), len(drawn) + AT_A_TIME), self._is_big)
            statistics = np.linalg.norm(np.clip(drawn, 0, None), axis=1)
            reached = np.flatnonzero(statistics >= real * (1 - 1e-9))
            if len(reached) >= ENOUGH_REACHED:
                p_value = ENOUGH_REACHED / (reached[ENOUGH_REACHED - 1] + 1)
            elif len(drawn) >= most:
                p_value = (len(reached) + 1) / (len(drawn) + 1)
            elif not len(reached):
                p_value = _far_tail(float(real), statistics)
        return p_value, np.sqrt(np.mean(np.square(drawn), axis=0))


def _far_tail(real: float, drawn: np.ndarray) -> float | None:
    """By chance the statistic is a mixture of chi-squares. Of those, one with a single degree has the longest tail."""
    beyond = (real - drawn.mean()) / max(drawn.std(), 1.0)
    return max(float(special.chdtrc(1, 1 + beyond)), 1e-12) if beyond >= PLAINLY else None
