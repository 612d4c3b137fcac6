"""Whether a column follows the probabilities by another way than the group, which the regression estimate rules out.

If it does not, and they are calibrated, the share of rows with any of its values is a mixture of the groups' shares. It
is then linear in the probabilities, and no group's is below 0. Both can be tested without a single true value. An
address fails that, and a fix that goes by it moves the estimate further than the truth.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from evenhand.fairness.predictions import Membership, Predictions

# For all columns together. A false finding withholds a pass that was earned.
FALSE_FINDINGS = 0.001
MOST_ROWS = 200_000
BANDS, MOST_CATEGORIES, FEWEST_ROWS = 5, 20, 30
_CLIP = 1e-3


class Evidence(NamedTuple):
    """Each column's largest z, how many `tests` those come from, and on how many independent `units`."""

    surest: dict[str, float]
    tests: int
    units: int

    def joined(self, other: "Evidence") -> "Evidence":
        return Evidence(self.surest | other.surest, self.tests + other.tests, self.units)

    def following(self) -> list[str]:
        """The columns that surely follow the probabilities, with the surest first."""
        least = stats.t.isf(FALSE_FINDINGS / max(self.tests, 1), max(self.units - 1, 1))
        return [name for name, z in sorted(self.surest.items(), key=lambda pair: -pair[1]) if z > least]


@dataclass(frozen=True)
class ModelInputs:
    """The features of one set of people. They are tested once, however many models are judged on those people."""

    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    _tested: dict[str, Evidence] = field(default_factory=dict, init=False, repr=False)

    def evidence(self, attribute: str, people: Predictions) -> Evidence:
        if attribute not in self._tested:
            self._tested[attribute] = evidence_in(self.columns, people.estimated[attribute], people)
        return self._tested[attribute]

    def among(self, kept: np.ndarray) -> "ModelInputs":
        return self if len(self.columns) in (0, len(kept)) else ModelInputs(self.columns.iloc[kept])


def evidence_in(columns: pd.DataFrame, membership: Membership, people: Predictions) -> Evidence:
    rows = np.flatnonzero(~membership.is_missing)
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    if len(rows) < 2 * FEWEST_ROWS:
        return Evidence({}, 0, len(rows))
    chances, weight = membership.chances[rows], people.weights[rows]
    factors = chances @ np.linalg.pinv((chances.T * weight) @ chances, rcond=1e-10, hermitian=True)

    def unexplained(values: np.ndarray) -> np.ndarray:
        return values - chances @ ((factors.T * weight) @ values)

    bends = unexplained(np.column_stack([special.logit(chances.clip(_CLIP, 1 - _CLIP)), chances**2]))
    bends = bends[:, bends.std(axis=0) > 1e-6]
    unit = np.arange(len(rows)) if people.person is None else pd.factorize(people.person[rows])[0]

    def z_of(directions: np.ndarray, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """By direction and value. Few rows may have a value, so the variance is at least that of a random one."""
        weighted = directions * weight[:, None]
        variance = np.outer((weighted**2).sum(axis=0), residuals.var(axis=0))
        for own, direction in zip(variance, weighted.T, strict=True):
            pulls = pd.DataFrame(direction[:, None] * residuals)
            own[:] = np.maximum(own, ((pulls if people.person is None else pulls.groupby(unit).sum()) ** 2).sum())
        return weighted.T @ values / np.sqrt(variance.clip(min=1e-300))

    surest, tests = {}, 0
    for name, column in columns.iloc[rows].items() if len(columns) else ():
        if (has_value := _values_of(column)).size:
            residuals = unexplained(has_value)
            bent, shares = z_of(bends, residuals, residuals), z_of(factors, has_value, residuals)
            surest[str(name)] = max(abs(bent).max(initial=0), -shares.min())
            tests += 2 * bent.size + shares.size
    return Evidence(surest, tests, int(unit.max()) + 1)


def _values_of(column: pd.Series) -> np.ndarray:
    """Marks the rows in each band of a number, or with each of the commonest values."""
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > MOST_CATEGORIES:
        column = np.ceil(column.rank(pct=True) * BANDS)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    common = common[np.minimum(counts[common], len(codes) - counts[common]) >= FEWEST_ROWS]
    return (codes[:, None] == common).astype(float)
