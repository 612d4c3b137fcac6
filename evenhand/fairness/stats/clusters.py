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
    if people.person is None:
        return by_row, by_row.size
    by_person = _summed_by(people.person, terms)
    return by_person, by_person.size


def _summed_by(unit: np.ndarray, terms: Sequence[ByUnit]) -> Precision:
    found, members, all_pulls = [], [], []
    for term in terms:
        own_unit, units = pd.factorize(unit[term.rows])
        shares, pulls = np.bincount(own_unit, term.shares), np.bincount(own_unit, term.pulls)
        size = shares.sum() ** 2 / (shares @ shares) if shares.any() else 1.0
        found.append((size, pulls @ pulls, (pulls * pulls) @ pulls, pulls.max(initial=0), -pulls.min(initial=0)))
        members.append(units)
        all_pulls.append(pulls)
    precision = Precision(*np.array(found).T)
    return precision._replace(variance=precision.variance + _rivalry(members, all_pulls, int(unit.max()) + 1))


def _rivalry(members: list[np.ndarray], pulls: list[np.ndarray], units: int) -> np.ndarray:
    """Each term's most negative covariance with another, as a positive number.

    In a list, one group gains what another loses, so their difference varies more than independent slices' would.
    With this added to both variances, gaps can go on taking slices for independent. For two slices that is exact.
    """
    starts = np.cumsum([0, *map(len, members)])
    matrix = sparse.csr_array((np.concatenate(pulls), np.concatenate(members), starts), shape=(len(members), units))
    return -(matrix @ matrix.T).toarray().min(axis=1).clip(max=0)
