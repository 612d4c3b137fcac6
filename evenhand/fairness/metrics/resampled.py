"""The family for a function that gives one number for a set of rows, such as scikit-learn's f1_score.

Nothing is known of its form, so each slice is resampled to find the variance and the skewness, and tried with one more
extreme row. Those make the same limits as a mean's. The gaps are not resampled: a resampled range is never 0.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.fairness.metrics.family import BySlice, Family, Findings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.means import Means

RESAMPLES = 100
# Student's t over the normal z, for a variance that is itself estimated from that many resamples, squared.
RESAMPLING_NOISE = 1.025
# A slice whose metric is undefined in more resamples than this has too few rows of some kind for a verdict.
MOST_UNDEFINED = 0.1
MAX_RESAMPLED_SLICES = 500
MAX_REPEATED_ROWS = 20_000_000

# Under "label", "decision" or "score": one value for each kind of row.
Kinds = dict[str, np.ndarray]
# From kinds of row and their weights to the metric.
Function = Callable[[Kinds, np.ndarray], float]


class _Sample(NamedTuple):
    """A slice's kinds of row. `by_unit` has the weight of each kind in one case of each unit, which has `cases`."""

    kinds: Kinds
    by_unit: sparse.csr_array
    cases: np.ndarray

    @property
    def weight(self) -> np.ndarray:
        return self.by_unit @ self.cases

    @property
    def size(self) -> float:
        of_a_case = np.ravel(self.by_unit.sum(axis=0))
        return float((of_a_case @ self.cases) ** 2 / (of_a_case**2 @ self.cases))


class Resampled(Family):
    def __init__(self, name: str, function: Function, arrays: Kinds, predictions: Predictions) -> None:
        super().__init__(predictions)
        self._name = name
        self._function = function
        self._is_yes_or_no = predictions.task == "classification"
        self._kinds, self._of_entry = _find_kinds(arrays, splits_decisions=self._is_yes_or_no)
        self._everyone = self._sample(np.arange(len(predictions)))
        # Outside any guard, so that a fault in the function is reported.
        self._overall = self._value(self._everyone.kinds, self._everyone.weight)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        if len(slices) > MAX_RESAMPLED_SLICES:
            raise InputError(
                f"the metric {self._name!r} is resampled in each of {len(slices):,} slices; the limit for one grouping "
                f"is {MAX_RESAMPLED_SLICES}. Audit fewer attributes at once."
            )
        value, size, variance, third, above, below = np.array([self._estimate(self._sample(rows)) for rows in slices]).T
        floor, ceiling = (np.full(len(slices), bound) for bound in self._bounds())
        reasons = [None if np.isfinite(one) else "the function gives no value for it" for one in value]
        return Findings(
            {self._name: BySlice(Means(value, size, variance, third, above, below, floor, ceiling), reasons)},
            remarks=list(self._remarks()),
        )

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The resamples' errors. Two models get the same resamples, so these go together as the models' errors do."""
        resampled = self._resampled(self._sample(rows, keeps_entries=True))
        return {
            self._name: np.nan_to_num(resampled - np.nanmean(resampled))
            if np.isfinite(resampled).any()
            else np.zeros(RESAMPLES)
        }

    def _sample(self, rows: np.ndarray, *, keeps_entries: bool = False) -> _Sample:
        """Unless it `keeps_entries`, independent rows of one kind are one unit, whatever form the table has."""
        people = self.predictions
        weight = people.weights[rows]
        rows, weight = rows[weight > 0], weight[weight > 0]
        squares = weight**2 if people.squares is None else people.squares[rows]
        shares = self._of_entry[rows]
        present = np.unique(shares.indices)
        kinds = {role: values[present] for role, values in self._kinds.items()}
        shares = shares[:, present].T.tocsr()
        if people.person is not None:
            person = np.unique(people.person[rows], return_inverse=True)[1]
            of_person = sparse.csr_array(
                (weight, (np.arange(len(rows)), person)), shape=(len(rows), person.max(initial=-1) + 1)
            )
            return _Sample(kinds, shares @ of_person, np.ones(of_person.shape[1]))
        if keeps_entries:
            return _Sample(kinds, shares @ sparse.diags_array(squares / weight), weight**2 / squares)
        weight, squares = shares @ weight, shares @ squares
        return _Sample(kinds, sparse.diags_array(squares / weight).tocsr(), weight**2 / squares)

    def _estimate(self, sample: _Sample) -> tuple[float, ...]:
        """The first six fields of Means."""
        value = self._or_nan(sample.kinds, sample.weight) if len(sample.cases) else np.nan
        if np.isnan(value):
            return np.nan, 1.0, 0.0, 0.0, 0.0, 0.0
        errors = self._resampled(sample) - value
        known = errors[~np.isnan(errors)]
        size = sample.size if len(known) >= (1 - MOST_UNDEFINED) * RESAMPLES else 1.0
        known = known if len(known) else np.zeros(1)
        moves = np.nan_to_num([0.0, *(one - value for one in self._with_one_more(sample))])
        variance, third = RESAMPLING_NOISE * np.mean(known**2), np.mean((known - known.mean()) ** 3)
        return value, size, variance * size, third * size**2, moves.max() * (size + 1), -moves.min() * (size + 1)

    def _resampled(self, sample: _Sample) -> np.ndarray:
        if not len(sample.cases):
            return np.full(RESAMPLES, np.nan)
        rng = np.random.default_rng(0)
        # Rounded, so that the order of a sum can't change the draws.
        cases = sample.cases.round(6)
        draws = (rng.multinomial(round(cases.sum()), cases / cases.sum()) for _ in range(RESAMPLES))
        return np.array([self._or_nan(sample.kinds, sample.by_unit @ drawn) for drawn in draws])

    def _with_one_more(self, sample: _Sample) -> Iterator[float]:
        """The metric with one more case, of each extreme kind in turn."""
        weight = np.append(sample.weight, sample.weight.sum() / sample.size)
        for extreme in _extremes(sample.kinds, self._is_yes_or_no):
            yield self._or_nan(
                {role: np.append(values, extreme[role]) for role, values in sample.kinds.items()}, weight
            )

    def _value(self, kinds: Kinds, weight: np.ndarray) -> float:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = self._function({role: values[weight > 0] for role, values in kinds.items()}, weight[weight > 0])
        return value if np.isfinite(value) else np.nan

    def _or_nan(self, kinds: Kinds, weight: np.ndarray) -> float:
        """Many metrics raise an error on a few rows, as of one class. Any worked on all rows."""
        with suppress(InputError, ValueError, ArithmeticError, IndexError):
            return self._value(kinds, weight)
        return np.nan

    def _bounds(self) -> tuple[float, float]:
        """A metric that is 1 for a perfect model, and 0 or -1 for its opposite, is taken to lie between."""
        kinds, weight = self._everyone.kinds, self._everyone.weight
        if not self._is_yes_or_no or "label" not in kinds or len(kinds) < 2:
            return -np.inf, np.inf
        label = kinds["label"]
        ends = sorted(
            round(self._or_nan(dict.fromkeys(kinds, answer) | {"label": label}, weight), 9)
            for answer in (label, 1 - label)
        )
        return (ends[0], ends[1]) if ends in ([0, 1], [-1, 1]) else (-np.inf, np.inf)

    def _remarks(self) -> Iterator[str]:
        yield (
            f"The intervals of {self._name} come from {RESAMPLES} resamples of each slice. They are weak for a metric "
            "that jumps or hangs on a few rows, such as a maximum."
        )
        doubled = self._or_nan(self._everyone.kinds, 2 * self._everyone.weight)
        if self._overall and np.isclose(doubled, 2 * self._overall):
            yield f"{self._name} is a total, which grows with a group's size. To compare groups, return a mean."


def _find_kinds(arrays: Kinds, *, splits_decisions: bool) -> tuple[Kinds, sparse.csr_array]:
    """The distinct rows in rising order, and each entry's share of each. A shared last place is partly of two."""
    frame = pd.DataFrame(arrays)
    entries, shares = np.arange(len(frame)), np.ones(len(frame))
    if splits_decisions and "decision" in arrays and (is_shared := arrays["decision"] % 1 > 0).any():
        chance = arrays["decision"][is_shared]
        frame = pd.concat([frame.assign(decision=np.ceil(arrays["decision"])), frame[is_shared].assign(decision=0.0)])
        shares[is_shared] = chance
        entries, shares = np.append(entries, entries[is_shared]), np.append(shares, 1 - chance)
    kind = frame.groupby(list(arrays)).ngroup().to_numpy()
    first = np.unique(kind, return_index=True)[1]
    return {role: frame[role].to_numpy()[first] for role in arrays}, sparse.csr_array((shares, (entries, kind)))


def _extremes(kinds: Kinds, is_yes_or_no: bool) -> Iterator[Mapping[str, float]]:
    if is_yes_or_no:
        ends = {role: (values.min(), values.max()) if role == "score" else (0.0, 1.0) for role, values in kinds.items()}
        yield from (dict(zip(ends, values, strict=True)) for values in product(*ends.values()))
        return
    columns = [*kinds.values(), *([kinds["score"] - kinds["label"]] if len(kinds) > 1 else [])]
    for row in {int(pick(column)) for column in columns for pick in (np.argmin, np.argmax)}:
        yield {role: values[row] for role, values in kinds.items()}


def repeated(kinds: Kinds, weight: np.ndarray, name: str) -> Kinds:
    """For a function that takes no weights: each kind as many times as it occurs."""
    if weight.sum() > MAX_REPEATED_ROWS:
        raise InputError(f"the metric {name!r} needs a `sample_weight` argument for over {MAX_REPEATED_ROWS:,} rows.")
    return {role: np.repeat(values, weight.round().astype(int)) for role, values in kinds.items()}
