"""A lender's own model for data/demo_loans/loans.csv, as `evenhand init --model mine:build` takes it."""

from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["income", "debt_ratio", "credit_years", "late_payments"]
CATEGORIES = ["occupation", "district"]


def build(C: float = 1.0) -> Pipeline:
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
            ("categories", OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        ]
    )
    return Pipeline([("columns", columns), ("model", LogisticRegression(C=C, max_iter=1000))])
