import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from evenhand.data.features.encoder import fit_encoder
from evenhand.tabular.synthetic import make_loans
from tests.mitigate.helpers import FEATURES


@pytest.fixture(scope="session")
def loans():
    """Raw features, encoded features, labels and sensitive attributes."""
    frame = make_loans(4000, seed=1)
    raw = frame.drop(columns=["applicant_id", "sex", "ethnicity", "approved"])
    return raw, fit_encoder(raw).transform(raw), frame.approved, frame[["sex", "ethnicity"]]


@pytest.fixture(scope="session")
def own_model():
    """A user's model, which has learned the planted bias."""
    loans = make_loans(3000, seed=11)
    encode = make_column_transformer((OneHotEncoder(), ["occupation", "district"]), remainder=StandardScaler())
    return make_pipeline(encode, LogisticRegression()).fit(loans[FEATURES], loans.approved)


@pytest.fixture(scope="session")
def scored(own_model):
    """Rows that the model never saw, with its scores."""
    loans = make_loans(12_000, seed=12)
    return loans.assign(y_score=own_model.predict_proba(loans[FEATURES])[:, 1])
