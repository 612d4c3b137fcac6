import pytest

from evenhand.data.features import fit_encoder
from evenhand.tabular.synthetic import make_loans


@pytest.fixture(scope="session")
def loans():
    """Raw features, encoded features, labels and sensitive attributes."""
    frame = make_loans(4000, seed=1)
    raw = frame.drop(columns=["applicant_id", "sex", "ethnicity", "approved"])
    return raw, fit_encoder(raw).transform(raw), frame.approved, frame[["sex", "ethnicity"]]
