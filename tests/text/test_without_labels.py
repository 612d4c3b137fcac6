"""Debiasing a model that is already trained, on texts that have no labels."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand.report.brief.choices import Python
from evenhand.report.brief.compose import compose
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.text import workflow
from evenhand.text.audit.auditing import audit_models
from evenhand.text.classes import model_rows
from evenhand.text.dataset import TextSpec, read_for_audit
from evenhand.text.scores import Head, Scores, read_record
from evenhand.text.settings import ModelSettings, TextJudging
from evenhand.text.training.stand_in import labelled_by, mean_chances
from tests.helpers import evenhand
from tests.text.appraisals import OPEN, plainly_biased

pytestmark = pytest.mark.slow

TEXTS = plainly_biased()[["text"]]
FRESH = plainly_biased(400, seed=7)


def debias(configure, baseline, folder, frame=TEXTS, **settings):
    config = configure(folder, frame, data={"label": None}, **settings)
    return evenhand("text-debias", "--config", config, "--model", baseline, "--out", folder / "out")


def read(folder, frame, **spec):
    frame.to_csv(folder / "t.csv", index=False)
    return read_for_audit(TextSpec(path="t.csv", text="text", **spec), folder)


def scored(model, dataset):
    return workflow.score(workflow.load_trained(ModelSettings(), model), dataset)


def test_the_gap_between_twins_goes_and_plain_answers_stay(baseline, configure, tmp_path, capsys):
    assert debias(configure, baseline, tmp_path) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "test rows agreement flip_rate" in said
    assert "With no labels, accuracy is unknown." in said
    before, after = (scored(model, read(tmp_path, FRESH)) for model in (baseline, tmp_path / "out"))
    assert after.shifts.mean() < 0.2 * before.shifts.mean()
    is_plain = ~FRESH.text.str.contains(OPEN)
    assert np.mean(np.array(after.classes)[after.answers[is_plain, 0]] == FRESH.label[is_plain]) > 0.95


def test_each_of_several_labels_has_its_own_stand_in(baseline, configure, tmp_path):
    assert debias(configure, baseline, tmp_path, model={"name": str(baseline), "sigmoid": True}) == 0
    dataset = read(tmp_path, FRESH)
    before, after = (scored(model, dataset) for model in (baseline, tmp_path / "out"))
    assert after.head.is_multi_label
    assert after.shifts.mean() < 0.3 * before.shifts.mean()


def test_the_stand_in_is_the_mean_over_a_text_and_its_twins(baseline, tmp_path):
    texts = ["She is very ambitious.", "He is very ambitious.", "The team is very ambitious."]
    frame = pd.DataFrame({"text": [*texts, texts[0]], "spared": [False, False, False, True]})
    classifier = workflow.load_trained(ModelSettings(), baseline)
    rows = model_rows(read(tmp_path, frame, exempt={"spared": True}), classifier.head)
    she, he, team = classifier.chances(texts)
    np.testing.assert_allclose(mean_chances(classifier, rows), [(she + he) / 2] * 2 + [team, she], atol=1e-5)


def test_the_stand_in_is_decided_as_the_model_decides():
    rows, chances = pd.DataFrame(index=range(2)), np.array([[0.3, 0.7], [0.1, 0.9]])
    assert labelled_by(rows, Head(["no", "yes"], threshold=0.8, positive=1), chances).label.tolist() == [0, 1]
    assert labelled_by(rows, Head(["a", "b"], "multi_label"), chances).to_numpy().tolist() == [[0, 1], [0, 1]]


def shifted_by(bias):
    def fit(classifier, *_):
        classifier.model.classifier.bias.data[0] += bias
        return []

    return fit


def test_a_model_that_gives_up_an_answer_is_not_delivered(baseline, configure, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(workflow, "fit_debiased", shifted_by(100))
    assert debias(configure, baseline, tmp_path) == 1
    assert read_record(tmp_path / "out")["outcome"] == "collapsed"
    dataset = read(tmp_path, FRESH[:20])
    np.testing.assert_allclose(scored(tmp_path / "out", dataset).chances, scored(baseline, dataset).chances, atol=1e-6)


@pytest.mark.parametrize(("lost", "verdict"), [(4, "pass"), (40, "undecided")])
def test_losing_much_of_a_rare_answer_is_no_pass_though_most_answers_agree(lost, verdict, tmp_path):
    dataset = read(tmp_path, pd.DataFrame({"text": [f"She has {n} ideas." for n in range(1000)]}))

    def flagging(count):
        chances = np.eye(2)[(np.arange(1000) < count).astype(int)]
        return Scores(Head(["fine", "toxic"]), chances, chances[:, None], np.zeros(1000, dtype=bool))

    models = {"baseline": flagging(100), "debiased": flagging(100 - lost)}
    report = audit_models(dataset, models, TextJudging(max_flip_rate=0.05), whole=dataset)
    agreement = [line["figures"][-1]["value"] for line in report["text"]["lines"] if line["name"] == "agreement"]
    assert agreement == pytest.approx([1 - lost / 1000, 1, 1 - lost / 100])
    assert report["verdict"] == verdict
    assert ("60% of the first model's answers of 'toxic'" in str(report["doubts"])) == (verdict == "undecided")
    assert (
        f"first answered toxic, as were their twins, it is {1 - lost / 100:.1%}"
        in compose(Diagnosis(report), Python()).cost
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"debias": {"method": "group_dro"}}, "the method group_dro goes by the true labels"),
        ({"debias": {"tpr_gap": 1}}, "tpr_gap goes by the true labels"),
        ({"frame": TEXTS[TEXTS.text.str.contains("sloppy|rude|late|dreadful")]}, "nearly every validation text one"),
    ],
)
def test_what_needs_labels_says_so(settings, message, baseline, configure, tmp_path, capsys):
    assert debias(configure, baseline, tmp_path, **settings) == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_training_from_the_start_needs_labels(configure, tmp_path, capsys):
    assert evenhand("text-train", "--config", configure(tmp_path, TEXTS, {"label": None}), "--out", tmp_path / "a") == 2
    assert "baseline.num_epochs" in capsys.readouterr().err


def test_the_pipeline_takes_a_trained_model_and_texts_without_labels(baseline, tmp_path, monkeypatch):
    plainly_biased().to_csv(tmp_path / "t.csv", index=False)
    columns = ("--text", "text", "--label", "label")
    assert evenhand("init", tmp_path / "p", "--track", "text", "--csv", tmp_path / "t.csv", *columns) == 0
    monkeypatch.chdir(tmp_path / "p")
    (spec,), params = Path("data").glob("*/dataset.yaml"), yaml.safe_load(Path("params.yaml").read_text())
    spec.write_text(yaml.safe_dump({key: yaml.safe_load(spec.read_text())[key] for key in ("path", "text")}))
    params["text"]["model"]["name"] = str(shutil.copytree(baseline, "trained"))
    params["text"]["baseline"]["num_epochs"] = 0
    params["text"]["debias"] |= {"learning_rate": 1e-3, "num_epochs": 2}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    for stage in ("prepare", "baseline", "debias", "evaluate", "analyze", "page"):
        importlib.import_module(f"stages.text_{stage}").main()
    assert set(json.loads(Path("metrics/validation/text.json").read_text())) == {"agreement", "flip_rate"}
    page = " ".join(Path("plots/text/report.html").read_text().split())
    assert ("accuracy is unknown" in page, "A data map needs labels" in page) == (True, True)
