"""A user's own Pipeline, fitted model and scores, each with a repair, decide as they did. Never regenerate them."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.stored.test_served_models import STORED, predicted


@pytest.mark.parametrize(("name", "format"), [("pipeline", 3), ("fitted", 3), ("score", 2)])
def test_it_gives_the_same_scores_and_decisions(name, format, tmp_path):
    folder = STORED / "own_models"
    assert json.loads((folder / name / "model.json").read_text())["format"] == format
    rows, out = (
        pd.read_csv(folder / "loans.csv"),
        predicted(folder / name, folder / "loans.csv", tmp_path, "--reasons", 1),
    )
    np.testing.assert_allclose(out.y_score, rows[f"{name}_score"], rtol=1e-6)
    assert out.y_pred.tolist() == rows[f"{name}_decision"].tolist()
    assert out.reason_1.notna().all()
