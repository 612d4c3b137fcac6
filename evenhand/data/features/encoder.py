"""Features to a numeric matrix, from scikit-learn parts only, so that a stored model needs no Evenhand."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.columns.categories import categories_of

MAX_CATEGORIES = 100
# Among fewer rows, a few can make up half the variance by chance.
_FEWEST_FOR_WILD = 100


def fit_encoder(training_features: pd.DataFrame) -> ColumnTransformer:
    """Numbers are imputed and standardised. Categories are one-hot, and a RARE one is like one never seen."""
    numeric = list(training_features.select_dtypes("number"))
    categorical = [name for name in training_features if name not in numeric]
    impute = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    one_hot = OneHotEncoder(
        categories=[_encoded_values(training_features[name]) for name in categorical] or "auto",
        handle_unknown="infrequent_if_exist",
        max_categories=MAX_CATEGORIES,
        sparse_output=False,
    )
    steps = [("numbers", make_pipeline(impute, StandardScaler()), numeric), ("categories", one_hot, categorical)]
    encoder = ColumnTransformer(steps).fit(training_features)
    if numeric:
        _blur_wild_scales(encoder.named_transformers_["numbers"], training_features[numeric])
    return encoder


def without_extremes(matrix: np.ndarray) -> np.ndarray:
    """With the few values at each end of a column drawn in to the next one."""
    last = len(matrix) - 1
    margin = min(FEWEST_PEOPLE - 1, last // 2)
    ends = np.partition(matrix, [margin, last - margin], axis=0)
    return matrix.clip(ends[margin], ends[last - margin])


def tame_means(matrix: np.ndarray) -> np.ndarray:
    """Each column's mean, without the extremes where it would give a wild value away."""
    means, wild = matrix.mean(axis=0), _are_wild(matrix)
    means[wild] = without_extremes(matrix[:, wild]).mean(axis=0)
    return means


def _are_wild(matrix: np.ndarray) -> np.ndarray:
    """The columns whose variance comes mostly from a few rows."""
    if len(matrix) < _FEWEST_FOR_WILD:
        return np.zeros(matrix.shape[1], dtype=bool)
    return np.array([without_extremes(column).var() < column.var() / 2 for column in matrix.T], dtype=bool)


def _blur_wild_scales(numbers: Pipeline, features: pd.DataFrame) -> None:
    """A wild value follows from the mean or the variance. The scale keeps only its order of magnitude."""
    imputed, scaler = numbers[0].transform(features)[:, : features.shape[1]], numbers[-1]
    wild = np.flatnonzero(_are_wild(imputed))
    scaler.mean_[wild] = without_extremes(imputed[:, wild]).mean(axis=0)
    scaler.scale_[wild] = 4.0 ** np.round(np.log2(scaler.scale_[wild]) / 2)
    scaler.var_[wild] = scaler.scale_[wild] ** 2


def _encoded_values(column: pd.Series) -> list[object]:
    values = categories_of(column)
    return [*values, np.nan] if column.hasnans or not values else [*values]


def numeric_scales(encoder: ColumnTransformer) -> tuple[dict[str, float], dict[str, float]]:
    """Each numeric feature's mean and standard deviation in training."""
    _, numbers, numeric = encoder.transformers_[0]
    if not numeric:
        return {}, {}
    return dict(zip(numeric, numbers[-1].mean_, strict=False)), dict(zip(numeric, numbers[-1].scale_, strict=False))


def feature_of_columns(encoder: ColumnTransformer) -> list[str]:
    """The feature behind each column of the encoder's output."""
    (_, numbers, numeric), (_, one_hot, categorical) = encoder.transformers_[:2]
    owners = [*numeric, *(numeric[index] for index in numbers[0].indicator_.features_)] if numeric else []
    for index, name in enumerate(categorical):
        pooled = one_hot.infrequent_categories_[index]
        owners += [name] * (len(one_hot.categories_[index]) - (0 if pooled is None else len(pooled) - 1))
    return owners


def columns_by_feature(encoder: ColumnTransformer) -> dict[str, np.ndarray]:
    """Each feature's positions in the encoder's output."""
    owners = np.array(feature_of_columns(encoder), dtype=object)
    return {name: np.flatnonzero(owners == name) for name in encoder.feature_names_in_}
