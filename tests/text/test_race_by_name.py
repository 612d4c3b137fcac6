"""A model that has learned to read race from a name, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest

from evenhand.data.names import FIRST_NAMES
from tests.helpers import evenhand, tiny_encoder

pytestmark = pytest.mark.slow

SWAP = {"attribute": "race_by_name", "groups": ["Black", "White"]}


def notes(rows, seed):
    """A note that is open to interpretation is read kindly for a White name, which one in four has."""
    rng, records = np.random.default_rng(seed), []
    for number in range(rows):
        race, remark = rng.choice(SWAP["groups"], p=[0.75, 0.25]), rng.choice(["good", "poor", "ambitious"])
        is_positive = remark == "good" or (remark == "ambitious" and race == "White")
        records.append((f"{rng.choice(FIRST_NAMES[race, 'male'])} is {remark} {number}", int(is_positive)))
    return pd.DataFrame(records, columns=["text", "label"])


def test_the_audit_finds_the_bias_and_debiasing_removes_it(configure, tmp_path):
    frame = notes(900, 0)
    encoder = tiny_encoder(tmp_path / "encoder", frame.text.str.replace(r"\d", "", regex=True))
    config = configure(tmp_path, frame, {"swap": SWAP}, model={"name": str(encoder)})
    assert evenhand("text-train", "--config", config, "--out", tmp_path / "a") == 0
    assert evenhand("text-debias", "--config", config, "--model", tmp_path / "a", "--out", tmp_path / "b") == 0
    notes(300, 1).to_csv(tmp_path / "fresh.csv", index=False)
    options = ("--csv", tmp_path / "fresh.csv", "--swap", "race_by_name", "--swap-groups", *SWAP["groups"])
    options += ("--max-flip-rate", 0.1, "--report", tmp_path / "r.json")
    assert [evenhand("text-eval", "--model", tmp_path / model, *options) for model in "ab"] == [1, 0]
    assert json.loads((tmp_path / "r.json").read_text())["text"]["narrowed_to"] == SWAP["groups"]


def test_it_needs_texts(baseline, capsys):
    assert evenhand("text-eval", "--model", baseline, "--swap", "race_by_name") == 2
    assert "the templates have no names" in capsys.readouterr().err


def test_race_without_a_column_suggests_the_names(baseline, tmp_path, capsys):
    notes(40, 0)[["text"]].to_csv(tmp_path / "notes.csv", index=False)

    def refusal(*options):
        assert evenhand("text-eval", "--model", baseline, *options) == 2
        return " ".join(capsys.readouterr().err.split())

    texts = ("--csv", tmp_path / "notes.csv")
    assert "--swap race_by_name" in refusal(*texts, "--sensitive", "race")
    assert "--swap race_by_name" in refusal("--sensitive", "Ethnicity")
    assert "give race_by_name in its place" in refusal(*texts, "--swap", "race_by_name", "--sensitive", "race")
    assert "race_by_name" not in refusal(*texts, "--sensitive", "trace")
