"""FairRegressor."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from evenhand import FairRegressor, InputError, audit
from tests.tabular.regression.pay import FEATURES, by_sex, pay

TRAIN, FIT, JUDGE, FRESH = (pay(rows, seed) for seed, rows in enumerate([4000, 6000, 8000, 60_000]))
MODEL = LinearRegression().fit(TRAIN[FEATURES], TRAIN.y_true)
RULE = "mean_prediction=1500"


def given(rows):
    return {"X": rows[FEATURES], "y": rows.y_true, "sensitive_features": rows.sex}


def gap(model):
    return np.ptp(by_sex(model.predict(FRESH[FEATURES], sensitive_features=FRESH.sex), FRESH).mean())


@pytest.mark.parametrize("use_attribute", [False, True])
def test_judging_weakens_the_correction_and_the_pass_still_holds(use_attribute):
    model = clone(FairRegressor(MODEL, require=RULE, use_attribute=use_attribute, favourable=1)).fit(**given(FIT))
    cautious, score = gap(model), model.score(**given(FRESH))
    model = pickle.loads(pickle.dumps(model))
    report = model.judge(**given(JUDGE))
    assert (report["verdict"], model.outcome_) == ("pass", "repaired")
    assert cautious < gap(model) <= 1500
    assert model.score(**given(FRESH)) > score
    assert "R² went from" in " ".join(str(report).split())
    amounts = model.predict(FRESH[FEATURES], sensitive_features=FRESH.sex)
    later = audit(FRESH.y_true, amounts, sensitive_features=FRESH.sex, task="regression")
    assert later["repaired"]["uses_attribute"] is use_attribute


def test_an_unfitted_regressor_gets_weights_beside_a_shift():
    model = FairRegressor(LinearRegression(), require=RULE, favourable=1).fit(**given(pay(12_000)))
    best = model.alternatives_.query("would_pass").groupby("method").r2.max()
    assert gap(model) <= 1500
    # Both are linear in the same features, so the agent should come near the shift, which is all but optimal.
    assert best["policy gradient"] > best["repair"] - 0.03


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: FairRegressor(LogisticRegression(), require=RULE).fit(**given(FIT)), "takes a regressor"),
        (lambda: FairRegressor(MODEL).fit(**given(FIT)), "needs a rule"),
        (lambda: FairRegressor(MODEL, require="fpr=0.1").fit(**given(FIT)), "not for numbers"),
        (lambda: FairRegressor(MODEL, require=RULE).fit(**given(FIT)).judge(**given(FIT)), "fresh ones"),
        (
            lambda: FairRegressor(MODEL, require=RULE, use_attribute=True).fit(**given(FIT)).predict(FIT[FEATURES]),
            "sens",
        ),
    ],
)
def test_a_misuse_is_refused_with_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
