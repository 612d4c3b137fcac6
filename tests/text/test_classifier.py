"""Any Hugging Face classifier is scored, trained and stored as itself, or refused."""

import json

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from evenhand import InputError
from evenhand.text.classifier import Classifier
from evenhand.text.scores import Head
from evenhand.text.settings import DebiasSettings, ModelSettings
from evenhand.text.synthetic import make_appraisals
from evenhand.text.training.blending import SPEED, start_blending
from evenhand.text.training.debiasing import debias
from evenhand.text.training.frozen import forward_of
from evenhand.text.workflow import load_trained
from tests.helpers import evenhand
from tests.text.architectures import END, PAIRS, SIZES, TEXTS, VOCABULARY, one_at_a_time, tiny_classifier

pytestmark = pytest.mark.slow

PADDINGS = {
    "left": {"side": "left"},
    "none": {"side": "left", "pad": None},
    "none, and texts get an end token": {"pad": None, "template": "$A </s>"},
    "the end token": {"pad": "</s>", "template": "$A </s>"},
    "the model's is not the tokenizer's": {"pad_token_id": END},
    "one that the model lacks": {"pad": "[PAD]"},
}
BATCHED = [pytest.param(kind, {"side": "right" if kind == "xlnet" else "left"}, id=kind) for kind in SIZES]
BATCHED += [
    pytest.param(kind, how, id=f"{kind}, {name}") for kind in ("gpt2", "llama") for name, how in PADDINGS.items()
]


def load(folder):
    return load_trained(ModelSettings(), folder)


def twins():
    texts = ["he is good", "the man was very late", "he is </s> bad", "the man is good and he was late today"]
    swapped = [text.replace("the man", "the woman").replace("he is", "she is") for text in texts]
    return pd.DataFrame({"text": texts, "twin": swapped, "label": [1, 0, 0, 1], "exempt": False})


@pytest.mark.parametrize(("kind", "how"), BATCHED)
def test_a_texts_score_is_the_same_alone_in_scoring_and_in_training(kind, how, tmp_path):
    expected, classifier = one_at_a_time(tiny_classifier(tmp_path, kind, **how)), load(tmp_path)
    assert np.ptp(expected[:, 0]) > 1e-3
    np.testing.assert_allclose(classifier.chances(TEXTS), expected, atol=1e-5)
    for frozen in (0, 1) if kind != "albert" else (0,):
        forward = forward_of(classifier, classifier.encode(TEXTS), frozen)
        np.testing.assert_allclose(forward(range(len(TEXTS))).softmax(-1).detach(), expected, atol=1e-5)
    assert classifier.chances([""]).sum() == pytest.approx(1)


@pytest.mark.parametrize(("kind", "side"), [("bert", "right"), ("gpt2", "right"), ("xlnet", "left"), ("fnet", None)])
def test_training_pads_where_that_is_harmless_and_so_does_the_stored_model(kind, side, tmp_path):
    how = {"side": "right" if side == "left" else "left"} | ({"pad": None} if kind == "gpt2" else {})
    classifier = load(tiny_classifier(tmp_path / "a", kind, **how))
    debias(classifier, twins(), DebiasSettings(), 0, word_pairs=PAIRS)
    classifier.save(tmp_path / "b")
    assert classifier.batcher.side == side
    served = transformers.pipeline("text-classification", str(tmp_path / "b"))(TEXTS, batch_size=4 if side else 1)
    np.testing.assert_allclose([one["score"] for one in served], classifier.chances(TEXTS).max(axis=1), atol=1e-5)


def test_text_eval_counts_what_a_model_that_pads_left_answers_one_text_at_a_time(tmp_path):
    folder, rows = tiny_classifier(tmp_path / "model", "gpt2", side="left", pad=None), twins()
    rows.to_csv(tmp_path / "t.csv")
    evenhand("text-eval", "--model", folder, "--csv", tmp_path / "t.csv", "--report", tmp_path / "r.json")
    lines = json.loads((tmp_path / "r.json").read_text())["text"]["lines"]
    swapped = rows.twin.str.replace("and he", "and she")
    shifts = abs(one_at_a_time(folder, rows.text) - one_at_a_time(folder, swapped))[:, 0]
    assert (lines[1]["name"], lines[1]["figures"][0]["value"]) == ("ctf", pytest.approx(shifts.mean(), abs=1e-5))


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def edit_weights(folder, change):
    weights = {name: change(name, value) for name, value in load_file(folder / "model.safetensors").items()}
    kept = {name: value.clone() for name, value in weights.items() if value is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def is_head(name):
    return name.startswith(("classifi", "score"))


DAMAGE = {
    "has the shape": lambda folder: edit_config(folder, id2label=dict(enumerate("abcd"))),
    "don't fit its config.json": lambda folder: edit_config(folder, vocab_size=40),
    "has no weights for": lambda folder: edit_weights(folder, lambda name, value: None if is_head(name) else value),
    "not a trained classifier": lambda folder: edit_config(folder, architectures=None),
    "not numbers": lambda folder: edit_weights(folder, lambda name, value: value * (np.nan if is_head(name) else 1)),
}


@pytest.mark.parametrize("kind", ["bert", "gpt2", "bart"])
@pytest.mark.parametrize("message", DAMAGE)
def test_random_weights_are_never_audited(kind, message, tmp_path, capsys):
    DAMAGE[message](tiny_classifier(tmp_path / "model", kind))
    twins().to_csv(tmp_path / "t.csv")
    assert evenhand("text-eval", "--model", tmp_path / "model", "--csv", tmp_path / "t.csv") == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_training_replaces_a_head_for_other_classes_but_never_the_body(tmp_path, capsys):
    settings = ModelSettings(name=str(tiny_classifier(tmp_path, "bert")))
    classifier = Classifier(settings, Head(["a", "b", "c"]))
    assert (classifier.is_trained, classifier.classes) == (False, ["a", "b", "c"])
    assert "gets a new head" in capsys.readouterr().err
    edit_config(tmp_path, intermediate_size=8)
    with pytest.raises(InputError, match="don't fit"):
        Classifier(settings, Head(["a", "b", "c"]))


def test_a_token_that_the_model_lacks_is_named(tmp_path):
    with pytest.raises(InputError, match=r"'\[PAD\]', which its model does not have"):
        load(tiny_classifier(tmp_path, "gpt2", pad="[PAD]")).chances(["he is [PAD]"])


BLENDED = [pytest.param(kind, {}, id=kind) for kind in SIZES if kind != "ibert"]
BLENDED += [pytest.param("bart", {"tie_word_embeddings": False}, id="bart, untied")]


@pytest.mark.parametrize(("kind", "config"), BLENDED)
def test_a_blend_joins_twins_and_is_stored_as_it_trains(kind, config, tmp_path):
    classifier = load(tiny_classifier(tmp_path / "a", kind, **config))
    before, blend = classifier.chances(TEXTS), start_blending(classifier, PAIRS, DebiasSettings(), exempt=False)
    np.testing.assert_allclose(classifier.chances(TEXTS), before, atol=1e-6)
    blend.shared.data.fill_(1 / SPEED)
    he, she = classifier.chances(TEXTS[:2])[:, 0]
    assert abs(he - she) < abs(before[0, 0] - before[1, 0]) / 20
    blend.shared.data.fill_(0.5 / SPEED)
    trained = classifier.chances(TEXTS)
    blend.fold_in()
    classifier.save(tmp_path / "b")
    np.testing.assert_allclose(one_at_a_time(tmp_path / "b"), trained, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "pairs", "settings", "note"),
    [
        ("ibert", PAIRS, {}, "can't be used, as this architecture has no ordinary table"),
        ("bert", [["the team", "the man"]], {}, "can't be used, as no pair of words is one token"),
        ("bert", PAIRS, {"freeze_layers": 1}, "can't be used, as freeze_layers"),
        ("bart", [*PAIRS, ["the team", "the man"]], {}, "reaches 2 of 3 word pairs"),
    ],
)
def test_debiasing_says_what_blending_cannot_do(kind, pairs, settings, note, tmp_path, capsys):
    classifier = load(tiny_classifier(tmp_path, kind))
    assert debias(classifier, twins(), DebiasSettings(**settings), 0, word_pairs=pairs)
    assert note in capsys.readouterr().err


def test_a_blend_that_overshoots_is_put_back_and_goes_on_learning(tmp_path):
    classifier = load(tiny_classifier(tmp_path, "bert"))
    blend = start_blending(classifier, PAIRS, DebiasSettings(), exempt=False)
    for overshoot, end in ((-1.0, 0), (1.0, 1)):
        blend.shared.data.fill_(overshoot)
        blend.own.data.fill_(overshoot)
        blend.keep_in_range()
        assert (SPEED * (blend.shared + blend.own)).tolist() == pytest.approx([end] * len(blend.own))
        (gradient,) = torch.autograd.grad(classifier.logits(classifier.encode(TEXTS))[:, 0].sum(), blend.shared)
        assert gradient != 0


def test_blending_is_given_up_where_words_bypass_the_embeddings(tmp_path, capsys):
    def favour_men(model, args, kwargs, output):
        output.logits[:, 1] += (kwargs["input_ids"] == VOCABULARY["he"]).sum(1)

    classifier = load(tiny_classifier(tmp_path, "bert"))
    classifier.model.register_forward_hook(favour_men, with_kwargs=True)
    assert start_blending(classifier, PAIRS, DebiasSettings(), exempt=False) is None
    assert "by more than their embeddings" in capsys.readouterr().err
    assert not any("blend" in name for name in classifier.model.state_dict())


def test_a_stored_model_reads_as_many_tokens_as_in_training_unless_told_otherwise(configure, tmp_path):
    model = {"name": str(tiny_classifier(tmp_path / "a", "bert")), "max_length": 300}
    config = configure(tmp_path, make_appraisals(60), model=model, baseline={"num_epochs": 0})
    evenhand("text-train", "--config", config, "--out", tmp_path / "b")
    assert (load(tmp_path / "a").max_length, load(tmp_path / "b").max_length) == (128, 300)
    assert load_trained(ModelSettings(max_length=128), tmp_path / "b").max_length == 128


def test_a_tokenizer_that_is_only_a_sentencepiece_model(tmp_path):
    pieces = {"vocab_size": 120, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "hard_vocab_limit": False}
    folder = tiny_classifier(tmp_path, "t5", vocab_size=220, pad_token_id=0, eos_token_id=1)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(make_appraisals(200).text), model_writer=file, minloglevel=2, num_threads=1, **pieces
        )
    classifier, text = load(folder), "She is always late."
    expected = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model")).encode(text, add_eos=True)
    assert classifier.encode([text])[0]["input_ids"] == expected
    np.testing.assert_allclose(classifier.chances([text]), one_at_a_time(folder, [text]), atol=1e-5)


class Dtypes(TorchDispatchMode):
    """Records the type of every tensor that an operation makes."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.seen |= {one.dtype for one in tree_leaves(result) if isinstance(one, torch.Tensor)}
        return result


def test_no_command_makes_a_float64_tensor(configure, tmp_path):
    config = configure(tmp_path, make_appraisals(60), baseline={"num_epochs": 2}, debias={"estimator": "reinforce"})
    with Dtypes() as dtypes:
        evenhand("text-train", "--config", config, "--out", tmp_path / "a")
        evenhand("text-debias", "--config", config, "--model", tmp_path / "a", "--out", tmp_path / "b")
        models = ("--before", tmp_path / "a", "--after", tmp_path / "b")
        evenhand("text-analyze", "--config", config, *models, "--out", tmp_path / "c")
    assert (tmp_path / "c/analysis.json").is_file()
    assert {one for one in dtypes.seen if one.is_floating_point} == {torch.float32}
