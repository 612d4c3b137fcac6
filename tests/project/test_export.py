"""Exporting a project's model: the rows that it is checked on, and what is said of its verdict."""

import pytest

from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand
from tests.project.driver import ENVIRONMENT, Project

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow


def test_a_projects_model_is_checked_on_all_its_rows_and_its_verdict_is_told(tmp_path, monkeypatch, capsys):
    def said(model):
        assert evenhand("export", "--model", f"p/models/tabular/{model}", "--out", "model.onnx") == 0
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", ENVIRONMENT["PATH"])
    make_loans(6000).to_csv("loans.csv", index=False)
    options = [
        "--label",
        "approved",
        "--sensitive",
        "sex",
        "--bins",
        "credit_years=5,12",
        "--require",
        "impact_ratio>=0.8",
    ]
    Project(tmp_path).run("evenhand", "init", "p", "--csv", "loans.csv", *options)
    project = Project(tmp_path / "p")
    project.set({"tabular.reweigh.episodes": 3})
    project.repro()
    assert said("reweighted").startswith("Checked with onnxruntime on 6,000 audited rows")
    assert "note:" not in said("reweighted")
    assert "has no pass: its verdict is fail" in said("baseline")

    project.set({"tabular.audit.require": ["impact_ratio>=0.99"]})
    assert "out of date" in said("reweighted")
    (tmp_path / "p/data/loans/loans.csv").unlink()
    assert "6,000 audited rows" in said("reweighted")
