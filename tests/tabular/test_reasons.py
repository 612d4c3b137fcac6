"""Reasons, against exact Shapley values, LightGBM's own, and models whose contributions are known."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evenhand import FairRepair, FairReweighter, InputError, load_model
from evenhand.tabular.shapley import sampled_shares, shares_of_classifier, tree_shares, typical_rows
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, predicted, repaired


def one_column_each(count):
    return {f"x{place}": np.array([place]) for place in range(count)}


def test_an_interaction_is_shared_equally_and_an_unused_feature_gets_nothing():
    matrix = np.random.default_rng(0).normal(size=(20, 4))
    shares = sampled_shares(lambda x: x[:, 0] * x[:, 1] + 3 * x[:, 2], matrix, np.zeros((1, 4)), one_column_each(4))
    half = matrix[:, 0] * matrix[:, 1] / 2
    np.testing.assert_allclose(shares, np.column_stack([half, half, 3 * matrix[:, 2], 0 * half]), atol=1e-12)


def test_a_tree_ensembles_main_reason_is_lightgbms_own():
    loans = make_loans(4000)
    X, blocks = loans[FEATURES[:4]].to_numpy(float), one_column_each(4)
    model = LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1).fit(X, loans.approved == "yes")
    decision = model.predict(X)
    ours = shares_of_classifier(model, X, decision, X.mean(axis=0), typical_rows(X, blocks), blocks).to_numpy()
    theirs = model.predict(X, pred_contrib=True)[:, :-1] * np.where(decision, 1, -1)[:, None]
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.9
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.98


def extremes(rows):
    """Two applicants whom one feature each condemns."""
    usual = rows.iloc[[0, 0]].assign(income=45_000, debt_ratio=0.3, credit_years=12, late_payments=0)
    return usual.assign(income=[22_000, 45_000], debt_ratio=[0.3, 0.62]).reset_index(drop=True)


EXPECTED = ["income = 22000", "debt_ratio = 0.62"]


@pytest.mark.parametrize("model", ["boosting", "sklearn.ensemble.RandomForestClassifier"])
def test_any_stored_model_names_the_cause_whatever_else_the_file_holds(model, tmp_path):
    config = training_config(tmp_path, model={"class": model, "params": {"max_depth": 5}})
    make_loans(6000).to_csv(tmp_path / "loans.csv", index=False)
    assert evenhand("train", "--config", config, "--out", tmp_path / "model") == 0
    rows = extremes(make_loans(5))
    alone = predicted(tmp_path / "model", rows, tmp_path, "--reasons", 3)
    assert (alone.y_pred.tolist(), alone.reason_1.tolist()) == ([0, 0], EXPECTED)
    among = predicted(tmp_path / "model", pd.concat([rows, make_loans(50)]), tmp_path, "--reasons", 3)
    pd.testing.assert_frame_equal(*(one.filter(like="reason")[:2].astype("string") for one in (alone, among)))


def test_a_repair_names_the_features_behind_the_score(own_model, scored, tmp_path):
    rows = extremes(scored)
    rows["y_score"] = own_model.predict_proba(rows[FEATURES])[:, 1]
    repaired(scored, tmp_path)
    assert predicted(tmp_path / "out", rows, tmp_path, "--reasons", 1).reason_1.tolist() == EXPECTED
    fair = FairRepair(own_model, require=FOUR_FIFTHS).fit(
        scored[FEATURES], scored.approved, sensitive_features=scored.sex
    )
    assert fair.reasons(rows[FEATURES], 1).reason_1.tolist() == EXPECTED


def test_a_score_that_the_features_do_not_explain_is_no_reason(scored, tmp_path, capsys):
    repaired(scored, tmp_path, "--features", "occupation", "district")
    decided = predicted(tmp_path / "out", scored.nsmallest(5, "y_score"), tmp_path, "--reasons", 1)
    assert decided.reason_1.str.startswith("unknown: ").all()
    assert "your model's reasons are unknown" in capsys.readouterr().err


def test_boosted_trees_get_the_shapley_values_of_a_plain_calculation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    label = rng.random(2000) < special.expit(2 * X[:, 0] * X[:, 1] * (X[:, 2] > 0) + X[:, 3])
    X[::9, 0] = np.nan
    model = HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=50, min_samples_leaf=5).fit(X, label)
    blocks = {"a": np.array([0]), "b": np.array([1, 3]), "c": np.array([2])}
    typical, columns = X[:5], list(blocks.values())

    def worth(row, own):
        choices = [[row[one]] if at in own else typical[:, one] for at, one in enumerate(columns)]
        mixed = [np.concatenate(one)[[0, 1, 3, 2]] for one in itertools.product(*choices)]
        return model.decision_function(mixed).mean()

    def shapley(row, block):
        firsts = [set(order[: order.index(block)]) for order in itertools.permutations(range(3))]
        return np.mean([worth(row, first | {block}) - worth(row, first) for first in firsts])

    expected = [[shapley(row, block) for block in range(3)] for row in X[8:12]]
    np.testing.assert_allclose(tree_shares(model, X[8:12], typical, blocks), expected, atol=1e-9)


# A model whose contributions are known

USED = ["income", "debt", "occupancy", "noise"]


class Known:
    """It counts an investment property (occupancy 3) in the applicant's favour, and never reads `noise`."""

    classes_ = np.array([0, 1])

    def predict_proba(self, rows):
        chance = special.expit(contributions(rows).sum(axis=1).to_numpy())
        return np.column_stack([1 - chance, chance])

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)

    def get_params(self, deep=True):
        return {}


def contributions(rows):
    occupancy = 0.5 * (rows.occupancy.astype(float) == 3)
    return pd.DataFrame({"income": 1.5 * rows.income, "debt": -rows.debt, "occupancy": occupancy})


def mortgages(count, seed):
    """Investment properties hint at the group that the model favours."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(count) < 0.5
    rows = pd.DataFrame(rng.normal(size=(count, 3)).round(3), columns=["income", "debt", "noise"])
    rows["income"] = (rows.income + 0.6 * is_man - 0.5).round(3)
    rows["occupancy"] = np.where(rng.random(count) < np.where(is_man, 0.6, 0.05), 3, 1)
    rows["y_score"] = Known().predict_proba(rows)[:, 1]
    return rows.assign(sex=np.where(is_man, "M", "F"), approved=(rng.random(count) < rows.y_score).astype(int))


OLD, NEW = mortgages(12_000, 0), mortgages(1500, 1)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mortgages")
    repaired(OLD, folder, "--features", *USED, "--favourable", 1)
    return folder / "out"


@pytest.fixture(scope="module")
def fair():
    return FairRepair(Known(), require=FOUR_FIFTHS).fit(OLD[USED], OLD.approved, sensitive_features=OLD.sex)


@pytest.fixture(params=["command", "loaded", "estimator"])
def explain(request, tmp_path):
    """From rows and any codes to their decisions and reasons."""

    def by_command(rows, codes=None):
        (tmp_path / "codes.json").write_text(json.dumps(codes or {}))
        options = ["--reasons", 3, "--reason-codes", tmp_path / "codes.json"]
        predicted(request.getfixturevalue("stored"), rows, tmp_path, *options)
        return pd.read_csv(tmp_path / "decided.csv", dtype=str, keep_default_na=False).astype({"y_pred": int})

    def in_python(rows, codes=None):
        is_loaded = request.param == "loaded"
        model = load_model(request.getfixturevalue("stored")) if is_loaded else request.getfixturevalue("fair")
        rows = rows if is_loaded else rows[USED]
        return model.reasons(rows, codes=codes).assign(y_pred=model.predict(rows))

    return by_command if request.param == "command" else in_python


@pytest.mark.filterwarnings("ignore:.*training range")
def test_the_models_reasons_are_told_from_the_corrections(explain):
    out = explain(NEW)
    is_flipped = out.y_pred != (NEW.y_score >= 0.5)
    assert (out.decided_by == "correction").tolist() == is_flipped.tolist()
    assert out.reason_1.str.startswith("fairness correction").tolist() == is_flipped.tolist()
    declined = out[out.y_pred == 0]
    assert (declined.reason_1[is_flipped] == "fairness correction: occupancy = 3").mean() > 0.8
    given = declined.filter(like="reason_").stack()
    assert not given.str.match("occupancy = 3|noise|y_score").any()

    against = (contributions(OLD).mean() - contributions(NEW))[(out.y_pred == 0) & ~is_flipped]
    first = out.reason_1[against.index].str.partition(" = ")[0]
    assert (first == against.idxmax(axis=1)).mean() > 0.93
    assert min(against.at[row, name] for row, name in first.items()) > 0


@pytest.mark.filterwarnings("ignore:.*training range")
def test_codes_replace_the_reasons_for_declining_and_count_together(explain):
    plain = explain(NEW)
    out = explain(NEW, {"Income": "R1", "debt": "R1", "occupancy = 1": 7, "correction": "R9"})
    reasons, declined = ["reason_1", "reason_2", "reason_3"], plain.y_pred == 0
    assert set(out[reasons][declined].stack()) == {"R1", "7", "R9", ""}
    assert (out[reasons][declined] == "R1").sum(axis=1).max() == 1
    assert (out.reason_1 == "R9").tolist() == (declined & (plain.decided_by == "correction")).tolist()
    assert out.reason_1[~declined].tolist() == plain.reason_1[~declined].tolist()


def test_the_correction_never_takes_the_models_code_and_wrong_codes_are_refused(fair):
    out = fair.reasons(NEW[USED], 1, codes={"occupancy": "R3"})
    assert "R3" not in set(out.reason_1[out.decided_by == "correction"])
    for codes, message in [({"incme": "R1"}, "Did you mean 'income'"), ({"debt": None}, "a text"), (["R1"], "map")]:
        with pytest.raises(InputError, match=message):
            fair.reasons(NEW[USED][:3], codes=codes)


def test_the_models_own_reasons_stand_wherever_its_decision_does(stored, tmp_path, capsys):
    out = predicted(stored, NEW.assign(reason_1="A", reason_2="B", reason_3="C"), tmp_path, "--reasons", 2)
    assert (out.reason_1 + out.reason_2 == "AB").tolist() == (out.decided_by == "model").tolist()
    assert (set(out.original_reason_3), "reason_3" in out) == ({"C"}, False)
    declined = int(((out.y_pred == 0) & (NEW.y_score >= 0.5)).sum())
    said = capsys.readouterr().out
    assert f"Approved {out.y_pred.sum():,} of 1,500 rows (threshold 0.5)." in said
    assert f"and {declined} declined" in said


def test_under_a_quota_a_stored_repair_knows_whom_the_model_would_have_taken(tmp_path):
    _, _, preds = repaired(OLD, tmp_path, "--features", *USED, "--approval-rate", 0.3)
    out = predicted(tmp_path / "out", OLD.iloc[preds.row], tmp_path, "--reasons", 1)
    own = out.original_y_score.rank(ascending=False) <= round(0.3 * len(out))
    assert (out.decided_by == "correction").tolist() == (own != out.y_pred).tolist()


@pytest.mark.parametrize("options", [{"use_attribute": True}, {"approval_rate": 0.3}])
def test_who_was_flipped_is_judged_by_the_models_own_rule(options):
    fair = FairRepair(Known(), require=FOUR_FIFTHS, **options).fit(OLD[USED], OLD.approved, sensitive_features=OLD.sex)
    out = fair.reasons(NEW[USED], sensitive_features=NEW.sex)
    own = NEW.y_score >= (OLD.y_score.quantile(0.7) if "approval_rate" in options else 0.5)
    is_flipped = own != fair.predict(NEW[USED], sensitive_features=NEW.sex)
    assert (out.decided_by == "correction").tolist() == is_flipped.tolist()
    if "use_attribute" in options:
        assert out.reason_1[is_flipped].tolist() == ("fairness correction: sex = " + NEW.sex[is_flipped]).tolist()


@pytest.mark.filterwarnings("ignore:There are no groups")
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=20), RandomForestClassifier(20, max_depth=5)],
)
def test_a_row_that_is_above_average_in_all_and_yet_declined_has_a_reason(model):
    features = ["income", "debt"]
    fair = FairReweighter(model, threshold=0.9999).fit(OLD[features], OLD.approved)
    rows = pd.DataFrame({"income": [0.3, 2.2, -2.0], "debt": [-1.5, -0.2, 0.0]}, index=list("abc"))
    assert not fair.predict(rows).any()
    assert fair.reasons(rows).reason_1.to_dict() == {"a": "income = 0.3", "b": "debt = -0.2", "c": "income = -2.0"}
    assert fair.reasons(NEW[features]).reason_1.str.match("income|debt").all()


@pytest.mark.filterwarnings("ignore")
def test_a_row_ahead_of_every_typical_one_needs_more_of_the_same():
    fair = FairReweighter(LogisticRegression(), threshold=0.999).fit(OLD[["income"]].to_numpy(), OLD.approved)
    assert fair.reasons(np.array([[3.0]])).reason_1.tolist() == ["x0 = 3.0"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["repair", "reweighter"])
@pytest.mark.parametrize("model", ["pipeline", "boosting", "lightgbm"])
def test_one_new_row_with_category_columns_gets_the_reasons_that_it_gets_among_others(kind, model):
    def typed(rows):
        words = {
            "occupancy": rows.occupancy,
            "use": rows.occupancy.map({1: "home", 3: "let"}).mask(rows.noise > 1),
            "term": (30.0 - 15 * (rows.debt > 0)).mask(rows.noise < -1),
        }
        return rows[["income"]].assign(**words).astype(dict.fromkeys(words, "category"))

    X = typed(OLD[:3000])
    encode = make_column_transformer((OneHotEncoder(), list(X)[1:]), remainder="passthrough")
    estimator = {
        "pipeline": make_pipeline(encode, LogisticRegression()),
        "boosting": HistGradientBoostingClassifier(max_iter=10),
        "lightgbm": LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
    }[model]
    fair = FairReweighter(estimator, episodes=2, refit_episodes=0)
    if kind == "repair":
        fair = FairRepair(estimator.fit(X, OLD.approved[:3000]), require=FOUR_FIFTHS)
    fair.fit(X, OLD.approved[:3000], sensitive_features=OLD.sex[:3000])
    among = fair.reasons(typed(NEW[:200]))
    for row in (NEW.noise[:200].idxmax(), NEW.noise[:200].idxmin(), 0):
        assert fair.reasons(typed(NEW.loc[[row]])).iloc[0].tolist() == among.loc[row].tolist()
