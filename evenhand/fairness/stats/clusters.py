"""Variances where rows belong together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.fairness.predictions import Predictions


class ByUnit(NamedTuple):
    """What is added up by person or by list: each row's share of a term, and its pull on it."""

    rows: np.ndarray
    shares: np.ndarray
    pulls: np.ndarray


class Precision(NamedTuple):
    """Of one term, or of several as arrays.

    `size` is the number of equal cases that it is worth. `variance` and `third` sum the pulls' squares and cubes, and
    `above` and `below` are the largest pulls each way.
    """

    size: Any
    variance: Any
    third: Any
    above: Any
    below: Any


def over_units(by_row: Precision, terms: Sequence[ByUnit], people: Predictions) -> tuple[Precision, np.ndarray]:
    """The terms' precision, and how many people each is worth."""
    by_person = by_row if people.person is None else _summed_by(people.person, terms)
    if (crossing := people.crossing) is not None:
        by_person = _both_ways(_summed_by(crossing, terms), by_person, by_row)
    if people.query is None:
        return by_person, by_person.size
    by_list = _summed_by(people.query, terms)
    if people.person is None:
        return by_list, by_row.size
    return _both_ways(by_list, by_person, by_row), by_person.size


def _both_ways(by_list: Precision, by_person: Precision, by_row: Precision) -> Precision:
    """People who recur across lists (Cameron, Gelbach and Miller 2011). Both sums hold each row's own square."""
    return Precision(
        size=np.minimum(by_list.size, by_person.size),
        variance=two_way(by_list.variance, by_person.variance, by_row.variance),
        third=by_list.third + by_person.third - by_row.third,
        above=np.maximum(by_list.above, by_person.above),
        below=np.maximum(by_list.below, by_person.below),
    )


def two_way(first: Any, second: Any, shared: Any) -> Any:
    """A variance from those by each of two kinds of unit, and the part that both hold. It is never under either."""
    return np.max([first + second - shared, first, second], axis=0)


def cells_of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers the rows that share both units."""
    return pd.factorize(first.astype(np.int64) * (second.max(initial=0) + 1) + second)[0]


def _summed_by(unit: np.ndarray, terms: Sequence[ByUnit]) -> Precision:
    count = int(unit.max()) + 1
    found, members, all_pulls = [], [], []
    for term in terms:
        own_unit, units = _numbered(unit[term.rows], count)
        shares, pulls = (np.bincount(own_unit, values, len(units)) for values in (term.shares, term.pulls))
        size = shares.sum() ** 2 / (shares @ shares) if shares.any() else 1.0
        found.append((size, pulls @ pulls, (pulls * pulls) @ pulls, pulls.max(initial=0), -pulls.min(initial=0)))
        members.append(units)
        all_pulls.append(pulls)
    precision = Precision(*np.array(found).T)
    return precision._replace(variance=precision.variance + rivalry(members, all_pulls, count))


def _numbered(units: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A small slice numbers its own units, so that it does not pay for everyone's."""
    return (units, np.arange(count)) if len(units) > count else pd.factorize(units)


def rivalry(members: list[np.ndarray], pulls: list[np.ndarray], units: int) -> np.ndarray:
    """Each term's most negative covariance with another, as a positive number.

    In a list, one group gains what another loses, so their difference varies more than independent slices' would.
    With this added to both variances, gaps can go on taking slices for independent. For two slices that is exact.
    """
    starts = np.cumsum([0, *map(len, members)])
    matrix = sparse.csr_array((np.concatenate(pulls), np.concatenate(members), starts), shape=(len(members), units))
    return -(matrix @ matrix.T).toarray().min(axis=1).clip(max=0)
