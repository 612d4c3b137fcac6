"""How much a gap may owe to the names that happened to stand for the groups.

Each row is set against its case's rows under other names. Summed by name, those residuals vary more than chance would
have them if names matter, and the excess is the names' part of a two-way variance (Cameron, Gelbach and Miller 2011).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from evenhand.data.columns.attributes import crossed
from evenhand.fairness.predictions import Predictions

_Key = TypeVar("_Key")
# With fewer degrees of freedom than these, a slice's rows are nearly all under one name, or two.
ONE_NAME, TWO_NAMES = 0.5, 1.5
# Some names, such as Jordan, may stand for several groups.
MOSTLY_NESTED = 0.8


@dataclass(frozen=True)
class NameVariance:
    """The slices' covariance matrix `by_name`, and the part of it that is `by_chance` and so fades with more cases.

    `freedom` has each slice's degrees of freedom.
    """

    by_name: np.ndarray
    by_chance: np.ndarray
    freedom: np.ndarray

    def among(self, slices: np.ndarray) -> "NameVariance":
        pairs = np.ix_(slices, slices)
        return NameVariance(self.by_name[pairs], self.by_chance[pairs], self.freedom[slices])

    def with_evidence(self, factor: float) -> "NameVariance":
        return replace(self, by_name=self.by_name - self._fading * (1 - 1 / factor), by_chance=self.by_chance / factor)

    @property
    def _fading(self) -> np.ndarray:
        """No more can fade than there is."""
        total, by_chance = self.by_name.diagonal(), self.by_chance.diagonal()
        kept = np.sqrt(np.divide(total, by_chance, out=np.ones(len(total)), where=by_chance > total))
        return np.asarray(self.by_chance * np.outer(kept, kept))

    def added(self, scale: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        """What the names add to a squared reach: for slice i beside slice j, and for the two together.

        The contrast is scale[i, j] times slice i less scale[j, i] times slice j. Its degrees of freedom are Welch's.
        """
        parts = scale**2 * self.by_name.diagonal()[:, None]
        spread = parts**2 / self.freedom.clip(min=1)[:, None]
        freedom = ((parts + parts.T) ** 2 / (spread + spread.T).clip(min=1e-300)).clip(min=1)
        squared_t = special.stdtrit(freedom, special.ndtr(-z)) ** 2
        own = squared_t * self.by_name.diagonal()[:, None] - z**2 * self.by_chance.diagonal()[:, None]
        shared = squared_t * self.by_name - z**2 * self.by_chance
        # Names that differ less than chance would have them make no interval narrower.
        is_added = scale**2 * own + (scale**2 * own).T > 2 * scale * scale.T * shared
        return own * is_added, shared * is_added


class Names:
    """The names of matched rows. A row without one, such as a redacted one, is no sample of anything."""

    def __init__(self, people: Predictions) -> None:
        assert people.name is not None
        assert people.case is not None
        self._is_named = people.name.codes >= 0
        # Number 0 is for no name.
        self.code = people.name.codes.astype(np.int64) + 1
        self._count = len(people.name.categories) + 1
        self._case = people.case
        self._in_case = pd.factorize(people.case * self._count + self.code)[0]
        self._weight = people.weights
        self.cell = crossed(self.code * 0, *people.attributes.values(), *people.named.values()).codes.astype(np.int64)
        told = [one for one in people.attributes.values() if is_nested(self.code[self._is_named], one[self._is_named])]
        # The names of one home are samples of the same thing, such as Black women's names.
        self._home = crossed(self.code * 0, *told).codes.astype(np.int64)
        names = self._effective(self.cell, np.arange(len(people)))[self.cell]
        self._inflation = np.sqrt(names / np.where(names > 1 + ONE_NAME, names - 1, names)) * self._is_named

    def _effective(self, kind: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How many equally used names each kind of row is worth. Without any, that is 1."""
        kinds, weight = int(kind.max()) + 1, (self._weight * self._is_named)[rows]
        own, keys = pd.factorize(kind[rows] * self._count + self.code[rows])
        used = np.bincount(own, weight)
        total, squares = (np.bincount(keys // self._count, one, kinds) for one in (used, used**2))
        return np.divide(total**2, squares, out=np.ones(kinds), where=squares > 0)

    def freedom(self, rows: np.ndarray) -> float:
        """A slice's degrees of freedom: its names, less one for each kind of name."""
        return float((self._effective(self._home, rows) - 1).sum())

    def freedom_of_distinct(self, slices: Sequence[tuple[_Key, np.ndarray]]) -> list[tuple[_Key, float]]:
        """For those slices that have names. If all have the same ones, as ages may, names don't tell them apart."""
        used = [frozenset(pd.unique(self.code[rows]).tolist()) for _, rows in slices]
        if len(set(used)) < 2:
            return []
        return [(key, self.freedom(rows)) for (key, rows), own in zip(slices, used, strict=True) if own != {0}]

    @property
    def has_others(self) -> np.ndarray:
        """Marks the rows whose case has another name too."""
        return np.asarray(np.bincount(self._case)[self._case] > np.bincount(self._in_case)[self._in_case])

    def against_others(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's value less the mean of its case under other names or, if there are none, of the whole case."""
        total, count = (np.bincount(self._case, one)[self._case] for one in (weight * values, weight))
        own_total, own_count = (np.bincount(self._in_case, one)[self._in_case] for one in (weight * values, weight))
        has_others = count - own_count > 1e-9 * count
        total, count = total - own_total * has_others, count - own_count * has_others
        return np.asarray(values - total / np.where(count > 0, count, 1))

    def pulls(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's weighted residual, without what its case and its groups account for."""
        residual = self.against_others(values, weight)
        weight = weight * self._is_named
        usual = np.bincount(self.cell, weight * residual) / np.bincount(self.cell, weight).clip(min=1e-300)
        return np.asarray(weight * (residual - usual[self.cell]) * self._inflation)

    def variance(
        self, values: np.ndarray, weight: np.ndarray, slices: Sequence[np.ndarray], freedom: np.ndarray
    ) -> NameVariance:
        pulls = self.pulls(values, weight)
        shares = np.concatenate([pulls[rows] / (weight[rows].sum() or 1) for rows in slices])
        rows, own = np.concatenate(slices), np.repeat(np.arange(len(slices)), list(map(len, slices)))

        def covariance(unit: np.ndarray) -> np.ndarray:
            sums = sparse.csr_array((shares, (unit[rows], own)), shape=(int(unit.max()) + 1, len(slices)))
            return np.asarray((sums.T @ sums).toarray())

        return NameVariance(covariance(self.code), covariance(self._in_case), freedom)


def is_nested(name: np.ndarray, groups: pd.Categorical) -> bool:
    """Whether nearly every name is in one group only."""
    count = len(groups.categories)
    groups_of_name = np.bincount(pd.unique(name * count + groups.codes) // count)
    return bool((groups_of_name == 1).sum() >= MOSTLY_NESTED * (groups_of_name > 0).sum())
