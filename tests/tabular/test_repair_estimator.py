import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import check_scoring
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evenhand import FairRepair, FairReweighter, InputError, fairness_scorer
from evenhand.tabular.synthetic import make_loans
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, ratio, with_career_gaps


def fitted(own_model, rows, **options):
    return FairRepair(own_model, require=FOUR_FIFTHS, **options).fit(
        rows[FEATURES], rows.approved, sensitive_features=rows.sex
    )


@pytest.mark.parametrize("use_attribute", [False, True])
def test_it_truly_meets_the_rule_and_leaves_the_model_alone(use_attribute, own_model, scored):
    new, before = make_loans(40_000, seed=13), pickle.dumps(own_model)
    fair = pickle.loads(pickle.dumps(fitted(own_model, scored, use_attribute=use_attribute, audit_rows=3000)))
    told = {"sensitive_features": new.sex} if use_attribute else {}
    decided = fair.predict(new[FEATURES], **told)
    assert ratio(own_model.predict(new[FEATURES]) == "yes", new.sex) < 0.7 < 0.82 < ratio(decided == "yes", new.sex)
    assert (decided == new.approved).mean() > own_model.score(new[FEATURES], new.approved) - 0.025
    assert fair.predict_proba(new[FEATURES], **told)[:, 1].mean() == pytest.approx(
        (new.approved == "yes").mean(), abs=0.01
    )
    assert pickle.dumps(own_model) == before


def test_naming_the_other_label_as_a_harm_gives_the_same_decisions(own_model, scored):
    usual = fitted(own_model, scored, approval_rate=0.3)
    turned = fitted(own_model, scored, approval_rate=0.3, pos_label="no", favourable=0)
    assert (usual.predict(scored[FEATURES]) == turned.predict(scored[FEATURES])).mean() > 0.99
    assert turned.effects_.after.approval_rate == pytest.approx(0.3, abs=0.002)


def test_a_clone_keeps_the_fitted_model_and_learns_the_same(own_model, scored):
    fair = fitted(own_model, scored)
    again = clone(fair).fit(scored[FEATURES], scored.approved, sensitive_features=scored.sex)
    np.testing.assert_array_equal(fair.predict_proba(scored[FEATURES]), again.predict_proba(scored[FEATURES]))


def test_columns_are_taken_by_name(own_model, scored):
    fair, rows = fitted(own_model, scored), scored[FEATURES][:200]
    shuffled = rows[FEATURES[::-1]].assign(extra=1)
    np.testing.assert_array_equal(fair.predict_proba(rows), fair.predict_proba(shuffled))
    assert fair.reasons(rows).equals(fair.reasons(shuffled))
    assert "'yes' is taken to be the good one" in fair.message_


def test_attributes_in_another_order_draw_a_warning(own_model, scored):
    with pytest.warns(UserWarning, match="in another order"):
        fitted(own_model, scored, use_attribute=True).predict(scored[FEATURES], sensitive_features=scored.sex[::-1])


def test_three_classes():
    X, y = make_classification(16_000, n_informative=6, n_classes=3, random_state=0)
    rng = np.random.default_rng(0)
    group = rng.random(len(y)) < np.where(y == 0, 0.65, 0.4)
    X = np.column_stack([X, group + rng.normal(0, 0.4, len(y))])
    model = LogisticRegression().fit(X[:2000], y[:2000])
    fair = FairRepair(model, require="selection_rate=0.08").fit(
        X[2000:8000], y[2000:8000], sensitive_features=group[2000:8000]
    )

    def widest_gap(decided):
        return np.ptp(
            [np.bincount(decided[group[8000:] == one]) / (group[8000:] == one).sum() for one in (0, 1)], axis=0
        ).max()

    assert widest_gap(fair.predict(X[8000:])) < 0.07 < 0.2 < widest_gap(model.predict(X[8000:]))
    np.testing.assert_allclose(fair.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.015)


def test_misuse_is_named(own_model, scored):
    with pytest.raises(InputError, match="fitted already"):
        fitted(LogisticRegression(), scored)
    with pytest.raises(InputError, match="give sensitive_features"):
        fitted(own_model, scored, use_attribute=True).predict(scored[FEATURES])
    with pytest.raises(InputError, match="but the classes are"):
        fitted(own_model, scored.assign(approved=1))
    with pytest.warns(UserWarning, match="too few rows"):
        fitted(own_model, scored[:200])


@pytest.mark.filterwarnings("ignore:FairRepair never fits")
def test_a_grid_search_leaves_the_users_model_alone(own_model, scored):
    before, rows = pickle.dumps(own_model), scored[:4000]
    fair = FairRepair(own_model, require=FOUR_FIFTHS)
    grid = [{"estimator__logisticregression__C": [0.01]}, {"estimator": [FrozenEstimator(own_model)], "margin": [1]}]
    search = GridSearchCV(fair, grid, cv=2, error_score="raise")
    search.fit(rows[FEATURES], rows.approved, sensitive_features=rows.sex)
    assert pickle.dumps(own_model) == before
    assert list(search.feature_names_in_) == FEATURES
    with pytest.warns(UserWarning, match="never fits its estimator"):
        fair.set_params(estimator__logisticregression__C=5)
    assert (fair.estimator[-1].C, own_model[-1].C) == (5, 1)


@pytest.mark.parametrize(
    "wrap", [lambda fair: fair, lambda fair: make_pipeline(FunctionTransformer(), fair)], ids=["alone", "routed_twice"]
)
def test_a_repair_that_uses_the_attribute_can_be_scored(wrap, own_model, scored):
    rows, model = scored[:4000], wrap(FairRepair(FrozenEstimator(own_model), require=FOUR_FIFTHS, use_attribute=True))
    scoring = {"ratio": fairness_scorer("impact_ratio"), "accuracy": check_scoring(model)}
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            model,
            rows[FEATURES],
            rows.approved,
            cv=[(np.arange(2500), np.arange(2500, 4000))],
            scoring=scoring,
            params={"sensitive_features": rows.sex},
            error_score="raise",
        )
    test = rows[2500:]
    decided = fitted(own_model, rows[:2500], use_attribute=True).predict(test[FEATURES], sensitive_features=test.sex)
    assert found["test_ratio"] == pytest.approx([ratio(decided == "yes", test.sex)])
    assert found["test_accuracy"] == pytest.approx([(decided == test.approved).mean()])


def test_reweighting_a_frozen_model_is_refused_with_the_way_out(own_model, scored):
    frozen = FrozenEstimator(own_model)
    for model in (frozen, make_pipeline(FunctionTransformer(), frozen), FixedThresholdClassifier(frozen)):
        with pytest.raises(InputError, match="keep it as it is with FairRepair"):
            FairReweighter(model).fit(scored[FEATURES], scored.approved, sensitive_features=scored.sex)


@pytest.mark.filterwarnings("ignore")
def test_a_repair_that_harms_is_taken_only_when_that_is_allowed():
    rows = with_career_gaps(30_000, disabled=0)
    X, is_woman = rows[["merit", "gap"]], rows.sex == "F"
    own = LogisticRegression().fit(X, rows.approved)
    fair = FairRepair(own, require="predictive_parity=0.17").fit(X, rows.approved, sensitive_features=rows.sex)
    assert "`allow_harm=True`" in fair.message_
    before, by_default = ((model.predict(X[is_woman]) == "yes").mean() for model in (own, fair))
    fair.set_params(allow_harm=True).fit(X, rows.approved, sensitive_features=rows.sex)
    assert (fair.predict(X[is_woman]) == "yes").mean() < before - 0.03 < by_default
