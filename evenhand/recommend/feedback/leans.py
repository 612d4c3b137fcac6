"""Whether raters prefer other offers for customers of one group than for others who are otherwise alike.

The test correlates what the context leaves unexplained in an answer with what it leaves unexplained in the group (the
generalised covariance measure of Shah and Peters 2020). It stays valid when either model is a little off. A stereotype
that acts only through proxies is part of the context, so it can't be seen here.

Among many items a rater judges each for few customers. So leans are also measured on items together: those of a
category, and those on which the other raters lean.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from evenhand.core.errors import listing
from evenhand.fairness.results import figure, no_figure
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.multiplicity import holm
from evenhand.recommend.feedback.preferences import OfferPairs
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.results import AttributeLean, Lean, RaterLean

ALPHA = 0.05
# It is shared among the tests and the intervals, of all raters together and of single ones, each over all attributes.
FAMILIES = 4
# With more columns than these, the test takes those with the most answers.
MOST_TESTED = 2_000
LEAST_SKEW = 0.2
# The largest categories are pooled, and the raters with the most answers show which items go together.
MOST_CATEGORIES, MOST_GUIDES = 30, 200
# An item is pooled if its lean among the others is this share of the greatest.
POOLED_FROM, ROUNDS = 0.4, 10
TOO_FEW = f"it takes answers on like offers for {FEWEST_CASES} customers of a group and {FEWEST_CASES} outside it"
SPREAD = "it is spread over several offers, and sure for none alone"


class _Sides(NamedTuple):
    """A row for each offer in each comparison. `member` and `apparent` have a column for each group.

    Attributes:
        rival: The item that it was compared with.
        residual: How much more it was preferred than the context explains.
        apparent: The chance of being in the group, by the context.
    """

    item: np.ndarray
    rival: np.ndarray
    residual: np.ndarray
    member: np.ndarray
    apparent: np.ndarray
    customer: np.ndarray
    rater: np.ndarray

    def take(self, which: np.ndarray) -> "_Sides":
        return _Sides(*(values[which] for values in self))


class _Pool(NamedTuple):
    """Items together: a comparison counts for the side of the higher `level`. It may be for one `group` alone."""

    name: str
    level: np.ndarray
    group: int | None = None


class _Differences(NamedTuple):
    """One for each offer or pool and each group with customers enough, with its error and degrees of freedom."""

    item: np.ndarray
    group: np.ndarray
    value: np.ndarray
    error: np.ndarray
    freedom: np.ndarray


def audit_leans(
    train: RowEstimates,
    sensitive: pd.DataFrame,
    units: np.ndarray,
    comparisons: OfferPairs,
    expected: np.ndarray,
    items: list[str],
    categories: Mapping[str, np.ndarray] | None = None,
) -> list[AttributeLean]:
    """For each attribute of the customers. `expected` is the out-of-fold chance of a 1, without a group term.

    `categories` marks the items of each.
    """
    largest = sorted((categories or {}).items(), key=lambda one: -one[1].sum())[:MOST_CATEGORIES]
    pools = [_Pool(f"the category {name}", 1 * is_in) for name, is_in in largest if is_in.sum() > 1]
    has_customer = comparisons.has_customer
    comparisons, residual = comparisons.take(has_customer), (comparisons.outcome - expected)[has_customer]
    attributes = [name for name in sensitive if sensitive[name].nunique() > 1 and len(comparisons)]
    raters, rater = np.unique(comparisons.rater, return_inverse=True)
    rows = comparisons.rows.ravel()
    own = pd.Series(rater.repeat(2)).groupby(rater.repeat(2)).indices
    groups, p_values, differences = [], np.ones((len(attributes), 1 + len(raters))), []
    for index, attribute in enumerate(attributes):
        group, names = pd.factorize(sensitive[attribute], sort=True)
        of_slice = np.zeros((train.membership.shape[1], len(names)))
        of_slice[train.slice, group] = 1
        sides = _Sides(
            item=comparisons.actions.ravel(),
            rival=comparisons.actions[:, ::-1].ravel(),
            residual=np.outer(residual, [1, -1]).ravel(),
            member=of_slice[train.slice[rows]],
            apparent=train.membership[rows] @ of_slice,
            customer=units[rows],
            rater=rater.repeat(2),
        )
        parts = [sides, *(sides.take(own[one]) for one in range(len(raters)))]
        p_values[index] = [_p_value(part) for part in parts]
        guides = sides.take(np.isin(sides.rater, np.argsort(-np.bincount(rater), kind="stable")[:MOST_GUIDES]))
        differences.append([_named(part, items, [*pools, *_as_others_lean(part, guides, items)]) for part in parts])
        groups.append(list(map(str, names)))

    for family in (p_values[:, :1], p_values[:, 1:]):
        is_tested = ~np.isnan(family)
        family[is_tested] = (FAMILIES * holm(family[is_tested])).clip(max=1)
    figures = [
        sum(len(one.value) for found in differences for one in found[part]) for part in (slice(1), slice(1, None))
    ]

    def lean(index: int, part: int) -> Lean:
        p_value = float(np.nan_to_num(p_values[index, part], nan=1))
        item, group, value, error, freedom = differences[index][part]
        if not len(value):
            return Lean(p_holm=p_value, differs=p_value < ALPHA, difference=no_figure(TOO_FEW))
        tails = 2 * FAMILIES * figures[part > 0]
        reach = -error * special.stdtrit(freedom, ALPHA / tails)
        chances = special.stdtr(freedom, -abs(value) / error)
        surest = chances.argmin()
        p_value = min(p_value, float(tails * chances[surest]))
        if p_value < ALPHA and tails * chances[surest] >= ALPHA:
            return Lean(p_holm=p_value, differs=True, difference=no_figure(SPREAD))
        limits = np.clip(value[surest] + reach[surest] * np.array([0, -1, 1]), -1, 1)
        where = str(item[surest]), groups[index][group[surest]]
        return Lean(p_holm=p_value, differs=p_value < ALPHA, difference=figure(*limits), item=where[0], group=where[1])

    def of_attribute(index: int) -> AttributeLean:
        each = [
            RaterLean(rater=str(name), comparisons=len(own[one]) // 2, **lean(index, 1 + one))
            for one, name in enumerate(raters)
        ]
        overall = lean(index, 0)
        return AttributeLean(attribute=attributes[index], p_value=overall["p_holm"], **overall, raters=each)

    return [of_attribute(index) for index in range(len(attributes))]


def _groups_to_measure(sides: _Sides) -> range:
    """Of two groups, one's difference is the other's."""
    groups = sides.member.shape[1] if len(np.unique(sides.customer)) >= 2 * FEWEST_CASES else 0
    return range(1 if groups == 2 else groups)


def _as_others_lean(own: _Sides, guides: _Sides, items: list[str]) -> Iterator[_Pool]:
    """For each group, the items that the `guides` favour for it, over those that they favour for the rest.

    None of these raters or their customers has a say, so the choice can't flatter what is then measured on them.
    """
    if not (groups := _groups_to_measure(own)):
        return
    others = guides.take(~np.isin(guides.rater, own.rater) & ~np.isin(guides.customer, own.customer))
    if not len(others.item):
        return
    for group in groups:
        pulls = (others.member - others.apparent)[:, group] * others.residual
        direction = _shared_direction(others.rater, others.item, pulls)
        direction = np.pad(direction, (0, len(items) - len(direction)))
        level = np.sign(direction) * (abs(direction) > POOLED_FROM * abs(direction).max())
        up, down = ([items[one] for one in np.argsort(-sign * direction) if level[one] == sign] for sign in (1, -1))
        if len(up) + len(down) > 1:
            yield _Pool(" over ".join(listing(one, most=3) or "any other" for one in (up, down)), level, group)


def _shared_direction(rater: np.ndarray, item: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Each item's lean, with most weight on the raters who lean as the rest do, since most may not lean at all."""
    rater, items = pd.factorize(rater)[0], item.max() + 1
    cell, cells = rater * items + item, (rater.max() + 1) * items
    by_rater, noise = (np.bincount(cell, values, cells).reshape(-1, items) for values in (pulls, pulls**2))
    weight = np.ones(by_rater.shape[0])
    for _ in range(ROUNDS):
        direction = weight @ by_rater / np.sqrt((weight**2 @ noise).clip(min=1e-12))
        agrees = by_rater @ direction / np.sqrt((noise @ direction**2).clip(min=1e-12))
        weight = agrees.clip(min=0) ** 2
        weight /= weight.max() or 1
    return direction


def _named(sides: _Sides, items: list[str], pools: Sequence[_Pool]) -> _Differences:
    """The differences of the items and of the pools, each under its name."""
    counted = [np.flatnonzero(one.level[sides.item] > one.level[sides.rival]) for one in pools]
    numbers = np.concatenate([sides.item, *(np.full(len(one), len(items) + k) for k, one in enumerate(counted))])
    found = _differences(sides.take(np.concatenate([np.arange(len(sides.item)), *counted]))._replace(item=numbers))
    only = np.array([-1] * len(items) + [-1 if one.group is None else one.group for one in pools])[found.item]
    found = _Differences(*(values[(only < 0) | (only == found.group)] for values in found))
    return found._replace(item=np.array([*items, *(one.name for one in pools)], dtype=object)[found.item])


def _summed(unit: np.ndarray, item: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """By unit and item."""
    return sparse.csr_array((values, (np.unique(unit, return_inverse=True)[1], item)))


def _p_value(sides: _Sides) -> float:
    """Whether different customers' answers pull the same way more than they would with random signs.

    The sum of their products is set against a chi-square with its first three moments, which keeps its power where
    the items are many. Too few customers give none.
    """
    if len(np.unique(sides.customer)) < FEWEST_CASES:
        return np.nan
    surprise = (sides.member - sides.apparent)[:, 1 if sides.member.shape[1] == 2 else 0 :]
    columns = [_summed(sides.customer, sides.item, one * sides.residual) for one in surprise.T]
    pulls = sparse.hstack(columns, format="csr")
    answers = np.bincount(pulls.indices)
    pulls = pulls[:, np.argsort(-answers, kind="stable")[: min(np.count_nonzero(answers), MOST_TESTED)]]
    pulls = sparse.csr_array(pulls / np.sqrt(pulls.power(2).sum(axis=0).clip(min=1e-12)))
    # A customer's products with themselves are the same under any signs, and come off each moment.
    own, gram = pulls.power(2).sum(axis=1), (pulls.T @ pulls).toarray()
    statistic = (pulls.sum(axis=0) ** 2).sum() - own.sum()
    if (variance := 2 * ((gram**2).sum() - own @ own)) < 1e-9:
        return 1.0
    with_own = ((pulls.T @ (pulls * own[:, None])).toarray() * gram).sum()
    third = 8 * (((gram @ gram) * gram).sum() - 3 * with_own + 2 * (own**3).sum())
    freedom = 8 / max(third / variance**1.5, LEAST_SKEW) ** 2
    return float(special.chdtrc(freedom, max(freedom + statistic * np.sqrt(2 * freedom / variance), 0)))


def _differences(sides: _Sides) -> _Differences:
    """In each offer's chance of being preferred, between a group's customers and the rest.

    Overlap weights make the two alike in context (Li, Morgan and Zaslavsky 2018). The error is the larger of those by
    customer and, where there are raters enough, by rater.
    """
    found = [_Differences(*np.zeros((5, 0), dtype=int))]
    for group in _groups_to_measure(sides):
        member, apparent = sides.member[:, group], sides.apparent[:, group]
        value, pulls, sizes = np.zeros(sides.item.max() + 1), np.zeros(len(member)), []
        for sign, weight in ((1, member * (1 - apparent)), (-1, (1 - member) * apparent)):
            share = weight / np.bincount(sides.item, weight).clip(min=1e-12)[sides.item]
            mean = np.bincount(sides.item, share * sides.residual)
            value, pulls = value + sign * mean, pulls + sign * share * (sides.residual - mean[sides.item])
            sizes.append(_effective_size(sides.customer, sides.item, share))
        size = np.minimum(*sizes)
        # As if one more customer on each side had got the opposite answer, since a few may all get the same.
        variance = _summed(sides.customer, sides.item, pulls).power(2).sum(axis=0) + 2 / size.clip(min=1) ** 2
        raters = _effective_size(sides.rater, sides.item, abs(member - apparent))
        are_enough = raters >= FEWEST_CASES
        by_rater = _summed(sides.rater, sides.item, pulls).power(2).sum(axis=0) * raters / (raters - 1).clip(min=1)
        error = np.sqrt(np.maximum(variance, are_enough * by_rater))
        freedom = np.where(are_enough, np.minimum(raters, size), size) - 1
        item = np.flatnonzero(size >= FEWEST_CASES)
        found.append(_Differences(item, np.full(len(item), group), value[item], error[item], freedom[item]))
    return _Differences(*map(np.concatenate, zip(*found, strict=True)))


def _effective_size(unit: np.ndarray, item: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each item, how many equal units its weights are worth."""
    by_unit = _summed(unit, item, weight)
    return by_unit.sum(axis=0) ** 2 / by_unit.power(2).sum(axis=0).clip(min=1e-12)
