"""The user's own model as the two steps of a stored pipeline. Stored models hold both, so their fields must stay."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError, calls_beyond_ours
from evenhand.data.features.as_given import with_dtype
from evenhand.mitigate.classification.loss import positive_chance

# Single precision, and another order of summing, move a score by less than this.
SAME = 1e-4


@contextmanager
def blamed(name: str = "the model") -> Iterator[None]:
    """Whatever the user's own model raises is about that model, or about the rows that it was given."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if not calls_beyond_ours(error):
            raise
        raise InputError(f"{name} failed: {cause_of(error)}") from None


def cause_of(error: BaseException) -> str:
    """scikit-learn's messages go on with advice, over many lines."""
    return f"{type(error).__name__}: {shorten(str(error), 200, placeholder=' …')}"


class _Fitted(BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """It stays as it is."""
        return self


class OwnEncoder(TransformerMixin, _Fitted):
    """From the user's columns to whatever their model's last step takes.

    Args:
        dtypes: The columns, in the order in which the model gets them.
        categories: The values of each column that it takes as a pandas category.
        steps: The user's fitted transformers. None for a model that takes the frame itself.
    """

    def __init__(self, dtypes: dict[str, str], categories: dict[str, list[Any]], steps: Any) -> None:
        self.dtypes = dtypes
        self.categories = categories
        self.steps = steps

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(list(self.dtypes), dtype=object)

    def typed(self, X: pd.DataFrame) -> pd.DataFrame:
        """A new frame, since a transformer may change the one that it is given."""
        columns = {name: with_dtype(X[name], dtype) for name, dtype in self.dtypes.items()}
        for name, values in self.categories.items():
            codes = pd.Index(values).get_indexer(X[name])
            columns[name] = pd.Series(pd.Categorical.from_codes(codes, values), index=X.index)
        return pd.DataFrame(columns).reset_index(drop=True)

    def transform(self, X: pd.DataFrame) -> Any:
        with blamed():
            return by_row(self.typed(X) if self.steps is None else self.steps.transform(self.typed(X)))


def transformers(steps: list[tuple[str, Any]]) -> Pipeline:
    """It counts as fitted even if its last transformer has nothing to learn."""
    return Pipeline([*steps, ("end", "passthrough")])


def by_row(features: Any) -> Any:
    """In a form from which rows can be taken."""
    return features.tocsr() if sparse.issparse(features) else features


class Given(ClassifierMixin, _Fitted):
    """A classifier that came fitted, as one of 0 and 1. `positive` is its own name for the positive label."""

    def __init__(self, estimator: Any, positive: Any) -> None:
        self.estimator = estimator
        self.positive = positive

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(2)

    def predict_proba(self, X: Any) -> np.ndarray:
        chance = positive_chance(self.estimator, X, self.positive)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        return (np.ravel(self.estimator.predict(X)) == self.positive).astype(int)
