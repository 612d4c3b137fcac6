"""Each part of a model, as a graph in onnxruntime, beside its own library."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import (
    calibration,
    decomposition,
    dummy,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    model_selection,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline, make_union

from evenhand.core.errors import InputError
from evenhand.fairness.decisions import _draws
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.estimators import seeded

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))

from evenhand.tabular.export import estimators, lots  # noqa: E402
from evenhand.tabular.export.encoding import Frame, transformed  # noqa: E402
from evenhand.tabular.export.graph import IR_VERSION, OPSETS, Graph, columns_of, side_by_side  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
# A number with more digits than a single holds, an amount, a count, and a code.
X = np.column_stack([1e6 + RNG.normal(size=900), RNG.lognormal(size=900), RNG.poisson(1, 900), RNG.integers(0, 9, 900)])
AMOUNT = np.exp((X[:, 0] - 1e6) / 2 + np.log(X[:, 1]) / 3 + np.isin(X[:, 3], [1, 4, 8]) + RNG.normal(size=900) / 3)
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
CENTRED = X - [1e6, 0, 0, 0]


def in_onnx(make, rows):
    """What the graph gives for the rows, with NaN where it refuses one."""
    graph = Graph("_")
    answer = make(Frame(columns_of(graph.input("x", float, ["rows", rows.shape[1]]), rows.shape[1])))
    answer = side_by_side(graph.refused).any().where(np.nan, answer) if graph.refused else answer
    opsets = [onnx.helper.make_opsetid(*one) for one in OPSETS.items()]
    proto = graph.proto([answer.op("Identity").declared(float, [None, None])])
    built = onnx.helper.make_model(proto, opset_imports=opsets, ir_version=IR_VERSION)
    onnx.checker.check_model(built, full_check=True)
    return onnxruntime.InferenceSession(built.SerializeToString()).run(None, {"x": rows})[0]


def both_answers(model, rows, new=None):
    """The library's and the graph's, on rows that the model was trained on and on others."""
    new = rows if new is None else new
    if is_classifier(model):
        model = seeded(model, 0).fit(rows[:600], AMOUNT[:600] > 1.3)
        return positive_chance(model, new), in_onnx(lambda frame: estimators.positive_chance(model, frame), new)[:, 0]
    model = seeded(model, 0).fit(rows[:600], AMOUNT[:600])
    return model.predict(new), in_onnx(lambda frame: estimators.prediction(model, frame), new)[:, 0]


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss="modified_huber"),
        linear_model.Ridge(),
        linear_model.PoissonRegressor(),
        linear_model.TweedieRegressor(),
        svm.LinearSVC(),
        svm.LinearSVR(),
        dummy.DummyClassifier(),
        dummy.DummyRegressor(),
        ensemble.GradientBoostingClassifier(n_estimators=9),
        ensemble.GradientBoostingClassifier(n_estimators=9, loss="exponential"),
        ensemble.GradientBoostingRegressor(n_estimators=9, loss="huber"),
        neural_network.MLPClassifier((5, 3), max_iter=9),
        neural_network.MLPRegressor(hidden_layer_sizes=(5,), activation="tanh", max_iter=9),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        calibration.CalibratedClassifierCV(ensemble.RandomForestClassifier(5), method="isotonic", cv=2),
        model_selection.GridSearchCV(linear_model.LogisticRegression(), {"C": [0.01, 1]}, cv=2),
        model_selection.FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.3),
        model_selection.TunedThresholdClassifierCV(linear_model.LogisticRegression(), cv=2),
        ensemble.VotingRegressor([("a", linear_model.Ridge()), ("b", tree.DecisionTreeRegressor())], weights=[1, 3]),
    ],
    ids=repr,
)
def test_models_give_their_own_scores(model):
    np.testing.assert_allclose(*both_answers(model, CENTRED), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(),
        tree.DecisionTreeClassifier(min_samples_split=1000),
        ensemble.RandomForestClassifier(12, min_samples_leaf=3),
        ensemble.ExtraTreesRegressor(5),
    ],
    ids=repr,
)
def test_forests_give_the_very_same_bits(model):
    np.testing.assert_array_equal(*both_answers(model, HOLED))


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("sklearn.ensemble.HistGradientBoostingClassifier", {}),
        ("sklearn.ensemble.HistGradientBoostingClassifier", {"categorical_features": [3]}),
        ("sklearn.ensemble.HistGradientBoostingRegressor", {"loss": "poisson"}),
        ("lightgbm.LGBMClassifier", {"sigmoid": 2}),
        ("lightgbm.LGBMClassifier", {"zero_as_missing": True}),
        ("lightgbm.LGBMClassifier", {"categorical_column": [3], "min_data_per_group": 5}),
        ("lightgbm.LGBMClassifier", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("lightgbm.LGBMRegressor", {"objective": "tweedie", "boosting_type": "dart"}),
        ("lightgbm.LGBMRegressor", {"reg_sqrt": True}),
        ("xgboost.XGBClassifier", {}),
        ("xgboost.XGBClassifier", {"feature_types": ["q", "q", "q", "c"], "enable_categorical": True}),
        ("xgboost.XGBRFClassifier", {}),
        ("xgboost.XGBRegressor", {}),
        ("xgboost.XGBRegressor", {"objective": "count:poisson"}),
    ],
)
@pytest.mark.parametrize("training", [X, HOLED], ids=["whole", "holed"])
def test_boosting_follows_its_librarys_rounding_and_missing_values(path, params, training):
    library, _, name = path.rpartition(".")
    few = {"max_iter": 12} if "sklearn" in path else {"n_estimators": 12, "n_jobs": 1}
    model = getattr(pytest.importorskip(library), name)(**params, **few)
    unseen = np.vstack([HOLED, X, X[:50] + np.array([0, 0, 0, 20])])
    np.testing.assert_allclose(*both_answers(model, training, unseen), rtol=3e-7 if library == "xgboost" else 1e-12)


def test_xgboost_takes_a_sparse_zero_for_missing():
    encode = make_column_transformer((preprocessing.OneHotEncoder(), [3]), remainder="passthrough", sparse_threshold=1)
    model = make_pipeline(encode, pytest.importorskip("xgboost").XGBClassifier(n_estimators=12, n_jobs=1))
    np.testing.assert_allclose(*both_answers(model, X), rtol=3e-7)


@pytest.mark.parametrize(
    "step",
    [
        impute.SimpleImputer(add_indicator=True),
        impute.SimpleImputer(missing_values=0),
        impute.MissingIndicator(),
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(clip=True),
        preprocessing.MaxAbsScaler(),
        preprocessing.PowerTransformer(),
        preprocessing.Binarizer(threshold=1),
        preprocessing.KBinsDiscretizer(3, strategy="uniform"),
        preprocessing.KBinsDiscretizer(3, strategy="uniform", encode="ordinal"),
        preprocessing.PolynomialFeatures(3),
        decomposition.PCA(2, whiten=True),
        decomposition.TruncatedSVD(2),
        feature_selection.SelectKBest(k=2),
        make_union(preprocessing.StandardScaler(), decomposition.PCA(1)),
        make_pipeline(preprocessing.FunctionTransformer(np.log1p), preprocessing.StandardScaler()),
        make_column_transformer((preprocessing.OneHotEncoder(drop="first"), [2, 3]), remainder="passthrough"),
        make_column_transformer(
            (preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=4), [3])
        ),
        make_column_transformer(
            (preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), [3])
        ),
        make_column_transformer((preprocessing.TargetEncoder(), [3]), ("drop", [0]), ("passthrough", [1])),
    ],
    ids=lambda step: " ".join(repr(step).split())[:70],
)
def test_transformers_give_their_own_columns_and_refuse_the_same_rows(step):
    holed = np.where(np.isnan(HOLED), np.nan, CENTRED)
    takes_holes = isinstance(step, impute.MissingIndicator) or getattr(step, "add_indicator", False)
    step = seeded(step, 0).fit((holed if takes_holes else CENTRED)[:600], AMOUNT[:600] > 1.3)
    rows = np.vstack([holed[-30:], [[-1, 1, 1, 1], [0, 1e3, 50, 20]]])
    found = in_onnx(lambda frame: transformed(step, frame).matrix, rows)
    for row, answer in zip(rows, found, strict=True):
        try:
            expected = step.transform(row[None])
        except ValueError:
            expected = np.nan
        expected = expected.toarray() if hasattr(expected, "toarray") else expected
        np.testing.assert_allclose(answer, np.ravel(expected) + np.zeros_like(answer), rtol=1e-10, atol=1e-12)


class Mine(linear_model.LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (neighbors.KNeighborsClassifier(), "KNeighborsClassifier keeps training rows"),
        (svm.SVC(), "SVC keeps training rows"),
        (make_pipeline(impute.KNNImputer(), linear_model.Ridge()), "KNNImputer keeps training rows"),
        (make_pipeline(preprocessing.FunctionTransformer(pd.DataFrame), linear_model.Ridge()), "function 'DataFrame'"),
        (ensemble.AdaBoostClassifier(n_estimators=2), "AdaBoostClassifier is not a linear model"),
        (Mine(), "Mine is Python code"),
        (dummy.DummyClassifier(strategy="uniform"), "answers at random"),
    ],
)
def test_a_refusal_names_the_part_and_the_reason(model, why):
    with pytest.raises(InputError, match=why):
        both_answers(model, CENTRED)


def test_lightgbms_linear_trees_are_refused():
    with pytest.raises(InputError, match="linear trees"):
        both_answers(pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=3, linear_tree=True), CENTRED)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 31, 32, 33, 64, 100]), st.integers(0, 2**32 - 1), st.lists(st.floats(-1e39, 1e39), max_size=9)
)
def test_the_lots_are_those_of_hashlib(width, seed, odd):
    rng = np.random.default_rng(seed)
    rows = rng.choice(
        [*odd, 0.0, -0.0, 1.0, 2.0**-130, np.float32(2) - np.float32(1e-7), *rng.normal(size=9)], (8, width)
    )
    rows[:2, 0] = -1, 1
    drawn = in_onnx(lambda frame: lots.draws(frame, frame.take([0]).matrix >= 0.0, seed), rows)[:, 0]
    assert drawn[rows[:, 0] >= 0].tolist() == _draws(rows[rows[:, 0] >= 0], seed).tolist()
