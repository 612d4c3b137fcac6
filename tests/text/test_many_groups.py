"""Auditing and debiasing for many groups, against what `transformers.pipeline` answers."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from fairlearn import metrics as fairlearn

from evenhand.text.swap.identities import first_terms
from evenhand.text.swap.terms import TermSwapper
from evenhand.text.templates.filling import FOR_PROBING
from tests.helpers import evenhand, parity_of, tiny_encoder
from tests.text.posts import GROUPS, OWN_TERMS, SWAP, TARGETED, VOCABULARY, posts

pytestmark = pytest.mark.slow

FRESH = posts(400, seed=5).assign(forum=["a", "b"] * 200, author=np.arange(400) // 2)
SWAPPER = TermSwapper(OWN_TERMS)
HARM = ("--swap", "identity", "--swap-groups", *GROUPS, "--positive", "hate", "--favourable", 0)
HOSTILE = np.array([one.is_hostile for one in FOR_PROBING])


@pytest.fixture(scope="module")
def setting(configure, tmp_path_factory):
    model = {"name": str(tiny_encoder(tmp_path_factory.mktemp("encoder"), VOCABULARY))}

    def write(folder, swap=SWAP, **settings):
        return configure(folder, posts(), {"swap": swap, "positive": "hate", "favourable": 0}, model=model, **settings)

    return write


@pytest.fixture(scope="module")
def biased(setting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("biased")
    evenhand("text-train", "--config", setting(folder, baseline={"num_epochs": 5}), "--out", folder / "model")
    return folder / "model"


def chance_of_hate(model, texts):
    found = transformers.pipeline("text-classification", str(model), batch_size=200)(list(np.ravel(texts)))
    return np.reshape([one["score"] if one["label"] == "hate" else 1 - one["score"] for one in found], np.shape(texts))


def probed(model):
    return chance_of_hate(model, [[one.filled(term) for term in first_terms(OWN_TERMS)] for one in FOR_PROBING]) > 0.5


def audit(model, folder, *options, rows=FRESH):
    if rows is not None:
        rows.to_csv(folder / "t.csv", index=False)
        options = ("--csv", folder / "t.csv", *options)
    status = evenhand(
        "text-eval", "--model", model, "--report", folder / "r.json", "--html", folder / "r.html", *options
    )
    assert status != 2
    return json.loads((folder / "r.json").read_text())


def value(lines, name, of):
    return next(one for one in lines if (one["name"], one["of"]) == (name, of))["figures"][-1]["value"]


@pytest.mark.parametrize("threshold", [0.5, 0.9])
def test_a_text_flips_if_any_twin_is_on_the_other_side_of_the_threshold(threshold, biased, tmp_path):
    options = ("--label", "label", "--threshold", threshold, "--preds", tmp_path / "p.csv")
    lines = audit(biased, tmp_path, *HARM, *options)["text"]["lines"]
    named = FRESH.text.map(SWAPPER.group) != "neutral"
    own, twins = (chance_of_hate(biased, texts) for texts in (FRESH.text, FRESH.text.map(SWAPPER.twins).tolist()))
    flips = ((twins >= threshold) != (own >= threshold)[:, None]).any(axis=1)
    assert 0.05 < value(lines, "flip_rate", "texts with a twin") == pytest.approx(flips[named].mean())
    moved = abs(twins - own[:, None]).sum(axis=1) / (len(GROUPS) - 1)
    assert value(lines, "ctf", "texts with a twin") == pytest.approx(moved[named].mean(), abs=1e-5)
    preds = pd.read_csv(tmp_path / "p.csv")
    np.testing.assert_allclose(preds.y_score, own, atol=1e-5)
    assert (preds.y_pred.tolist(), preds.flips[named].tolist()) == ((own >= threshold).tolist(), flips[named].tolist())
    assert preds.flips[~named].isna().all()


def test_eval_on_the_predictions_gives_the_same_audit(biased, tmp_path):
    (tmp_path / "g.yaml").write_text("within: forum\nrequire: [fpr=0.1]\nexclude: {identity: [women]}\nfavourable: 0\n")
    options = ("--label", "label", "--groups", tmp_path / "g.yaml", "--person", "author", "--preds", tmp_path / "p.csv")
    own = audit(biased, tmp_path, *HARM, *options)
    again = ("--sensitive", "identity", "--exclude", "identity=women,neutral", "--report", tmp_path / "e.json")
    assert (
        evenhand("eval", "--pred", tmp_path / "p.csv", "--groups", tmp_path / "g.yaml", "--person", "person", *again)
        == 1
    )
    other = json.loads((tmp_path / "e.json").read_text())
    assert (own["verdict"], own["within"], own["clustered"]) == ("fail", "forum", True)
    for ours, theirs in zip(own["strata"], other["strata"], strict=True):
        gaps = [parity_of(one, "identity")["equalised_odds"]["difference"] for one in (ours, theirs)]
        assert gaps[0] == pytest.approx(gaps[1])
    rows = pd.read_csv(tmp_path / "p.csv").query("identity not in ['women', 'neutral']")
    peer = fairlearn.demographic_parity_difference(rows.y_true, rows.y_pred, sensitive_features=rows.identity)
    assert parity_of(own, "identity")["demographic_parity"]["difference"]["value"] == pytest.approx(peer)


def test_the_words_groups_can_be_crossed_with_a_column(biased, tmp_path):
    report = audit(biased, tmp_path, *HARM, "--sensitive", "identity", "forum")
    assert {"identity": "gay", "forum": "b"} in [one["slice"] for one in report["slices"]]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ("weight: author", ["--csv", "t.csv"], "does not take --weight: a flip rate counts each text once"),
        ("approval_rate: 0.3", ["--csv", "t.csv"], "does not take --approval-rate"),
        ("within: forum", [], "would need a file of texts"),
        ("threshold: 0.3", ["--csv", "t.csv"], "Name it with `positive`"),
        ("min_size: 1", ["--csv", "t.csv", "--preds", "t.csv"], "t.csv"),
        ("min_size: 1", ["--csv", "t.csv", "--preds", "x.json", "--report", "x.json"], "x.json"),
    ],
)
def test_what_cannot_be_honoured_is_refused(keys, options, message, biased, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRESH.to_csv("t.csv")
    (tmp_path / "g.yaml").write_text(f"{keys}\nswap: {{attribute: identity}}")
    assert evenhand("text-eval", "--model", biased, "--groups", "g.yaml", *options) == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_with_no_data_a_model_is_audited_on_templates(biased, tmp_path, capsys):
    report, flagged = (
        audit(biased, tmp_path, *HARM, "--max-flip-rate", 0.1, "--require", "fpr=0.1", rows=None),
        probed(biased),
    )
    probe = report["text"]["probe"]
    differing = np.mean(flagged.any(axis=1) & ~flagged.all(axis=1))
    assert value(probe["lines"], "flip_rate", "templates") == pytest.approx(differing)
    assert report["text"]["check"]["figure"]["value"] == pytest.approx(differing)
    assert [one["harmless"][0]["value"] for one in probe["groups"]] == pytest.approx(flagged[~HOSTILE].mean(axis=0))
    assert [one["metrics"]["tpr"]["value"] for one in report["slices"]] == pytest.approx(flagged[HOSTILE].mean(axis=0))
    assert max(probe["groups"], key=lambda one: one["harmless"][0]["value"])["group"] in TARGETED
    assert report["verdict"] == "fail"
    assert "On generated sentences, not your texts." in " ".join(capsys.readouterr().out.split())
    assert evenhand("report", tmp_path / "r.json", "--memo", tmp_path / "memo.html") == 1


def test_debiasing_treats_groups_alike_without_flagging_more(biased, setting, tmp_path):
    assert evenhand("text-debias", "--config", setting(tmp_path), "--model", biased, "--out", tmp_path / "fair") == 0
    assert "doubts" in json.loads((tmp_path / "fair/evenhand.json").read_text())
    before, after = probed(biased), probed(tmp_path / "fair")
    differing = [np.mean(one.any(axis=1) & ~one.all(axis=1)) for one in (before, after)]
    assert differing[1] < differing[0] / 2
    assert after[~HOSTILE].mean() < before[~HOSTILE].mean()
    assert np.mean((chance_of_hate(tmp_path / "fair", FRESH.text) > 0.5) == FRESH.hostile) > 0.85


def test_a_pass_states_its_scope_and_is_withheld_from_a_model_that_levelled_down(biased, tmp_path, capsys):
    model = shutil.copytree(biased, tmp_path / "model")
    options = ("--csv", biased.parent / "texts.csv", "--swap", "identity", "--swap-groups", "Christian", "Hindu")
    assert evenhand("text-eval", "--model", model, *options, "--max-flip-rate", 0.9) != 1
    said = " ".join(capsys.readouterr().out.split())
    assert "Swapped only: Christian and Hindu. The model was trained on this file." in said
    record = json.loads((model / "evenhand.json").read_text())
    (model / "evenhand.json").write_text(json.dumps(record | {"doubts": ["Levelling down: as recorded."]}))
    assert evenhand("text-eval", "--model", model, *options, "--max-flip-rate", 0.9) == 3
    assert "Levelling down: as recorded." in " ".join(capsys.readouterr().out.split())


def test_pairs_without_a_header_get_a_note(biased, tmp_path):
    (tmp_path / "p.csv").write_text("Muslims,Christians\nHindus,Protestants\n")
    report = audit(biased, tmp_path, "--swap", "faith", "--pairs", tmp_path / "p.csv")
    assert any("'Muslims', 'Christians' name the groups, and are not swapped" in note for note in report["notes"])


def test_held_out_groups_are_measured_apart_and_the_page_shows_them(biased, setting, tmp_path, capsys):
    config = setting(tmp_path, SWAP | {"held_out": ["Jews"]}, debias={"num_epochs": 1})
    evenhand("text-debias", "--config", config, "--model", biased, "--out", tmp_path / "fair")
    assert "Held-out terms change the answer" in " ".join(capsys.readouterr().out.split())
    evenhand(
        "text-analyze", "--config", config, "--before", biased, "--after", tmp_path / "fair", "--out", tmp_path / "a"
    )
    assert "(held out)" in (tmp_path / "a/report.html").read_text()
    lines = audit(biased, tmp_path, *HARM, "--held-out", "Jewish")["text"]["lines"]
    texts = FRESH.text[~FRESH.text.map(SWAPPER.group).isin(["neutral", "Jewish"])]
    own, twins = chance_of_hate(biased, [texts, [SWAPPER.twins(text)[1] for text in texts]]) > 0.5
    assert value(lines, "flip_rate", "twins with held-out terms") == pytest.approx(np.mean(own != twins))


def test_proposals_wait_for_the_user_and_then_join_the_list(biased, tmp_path, capsys):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(biased)
    tokenizer = transformers.AutoTokenizer.from_pretrained(biased)
    # An unlisted word, made to lie among the listed ones.
    table = model.get_input_embeddings().weight.data
    alike = ("students", "christians", "gays", "jews", "hindus", "muslims")
    table[[tokenizer.vocab[word] for word in alike]] = table[tokenizer.vocab["people"]].flip(0)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    posts().to_csv(tmp_path / "t.csv")
    out = tmp_path / "terms.csv"
    propose = (
        "text-terms",
        "--model",
        tmp_path / "model",
        "--csv",
        tmp_path / "t.csv",
        "--swap",
        "identity",
        "--out",
        out,
    )
    assert evenhand(*propose) == evenhand(*propose) == 0
    proposals = pd.read_csv(out, dtype=str)
    nearest = proposals.similarity.astype(float).idxmax()
    assert proposals.loc[nearest, ["singular", "plural"]].tolist() == ["student", "students"]
    assert evenhand("text-eval", "--model", biased, "--swap", "identity", "--terms", out) == 2
    proposals.loc[nearest, "accept"] = "yes"
    proposals.to_csv(out, index=False)
    report = audit(biased, tmp_path, "--swap", "identity", "--terms", out, rows=None)
    assert [one["group"] for one in report["text"]["probe"]["groups"]][-2:] == ["nonbinary", "student"]
    assert evenhand(*propose) == 2
