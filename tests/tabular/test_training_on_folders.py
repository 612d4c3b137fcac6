"""Training chunk by chunk reads a folder as training in memory reads one file."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from evenhand.data.io import chunks
from evenhand.tabular.streaming import sample
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.partitions import ONE, scatter

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)


def train(tmp_path, path, command="train", settings=(), **data):
    config = training_config(tmp_path, {"path": path, **data}, **dict(settings))
    return evenhand(command, "--config", config, "--out", tmp_path / f"{path}-out", *ONE)


def predictions(tmp_path, path, **data):
    assert train(tmp_path, path, **data) == 0
    return pd.read_csv(tmp_path / f"{path}-out/preds.csv")


def test_where_the_files_are_cut_changes_no_prediction(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 1000)
    for seed in range(2):
        scatter(make_loans(2000), tmp_path / f"parts{seed}", np.random.default_rng(seed))
    pd.testing.assert_frame_equal(predictions(tmp_path, "parts0"), predictions(tmp_path, "parts1"), atol=1e-6)


def test_a_person_stays_in_one_split_whatever_type_each_file_gives_them(tmp_path):
    loans = make_loans(1500).assign(applicant_id=np.arange(1500) % 300)
    (tmp_path / "parts").mkdir()
    for number, kind in enumerate([int, float, int, float, str]):
        part = loans[300 * number : 300 * (number + 1)].astype({"applicant_id": kind})
        (part.to_parquet if number > 1 else part.to_csv)(tmp_path / f"parts/{number}", index=False)
    assert set(predictions(tmp_path, "parts", person="applicant_id").applicant_id.value_counts()) == {5}


def test_a_filter_needs_each_value_in_some_file(tmp_path, capsys):
    make_loans(1500).assign(state=["NY", "NJ", "CA"] * 500).to_parquet(tmp_path / "parts", partition_cols=["state"])
    for condition in (["NY", "JN"], {"none_of": ["JN"]}):
        assert train(tmp_path, "parts", filter={"state": condition}) == 2
        assert "'state' has no value 'JN'" in capsys.readouterr().err
    assert train(tmp_path, "parts", filter={"state": {"none_of": ["CA"]}}) == 0


@pytest.mark.parametrize(
    "reading",
    [
        {"positive": "3"},
        {"merge": {"approved": {"yes": ["3"], "no": ["1", "2"]}}},
        {"bins": {"approved": [3]}, "positive": ">=3"},
    ],
    ids=str,
)
def test_a_coded_label_is_read_as_in_one_file(reading, tmp_path):
    loans = make_loans(1500)
    loans["approved"] = np.where(loans.approved == "yes", 3, np.arange(1500) % 2 + 1)
    loans = loans.sort_values("approved").reset_index(drop=True)
    scatter(loans, tmp_path / "parts", np.random.default_rng(0))
    found = predictions(tmp_path, "parts", **reading)
    assert found.y_true.tolist() == (loans.approved[found.row] == 3).tolist()


def test_many_slices_and_files_of_one_name(tmp_path):
    loans = make_loans(6000).assign(
        ethnicity=np.arange(6000) % 9, part=np.repeat(["train", "dev", "train", "test"], 1500)
    )
    loans.to_csv(tmp_path / "whole.csv", index=False)
    files = [tmp_path / f"parts/{number}/part.csv" for number in range(2)]
    for number, path in enumerate(files):
        path.parent.mkdir(parents=True)
        loans[3000 * number : 3000 * (number + 1)].to_csv(path, index=False)
    records = []
    for path in ("whole.csv", "parts"):
        assert train(tmp_path, path, "rl-train", {"reweigh": {"episodes": 2}}, split_column="part") == 0
        records.append(json.loads((tmp_path / f"{path}-out/search.json").read_text()))
    assert records[1]["curve"][0] == pytest.approx(records[0]["curve"][0], abs=1e-3)
    stored = (tmp_path / "parts-out/model.json").read_text()
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in stored for path in files)


def test_a_file_does_not_guess_its_thousands_against_the_others(tmp_path, capsys):
    (tmp_path / "parts").mkdir()
    for name, income in {"a": ["1.500", "2.250"], "b": ["900,5", "800,25"]}.items():
        loans = make_loans(600)[["applicant_id", "sex", "ethnicity", "approved"]].assign(income=income * 300)
        loans.to_csv(tmp_path / f"parts/{name}.tsv", sep="\t", index=False)
    assert train(tmp_path, "parts") == 2
    assert "Set `decimal`" in capsys.readouterr().err
    assert train(tmp_path, "parts", decimal=",") == 0
