"""Fairness figures as scikit-learn scorers."""

import numpy as np
import pytest
import sklearn
from fairlearn import metrics as fairlearn
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline

from evenhand import InputError, fairness_scorer
from tests.helpers import people, staff

ROWS = people(900).sample(frac=1, random_state=0)
X, Y = ROWS[["y_score", "sex"]], ROWS.y_true
MODEL = make_pipeline(make_column_transformer(("passthrough", ["y_score"])), LogisticRegression())
FOLDS = KFold(3)


def by_fold(measure):
    for train, test in FOLDS.split(X):
        yield measure(MODEL.fit(X.iloc[train], Y.iloc[train]), ROWS.iloc[test])


@pytest.mark.parametrize("given", ["sex", ["sex"], ROWS.sex.sort_index(), ROWS[["sex"]]])
@pytest.mark.parametrize(
    ("figure", "theirs", "sign"),
    [
        ("impact_ratio", fairlearn.demographic_parity_ratio, 1),
        ("equalized_odds", fairlearn.equalized_odds_difference, -1),
    ],
)
def test_scores_are_fairlearns_figures(given, figure, theirs, sign):
    expected = by_fold(lambda model, rows: sign * theirs(rows.y_true, model.predict(rows), sensitive_features=rows.sex))
    scores = cross_val_score(MODEL, X, Y, scoring=fairness_scorer(figure, given), cv=FOLDS, error_score="raise")
    assert scores == pytest.approx(list(expected))


def test_attributes_can_be_routed_to_a_search_in_other_processes():
    scoring = {"accuracy": "accuracy", "fair": fairness_scorer("impact_ratio")}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            LogisticRegression(), {"C": [1]}, scoring=scoring, refit="fair", cv=FOLDS, n_jobs=2, error_score="raise"
        )
        search.fit(X[["y_score"]].to_numpy(), Y.to_numpy(), sensitive_features=ROWS.sex.to_numpy())
    assert search.best_score_ == pytest.approx(
        cross_val_score(MODEL, X, Y, scoring=fairness_scorer("impact_ratio", "sex"), cv=FOLDS).mean()
    )


def test_the_weights_of_a_search_reach_the_scorer():
    weight = 1 + 4.0 * (ROWS.y_score > 0.7)
    model = LogisticRegression().fit(X[["y_score"]], Y)
    expected = fairlearn.demographic_parity_ratio(
        Y, model.predict(X[["y_score"]]), sensitive_features=ROWS.sex, sample_weight=weight
    )
    assert fairness_scorer("impact_ratio", ROWS.sex)(model, X[["y_score"]], Y, sample_weight=weight) == pytest.approx(
        expected
    )


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("figure", ["demographic_parity", "impact_ratio"])
def test_a_model_with_one_answer_never_wins(figure):
    grid = {"logisticregression": [DummyClassifier(strategy="constant", constant=1), LogisticRegression()]}
    search = GridSearchCV(MODEL, grid, scoring=fairness_scorer(figure, "sex"), cv=FOLDS).fit(X, Y)
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    assert search.best_index_ == 1


@pytest.mark.parametrize(
    ("labels", "settings"), [(Y, {}), (Y.map({1: "granted", 0: "refused"}), {"positive": "granted"})]
)
def test_a_figure_of_scores(labels, settings):
    aucs = [roc_auc_score(rows.y_true, rows.y_score) for _, rows in ROWS.groupby("sex")]
    assert fairness_scorer("auc", "sex", **settings)(MODEL.fit(X, labels), X, labels) == pytest.approx(-np.ptp(aucs))


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_threshold_is_tuned_to_the_best_figure_and_never_to_one_answer(is_routed):
    thresholds, test = [0.0, 0.3, 0.5, 0.7, 1.0], ROWS[600:]
    scorer = fairness_scorer("demographic_parity", None if is_routed else ROWS.sex)
    folds = [(np.arange(600), np.arange(600, 900))]
    tuner = TunedThresholdClassifierCV(MODEL, scoring=scorer, thresholds=thresholds, cv=folds, store_cv_results=True)
    with sklearn.config_context(enable_metadata_routing=is_routed):
        tuner.fit(X, Y, **({"sensitive_features": ROWS.sex.to_numpy()} if is_routed else {}))
    chance = MODEL.fit(X[:600], Y[:600]).predict_proba(test)[:, 1]
    gaps = [
        fairlearn.demographic_parity_difference(test.y_true, chance >= one, sensitive_features=test.sex)
        for one in thresholds[1:-1]
    ]
    assert tuner.cv_results_["scores"][1:-1] == pytest.approx(-np.array(gaps))
    assert tuner.best_threshold_ == thresholds[1 + np.argmin(gaps)]


@pytest.mark.parametrize(("arguments", "message"), [(("auc", ROWS.sex), "no threshold"), (("fpr", "sex"), "y's index")])
def test_a_scorer_that_cannot_tune_a_threshold_says_why(arguments, message):
    with pytest.raises(InputError, match=message):
        TunedThresholdClassifierCV(MODEL, scoring=fairness_scorer(*arguments)).fit(X, Y)


def test_a_regressor():
    rows = staff()
    model = LinearRegression().fit(rows[["years"]], rows.y_true)
    errors = abs(model.predict(rows[["years"]]) - rows.y_true).groupby(rows.sex).mean()
    scorer = fairness_scorer("mae_ratio", rows.sex, task="regression")
    assert scorer(model, rows[["years"]], rows.y_true) == pytest.approx(errors.min() / errors.max())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("impact_ratio>=0.8", "sex"), "without a bound"),
        (("equalised_ods", "sex"), "Did you mean"),
        (("fpr", ROWS.sex.to_numpy()), "with X's index"),
        (("fpr", ROWS.sex.tolist()), "with X's index"),
        (("fpr", ROWS.sex.set_axis([0] * 900)), "repeats"),
    ],
)
def test_what_cannot_work_is_refused_before_any_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        fairness_scorer(*arguments)
