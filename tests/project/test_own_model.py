"""A project around the user's own model."""

import shutil
import sys

import joblib
import pandas as pd
import pytest
import yaml

from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT, evenhand
from tests.project.driver import ENVIRONMENT, Project
from tests.tabular import brought

pytestmark = pytest.mark.slow

ROLES = ("--csv", "loans.csv", "--label", "approved", "--sensitive", "sex", "--require", "impact_ratio>=0.8")
RATIOS = """
def with_burden(frame):
    return frame.assign(burden=frame["debt_ratio"] / frame["age"])
"""
MINE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from parts.ratios import with_burden


def build(C=1.0):
    numbers, words = ["burden", "income", "late_payments"], ["occupation"]
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), words))
    return make_pipeline(FunctionTransformer(with_burden), columns, LogisticRegression(C=C))
"""


def loans(rows=3000, seed=0):
    frame = make_loans(rows, seed=seed)
    return frame.assign(age=20 + frame.index % 50)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    loans().to_csv("loans.csv", index=False)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/ratios.py").write_text(RATIOS)
    (tmp_path / "mine.py").write_text(MINE)
    yield tmp_path
    for name in ("mine", "parts", "parts.ratios"):
        sys.modules.pop(name, None)


def stages(*names):
    for name in names:
        assert evenhand("stage", name) == 0


def settings(folder):
    return yaml.safe_load((folder / "params.yaml").read_text())["tabular"]


def test_a_queued_experiment_has_the_users_code(here):
    assert evenhand("init", "p", *ROLES, "--model", "mine:build") == 0
    shutil.rmtree(here / "parts")
    (here / "mine.py").unlink()
    project = Project(here / "p")
    assert {"mine.py", "parts/ratios.py"} <= set(project.run("git", "ls-files").split())
    deps = yaml.safe_load((here / "p/dvc.yaml").read_text())["stages"]["tabular_baseline"]["deps"]
    assert {"mine.py", "parts/ratios.py"} <= set(deps)

    project.run(
        "dvc", "exp", "run", "tabular_baseline", "--temp", "--name", "weak", "-S", "+tabular.model.params.C=1e-9"
    )
    project.run("dvc", "exp", "branch", "weak", "weak")
    project.run("git", "checkout", "--quiet", "weak")
    project.run("dvc", "checkout", "models/tabular/baseline")
    arguments = "--model", "models/tabular/baseline", "--csv", "../loans.csv", "--out", "../out.csv", "--reasons", "1"
    project.run("evenhand", "predict", *arguments)
    assert pd.read_csv(here / "out.csv")["y_score"].std() < 1e-3
    assert "parts.ratios.with_burden" in Project(here).run(
        "evenhand", "predict", "--model", "p/models/tabular/baseline", "--csv", "loans.csv", "--out", "o.csv", status=2
    )


def test_a_column_that_init_would_drop_is_kept_for_a_model_that_names_it(here, capsys):
    assert evenhand("init", "p", *ROLES, "--model", "mine.py:build", "--drop", "age") == 2
    assert "takes 'age', which --drop keeps from the model" in capsys.readouterr().err
    assert not (here / "p").exists()
    assert evenhand("init", "p", *ROLES, "--model", "mine.py") == 0
    assert "'age', which looks like a protected attribute" in capsys.readouterr().err
    features = yaml.safe_load((here / "p/data/loans/dataset.yaml").read_text())["features"]
    assert set(features) == {"age", "debt_ratio", "income", "late_payments", "occupation"}


def test_a_model_that_git_holds_stays_where_it_is(here):
    rows, project = loans(), Project(here)
    joblib.dump(brought.plain().fit(rows[[*brought.NUMBERS, *brought.WORDS]], rows["approved"]), "model.joblib")
    project.run("git", "init", "--quiet")
    project.run("git", "add", "model.joblib")
    assert evenhand("init", ".", *ROLES, "--model", "model.joblib", "--unseen") == 0
    assert "model.joblib" in yaml.safe_load((here / "dvc.yaml").read_text())["stages"]["tabular_baseline"]["deps"]
    assert not (here / "model.joblib.dvc").exists()


def test_the_memo_of_a_fitted_model_claims_no_more_than_is_known(here, monkeypatch, capsys):
    rows = loans()
    joblib.dump(brought.forest().fit(rows.drop(columns="approved"), rows["approved"]), "model.joblib")
    roles = (*ROLES[:-1], "accuracy=0.2")
    assert evenhand("init", "p", *roles, "--model", "model.joblib") == 0
    assert "no pass can stand" in capsys.readouterr().err
    assert "model.joblib.dvc" in Project(here / "p").run("git", "ls-files").split()
    monkeypatch.chdir(here / "p")
    stages(*(f"tabular_{name}" for name in ("prepare", "baseline", "aim", "reweigh", "frontier", "evaluate", "page")))
    capsys.readouterr()
    evenhand("report", "plots/tabular/results.json", "--memo", "memo.html", "--author", "A")
    said = " ".join(capsys.readouterr().out.split())
    assert "Undecided" in said
    assert "++tabular.model.unseen=true" in said
    for page in ("memo.html", "plots/tabular/report.html"):
        text = " ".join((here / "p" / page).read_text().split())
        assert "may have been trained on these rows" in text
        assert "not trained on" not in text
        assert "The learned weights" not in text


def test_a_score_gets_no_advice_to_change_the_model(here, monkeypatch, capsys):
    rows = loans()
    rows["points"] = 100 * (rows["sex"] == "Male") + 10 * (rows["approved"] == "yes") + rows.index % 30
    rows.drop(columns=["occupation", "district"]).to_csv("loans.csv", index=False)
    assert evenhand("init", "p", *ROLES, "--score", "points") == 2
    assert "not probabilities" in capsys.readouterr().err
    assert evenhand("init", "p", *ROLES, "--score", "points", "--threshold", 60) == 0
    assert settings(here / "p")["model"] == {"score": "points", "unseen": False}
    monkeypatch.chdir(here / "p")
    stages(*(f"tabular_{name}" for name in ("prepare", "baseline", "aim", "reweigh", "frontier", "evaluate")))
    capsys.readouterr()
    evenhand("report", "plots/tabular/results.json")
    said = " ".join(capsys.readouterr().out.split())
    assert "was not retrained" in said
    assert "Pass:" not in said
    assert "kind of model" not in said


def test_a_deployment_moves_the_columns_that_the_users_model_takes(here, monkeypatch):
    from evenhand.project.simulated_models import models_to_deploy

    shutil.copy(ROOT / "examples/mine.py", here)
    assert evenhand("init", "p", *ROLES, "--model", "mine:build") == 0
    monkeypatch.chdir(here / "p")
    stages("tabular_prepare", "tabular_baseline", "tabular_aim", "tabular_reweigh")
    dataset = load_prepared(TABULAR, "loans")
    scores = models_to_deploy(TABULAR.models, {}, dataset)["baseline"].scores
    rows = dataset.part("test").features.take([5, 5, 0])
    stored = pd.read_parquet("models/tabular/baseline/scores.parquet")["score"][dataset.mask("test")]
    assert scores(rows) == pytest.approx(stored.iloc[[5, 5, 0]].to_numpy())
    assert (scores(rows.assign(income=rows["income"] + 5000.5)) > scores(rows)).all()
