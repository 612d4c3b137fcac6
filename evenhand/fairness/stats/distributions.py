"""A slice's distribution function, and how precisely it is known. Medians and distribution gaps are read from it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.clusters import rivalry
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import FEWEST_CASES, LEAST_FREEDOM
from evenhand.fairness.stats.proportions import estimate


@dataclass(frozen=True, eq=False)
class Distribution:
    """Of one slice's rows that have any weight.

    Attributes:
        values: The distinct ones, rising.
        shares: Of the weight, at or below each.
        holders: How many people have each.
        people: How many there are in all, and `heaviest` the largest share of the weight that one of them has.
        weight: Of them all.
        cases: The number of equal, independent cases that they are worth.
        design: The largest variance of any of the shares, over what it would be for so many such cases.
        edge: The most weight that any cut leaves on its lighter side. Only heavy ties take it far below a half.
    """

    values: np.ndarray
    shares: np.ndarray
    holders: np.ndarray
    people: float
    heaviest: float
    weight: float
    cases: float
    design: float
    edge: float

    def __len__(self) -> int:
        return len(self.values)


_EMPTY = Distribution(np.zeros(0), np.zeros(0), np.zeros(0), 0.0, 0.0, 0.0, 1.0, 1.0, 0.0)


class _Pulls(NamedTuple):
    """How far each of a slice's people pulls the share at its middle."""

    person: np.ndarray
    pulls: np.ndarray


def distributions(column: np.ndarray, people: Predictions, slices: Sequence[np.ndarray]) -> list[Distribution]:
    if people.is_plain and people.person is None:
        return [_of_plain_rows(column[rows]) for rows in slices]
    weight = people.weights
    counting = [rows[weight[rows] > 0] for rows in slices]
    ordered = [rows[np.argsort(column[rows])] for rows in counting]
    if people.person is None:
        squares, sizes = weight**2 if people.squares is None else people.squares, people.sizes
        return [_of_weighted_rows(column[rows], weight[rows], squares[rows], sizes[rows]) for rows in ordered]

    found, pulls = zip(*(_of_people(column[rows], weight[rows], people.person[rows]) for rows in ordered), strict=True)
    added = rivalry([one.person for one in pulls], [one.pulls for one in pulls], int(people.person.max()) + 1)
    return [
        replace(one, design=one.design + extra * one.cases / (one.edge * (1 - one.edge))) if one.edge else one
        for one, extra in zip(found, added, strict=True)
    ]


def _last_of_each(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))


def _edge(shares: np.ndarray) -> float:
    above = int(np.searchsorted(shares, 0.5))
    return float(max(1 - shares[above], shares[above - 1] if above else 0.0))


def _of_plain_rows(values: np.ndarray) -> Distribution:
    values.sort()
    last, rows = _last_of_each(values), len(values)
    shares = (last + 1) / rows
    return Distribution(values[last], shares, np.diff(last, prepend=-1), rows, 1 / rows, rows, rows, 1.0, _edge(shares))


def _of_weighted_rows(values: np.ndarray, weight: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> Distribution:
    if not len(values):
        return _EMPTY
    last = _last_of_each(values)
    below, squared, rows = (np.cumsum(one)[last] for one in (weight, squares, sizes))
    total = below[-1]
    shares, cases = below / total, total**2 / squared[-1]
    variance = ((1 - shares) ** 2 * squared + shares**2 * (squared[-1] - squared)).max() / total**2
    edge, heaviest = _edge(shares), (weight / sizes).max() / total
    design = max(cases / estimate(edge, variance, cases).size, 1.0)
    return Distribution(values[last], shares, np.diff(rows, prepend=0), rows[-1], heaviest, total, cases, design, edge)


def _of_people(values: np.ndarray, weight: np.ndarray, numbers: np.ndarray) -> tuple[Distribution, _Pulls]:
    """A person's pull on a share is their weight up to there, less that share of all their weight."""
    if not len(values):
        return _EMPTY, _Pulls(numbers, weight)
    last, below = _last_of_each(values), np.cumsum(weight)
    total, (person, names) = below[-1], pd.factorize(numbers)
    shares, part = below[last] / total, weight / total
    whole = np.bincount(person, part)
    so_far = pd.Series(part).groupby(person, sort=False).cumsum().to_numpy()
    squares, products = (np.cumsum(part * one)[last] for one in (2 * so_far - part, whole[person]))
    variance = (squares - 2 * shares * products + shares**2 * (whole @ whole)).max()

    edge, cases, middle = _edge(shares), float(1 / (whole @ whole)), abs(shares - 0.5).argmin()
    pulls = np.bincount(person[: last[middle] + 1], part[: last[middle] + 1], len(whole)) - shares[middle] * whole
    which = np.repeat(np.arange(len(last)), np.diff(last, prepend=-1))
    holders = np.bincount(pd.unique(which * len(whole) + person) // len(whole))
    design = cases / estimate(edge, variance, cases).size
    found = Distribution(values[last], shares, holders, len(whole), whole.max(), total, cases, design, edge)
    return found, _Pulls(names, pulls)


@dataclass(frozen=True)
class OfDistributions(Estimates):
    """Estimates that are read from each slice's distribution, and keep its `weight` and `design`.

    Attributes:
        is_counted: Whether the rows are equal and independent, so that no variance had to be measured.
    """

    weight: np.ndarray
    design: np.ndarray
    is_counted: np.ndarray

    @staticmethod
    def fields_of(found: Sequence[Distribution], people: Predictions) -> dict[str, np.ndarray]:
        size, weight, design = np.array([(one.cases, one.weight, one.design) for one in found], dtype=float).T
        is_counted = np.full(len(found), people.weight is None and people.person is None)
        return {"size": size, "weight": weight, "design": design, "is_counted": is_counted}

    @property
    def is_thin(self) -> np.ndarray:
        return self.size < FEWEST_CASES - 1e-9

    @property
    def answers(self) -> np.ndarray:
        """The number of independent yes-or-no answers that a slice's shares are as precise as."""
        return np.asarray(self.size / self.design)

    @abstractmethod
    def with_unknown(self, share: np.ndarray) -> Self:
        """Where this share of each slice has no value, and is taken at its worst."""

    def critical(self, z: np.ndarray | float) -> np.ndarray:
        """For each slice, in the last axis: `z`, or Student's t where its variance was measured."""
        if self.is_counted.all():
            return np.asarray(z + np.zeros_like(self.size))
        return np.asarray(-special.stdtrit(np.maximum(self.size - 1, LEAST_FREEDOM), special.ndtr(-z)))
