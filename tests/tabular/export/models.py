"""More models as users bring them."""

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from tests.tabular.brought import columns


def coarse_lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=2, num_leaves=6, verbose=-1, n_jobs=1)


def coarse_xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=2, learning_rate=1, max_depth=3, enable_categorical=True, n_jobs=1)


def sparse_forest():
    return make_pipeline(columns(is_sparse=True, sparse_threshold=1), RandomForestClassifier(2, max_depth=3))


def strict():
    words = make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), OrdinalEncoder())
    parts = [(words, ["occupation"]), (OneHotEncoder(), ["plan", "is_new"]), (StandardScaler(), ["income"])]
    return make_pipeline(make_column_transformer(*parts), LogisticRegression())
