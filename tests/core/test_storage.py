import json
import os

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evenhand import InputError
from evenhand.core import storage
from evenhand.core.model_store import dump_estimator, load_pipeline, save_model
from evenhand.tabular.models import make_classifier
from evenhand.tabular.settings import ModelSettings

X = np.random.default_rng(0).normal(size=(80, 3))
Y = X[:, 0] > 0


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    storage.write_text(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"a\.txt"):
        storage.write_text(tmp_path / "a.txt", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_folder_changes_only_once_all_is_written(tmp_path):
    def write(text, fail):
        with storage.output_folder(tmp_path, replaces=["stale"]) as folder:
            (folder / "model").write_text(text)
            if fail:
                raise KeyboardInterrupt

    def contents():
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    for name in ("model", "stale", "notes"):
        (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write("half", fail=True)
    assert contents() == {"model": "old", "stale": "old", "notes": "old"}
    write("new", fail=False)
    assert contents() == {"model": "new", "notes": "old"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "calibration.CalibratedClassifierCV",
        "discriminant_analysis.LinearDiscriminantAnalysis",
        "ensemble.AdaBoostClassifier",
        "ensemble.GradientBoostingClassifier",
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.RandomForestClassifier",
        "linear_model.RidgeClassifier",
        "linear_model.SGDClassifier",
        "neighbors.KNeighborsClassifier",
        "neural_network.MLPClassifier",
        "svm.SVC",
    ],
)
def test_classifiers_are_stored_the_same_each_time_and_load_again(tmp_path, name):
    model, twin = (make_classifier(ModelSettings(**{"class": f"sklearn.{name}"}), 0).fit(X, Y) for _ in range(2))
    save_model(tmp_path, model, {})
    assert (load_pipeline(tmp_path).predict(X) == model.predict(X)).all()
    assert (tmp_path / "model.skops").read_bytes() == dump_estimator(twin)


def test_a_model_that_would_run_code_needs_trust(tmp_path):
    save_model(tmp_path, make_pipeline(FunctionTransformer(json.dumps)), {})
    with pytest.raises(InputError, match=r"json\.dumps"):
        load_pipeline(tmp_path)
    assert load_pipeline(tmp_path, trust=["json.dumps"])[0].func is json.dumps


def test_damaged_and_newer_models_are_refused(tmp_path):
    save_model(tmp_path, make_classifier(ModelSettings(), 0).fit(X, Y), {})
    (tmp_path / "model.skops").write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged"):
        load_pipeline(tmp_path)
    (tmp_path / "model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        load_pipeline(tmp_path)


@pytest.mark.parametrize("path", ["lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor", "xgboost.XGBClassifier"])
def test_a_booster_loads_without_trust_but_only_as_data(tmp_path, path):
    package, _, name = path.partition(".")
    library = pytest.importorskip(package)
    model = getattr(library, name)(n_estimators=2).fit(X, Y)
    save_model(tmp_path, model, {})
    assert (load_pipeline(tmp_path).predict(X) == model.predict(X)).all()
    for callable_part in (library.Booster, library.train, model.fit):
        save_model(tmp_path, make_pipeline(FunctionTransformer(callable_part), model), {})
        with pytest.raises(InputError, match="loading would run"):
            load_pipeline(tmp_path)
