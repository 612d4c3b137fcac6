"""Stored repairs of ranked lists give the same order, and draw the same lots. Never regenerate their samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import load_model, load_report

STORED = Path(__file__).parent / "lists_format4"


@pytest.mark.parametrize("model", ["blind", "categories"])
def test_the_lists_are_as_they_were(model):
    rows = pd.read_csv(STORED / "lists.csv")
    assert rows.duplicated(["list", "y_score", "genres"]).any()
    ranked = load_model(STORED / model).rank(rows).sort_index()
    np.testing.assert_allclose(ranked.y_score, rows[f"{model}_score"], atol=1e-8)
    assert ranked.y_rank.tolist() == rows[f"{model}_rank"].tolist()


def test_the_report_still_makes_a_page():
    page = load_report(STORED / "report.json").to_html()
    assert all(part in page for part in ("a proxy for the attribute", "NDCG at 3"))
