import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from evenhand import load_model
from evenhand.core import parallel
from evenhand.data.io import chunks
from evenhand.fairness.sources import bands, counting
from evenhand.tabular.streaming import sample, training
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, people, slice_of, staff, training_config
from tests.partitions import ONE, about, audited, figures, without_quantiles

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_chunks(monkeypatch):
    """Small folders stand in for ones that are too large for memory."""
    monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)


def write_parts(frame, folder, count=5):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        if number % 2:
            frame.iloc[rows].to_csv(folder / f"{number}.csv.gz", index=False)
        else:
            frame.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
    (folder / "_SUCCESS").touch(), (folder / "99.csv").write_text(",".join(frame) + "\n")
    return folder


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--weight", "w", "--metric", "brier"],
        ["--within", "race", "--threshold", 0.3],
        ["--within", "race", "n", "--weight", "w", "--require", "equalised_odds=0.2 pooled"],
        ["--top-k", 777],
        ["--stages", "y_pred", "hired", "--within", "race"],
        ["--count", "n", "--weight", "w", "--approval-rate", 0.3],
        ["--total", "line", "--selected", "y_true", "--label", "y_pred"],
        ["--filter", "w>0.2", "race!=a", "--top-k", 300],
        ["--filter", "line>=1300", "line<1700"],
        ["--approval-rate", 0.3],
    ],
    ids=str,
)
@pytest.mark.parametrize("dense_cells", [counting.DENSE_CELLS, 4])
def test_partitions_give_the_whole_files_report(options, dense_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "DENSE_CELLS", dense_cells)
    rng = np.random.default_rng(1)
    frame = (
        people(3000).sort_values("y_true").assign(w=rng.exponential(size=3000), age=rng.uniform(18, 80, 3000).round())
    )
    frame = frame.assign(
        y_score=frame.y_score.round(2),
        sex=np.where(rng.random(3000) < 0.1, frame.sex.str.lower(), frame.sex),
        line=range(3000),
        hired=frame.y_true.where(frame.y_pred == 1),
        n=rng.integers(0, 4, 3000),
    )
    frame.to_csv(tmp_path / "whole.csv", index=False)
    groups = {
        "sensitive": ["sex", "age"],
        "bins": {"age": [30, 50]},
        "groups": {"old": {"age": {"min": 65}}, "b": {"race": "b"}},
    }
    (tmp_path / "g.json").write_text(json.dumps(groups))
    whole, parts = (
        audited(path, "--groups", tmp_path / "g.json", *options)
        for path in (tmp_path / "whole.csv", write_parts(frame, tmp_path / "p"))
    )
    assert parts["auc_error_bound"] == 0
    assert figures(parts) == pytest.approx(figures(whole), abs=1e-7)


def test_coarse_bands_are_refined_until_every_auc_is_within_the_stated_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(bands, "BANDS", 1024)
    frame = people(60_000)
    frame.loc[:59, "race"], frame.loc[:59, "y_score"] = "rare", 0.5 + 1e-7 * np.arange(60)
    report = audited(write_parts(frame, tmp_path / "p"), "--sensitive", "race")
    assert 0 < report["auc_error_bound"] < 1e-4
    for race in ("a", "rare"):
        inside = frame.race == race
        for name, rows in {
            "auc": inside,
            "bpsn_auc": inside != frame.y_true,
            "bnsp_auc": inside == frame.y_true,
        }.items():
            exact = roc_auc_score(frame.y_true[rows], frame.y_score[rows])
            assert abs(slice_of(report, race=race)["metrics"][name]["value"] - exact) <= report["auc_error_bound"]
        assert slice_of(report, race=race)["counts"]["tp"] == (frame.y_true & frame.y_pred)[inside].sum()


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(FINITE | st.floats(0, 1e-6), max_size=40), st.lists(FINITE))
def test_a_scores_band_is_what_a_binary_search_finds(edges, others):
    edges = np.unique(edges)
    scores = np.concatenate([others, edges, np.nextafter(edges, 0)])
    assert bands.band_of(scores, edges).tolist() == np.searchsorted(edges, scores, side="right").tolist()


def test_files_sorted_by_score_get_narrow_bands_although_only_some_are_sampled(tmp_path):
    frame = people(40_000).drop(columns="y_true").sort_values("y_score")
    # Every third of these files is sampled, and the median lies in another.
    report = audited(write_parts(frame, tmp_path / "p", count=21), "--sensitive", "sex")
    above = (frame.y_score > frame.y_score.median())[frame.sex == "F"].mean()
    assert slice_of(report, sex="F")["metrics"]["above_median_rate"]["value"] == pytest.approx(above, abs=3e-4)


def test_an_empty_and_a_missing_text_in_parquet_are_one_slice(tmp_path):
    frame = people(900, ties=True).assign(sex=["F", "", None] * 300)
    frame.to_csv(tmp_path / "whole.csv", index=False)
    whole, parts = (
        audited(path, "--sensitive", "sex") for path in (tmp_path / "whole.csv", write_parts(frame, tmp_path / "p"))
    )
    assert figures(parts) == pytest.approx(figures(whole), abs=1e-7)


def test_folders_named_by_a_column_and_large_files_in_chunks(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3000), monkeypatch.setattr(chunks, "CHUNK_ROWS", 130)
    frame = people(900, ties=True).assign(remark=["plain", 'two\n"lines"', ""] * 300)
    frame.to_csv(tmp_path / "whole.csv", index=False)
    frame.to_parquet(tmp_path / "hive", partition_cols=["sex"], row_group_size=200)
    (tmp_path / "big").mkdir(), frame.to_csv(tmp_path / "big/a.csv", index=False)
    whole, *others = (figures(audited(tmp_path / name, "--sensitive", "sex")) for name in ("whole.csv", "hive", "big"))
    assert others == [pytest.approx(whole, abs=1e-7)] * 2
    frame.assign(y_score=frame.y_score.astype("str").mask(frame.index == 600, "high")).to_csv(
        tmp_path / "big/a.csv", index=False
    )
    assert evenhand("eval", "--pred", tmp_path / "big", "--sensitive", "sex", *ONE) == 2
    assert "a.csv, line 802: 'high'" in capsys.readouterr().err


@pytest.mark.parametrize("objective", ["bpsn_auc", "demographic_parity"])
def test_reweighting_on_partitions_fits_scikit_learns_model_on_every_training_row(objective, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 4000), monkeypatch.setattr(training, "FILE_VALUES", 100_000)
    monkeypatch.setattr("evenhand.mitigate.classification.objectives.fit_rescaling", lambda *_, **__: None)
    loans = make_loans(16_000).assign(part=["train", "train", "dev", "test"] * 4000)
    write_parts(loans, tmp_path / "parts")
    config = training_config(
        tmp_path,
        {"path": "parts", "split_column": "part"},
        reweigh={"objective": objective, "episodes": 10, "fairness_weight": 1},
    )
    assert evenhand("rl-train", "--config", config, "--out", tmp_path / "out", *ONE) == 0
    record, model = json.loads((tmp_path / "out/search.json").read_text()), load_model(tmp_path / "out")
    assert (record["outcome"], record["training_rows"]) == ("reweighted", 8000)
    train, test = loans[loans.part == "train"], loans[loans.part == "test"]
    label, learned = (
        (train.approved == "yes").astype(int),
        {(one["slice"], one["label"]): one["weight"] for one in record["weights"]},
    )
    weight = np.array([learned[key] for key in zip(train.sex + " × " + train.ethnicity, label, strict=True)])
    peer = LogisticRegression(tol=1e-10, max_iter=1000).fit(
        model[0].transform(train), label != (weight < 0), abs(weight)
    )
    expected, preds = peer.predict_proba(model[0].transform(test))[:, 1], pd.read_csv(tmp_path / "out/preds.csv")
    assert preds[["row", "sex"]].to_numpy().tolist() == test.reset_index()[["index", "sex"]].to_numpy().tolist()
    np.testing.assert_allclose(preds.y_score, expected, atol=1e-4)
    loans.to_csv(tmp_path / "whole.csv", index=False)
    config.write_text(config.read_text().replace('"parts"', '"whole.csv"'))
    assert evenhand("rl-train", "--config", config, "--out", tmp_path / "whole") == 0
    in_memory = json.loads((tmp_path / "whole/search.json").read_text())
    assert record["curve"][0] == pytest.approx(in_memory["curve"][0], abs=1e-3)
    for out in ("scored", "scored.csv"):
        assert (
            evenhand("predict", "--model", tmp_path / "out", "--csv", tmp_path / "parts", "--out", tmp_path / out, *ONE)
            == 0
        )
    in_parts = pd.concat(map(pd.read_parquet, sorted((tmp_path / "scored").glob("*.parquet"))), ignore_index=True)
    for scored in (in_parts, pd.read_csv(tmp_path / "scored.csv")):
        np.testing.assert_allclose(scored.y_score[test.index], preds.y_score)


def test_an_output_among_the_partitions_is_refused(tmp_path, capsys):
    folder = write_parts(people(), tmp_path / "p")
    assert evenhand("eval", "--pred", folder, "--sensitive", "sex", "--export", folder / "slices.csv") == 2
    assert "would be read as a partition" in capsys.readouterr().err


def test_a_person_stays_in_one_split_across_partitions(tmp_path):
    loans = make_loans(3000).assign(applicant_id=np.arange(3000) % 300)
    write_parts(loans, tmp_path / "parts")
    config = training_config(tmp_path, {"path": "parts", "person": "applicant_id", "filter": {"income": {"min": 1}}})
    assert evenhand("train", "--config", config, "--out", tmp_path / "out", *ONE) == 0
    assert set(pd.read_csv(tmp_path / "out/preds.csv").applicant_id.value_counts()) == {10}


def threads(*_):
    from threadpoolctl import threadpool_info

    return {pool["num_threads"] for pool in threadpool_info()}


def test_a_task_gets_one_thread():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(2):
        assert (threads(), list(parallel.spread(threads, None, [0]))) == ({2}, [{1}])


@pytest.mark.parametrize(
    "options",
    [[], ["--weight", "w", "--count", "n"], ["--label", "holed", "--drop-incomplete"], ["--within", "grade"]],
    ids=str,
)
def test_partitions_of_numbers_give_the_whole_files_report(options, tmp_path):
    rng = np.random.default_rng(1)
    frame = staff(3000).sort_values("y_true").assign(w=rng.exponential(size=3000), n=rng.integers(0, 4, 3000))
    frame = frame.assign(holed=frame.y_true.where(rng.random(3000) < 0.9))
    frame.to_csv(tmp_path / "whole.csv", index=False)
    options = ["--task", "regression", "--sensitive", "sex", "race", "--require", "mean_prediction=9000", *options]
    whole, parts = (audited(path, *options) for path in (tmp_path / "whole.csv", write_parts(frame, tmp_path / "p")))
    assert not any("into memory" in note for note in parts["notes"])
    assert figures(without_quantiles(parts)) == about(without_quantiles(whole))
