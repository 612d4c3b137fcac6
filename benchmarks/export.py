"""An exported model on Adult, beside the user's own: python -m benchmarks.export

The files are served from a new virtual environment that has only onnxruntime and NumPy, which pip must be able to get.
"""

import io
import json
import shutil
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import redirect_stderr
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import DATA, data_folder, print_table, run
from evenhand.core import config, plugins
from evenhand.data.table import ReadOptions
from evenhand.tabular import commands
from evenhand.tabular.export.command import export
from evenhand.tabular.manifest import load_manifest

NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
WORDS = ["workclass", "education", "marital_status", "occupation", "relationship", "native_country"]
ROUNDS, ROWS_A_ROUND = 5, 40
ONE_THREAD = {"verbose": -1, "n_jobs": 1}
MITIGATED = {"audit": {"require": ["impact_ratio>=0.8"]}, "reweigh": {"episodes": 3, "refit_episodes": 0}}
# A model's title, its last step, and the settings under which it is trained.
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("logistic regression", "logistic", MITIGATED),
    ("random forest", "random_forest", {}),
    ("gradient boosting", "sklearn.ensemble.GradientBoostingClassifier", {}),
    ("histogram boosting", "boosting", MITIGATED),
    ("LightGBM", "lightgbm.LGBMClassifier", MITIGATED),
    ("XGBoost", "xgboost.XGBClassifier", MITIGATED),
    ("a small forest under a quota", "small", {"decision": {"approval_rate": 0.3}}),
]
# Both sides count the processor's time, which other jobs don't lengthen, from a row's dictionary to its decision.
SERVER = """
import json, sys, time
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
types = {one.name: object if "string" in one.type else float for one in session.get_inputs()}
answers = []
for row in json.load(sys.stdin):
    start = time.process_time()
    (decision,) = session.run(["y_pred"], {name: np.array([[row[name]]], kind) for name, kind in types.items()})
    answers.append((time.process_time() - start, decision.item()))
json.dump(answers, sys.stdout)
"""


def build(last: str) -> Pipeline:
    """The user's Pipeline."""
    model = ensemble.RandomForestClassifier(5, max_depth=4) if last == "small" else plugins.find("models", last)()
    params = {"max_iter": 1000} if isinstance(model, LogisticRegression) else ONE_THREAD if "LGBM" in last else {}
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (words, WORDS)), model.set_params(**params))


def _bare_python(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    python = folder / "bin/python"
    pins = [f"{name}=={metadata.version(name)}" for name in ("onnxruntime", "numpy")]
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *pins], check=True)
    return python


def _served(python: Path, file: Path, rows: pd.DataFrame) -> np.ndarray:
    """Each row's seconds and decision."""
    command = [str(python), "-I", "-c", SERVER, str(file)]
    done = subprocess.run(command, input=rows.to_json(orient="records"), capture_output=True, text=True, check=True)
    return np.array(json.loads(done.stdout))


def _rows(folder: Path) -> Iterator[list[str]]:
    python, spec = _bare_python(folder / "venv"), config.read_mapping(DATA / "adult/dataset.yaml")
    paths = [shutil.copy(data_folder("adult") / name, folder) for name in spec["path"]]
    adult = pd.concat(pd.read_csv(one, names=spec["columns"], comment="|", skipinitialspace=True) for one in paths)
    spec |= {"sensitive": ["sex"], "merge": {}, "features": [*NUMBERS, *WORDS]}
    cases = [
        (title, {"class": "benchmarks.export:build", "params": {"last": last}}, last, more)
        for title, last, more in CASES
    ]
    cases.append(("LightGBM, with Evenhand's encoding", {"class": CASES[4][1], "params": ONE_THREAD}, *CASES[4][1:]))
    for number, (title, model, last, settings) in enumerate(cases):
        out, file = folder / f"model{number}", folder / f"model{number}.onnx"
        (folder / "train.json").write_text(json.dumps({"data": spec, "model": model, **settings}))
        with redirect_stderr(io.StringIO()):
            search = commands.train(folder / "train.json", out, reweigh="reweigh" in settings).search
        export(out, file, None, ReadOptions(), [], {})
        preds, manifest = pd.read_csv(out / "preds.csv"), load_manifest(out)
        rows = adult.iloc[preds["row"]][[*NUMBERS, *WORDS]]
        own = build(last).fit(adult, adult["income"].str.startswith(">"))

        ours, theirs = [], []
        for part in np.array_split(np.arange(len(rows)), ROUNDS):
            ours.append(_served(python, file, rows.iloc[part]))
            for row in adult.iloc[preds["row"][part[:ROWS_A_ROUND]]].to_dict("records"):
                start = time.process_time()
                own.predict(pd.DataFrame([row]))
                theirs.append(time.process_time() - start)
        times, decisions = np.concatenate(ours).T
        are_tied = np.isclose(preds["y_score"], manifest.threshold, rtol=1e-9) & (manifest.tie_share is not None)
        for name, chosen in ((title, ~are_tied), ("its tied rows", are_tied)):
            if chosen.any():
                figures = [*np.quantile(times[chosen], [0.5, 0.99]), np.median(theirs)]
                differ = f"{(decisions != preds['y_pred'])[chosen].sum()} of {chosen.sum():,}"
                yield [
                    name,
                    search["delivered"] if search else "baseline",
                    *(f"{1e3 * one:.2f}" for one in figures),
                    differ,
                ]


def one_row() -> None:
    headings = ["model", "delivered", "exported, ms", "99th percentile", "own Pipeline, ms", "decisions that differ"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(headings, _rows(Path(folder)))


if __name__ == "__main__":
    run({"one-row": one_row})
