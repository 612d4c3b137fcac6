"""Models as users bring them, for the synthetic loans."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

NUMBERS = ["income", "debt_ratio", "credit_years", "late_payments"]
WORDS = ["occupation", "district"]
SEEN = []


def columns(numbers=NUMBERS, words=WORDS, **options):
    scale = make_pipeline(SimpleImputer(), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=options.pop("is_sparse", False))
    return ColumnTransformer([("numbers", scale, numbers), ("words", one_hot, words)], **options)


def plain(numbers=NUMBERS, words=WORDS):
    return make_pipeline(columns(numbers, words), LogisticRegression())


PIPELINE = plain()


class Burden(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.median_ = X["income"].median()
        return self

    def transform(self, X):
        X["burden"] = X["debt_ratio"] * self.median_ / X["income"].fillna(self.median_)
        return X


def custom():
    return make_pipeline(Burden(), columns([*NUMBERS, "burden"]), LogisticRegression())


def sparse_text():
    text = ("text", TfidfVectorizer(), "note")
    steps = [*columns(is_sparse=True).transformers, text]
    return make_pipeline(ColumnTransformer(steps, sparse_threshold=1), LogisticRegression())


def framed():
    logs = (FunctionTransformer(np.log1p), ["income"])
    words = (TargetEncoder(), make_column_selector(dtype_exclude="number"))
    encode = make_column_transformer(logs, words, remainder="passthrough").set_output(transform="pandas")
    return make_pipeline(encode, HistGradientBoostingClassifier(max_iter=10))


def boosting():
    return HistGradientBoostingClassifier(max_iter=10)


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)


def tuned():
    return GridSearchCV(plain(), {"logisticregression__C": [0.1, 1]}, cv=2)


def forest():
    return make_pipeline(columns(), RandomForestClassifier(20, random_state=0))


def regressor():
    return make_pipeline(columns(["credit_years"]), Ridge())


def remember(frame):
    SEEN.append(frame[[*NUMBERS, *WORDS, "flag", "maybe", "code", "day", "land", "padded"]])
    return frame


def watching():
    return make_pipeline(FunctionTransformer(remember), columns(), LogisticRegression())


def with_a_lambda():
    return make_pipeline(FunctionTransformer(lambda frame: frame), columns(), LogisticRegression())


def with_dummies():
    return make_pipeline(FunctionTransformer(pd.get_dummies), HistGradientBoostingClassifier(max_iter=2))


def by_position():
    return plain([0, 1], [4])


def bare():
    return LogisticRegression()


def nothing():
    return None
