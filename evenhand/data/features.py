"""Features to a numeric matrix, from scikit-learn parts only, so that a stored model needs no Evenhand."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MAX_CATEGORIES = 100


def fit_encoder(training_features: pd.DataFrame) -> ColumnTransformer:
    """Numbers are imputed and standardised. Categories are one-hot, with the rarest pooled."""
    numeric = list(training_features.select_dtypes("number"))
    categorical = [name for name in training_features if name not in numeric]
    impute = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False)
    steps = [("numbers", make_pipeline(impute, StandardScaler()), numeric), ("categories", one_hot, categorical)]
    return ColumnTransformer(steps).fit(training_features)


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
