"""Whether raters prefer other offers for customers of one group than for others who are otherwise alike.

The test correlates what the context leaves unexplained in an answer with what it leaves unexplained in the group (the
generalised covariance measure of Shah and Peters 2020). It stays valid when either model is a little off. A stereotype
that acts only through proxies is part of the context, so it can't be seen here.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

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
TOO_FEW = f"no offer was judged for {FEWEST_CASES} customers of a group and {FEWEST_CASES} like them outside it"


class _Sides(NamedTuple):
    """A row for each offer in each comparison. `member` and `apparent` have a column for each group.

    Attributes:
        residual: How much more it was preferred than the context explains.
        apparent: The chance of being in the group, by the context.
    """

    item: np.ndarray
    residual: np.ndarray
    member: np.ndarray
    apparent: np.ndarray
    customer: np.ndarray
    rater: np.ndarray

    def take(self, which: np.ndarray) -> "_Sides":
        return _Sides(*(values[which] for values in self))


class _Differences(NamedTuple):
    """One for each offer and group that has customers enough, with its standard error and degrees of freedom."""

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
) -> list[AttributeLean]:
    """For each attribute of the customers. `expected` is the out-of-fold chance of a 1, without a group term."""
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
            residual=np.outer(residual, [1, -1]).ravel(),
            member=of_slice[train.slice[rows]],
            apparent=train.membership[rows] @ of_slice,
            customer=units[rows],
            rater=rater.repeat(2),
        )
        parts = [sides, *(sides.take(own[one]) for one in range(len(raters)))]
        p_values[index] = [_p_value(part) for part in parts]
        differences.append([_differences(part) for part in parts])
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
            return Lean(p_holm=p_value, differs=p_value < ALPHA, lean=no_figure(TOO_FEW))
        tails = 2 * FAMILIES * figures[part > 0]
        reach = -error * special.stdtrit(freedom, ALPHA / tails)
        p_value = min(p_value, float(tails * special.stdtr(freedom, -abs(value) / error).min()))
        surest = (abs(value) - reach).argmax()
        limits = np.clip(value[surest] + reach[surest] * np.array([0, -1, 1]), -1, 1)
        where = items[item[surest]], groups[index][group[surest]]
        return Lean(p_holm=p_value, differs=p_value < ALPHA, lean=figure(*limits), item=where[0], group=where[1])

    def of_attribute(index: int) -> AttributeLean:
        each = [
            RaterLean(rater=str(name), comparisons=len(own[one]) // 2, **lean(index, 1 + one))
            for one, name in enumerate(raters)
        ]
        overall = lean(index, 0)
        return AttributeLean(attribute=attributes[index], p_value=overall["p_holm"], **overall, raters=each)

    return [of_attribute(index) for index in range(len(attributes))]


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
    groups = sides.member.shape[1] if len(np.unique(sides.customer)) >= 2 * FEWEST_CASES else 0
    # Of two groups, one's difference is the other's.
    for group in range(1 if groups == 2 else groups):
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
