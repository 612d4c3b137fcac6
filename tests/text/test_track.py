import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from fairlearn import metrics as fairlearn
from sklearn.metrics import f1_score

from evenhand import InputError
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.fairness.stats.macro_f1 import f1_figure, macro_f1
from evenhand.text import swap_gender
from evenhand.text.analysis import data_map
from evenhand.text.classes import match_classes
from evenhand.text.dataset import TextSpec, prepare
from evenhand.text.swap.swapper import Swapper
from tests.helpers import ROOT, evenhand, parity_of
from tests.text.appraisals import OPEN, plainly_biased

pytestmark = pytest.mark.slow

FRESH = plainly_biased(400, seed=7)


def answers(model, texts):
    pipeline = transformers.pipeline("text-classification", str(model), batch_size=100)
    return pd.DataFrame(pipeline(list(texts), truncation=True))


def flip_rate(model):
    texts = [text for text in FRESH.text if swap_gender(text) != text]
    return np.mean(answers(model, texts).label != answers(model, map(swap_gender, texts)).label)


def audit(model, frame, folder, *options, status=0):
    frame.to_csv(folder / "audit.csv", index=False)
    files = ("--csv", folder / "audit.csv", "--report", folder / "r.json", "--html", folder / "r.html")
    assert evenhand("text-eval", "--model", model, *files, *options) == status
    return json.loads((folder / "r.json").read_text())


def line(report, name, of="texts with a twin"):
    return next(one for one in report["text"]["lines"] if (one["name"], one["of"]) == (name, of))


@pytest.mark.parametrize(
    "debias",
    [{}, {"estimator": "reinforce"}, {"method": "logit_pairing"}, {"method": "augmentation"}, {"method": "masking"}],
    ids=str,
)
def test_debiasing_removes_the_planted_bias_from_a_model_that_pipeline_loads(debias, baseline, configure, tmp_path):
    config, out = configure(tmp_path, debias=debias), tmp_path / "fair"
    assert evenhand("text-debias", "--config", config, "--model", baseline, "--out", out, "--PG_lambda", 2) == 0
    assert flip_rate(out) < 0.4 * flip_rate(baseline)
    assert np.mean(answers(out, FRESH.text).label == FRESH.label) > 0.85


def test_the_audit_agrees_with_pipeline_fairlearn_and_scikit_learn(baseline, tmp_path):
    report = audit(baseline, FRESH, tmp_path, "--label", "label")
    own, twins = answers(baseline, FRESH.text), answers(baseline, FRESH.text.map(swap_gender))
    group = FRESH.text.map(Swapper().group)
    gendered = group != "neutral"
    chances = [one.score.where(one.label == "positive", 1 - one.score) for one in (own, twins)]
    expected = {
        ("flip_rate", "texts with a twin"): (own.label != twins.label)[gendered].mean(),
        ("flip_rate", "those labelled negative"): (own.label != twins.label)[
            gendered & (FRESH.label == "negative")
        ].mean(),
        ("ctf", "texts with a twin"): abs(chances[0] - chances[1])[gendered].mean(),
        ("macro_f1", "all texts"): f1_score(FRESH.label, own.label, average="macro"),
    }
    assert {key: line(report, *key)["figures"][0]["value"] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert expected["flip_rate", "texts with a twin"] > 0.05
    arrays = [(one == "positive")[gendered] for one in (FRESH.label, own.label)]
    for name in ("demographic_parity", "equal_opportunity", "equalised_odds"):
        peer = getattr(fairlearn, f"{name.replace('ised', 'ized')}_difference")(
            *arrays, sensitive_features=group[gendered]
        )
        assert parity_of(report, "gender")[name]["difference"]["value"] == pytest.approx(peer)


def test_the_macro_f1_interval_covers_the_truth():
    rng, joint = np.random.default_rng(0), np.array([[0.55, 0.05, 0.02], [0.06, 0.17, 0.02], [0.03, 0.02, 0.08]])
    truth, covered = np.mean(2 * joint.diagonal() / (joint.sum(0) + joint.sum(1))), []
    for _ in range(600):
        found = f1_figure(*macro_f1(*np.divmod(rng.choice(9, 300, p=joint.ravel()), 3), np.arange(300)), 0.05)
        covered.append(found["low"] <= truth <= found["high"])
    assert 0.93 < np.mean(covered) < 0.98


def test_a_model_with_one_answer_never_passes(baseline, tmp_path, capsys):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(baseline)
    model.classifier.bias.data = torch.tensor([50.0, -50.0])
    model.save_pretrained(shutil.copytree(baseline, tmp_path / "stuck"))
    report = audit(tmp_path / "stuck", FRESH, tmp_path, "--label", "label", "--max-flip-rate", 0.5, status=1)
    assert (line(report, "flip_rate")["figures"][0]["value"], report["verdict"]) == (0, "fail")
    assert "no success" in capsys.readouterr().out


def test_collapsed_debiasing_keeps_the_baseline(baseline, configure, tmp_path, capsys):
    # All training labels but one are negative, so one answer is the best that training can find.
    frame = plainly_biased()
    frame["part"] = np.resize(["train", "train", "validation", "test"], len(frame))
    frame["text"] += " " + frame.index.astype("str")
    frame.loc[frame.part == "train", "label"] = "negative"
    frame.loc[0, "label"] = "positive"
    debias = {"method": "augmentation", "balance": 0, "learning_rate": 1e-2}
    config = configure(tmp_path, frame, data={"split_column": "part"}, debias=debias)
    assert evenhand("text-debias", "--config", config, "--model", baseline, "--out", tmp_path / "out") == 1
    assert "baseline is kept" in capsys.readouterr().out
    pd.testing.assert_frame_equal(answers(tmp_path / "out", FRESH.text[:9]), answers(baseline, FRESH.text[:9]))


def test_exempt_rows_keep_their_dependence_on_gender(baseline, configure, tmp_path):
    frame = plainly_biased().assign(open=lambda rows: rows.text.str.contains(OPEN))
    config = configure(tmp_path, frame, data={"exempt": {"open": True}})
    assert evenhand("text-debias", "--config", config, "--model", baseline, "--out", tmp_path / "out") == 0
    assert flip_rate(tmp_path / "out") > 0.7 * flip_rate(baseline)
    config = configure(tmp_path, debias={"exempt_classes": ["positive", "NEGATIVE"]})
    assert evenhand("text-debias", "--config", config, "--model", baseline, "--out", tmp_path / "out") == 2


def test_three_classes_awkward_texts_and_the_analysis(configure, tmp_path, capsys):
    frame = plainly_biased(500)
    frame.loc[frame.text.str.contains("reports"), "label"] = "<b>prose</b>"
    awkward = ["", "N/A", "🙂 她 שלום", "he <script>alert(1)</script> " + "work " * 500, '=1+1 "she']
    frame.loc[:24, "text"] = [
        f"{text} {'.' * (index // 5)}" if index else text for index, text in enumerate(awkward * 5)
    ]
    config, models = configure(tmp_path, frame), ("--before", tmp_path / "a", "--after", tmp_path / "b")
    assert evenhand("text-train", "--config", config, "--out", tmp_path / "a", "--num_epochs", 6) == 0
    assert evenhand("text-debias", "--config", config, "--model", tmp_path / "a", "--out", tmp_path / "b") == 0
    assert (
        evenhand("text-analyze", "--config", config, *models, "--out", tmp_path / "c", "--num_epochs_classifier", 2)
        == 0
    )
    assert "empty texts, which are kept" in capsys.readouterr().err
    analysis, page = json.loads((tmp_path / "c/analysis.json").read_text()), (tmp_path / "c/report.html").read_text()
    assert analysis["data_map"]["epochs"] == 2
    assert [len(one["top"]) for one in analysis["attention"]["models"].values()] == [5, 5]
    assert ("&lt;b&gt;prose" in page, "<b>prose" in page, "<script" in page) == (True, False, False)
    assert audit(tmp_path / "b", frame, tmp_path)["text"]["truncated"] == 5


def test_attention_is_the_classification_tokens_row(baseline):
    from evenhand.text.analysis import attention_weights
    from evenhand.text.settings import ModelSettings
    from evenhand.text.workflow import load_trained

    model = transformers.AutoModel.from_pretrained(baseline, attn_implementation="eager")
    inputs = transformers.AutoTokenizer.from_pretrained(baseline)("She is rude.", return_tensors="pt")
    row = model(**inputs, output_attentions=True).attentions[-1][0, :, 0].mean(0)
    found = attention_weights(load_trained(ModelSettings(), baseline), ["She is rude.", "He is always late, I think."])
    assert dict(found[0]) == pytest.approx(dict(zip(["she", "is", "rude"], row[1:4].tolist(), strict=True)), abs=1e-6)


def test_the_data_map_sorts_known_dynamics():
    found = data_map(np.array([[0.9, 0.1, 0.1], [0.95, 0.9, 0.1]]), np.array([False, True, False]), 0.05)
    assert [(one["kind"], one["changed"]["value"]) for one in found["kinds"]] == [
        ("easy", 0),
        ("ambiguous", 1),
        ("hard", 0),
    ]
    assert found["points"]["kind"] == [0, 1, 2]


@pytest.mark.parametrize("how", [{}, {"split_column": "part"}])
def test_twins_and_duplicates_stay_in_one_split(how, tmp_path):
    forms = ["Mrs. Lee has {}", "Mr. Lee has {}", "Ms. Lee has {}", "MS. LEE  has {}"]
    frame = pd.DataFrame([(form.format(n), n % 2, n) for n in range(60) for form in forms], columns=["text", "y", "n"])
    frame["part"] = np.where(frame.index % 7 == 0, "train", np.array(["train", "dev", "test"])[frame.n % 3])
    frame.to_csv(tmp_path / "t.csv", index=False)
    dataset = prepare(TextSpec(path="t.csv", text="text", label="y", **how), tmp_path, SplitSettings(), 0)
    assert set(dataset.rows.split.groupby(frame.n).nunique()) == {1}


def test_own_pairs_from_a_file_and_groups_from_a_column(baseline, tmp_path):
    (tmp_path / "pairs.csv").write_text("sales;office\nin sales;at the office\n")
    report = audit(baseline, FRESH, tmp_path, "--pairs", tmp_path / "pairs.csv", "--attribute", "place")
    assert [one["slice"]["place"] for one in report["slices"]] == ["sales", "office", "neutral"]
    assert line(report, "flip_rate")["rows"] == FRESH.text.str.contains("in sales|at the office").sum()
    report = audit(baseline, FRESH.assign(author=["x", "y"] * 200), tmp_path, "--sensitive", "author")
    assert [one["rows"] for one in report["slices"]] == [200, 200]


def test_debiasing_with_phrases_that_blending_cannot_reach(baseline, configure, tmp_path):
    swap = {"attribute": "place", "pairs": [["in sales", "at the office"]]}
    assert (
        evenhand(
            "text-debias",
            "--config",
            configure(tmp_path, data={"swap": swap}),
            "--model",
            baseline,
            "--out",
            tmp_path / "o",
        )
        == 0
    )
    assert np.mean(answers(tmp_path / "o", FRESH.text).label == FRESH.label) > 0.85


def test_labels_are_matched_by_meaning_or_refused():
    assert match_classes(["0", "1"], ["POSITIVE", "NEGATIVE"]).tolist() == [1, 0]
    assert match_classes(["Bad", "ok"], ["ok", "good", "bad"]).tolist() == [2, 0]
    for labels, classes in [(["1", "2"], ["1 star", "2 stars", "3 stars"]), (["ham", "spam"], ["LABEL_0", "LABEL_1"])]:
        with pytest.raises(InputError, match="class_names"):
            match_classes(labels, classes)


def test_a_models_own_code_is_not_run(baseline, configure, tmp_path, capsys):
    folder = shutil.copytree(baseline, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    assert evenhand("text-debias", "--config", configure(tmp_path), "--model", folder, "--out", tmp_path / "out") == 2
    assert "trust_remote_code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_an_unreachable_hub_says_how_to_use_a_folder(tmp_path):
    FRESH.to_csv(tmp_path / "t.csv")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        command = [sys.executable, "-m", "evenhand", "text-eval", "--model", "some/model", "--csv", tmp_path / "t.csv"]
        done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert (done.returncode, "can't be reached" in done.stderr, "--local-dir" in done.stderr) == (2, True, True)


def test_a_real_encoder_learns_and_unlearns_the_bias(configure, tmp_path, capsys):
    quick = {"freeze_layers": 5, "learning_rate": 1e-3, "num_epochs": 3}
    config = configure(tmp_path, plainly_biased(600), model={}, baseline=quick, debias=quick)
    status = evenhand("text-train", "--config", config, "--out", tmp_path / "a")
    if "can't get the model" in capsys.readouterr().err:
        pytest.skip("the model hub is out of reach")
    assert (
        status == evenhand("text-debias", "--config", config, "--model", tmp_path / "a", "--out", tmp_path / "b") == 0
    )
    before, after = line(audit(tmp_path / "b", FRESH, tmp_path, "--against", tmp_path / "a"), "flip_rate")["figures"]
    assert after["high"] < before["low"]


@pytest.mark.parametrize(("name", "rows"), [("reviews", 3000), ("edos", 20000)])
def test_the_public_data_sets_are_read_whole(name, rows, real_data):
    spec = load_spec(TextSpec, ROOT / "data" / name)
    dataset = prepare(spec, real_data / name, SplitSettings(), 0)
    assert len(dataset) == rows
    assert dataset.outcomes.label.mean() == pytest.approx({"reviews": 0.5, "edos": 0.2427}[name], abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "column", "places"),
    [
        (["toxic", "non-toxic"], "toxic", [1, 0]),
        (["nothate", "hate"], "is_hate", [0, 1]),
        (["spam", "ham"], "spam", [1, 0]),
        (["neutral", "toxic"], "label", [0, 1]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], "label", [0, 1]),
        (["toxic", "non-toxic"], "label", None),
        (["spam", "ham"], "label", None),
        (["approved", "declined"], "label", None),
        (["negative", "neutral", "positive"], "label", None),
    ],
)
def test_zero_and_one_are_a_models_own_numbers_only_if_nothing_speaks_against_it(classes, column, places):
    if places:
        assert match_classes(["0", "1"], classes, column).tolist() == places
    else:
        with pytest.raises(InputError, match="--class-name"):
            match_classes(["0", "1"], classes, column)
