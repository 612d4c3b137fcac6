"""More models as users bring them."""

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from tests.tabular.brought import columns


def xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True, n_jobs=1)


def sparse_forest():
    return make_pipeline(columns(is_sparse=True, sparse_threshold=1), RandomForestClassifier(4, max_depth=4))


def strict():
    words = make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), OrdinalEncoder())
    parts = [(words, ["occupation"]), (OneHotEncoder(), ["plan", "is_new"]), (StandardScaler(), ["income"])]
    return make_pipeline(make_column_transformer(*parts), LogisticRegression())
