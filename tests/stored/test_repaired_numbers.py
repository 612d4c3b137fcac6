"""A blind repair of simulated pay, with its report and what it predicted."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand import load_model, load_report

STORED = Path(__file__).with_name("repaired_numbers")


def test_it_predicts_as_it_did():
    rows = pd.read_csv(STORED / "predicted.csv")
    assert (rows.y_pred != rows.original_y_score).all()
    np.testing.assert_allclose(load_model(STORED).predict(rows.assign(y_score=rows.original_y_score)), rows.y_pred)


def test_its_report_still_tells_the_cost():
    report = load_report(STORED / "report.json")
    assert report["verdict"] == "pass"
    assert "R² went from" in report.to_html()
