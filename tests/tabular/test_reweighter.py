import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from evenhand import FairReweighter, InputError
from evenhand.core import plugins

pytestmark = pytest.mark.slow

EQUAL_COSTS = {"false_positive": 1, "false_negative": 1}
QUICK = {"episodes": 15, "refit_episodes": 1}
PARITY = {"objective": "demographic_parity", "fairness_weight": 0.5, **QUICK}


class WithGroups(FairReweighter):
    """scikit-learn's checks pass no sensitive features, which would leave the search itself unchecked."""

    def fit(self, X, y, sample_weight=None):
        rows = 0 if y is None else len(np.asarray(y))
        return super().fit(X, y, sensitive_features=np.arange(rows) % 2, sample_weight=sample_weight)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([FairReweighter(LogisticRegression()), WithGroups(LogisticRegression(), episodes=2)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def parity_gap(model, X, sensitive):
    decisions = model.predict(X) == "yes"
    return demographic_parity_difference(decisions, decisions, sensitive_features=sensitive)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        KNeighborsClassifier(25),
        RandomForestClassifier(30, min_samples_leaf=20),
        LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_gets_fairer_on_new_rows(loans, estimator):
    _, X, y, sensitive = loans
    train, test = slice(2500), slice(2500, None)
    plain = sklearn.clone(estimator).fit(X[train], y[train])
    fair = FairReweighter(estimator, **PARITY).fit(X[train], y[train], sensitive_features=sensitive[train])
    assert type(fair.estimator_) is type(estimator)
    assert parity_gap(fair, X[test], sensitive[test]) < 0.6 * parity_gap(plain, X[test], sensitive[test])
    assert fair.score(X[test], y[test]) > plain.score(X[test], y[test]) - 0.06


@pytest.mark.filterwarnings("ignore:Reweighting does not help")
@pytest.mark.parametrize("objective", [one.name for one in plugins.registered("rewards") if one.name != "requirements"])
def test_the_agent_climbs_above_its_starting_weights(loans, objective):
    _, X, y, sensitive = loans
    model = FairReweighter(LogisticRegression(), objective=objective, **QUICK).fit(X, y, sensitive_features=sensitive)
    assert model.learning_curve_.reward.iloc[-1] > model.learning_curve_.reward.iloc[0] + 0.001


def test_a_plug_in_objective_is_minimised(loans):
    _, X, y, sensitive = loans

    def mean_score_gap(y_true, y_score, slices):
        return np.ptp([y_score[slices == name].mean() for name in ("Female", "Male")])

    model = FairReweighter(LogisticRegression(), objective=mean_score_gap, fairness_weight=1, episodes=10)
    scores = model.fit(X, y, sensitive_features=sensitive.sex).predict_proba(X)[:, 1]
    assert mean_score_gap(y, scores, sensitive.sex) < 0.2 * model.alternatives_.gap[0]


def test_sparse_input_and_pipelines_agree_with_the_plain_matrix(loans):
    raw, _, y, sensitive = loans
    encoder = make_column_transformer((OneHotEncoder(), ["occupation", "district"]), remainder=StandardScaler())
    X = encoder.fit_transform(raw)

    def scores(estimator, features):
        model = FairReweighter(estimator, **QUICK).fit(features, y, sensitive_features=sensitive)
        assert model.outcome_ == "reweighted"
        return model.predict_proba(features)

    plain = scores(LogisticRegression(), X)
    np.testing.assert_allclose(scores(LogisticRegression(), sparse.csr_array(X)), plain, atol=1e-3)
    np.testing.assert_allclose(scores(make_pipeline(encoder, make_pipeline(LogisticRegression())), raw), plain)


def test_categories_holes_and_raw_text_are_taken(loans):
    raw, _, y, sensitive = loans
    holed = raw.astype({"occupation": "category", "district": "category"}).assign(
        income=raw.income.where(raw.index % 9 > 0)
    )
    texts = (raw.occupation + " " + raw.district + " income" + (raw.income // 10_000).astype(str)).tolist()
    for estimator, X in [
        (HistGradientBoostingClassifier(max_iter=20, max_depth=3), holed),
        (make_pipeline(CountVectorizer(), LogisticRegression()), texts),
    ]:
        model = FairReweighter(estimator, **PARITY).fit(X, y, sensitive_features=sensitive)
        assert parity_gap(model, X, sensitive) < 0.7 * model.alternatives_.demographic_parity[0]


def test_sensitive_features_are_routed_through_a_grid_search(loans):
    _, X, y, sensitive = loans
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), FairReweighter(LogisticRegression(), **QUICK))
        grid = GridSearchCV(pipeline, {"fairreweighter__fairness_weight": [0.2, 1]}, cv=2, error_score="raise")
        grid.fit(X, y, sensitive_features=sensitive)
    assert grid.best_estimator_[-1].outcome_ == "reweighted"


def test_the_users_weights_multiply_in(loans):
    _, X, y, sensitive = loans
    own = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = FairReweighter(LogisticRegression(), **QUICK).fit(X, y, sensitive_features=sensitive, sample_weight=own)
    cells = pd.DataFrame({"slice": sensitive.sex + " × " + sensitive.ethnicity, "label": y})
    weight = own * cells.merge(model.weights_, how="left").weight
    np.testing.assert_allclose(model.estimator_.coef_, LogisticRegression().fit(X, y, weight).coef_, atol=1e-8)
    assert model.effective_sample_size_ == pytest.approx(weight.sum() ** 2 / (weight**2).sum())
    assert weight[y == "yes"].sum() == pytest.approx(own[y == "yes"].sum())


def test_either_label_can_be_the_positive_one(loans):
    _, X, y, sensitive = loans
    options = {"objective": "equal_opportunity", **QUICK}
    named = FairReweighter(LogisticRegression(), pos_label="no", **options).fit(X, y, sensitive_features=sensitive)
    flipped = FairReweighter(LogisticRegression(), **options).fit(X, y == "no", sensitive_features=sensitive)
    np.testing.assert_allclose(named.predict_proba(X)[:, 0], flipped.predict_proba(X)[:, 1], atol=1e-6)
    np.testing.assert_array_equal(named.predict(X) == "no", flipped.predict(X))


def test_a_tolerance_picks_the_most_accurate_model_that_meets_it(loans):
    _, X, y, sensitive = loans
    model = FairReweighter(LogisticRegression(), objective="demographic_parity", tolerance=0.12, **QUICK)
    tried = model.fit(X, y, sensitive_features=sensitive.sex).alternatives_
    meeting = tried[tried.gap + tried.gap_error <= 0.12]
    assert 1 < len(meeting) < len(tried)
    assert tried[tried.chosen].accuracy.item() == meeting.accuracy.max()


def test_it_says_so_and_keeps_the_baseline_when_no_model_meets_the_tolerance(loans):
    _, X, y, sensitive = loans
    with pytest.warns(UserWarning, match=r"None of the \d+ models meets"):
        model = FairReweighter(LogisticRegression(), tolerance=0.001, episodes=3).fit(
            X, y, sensitive_features=sensitive
        )
    assert model.outcome_ == "not_met"
    assert (model.weights_.weight == 1).all()


def test_approving_everyone_is_never_a_success():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 2000)
    X = (2 * group + rng.standard_normal(2000))[:, None]
    y = X[:, 0] + rng.standard_normal(2000) > 0
    model = FairReweighter(LogisticRegression(), objective="demographic_parity", fairness_weight=5, max_loss=None)
    with pytest.warns(UserWarning, match="treating nearly everyone alike"):
        model.fit(X, y, sensitive_features=group)
    assert model.outcome_ == "collapsed"
    np.testing.assert_array_equal(model.predict(X), LogisticRegression().fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore:Reweighting")
@pytest.mark.parametrize("objective", ["bpsn_auc", "equalised_odds"])
def test_rare_positives_and_tiny_slices_do_no_harm(loans, objective):
    _, X, y, sensitive = loans
    rare = (y == "yes") & (np.arange(len(y)) % 15 == 0)
    groups = sensitive.sex.mask(sensitive.index < 2, "X").mask(sensitive.index == 2, None)
    model = FairReweighter(LogisticRegression(), objective=objective).fit(X, rare, sensitive_features=groups)
    tried = model.alternatives_
    assert tried[tried.chosen].auc.item() > tried.auc[0] - 0.05
    assert "(missing)" in set(model.weights_["slice"])


def test_the_planted_proxies_are_found(loans):
    raw, _, y, sensitive = loans
    encoder = make_column_transformer((OneHotEncoder(), ["occupation", "district"]), remainder=StandardScaler())
    model = FairReweighter(make_pipeline(encoder, LogisticRegression()), **QUICK)
    found = model.fit(raw, y, sensitive_features=sensitive).proxies_
    assert found[["attribute", "feature"]].to_numpy().tolist() == [["sex", "occupation"], ["ethnicity", "district"]]


def test_mistakes_are_named(loans):
    _, X, y, sensitive = loans
    with pytest.raises(InputError, match="Did you mean 'bpsn_auc'"):
        FairReweighter(LogisticRegression(), objective="bpsn").fit(X, y, sensitive_features=sensitive)
    with pytest.warns(UserWarning, match="give sensitive_features"):
        FairReweighter(LogisticRegression()).fit(X, y)


def test_a_tiny_slice_is_named_and_does_not_put_a_tolerance_out_of_reach(loans):
    _, X, y, sensitive = loans
    model = FairReweighter(LogisticRegression(), objective="demographic_parity", tolerance=0.12, **QUICK)
    model.fit(X, y, sensitive_features=sensitive.sex.mask(sensitive.index < 6, "X"))
    assert model.outcome_ == "reweighted"
    assert "Too small to count in that gap: 'X'" in model.message_


def test_a_large_shift_in_the_share_selected_is_announced(loans):
    _, X, y, sensitive = loans
    strict = FairReweighter(LogisticRegression(), threshold=0.9, costs=EQUAL_COSTS, **PARITY)
    with pytest.warns(UserWarning, match="where the baseline selects") as caught:
        strict.fit(X, y, sensitive_features=sensitive)
    assert f"selects {(strict.predict(X) == 'yes').mean():.0%} of the rows" in str(caught[0].message)


def test_one_that_was_pickled_without_the_newer_parameters_still_works(loans):
    _, X, y, sensitive = loans
    model = FairReweighter(LogisticRegression(), **QUICK).fit(X, y, sensitive_features=sensitive)
    decided = model.predict(X)
    for name in ("require", "approval_rate", "favourable", "costs", "audit", "audit_rows", "_rescaling"):
        del vars(model)[name]
    model = pickle.loads(pickle.dumps(model))
    assert model.predict(X).tolist() == decided.tolist()
    assert model.get_params()["require"] is None


def test_the_alternatives_are_distinct_and_their_gaps_count_the_same_slices(loans):
    _, X, y, sensitive = loans
    sex = sensitive.sex.mask(np.arange(len(y)) < 12, "X")
    model = FairReweighter(LogisticRegression(), objective="demographic_parity", tolerance=0.1, **QUICK)
    tried = model.fit(X, y, sensitive_features=sex).alternatives_
    assert not tried.duplicated(["method", "gap", "accuracy"]).any()
    np.testing.assert_allclose(tried.gap, tried.demographic_parity, atol=1e-4)
