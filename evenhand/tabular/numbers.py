"""Any table of features as a small dense matrix, for a linear model that stands beside the user's own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from evenhand.data.columns.texts import TEXT
from evenhand.data.features import fit_encoder
from evenhand.data.io.frames import to_pandas

MOST_COLUMNS = 100


def is_table(features: Any) -> bool:
    """Raw text, for one, is not."""
    return len(np.shape(features)) == 2


@dataclass(frozen=True)
class Numbers:
    """`words` are the positions of the columns that hold categories. A sparse matrix needs no `encoder`."""

    words: list[str]
    encoder: Any = None
    reduction: Any = None

    def transform(self, features: Any) -> np.ndarray:
        matrix = self.encoded(features)
        if self.reduction is not None:
            matrix = self.reduction.transform(matrix)
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def encoded(self, features: Any) -> Any:
        if self.encoder is not None:
            return self.encoder.transform(_typed(_frame(features), self.words))
        matrix = sparse.csr_array(features, dtype=float, copy=True)
        matrix.data = np.nan_to_num(matrix.data, posinf=0, neginf=0)
        return matrix


def fit_numbers(features: Any, seed: int) -> Numbers:
    numbers = Numbers([])
    if not sparse.issparse(features):
        frame = _frame(features)
        words = list(frame.select_dtypes(exclude="number"))
        numbers = Numbers(words, fit_encoder(_typed(frame, words)))
    matrix = numbers.encoded(features)
    if matrix.shape[1] <= MOST_COLUMNS:
        return numbers
    return replace(numbers, reduction=TruncatedSVD(min(MOST_COLUMNS, matrix.shape[0]), random_state=seed).fit(matrix))


def _frame(features: Any) -> pd.DataFrame:
    frame = pd.DataFrame(features.toarray() if sparse.issparse(features) else to_pandas(features)).infer_objects()
    return frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)


def _typed(frame: pd.DataFrame, words: list[str]) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(words, TEXT)).replace([np.inf, -np.inf], np.nan)
