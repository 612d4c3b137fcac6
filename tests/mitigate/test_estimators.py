"""Classifiers that hold other classifiers."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from evenhand import FairReweighter, load_model
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.estimators import fit_weighted
from evenhand.mitigate.rows import Rows, hard_membership
from tests.helpers import evenhand, training_config

pytestmark = pytest.mark.slow

QUICK = {"objective": "demographic_parity", "fairness_weight": 1, "episodes": 15, "refit_episodes": 0}
LOGISTIC = {"class": "sklearn.linear_model.LogisticRegression"}


def biased(rows=1500, seed=0):
    """The labels favour one group, for which the second feature stands in."""
    rng = np.random.default_rng(seed)
    group, merit = rng.integers(0, 2, rows), rng.normal(size=rows)
    features = np.column_stack([merit, group + rng.normal(0, 0.2, rows)])
    return features, (2 * merit + 1.6 * group - 0.8 + rng.logistic(size=rows) > 0) * 1, group


def gap(model, features, group):
    return np.ptp(pd.Series(model.predict(features)).groupby(group).mean())


def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())


WRAPPED = [
    CalibratedClassifierCV(LogisticRegression(), cv=2),
    CalibratedClassifierCV(scaled(), cv=2),
    CalibratedClassifierCV(scaled(), cv=2, ensemble=False, method="isotonic"),
    make_pipeline(StandardScaler(), CalibratedClassifierCV(scaled(), cv=2)),
    CalibratedClassifierCV(make_pipeline(StandardScaler(), KNeighborsClassifier(40)), cv=2),
    FixedThresholdClassifier(CalibratedClassifierCV(scaled(), cv=2), threshold=0.4),
    GridSearchCV(scaled(), {"logisticregression__C": [1, 10]}, cv=2),
    VotingClassifier([("a", scaled()), ("b", LogisticRegression())], voting="soft"),
    CalibratedClassifierCV(make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=20)), cv=2),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("estimator", WRAPPED)
def test_weights_reach_the_model_inside(estimator, routing):
    features, label, group = biased()
    with config_context(enable_metadata_routing=routing):
        fair = FairReweighter(estimator, **QUICK).fit(features, label, sensitive_features=group)
    plain = clone(estimator).fit(features, label)
    fresh, _, fresh_group = biased(10_000, seed=1)
    assert fair.outcome_ == "reweighted"
    assert gap(fair, fresh, fresh_group) < 0.7 * gap(plain, fresh, fresh_group)


def test_the_inner_model_is_the_one_that_the_weights_give():
    features, label, group = biased()
    rows, cell_weights = (
        Rows(features, label == 1, hard_membership(group, 2), np.ones(1500), np.arange(1500), ["a", "b"]),
        np.arange(1.0, 5),
    )
    model = fit_weighted(CalibratedClassifierCV(scaled(), ensemble=False), LogLoss(), rows, cell_weights, 0)
    expected = scaled().fit(features, label, logisticregression__sample_weight=cell_weights.reshape(2, 2)[group, label])
    np.testing.assert_allclose(model.calibrated_classifiers_[0].estimator[-1].coef_, expected[-1].coef_)


class Lenient(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] >= 0.25) * 1]


@pytest.mark.parametrize("pos_label", [None, 0])
@pytest.mark.parametrize(
    "estimator",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.25),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.25, pos_label=0),
        FixedThresholdClassifier(LogisticRegression(), threshold=1.2, response_method="decision_function"),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(LinearSVC(), threshold=-0.4)),
        TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2, thresholds=20),
        Lenient(),
    ],
)
def test_a_models_own_threshold_is_honoured(estimator, pos_label):
    features, label, group = biased()
    fair = FairReweighter(estimator, pos_label=pos_label, **QUICK).fit(features, label, sensitive_features=group)
    rows = features if isinstance(estimator, Lenient) else biased(seed=1)[0]
    assert np.array_equal(fair.predict(rows), fair.estimator_.predict(rows))
    assert np.array_equal(fair.predict(rows), fair.decision_function(rows) > 0)
    chosen = fair.alternatives_.query("chosen").iloc[0]
    assert chosen.accuracy == pytest.approx(fair.score(features, label), abs=0.03)


@pytest.mark.parametrize("pos_label", ["no", "yes"])
@pytest.mark.parametrize("threshold", [None, 0.2, 0.8])
@pytest.mark.parametrize("estimator", [LinearSVC(), FixedThresholdClassifier(LogisticRegression(), threshold=0.6)])
def test_decision_function_agrees_with_predict(estimator, threshold, pos_label):
    features, label, group = biased(500)
    fair = FairReweighter(estimator, threshold=threshold, pos_label=pos_label, episodes=1, refit_episodes=0)
    with warnings.catch_warnings(action="ignore"):
        fair.fit(features, np.array(["no", "yes"])[label], sensitive_features=group)
    margin = fair.decision_function(features)
    assert np.array_equal(fair.predict(features), fair.classes_[(margin > 0) * 1])
    assert np.ptp(margin - fair.estimator_.decision_function(features)) < 1e-6
    if threshold:
        chance = fair.predict_proba(features)[:, int(pos_label == "yes")]
        assert np.array_equal(fair.predict(features) == pos_label, chance >= threshold)


def wrapping(kind, **params):
    return {"class": f"sklearn.{kind}", "params": {"estimator": LOGISTIC, **params}}


@pytest.mark.parametrize(
    "model",
    [
        *(
            wrapping("calibration.CalibratedClassifierCV", method=one, cv=2)
            for one in ("sigmoid", "isotonic", "temperature")
        ),
        wrapping("model_selection.FixedThresholdClassifier", threshold=0.3),
        wrapping("model_selection.TunedThresholdClassifierCV", cv=2, thresholds=20),
        wrapping("model_selection.GridSearchCV", cv=2, param_grid={"C": [1, 10]}),
    ],
    ids=lambda model: model["params"].get("method") or model["class"].rpartition(".")[2],
)
def test_a_stored_wrapper_loads_without_trust_and_decides_as_it_would_itself(model, tmp_path):
    config = training_config(tmp_path, {"weight": "credit_years"}, model=model)
    assert evenhand("train", "--config", config, "--out", tmp_path / "m") == 0
    assert (
        evenhand("predict", "--model", tmp_path / "m", "--csv", tmp_path / "loans.csv", "--out", tmp_path / "o.csv")
        == 0
    )
    out = pd.read_csv(tmp_path / "o.csv")
    assert np.array_equal(out.y_pred, load_model(tmp_path / "m").predict(out))


def test_inputs_in_different_orders_draw_a_warning():
    features, label, group = biased(300)
    shuffled = pd.Series(group).sample(frac=1, random_state=0)
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        FairReweighter(LogisticRegression(), episodes=1).fit(pd.DataFrame(features), label, sensitive_features=shuffled)
    assert "in another order" in str(caught[0].message)
