"""Each decision's main reasons, as columns: the model's own, told apart from a correction's, in the user's codes.

`predict`, a loaded model and both estimators give their reasons through this file.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import MISSING, value_key
from evenhand.data.frames import TEXT, to_pandas
from evenhand.data.table import column_key
from evenhand.mitigate.encoding import is_table
from evenhand.mitigate.repair.correction import Repair, logits_of
from evenhand.tabular.shapley import Explained, has_plain_trees, log_odds_by_class, tree_shares, typical_frame

CORRECTION = "correction"
DECIDED_BY = "decided_by"
NO_FEATURE = "none: no feature's value counts toward this decision"
NOT_KNOWN = "unknown: the repair lacks the features behind the model's decision"
# Typical values are taken from at most this many rows.
MOST_ROWS = 50_000

# From a feature, "FEATURE = VALUE", "correction" or "correction: FEATURE", to what is written in its place.
Codes = Mapping[str, Any]


@dataclass(frozen=True)
class CorrectedRows:
    """The `rows` that a correction decided, with a column of `shares` for each of the `names` that it went by."""

    rows: np.ndarray
    names: list[str]
    shares: np.ndarray


def are_flipped(
    repair: Repair | None,
    own: np.ndarray,
    decision: np.ndarray,
    decide: Callable[[np.ndarray], np.ndarray],
    own_threshold: float | None,
) -> np.ndarray:
    """The rows that would get another decision from the model's `own` chances. Under a quota, at `own_threshold`."""
    if repair is None or not repair.correction.weights.any():
        return np.zeros(len(own), dtype=bool)
    return decision != (decide(own) if own_threshold is None else own >= own_threshold)


def telling_shares(explained: Explained, wanted: np.ndarray | bool = True) -> np.ndarray:
    """The shares that push toward each decision, and otherwise 0. A `wanted` row without any gets its shortfalls."""
    shares = explained.shares()
    bare = np.flatnonzero(wanted & ~(shares > explained.floor).any(axis=1))
    if shares.size and len(bare):
        shares[bare] = explained.take(bare).shortfalls()
    return np.where(shares > explained.floor, shares, 0.0)


def flips_by_features(
    model: Explained, corrected: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], rows: np.ndarray
) -> CorrectedRows:
    """For a correction that guesses the group. `corrected` gives a matrix's chances before it and after it."""

    def shift(mixed: np.ndarray) -> np.ndarray:
        before, after = map(logits_of, corrected(mixed))
        return after - before

    explained = Explained(shift, model.matrix[rows], model.toward[rows], model.typical, model.blocks)
    return CorrectedRows(rows, list(model.blocks), telling_shares(explained))


def flips_by_attributes(attributes: pd.DataFrame, rows: np.ndarray) -> tuple[CorrectedRows, dict[str, pd.Series]]:
    """For a correction that is told the group, with the column of cells that it names."""
    first, *others = (as_text(column).reset_index(drop=True) for _, column in attributes.items())
    name = " × ".join(attributes)
    return CorrectedRows(rows, [name], np.ones((rows.sum(), 1))), {
        name: first.str.cat(others, " × ") if others else first
    }


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(TEXT).fillna("").replace("", MISSING)


@dataclass(frozen=True)
class Wording:
    """How many reasons to give, and the user's codes. Those are for the `unfavourable` decision, if there is one."""

    count: int
    codes: Codes | None = None
    unfavourable: bool | None = None

    def columns(
        self,
        names: Sequence[str],
        shares: np.ndarray,
        flips: CorrectedRows | None,
        cells: Mapping[str, pd.Series],
        decision: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """`shares` are the model's telling ones. Where the correction decided, its main reason comes first."""
        if not isinstance(self.count, int | np.integer) or self.count < 1:
            raise InputError(f"the number of reasons should be a whole number above 0, not {self.count!r}.")
        codes = _parsed(self.codes or {}, list(cells))
        is_coded = np.full(len(shares), True) if self.unfavourable is None else decision == self.unfavourable
        texts = partial(_texts, cells, codes, is_coded)
        width = min(self.count, max(len(cells) + (flips is not None), 1))
        found = _ranked([partial(texts, name, False) for name in names], shares, np.arange(len(shares)), width, codes)
        found[found[:, 0] == "", 0] = NO_FEATURE if names else NOT_KNOWN
        if flips is not None and len(rows := np.flatnonzero(flips.rows)):
            # One that goes by no feature in particular still leads.
            own = np.column_stack([flips.shares, ~flips.shares.any(axis=1)])
            own[np.arange(len(rows)), own.argmax(axis=1)] = np.inf
            both = [partial(texts, name, True) for name in (*flips.names, None)]
            both += [partial(texts, name, False) for name in names]
            found[rows] = _ranked(both, np.column_stack([own, shares[rows]]), rows, width, codes)
        columns = {f"reason_{place}": column for place, column in enumerate(found.T, start=1)}
        if flips is None:
            return columns
        return columns | {DECIDED_BY: np.array(["model", CORRECTION], dtype=object)[flips.rows.astype(int)]}


# Whether it is the correction's, the feature if it names one, and the value's key if it names one.
_Key = tuple[bool, str | None, str | None]


def _parsed(codes: Codes, features: list[str]) -> dict[_Key, str]:
    if not isinstance(codes, Mapping):
        raise InputError("reason codes map each feature to its code, as in {'income': 'R01 Income too low'}.")
    known = {column_key(name): name for name in features} | {name: name for name in features}

    def find(name: str) -> str | None:
        return known.get(name) or known.get(column_key(name))

    def key_of(text: str) -> _Key:
        is_correction = text not in known and text.partition(":")[0].strip() == CORRECTION
        text = text.partition(":")[2].strip() if is_correction else text
        name, has_value, value = (text, "", "") if text in known else map(str.strip, text.partition("="))
        if not (find(name) or (is_correction and not text)):
            raise InputError(f"the reason codes name {name!r}, which is no feature. {did_you_mean(name, features)}")
        return is_correction, find(name), value_key(value) if has_value else None

    if wrong := [key for key, code in codes.items() if not (isinstance(code, str | int) and str(code).strip())]:
        raise InputError(f"the reason code for {listing(wrong)} should be a text or a whole number.")
    return {key_of(str(key)): str(code) for key, code in codes.items()}


def _texts(
    cells: Mapping[str, pd.Series],
    codes: dict[_Key, str],
    is_coded: np.ndarray,
    name: str | None,
    is_correction: bool,
    rows: np.ndarray,
) -> np.ndarray:
    """A correction may count a feature the other way from the model, so it never takes the model's code for it."""
    number, values = (np.zeros(len(rows), dtype=int), [""])
    plain = np.array([f"fairness {CORRECTION}"], dtype=object)
    if name is not None:
        number, values = pd.factorize(as_text(cells[name].iloc[rows]))
        plain = (f"{plain[0]}: " * is_correction + f"{name} = " + values).to_numpy(dtype=object)
    code = codes.get((is_correction, name, None)) or codes.get((is_correction, None, None))
    coded = np.full(len(plain), code, dtype=object) if code else plain
    if by_value := {key[2]: one for key, one in codes.items() if key[:2] == (is_correction, name) and key[2]}:
        coded = np.array([by_value.get(value_key(one), rest) for one, rest in zip(values, coded, strict=True)], object)
    return np.where(is_coded[rows], coded[number], plain[number])


def _ranked(
    texts: Sequence[Callable[[np.ndarray], np.ndarray]],
    shares: np.ndarray,
    rows: np.ndarray,
    count: int,
    codes: dict[_Key, str],
) -> np.ndarray:
    """Each row's `count` texts with the largest shares, or blanks. Features with one code count together, and once."""
    shares = shares.copy()
    if len(set(codes.values())) < len(codes) or (True, None, None) in codes:
        numbers = pd.Index(sorted(set(codes.values())), dtype=object)
        first = np.full((len(rows), len(numbers)), -1)
        for place, text in enumerate(texts):
            at = np.flatnonzero(shares[:, place])
            code = numbers.get_indexer(pd.Index(text(rows[at]), dtype=object))
            at, code = at[code >= 0], code[code >= 0]
            first[at, code] = np.where(first[at, code] < 0, place, first[at, code])
            moved, shares[at, place] = shares[at, place], 0
            shares[at, first[at, code]] += moved
    order = np.argsort(-shares, axis=1, kind="stable")[:, :count]
    order[np.take_along_axis(shares, order, 1) <= 0] = -1
    found = np.full((len(rows), count), "", dtype=object)
    for place in np.unique(order[order >= 0]):
        at, rank = np.nonzero(order == place)
        found[at, rank] = texts[place](rows[at])
    return found


# An estimator's rows


def columns_of(features: Any) -> list[Any] | None:
    return list(frame.columns) if isinstance(frame := to_pandas(features), pd.DataFrame) else None


def as_in_fit(features: Any, columns: list[Any] | None) -> Any:
    """Typical values and a correction go by position, while the estimator may pick its columns by name."""
    given = to_pandas(features)
    if columns is None or not isinstance(given, pd.DataFrame) or list(given.columns) == columns:
        return given
    if missing := [name for name in columns if name not in given.columns]:
        raise InputError(f"X lacks {listing(missing)}, which `fit` had.")
    return given[columns]


def _as_frame(features: Any) -> pd.DataFrame:
    given = to_pandas(features)
    frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(np.asarray(given)).add_prefix("x")
    return frame.rename(columns=str).reset_index(drop=True)


def _is_dense_table(features: Any) -> bool:
    return is_table(features) and not sparse.issparse(features)


def typical_of(features: Any) -> pd.DataFrame | None:
    """What an estimator keeps of the features that it is fitted on, so that it can give reasons."""
    if not _is_dense_table(features):
        return None
    frame = _as_frame(features)
    return typical_frame(frame.sample(MOST_ROWS, random_state=0) if len(frame) > MOST_ROWS else frame)


class EstimatorRows:
    """Features of any type as a matrix of numbered values, which can be mixed with typical ones and turned back."""

    def __init__(self, features: Any, typical: pd.DataFrame | None) -> None:
        self._given = to_pandas(features)
        if typical is None or not _is_dense_table(self._given):
            raise InputError("reasons need features in a data frame or a dense array, here and in `fit`.")
        self._frame = frame = _as_frame(self._given)
        if not frame.columns.is_unique:
            raise InputError(f"X has two columns named {listing(frame.columns[frame.columns.duplicated()])}.")
        self.blocks = {name: np.array([place]) for place, name in enumerate(frame) if place in typical}
        self._values, numbers = [], []
        for place, (_, own) in enumerate(frame.items()):
            both = _joined(own, typical[place] if place in typical else own.iloc[[0] * len(typical)])
            # Cells without typical values may be lists, which can't be compared.
            number = pd.factorize(both, use_na_sentinel=False)[0] if place in typical else np.arange(len(both))
            self._values.append(both.iloc[np.unique(number, return_index=True)[1]])
            numbers.append(number)
        self._matrix, self._typical = np.split(np.column_stack(numbers), [len(frame)])

    @property
    def cells(self) -> dict[str, pd.Series]:
        return dict(self._frame.items())

    def features(self, matrix: np.ndarray) -> Any:
        """In the form that the caller gave."""
        columns = (
            values.iloc[rows].reset_index(drop=True) for values, rows in zip(self._values, matrix.T, strict=True)
        )
        frame = pd.DataFrame(dict(enumerate(columns)))
        is_frame = isinstance(self._given, pd.DataFrame)
        return frame.set_axis(self._given.columns, axis=1) if is_frame else frame.to_numpy()

    def explained(
        self, chances: Callable[[Any], np.ndarray], toward: np.ndarray, model: Any, positive: Any
    ) -> Explained:
        """`chances` are the `model`'s, of its `positive` class if it has two."""
        explained = Explained(
            lambda mixed: log_odds_by_class(chances(self.features(mixed))),
            self._matrix,
            toward,
            self._typical,
            self.blocks,
        )
        if not (has_plain_trees(model) and len(self.blocks) == self._frame.shape[1]):
            return explained
        matrix, typical = (
            pd.DataFrame(self.features(one)).to_numpy(float, na_value=np.nan) for one in (self._matrix, self._typical)
        )
        sign = 1 if model.classes_[1] == positive else -1
        return replace(explained, exact=tree_shares(model, matrix, typical, self.blocks) * toward * sign)

    def as_frame(self, columns: dict[str, np.ndarray], undecidable: np.ndarray) -> pd.DataFrame:
        reasons = pd.DataFrame(columns, index=self._given.index if isinstance(self._given, pd.DataFrame) else None)
        reasons.iloc[np.flatnonzero(undecidable)] = None
        return reasons


def _joined(own: pd.Series, typical: pd.Series) -> pd.Series:
    """In the rows' own type, if the typical values fit it. New rows may have few of the categories, or none."""
    if own.dtype != "category":
        is_number = pd.api.types.is_numeric_dtype(own)
        return pd.concat([own, typical.infer_objects() if is_number else typical], ignore_index=True)
    categories = pd.Index(list(dict.fromkeys([*own.cat.categories, *typical.dropna()])))
    both = pd.Categorical(list(typical), categories, own.cat.ordered)
    return pd.Series(pd.Categorical.from_codes(np.concatenate([own.cat.codes, both.codes]), dtype=both.dtype))
