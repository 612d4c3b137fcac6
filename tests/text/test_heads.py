"""Multi-label and single-logit models, against `transformers.pipeline` and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import transformers
from fairlearn import metrics as fairlearn
from sklearn.metrics import f1_score

from evenhand.text import swap_gender
from evenhand.text.swap.swapper import Swapper
from tests.helpers import evenhand, parity_of
from tests.text.appraisals import plainly_biased

pytestmark = pytest.mark.slow


def appraisals(rows=1200, seed=0):
    """`praise` has the planted bias, and `sales` none."""
    frame = plainly_biased(rows, seed)
    return frame.assign(praise=(frame.label == "positive") * 1, sales=frame.text.str.contains("sales|client") * 1)


FRESH = appraisals(400, seed=7)
GENDERED = FRESH.text.map(swap_gender) != FRESH.text


def chances(model, texts):
    found = transformers.pipeline("text-classification", str(model), batch_size=100, top_k=None)(list(texts))
    return pd.DataFrame([{one["label"]: one["score"] for one in labels} for labels in found])


def flips(model):
    return ((chances(model, FRESH.text) >= 0.5) != (chances(model, FRESH.text.map(swap_gender)) >= 0.5))[GENDERED]


def audit(model, folder, *options):
    FRESH.to_csv(folder / "t.csv", index=False)
    files = ("--csv", folder / "t.csv", "--report", folder / "r.json", "--html", folder / "r.html")
    assert evenhand("text-eval", "--model", model, *files, "--preds", folder / "p.csv", *options) != 2
    report = json.loads((folder / "r.json").read_text())
    return report, {(one["name"], one["of"]): one["figures"][0]["value"] for one in report["text"]["lines"]}


@pytest.fixture(scope="module")
def multi_label(baseline, configure, tmp_path_factory):
    folder = tmp_path_factory.mktemp("multi_label")
    # From random weights, or in fewer epochs, so small a model may learn the easier label and stop.
    settings = {"model": {"name": str(baseline)}, "baseline": {"num_epochs": 20}}
    config = configure(folder, appraisals(), {"label": ["praise", "sales"]}, **settings)
    assert evenhand("text-train", "--config", config, "--out", folder / "model") == 0
    return folder / "model"


def edited(model, folder, change):
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    change(loaded)
    for part in (loaded, transformers.AutoTokenizer.from_pretrained(model)):
        part.save_pretrained(folder / "edited")
    return folder / "edited"


def keep_one_logit(model, problem_type=None):
    for part in (model.classifier.weight, model.classifier.bias):
        part.data = part.data[:1].clone()
    model.config.id2label, model.config.label2id, model.config.problem_type = {0: "praise"}, {"praise": 0}, problem_type


def test_each_label_is_audited_by_itself(multi_label, tmp_path):
    report, lines = audit(multi_label, tmp_path, "--label", "sales", "praise", "--require", "demographic_parity=0.1")
    own, flipped = chances(multi_label, FRESH.text)[["praise", "sales"]], flips(multi_label)
    assert lines["macro_f1", "all texts"] == pytest.approx(
        f1_score(FRESH[["praise", "sales"]], own >= 0.5, average="macro")
    )
    assert lines["flip_rate", "texts with a twin"] == pytest.approx(flipped.any(axis=1).mean())
    for part in report["classes"]:
        name, group = part["class"], FRESH.text.map(Swapper().group)[GENDERED]
        assert lines["flip_rate", f"the answer on {name}"] == pytest.approx(flipped[name].mean())
        peer = fairlearn.equalized_odds_difference(
            FRESH[name][GENDERED], own[name][GENDERED] >= 0.5, sensitive_features=group
        )
        assert parity_of(part, "gender")["equalised_odds"]["difference"]["value"] == pytest.approx(peer)
        np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")[f"y_score_{name}"], own[name], atol=1e-5)
    assert report["verdict"] == "fail"


def test_a_rule_on_error_rates_does_not_pass_for_a_label_with_no_truth(multi_label, tmp_path):
    report, _ = audit(multi_label, tmp_path, "--label", "sales", "--require", "fpr=0.5")
    assert (report["verdict"], "no truth for 'praise'" in report["doubts"][0]) == ("undecided", True)
    (tmp_path / "g.yaml").write_text("exclude_undefined: true")
    report, _ = audit(
        multi_label, tmp_path, "--label", "sales", "--require", "fpr=0.5", "--groups", tmp_path / "g.yaml"
    )
    assert (report["verdict"], "No error rates for praise." in (tmp_path / "r.html").read_text()) == ("pass", True)


def test_a_label_that_is_never_given_is_not_a_pass(multi_label, tmp_path):
    model = edited(multi_label, tmp_path, lambda model: model.classifier.bias.data[:1].fill_(-50))
    report, _ = audit(model, tmp_path, "--label", "praise", "sales", "--max-flip-rate", 0.2)
    assert (report["verdict"], "one answer on 'praise'" in report["doubts"][0]) == ("undecided", True)


@pytest.mark.parametrize("label", [["praise", "sales"], "praise"], ids=["both labels", "one label"])
def test_debiasing_mends_one_label_and_keeps_the_other(label, multi_label, configure, tmp_path):
    config, out = configure(tmp_path, appraisals(), {"label": label}), tmp_path / "fair"
    assert evenhand("text-debias", "--config", config, "--model", multi_label, "--out", out) == 0
    assert flips(out).praise.mean() < 0.4 * flips(multi_label).praise.mean()
    assert np.mean((chances(out, FRESH.text).sales >= 0.5) == FRESH.sales) > 0.9


@pytest.mark.parametrize("options", [("--label", "praise"), ("--label", "label")])
def test_a_single_logit_is_the_chance_of_its_label(options, multi_label, tmp_path):
    model = edited(multi_label, tmp_path, keep_one_logit)
    _, lines = audit(model, tmp_path, *options)
    own = chances(model, FRESH.text).praise
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").y_score, own, atol=1e-5)
    assert lines["accuracy", "all texts"] == pytest.approx(np.mean((own >= 0.5) == FRESH.praise))
    assert 0.05 < lines["flip_rate", "texts with a twin"] == pytest.approx(flips(model).praise.mean())


def test_a_single_logit_stays_one_through_debiasing(multi_label, configure, tmp_path):
    model, out = edited(multi_label, tmp_path, keep_one_logit), tmp_path / "fair"
    assert evenhand("text-debias", "--config", configure(tmp_path), "--model", model, "--out", out) == 0
    assert list(flips(out)) == ["praise"]
    assert flips(out).praise.mean() < 0.4 * flips(model).praise.mean()


def test_a_head_that_is_not_plainly_sigmoid_needs_the_users_word(multi_label, tmp_path, capsys):
    FRESH.to_csv(tmp_path / "t.csv")
    changes = {
        ("praise",): lambda model: keep_one_logit(model, "regression"),
        ("praise", "sales"): lambda model: setattr(model.config, "problem_type", None),
    }
    for labels, change in changes.items():
        command = ("text-eval", "--model", edited(multi_label, tmp_path, change), "--csv", tmp_path / "t.csv")
        assert (evenhand(*command, "--label", *labels), "--sigmoid" in capsys.readouterr().err) == (2, True)
        assert evenhand(*command, "--sigmoid", "--label", *labels) == 0
