import itertools

import numpy as np
import pytest
import torch
import transformers

from evenhand.pretrained.training import Checkpoint
from evenhand.text import swap_gender
from evenhand.text.classifier import Classifier
from evenhand.text.scores import Head
from evenhand.text.settings import DebiasSettings, ModelSettings, Schedule
from evenhand.text.synthetic import make_appraisals
from evenhand.text.training import fine_tuning
from evenhand.text.training.debiasing import Outputs, class_rewards, expected_reward, flip_chance, sampled_reward
from evenhand.text.training.fine_tuning import fine_tune
from evenhand.text.training.frozen import forward_of


@pytest.mark.parametrize(("coupled", "classes"), list(itertools.product([True, False], [2, 4])))
def test_reinforce_agrees_with_the_exact_gradient_in_expectation(coupled, classes):
    torch.manual_seed(0)
    logits, repeats = torch.randn(2, 3, classes, requires_grad=True), 20_000
    settings = DebiasSettings(pg_lambda=1.5, coupled=coupled, samples=4)
    fixed = (torch.tensor([0, 1, 1]), torch.tensor([True, True, False]), torch.tensor([0.5, 2.0, 1.0]), torch.zeros(3))

    def gradient(reward):
        outputs = Outputs(*(one.repeat_interleave(repeats, 0) for one in (*logits, *fixed)))
        return torch.autograd.grad(reward(outputs, settings).sum() / repeats, logits)[0]

    exact = gradient(expected_reward)
    assert exact.abs().max() > 0.1
    torch.testing.assert_close(gradient(sampled_reward), exact, atol=0.01, rtol=0)


def test_a_shared_draw_flips_as_often_as_the_coupled_chance_and_doubt_alone_is_free():
    draw = np.random.default_rng(0).random(200_000)
    one, other = torch.tensor([0.7, 0.3]), torch.tensor([0.45, 0.55])
    assert flip_chance(one, other, coupled=True) == pytest.approx(np.mean((draw < 0.7) != (draw < 0.45)), abs=0.005)
    assert (flip_chance(one, one, coupled=True), flip_chance(one, one, coupled=False)) == (0, pytest.approx(0.42))


def test_balanced_rewards_are_worth_the_same_in_every_class():
    label = torch.tensor([0, 0, 0, 1])
    assert class_rewards(label, 3, 1.0).tolist() == pytest.approx([2 / 3, 2, 0])
    assert class_rewards(label, 2, 0.0).tolist() == [1, 1]


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "gpt2"])
def test_cached_lower_layers_give_the_whole_models_logits(kind, encoder, tmp_path, capsys):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    classifier = Classifier(ModelSettings(name=str(tmp_path)), Head(["a", "b", "c"]))
    encodings = classifier.encode(["", *make_appraisals(9).text])
    cached = forward_of(classifier, encodings, 2)
    assert "can't be cached" not in capsys.readouterr().err
    torch.testing.assert_close(cached([0, 3, 7]), classifier.logits([encodings[one] for one in (0, 3, 7)]))
    cached([1, 2]).sum().backward()
    trained = [name for name, value in classifier.model.named_parameters() if value.grad is not None]
    assert any(".2." in name for name in trained)
    assert not any(".0." in name or ".1." in name or "embed" in name for name in trained)


def test_an_interrupted_run_resumes_to_the_same_weights(encoder, tmp_path, interrupt_after, capsys):
    rows = make_appraisals(96).assign(label=lambda frame: (frame.label == "positive").astype(int))

    def train(checkpoint=None):
        classifier = Classifier(ModelSettings(name=str(encoder)), Head(["no", "yes"]))
        dynamics = fine_tune(classifier, rows, Schedule(), 0, checkpoint, range(5))
        return classifier.chances([swap_gender(text) for text in rows.text]), dynamics

    unbroken = train()
    interrupt_after(8)
    with pytest.raises(KeyboardInterrupt):
        train(Checkpoint(tmp_path / "checkpoint", "key"))
    assert Checkpoint(tmp_path / "checkpoint", "other inputs").read() is None
    np.testing.assert_equal(train(Checkpoint(tmp_path / "checkpoint", "key")), unbroken)
    assert "at step 8 of 12" in capsys.readouterr().err


def test_batches_cover_every_row_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(5, 100, 3000)
    batches = fine_tuning.batches_by_length(lengths, 16, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(3000))
    assert sum(lengths[rows].max() * len(rows) for rows in batches) < 1.05 * lengths.sum()
