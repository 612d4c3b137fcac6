"""Any table of features as a small dense matrix, for a linear model that stands beside the user's own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from evenhand.data.about import Input
from evenhand.data.columns.categories import RARE, are_rare
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.features.inputs import are_unusable
from evenhand.data.features.screening import is_identifier
from evenhand.data.frames import TEXT, to_pandas
from evenhand.data.table import table_of

MOST_COLUMNS = 100
# Columns whose root mean square is under this need no scaling.
_MODEST = 10.0


def is_table(features: Any) -> bool:
    """Raw text, for one, is not."""
    return len(np.shape(features)) == 2


def is_standard(features: Any) -> bool:
    """Whether a linear model can take them as they are."""
    is_matrix = isinstance(features, np.ndarray) and features.ndim == 2 and features.dtype.kind == "f"
    return bool(is_matrix and (np.sqrt(np.mean(features**2, axis=0)) < _MODEST).all())


def as_lots(features: Any) -> np.ndarray:
    """Numbers for a decision rule to draw each row's lot from. They depend on that row alone."""
    if sparse.issparse(features):
        return features @ np.random.default_rng(0).random((features.shape[1], 2))
    if isinstance(features, np.ndarray) and features.dtype.kind == "f":
        return np.nan_to_num(features) if np.isnan(features).any() else features
    columns = [
        column.to_numpy(float, na_value=0.0)
        if pd.api.types.is_numeric_dtype(column)
        else pd.util.hash_array(column.astype(TEXT).fillna("").to_numpy(object)) % 2**24
        for _, column in _frame(features).items()
    ]
    return np.column_stack(columns).astype(float)


@dataclass(frozen=True)
class TableEncoder:
    """`words` are the positions of the columns that hold categories. A sparse matrix needs no `encoder`.

    The encoder knows no identifier and no rare category, since a fitted FairRepair keeps it.
    """

    words: list[str]
    encoder: Any = None
    reduction: Any = None

    def transform(self, features: Any) -> np.ndarray:
        matrix = self.encoded(features)
        if self.reduction is not None:
            matrix = self.reduction.transform(matrix)
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def are_unusable(self, features: Any) -> np.ndarray:
        """The rows in which every feature is blank, or a category that the encoder does not know."""
        if self.encoder is None:
            return np.zeros(np.shape(features)[0], dtype=bool)
        (_, _, numeric), (_, one_hot, words) = self.encoder.transformers_[:2]
        inputs = {name: Input(type="number") for name in numeric}
        for name, values in zip(words, one_hot.categories_ if words else [], strict=True):
            # With only rare values it may be free text, which the user's own model can read.
            known = list(values[pd.notna(values)])
            inputs[name] = Input(type="category", values=known) if known else Input(type="number")
        return are_unusable(_typed(_frame(features), self.words), inputs)

    def encoded(self, features: Any) -> Any:
        if self.encoder is not None:
            return self.encoder.transform(_typed(_frame(features), self.words))
        matrix = sparse.csr_array(features, dtype=float, copy=True)
        matrix.data = np.nan_to_num(matrix.data, posinf=0, neginf=0)
        return matrix


def fit_table_encoder(features: Any, seed: int) -> TableEncoder:
    numbers = TableEncoder([])
    if not sparse.issparse(features):
        frame = _frame(features)
        words = list(frame.select_dtypes(exclude="number"))
        typed = _typed(frame, words)
        typed = typed.assign(**{name: typed[name].mask(are_rare(pd.factorize(typed[name])[0]), RARE) for name in words})
        numbers = TableEncoder(words, fit_encoder(typed.drop(columns=_identifiers(features))))
    matrix = numbers.encoded(features)
    if matrix.shape[1] <= MOST_COLUMNS:
        return numbers
    return replace(numbers, reduction=TruncatedSVD(min(MOST_COLUMNS, matrix.shape[0]), random_state=seed).fit(matrix))


def _identifiers(features: Any) -> list[str]:
    """Their positions, unless the table has nothing else."""
    if not isinstance(frame := to_pandas(features), pd.DataFrame):
        return []
    tables = [table_of(column.to_frame(str(name)), "X") for name, column in frame.items()]
    found = [str(place) for place, table in enumerate(tables) if is_identifier(table, table.cells.columns[0])]
    return found if len(found) < len(tables) else []


def _frame(features: Any) -> pd.DataFrame:
    frame = pd.DataFrame(features.toarray() if sparse.issparse(features) else to_pandas(features)).infer_objects()
    return frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)


def _typed(frame: pd.DataFrame, words: list[str]) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(words, TEXT)).replace([np.inf, -np.inf], np.nan)
