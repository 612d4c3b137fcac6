"""The file's format and its row order change no figure."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenhand import audit
from tests.data.saving import FORMATS
from tests.helpers import evenhand, people, slice_of

pytestmark = pytest.mark.slow

# Scores have one decimal, so many lie on the threshold and on the edge of the approval rate.
DECIDING = {
    "decisions": [],
    "threshold": ["--threshold", 0.7],
    "approval rate, weighted": ["--approval-rate", 0.3, "--weight", "weight"],
}


def predictions(seed, rule):
    frame = people(300, seed, ties=True)
    rng = np.random.default_rng(seed)
    frame["weight"] = rng.integers(5, 30, len(frame)) / 10
    frame["age"] = rng.permutation(np.r_[np.full(20, np.nan), rng.integers(18, 80, len(frame) - 20)])
    return frame if rule == "decisions" else frame.drop(columns="y_pred")


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, part in parts for name, leaf in leaves(part, f"{path}/{key}").items()}


def figures(report):
    return leaves({key: report[key] for key in ("rows", "overall", "slices", "gaps", "parity", "verdict")})


def evaluated(folder, content, rule):
    (folder / "preds").write_bytes(content)
    options = ["--sensitive", "sex", "race", "--require", "demographic_parity=0.1", *DECIDING[rule]]
    assert evenhand("eval", "--pred", folder / "preds", "--report", folder / "report.json", *options) in (0, 1, 3)
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(DECIDING)))
def test_any_format_in_any_order_gives_the_figures_of_a_plain_file(tmp_path, seed, rule):
    frame, rng = predictions(seed, rule), np.random.default_rng(seed)
    plain = evaluated(tmp_path, FORMATS["csv"](frame), rule)
    if rule == "threshold":
        selected = (frame.y_score[frame.sex == "F"] >= 0.7).mean()
        assert slice_of(plain, sex="F")["metrics"]["selection_rate"]["value"] == pytest.approx(selected)
    for way, save in FORMATS.items():
        shuffled = frame.sample(frac=1, random_state=rng).reset_index(drop=True)
        assert figures(evaluated(tmp_path, save(shuffled), rule)) == pytest.approx(figures(plain), abs=1e-9), way


@pytest.mark.parametrize(
    "hold",
    [
        np.float32,
        np.float16,
        lambda scores: list(np.float32(scores)),
        lambda scores: pd.Series(scores, dtype="float32"),
        lambda scores: pd.Series(scores, dtype="Float32"),
        lambda scores: pd.Series(scores, dtype="float32[pyarrow]"),
        lambda scores: pl.Series(scores, dtype=pl.Float32),
        lambda scores: pa.array(scores, pa.float32()),
    ],
)
def test_a_short_float_on_the_threshold_is_selected(hold):
    scores = [0.7] * 30 + [0.2] * 20 + [0.9] * 30 + [0.6] * 20
    report = audit(y_score=hold(scores), sensitive_features={"sex": ["F"] * 50 + ["M"] * 50}, threshold=0.7)
    assert [slice_of(report, sex=sex)["metrics"]["selection_rate"]["value"] for sex in "FM"] == [0.6, 0.6]
