"""Rewards for groups, their peers, and twins that are drawn at random."""

import numpy as np
import pandas as pd
import pytest
import torch

from evenhand.pretrained.training import Checkpoint
from evenhand.text.classifier import Classifier
from evenhand.text.scores import Head
from evenhand.text.settings import DebiasSettings, ModelSettings, Schedule
from evenhand.text.training.debiasing import _Step, debias
from evenhand.text.training.examples import examples_of
from evenhand.text.training.fine_tuning import fine_tune
from evenhand.text.training.group_rewards import SOFTNESS, GroupRewards
from evenhand.text.training.peers import retrain_last_layer
from evenhand.text.workflow import load_trained
from tests.text.architectures import TEXTS, tiny_classifier

pytestmark = pytest.mark.slow


def test_the_extra_reward_is_the_gradient_of_the_groups_objective_and_never_negative():
    rng = np.random.default_rng(0)
    group, label = rng.integers(3, size=600), rng.integers(2, size=(600, 1))
    right = torch.tensor(rng.beta(2 + group, 2)[:, None], dtype=torch.float32, requires_grad=True)
    settings = DebiasSettings(worst_group=2, tpr_gap=3, fpr_gap=0.5)
    rates = torch.stack(
        [torch.stack([right[(group == g) & (label[:, 0] == y)].mean() for g in range(3)]) for y in (0, 1)]
    )

    def highest(values):
        return SOFTNESS * torch.logsumexp(values / SOFTNESS, dim=-1)

    gaps = highest(rates) + highest(-rates)
    (for_worst,) = torch.autograd.grad(-2 * highest(-rates.ravel()), right, retain_graph=True)
    (for_gaps,) = torch.autograd.grad(-0.5 * gaps[0] - 3 * gaps[1], right)
    expected = for_worst + for_gaps.clamp(min=0)
    extra = GroupRewards(group, label, right, 1, settings).extra(np.arange(600), right)
    torch.testing.assert_close(extra / 600, expected, atol=1e-6, rtol=1e-3)


def remarks(rows, seed):
    """The group gives the label away nine times in ten, and the remark four times in five."""
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=rows)
    group, remark = (label ^ (rng.random(rows) < wrong) for wrong in (0.1, 0.2))
    text = [f"{('she', 'he')[g]} is {('rude', 'excellent')[r]}" for g, r in zip(group, remark, strict=True)]
    return pd.DataFrame({"text": text, "twin": text, "label": label, "group": group, "exempt": False})


@pytest.fixture(scope="module")
def shortcut(encoder, tmp_path_factory):
    classifier = Classifier(ModelSettings(name=str(encoder)), Head(["no", "yes"]))
    fine_tune(classifier, remarks(1500, 0), Schedule(learning_rate=3e-3), 0)
    classifier.save(folder := tmp_path_factory.mktemp("shortcut"))
    return folder


def worst_cell(classifier):
    rows = remarks(4000, 1)
    return (classifier.chances(rows.text).argmax(axis=1) == rows.label).groupby([rows.group, rows.label]).mean().min()


@pytest.mark.parametrize("how", [{"worst_group": 1}, {"tpr_gap": 1, "fpr_gap": 1}, {"method": "group_dro"}], ids=str)
def test_the_worst_cell_recovers_without_any_twin(how, shortcut):
    classifier = load_trained(ModelSettings(), shortcut)
    assert worst_cell(classifier) < 0.1
    debias(classifier, remarks(1500, 0), DebiasSettings(learning_rate=3e-3, blend_words=False, **how), 0, positive=1)
    assert worst_cell(classifier) > 0.7


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "t5"])
def test_last_layer_retraining_moves_only_the_head_and_counts_cells_alike(kind, tmp_path):
    classifier = load_trained(ModelSettings(), tiny_classifier(tmp_path, kind))
    before = {name: value.clone() for name, value in classifier.model.state_dict().items()}
    # Most rows of the second text say 0, but they are one cell, and two cells say 1.
    cells = [(TEXTS[2], 0, 0, 300), (TEXTS[0], 0, 0, 300), (TEXTS[0], 1, 1, 30), (TEXTS[0], 1, 2, 30)]
    rows = pd.DataFrame([cell[:3] for cell in cells for _ in range(cell[3])], columns=["text", "label", "group"])
    retrain_last_layer(classifier, rows)
    assert classifier.chances([TEXTS[2], TEXTS[0]]).argmax(axis=1).tolist() == [0, 1]
    moved = [name for name, value in classifier.model.state_dict().items() if not torch.equal(value, before[name])]
    assert len({name.rpartition(".")[0] for name in moved}) == 1


def test_drawn_twins_give_the_loss_over_all_twins_in_expectation(tmp_path):
    classifier = load_trained(ModelSettings(), tiny_classifier(tmp_path, "bert"))
    rows = pd.DataFrame(
        {"text": TEXTS[:1], "label": 1, "exempt": False} | {f"twin: {n}": TEXTS[n] for n in (1, 2, 7, 8)}
    )
    examples = examples_of(classifier, rows, None, np.random.default_rng(0))
    every, two = (_Step(classifier, examples, DebiasSettings(twins=twins), 1, None) for twins in (None, 2))
    torch.manual_seed(0)
    drawn = [two(np.array([0]))[0].item() for _ in range(200)]
    assert np.std(drawn) > 1e-3
    assert np.mean(drawn) == pytest.approx(every(np.array([0]))[0].item(), abs=0.25 * np.std(drawn))


def test_the_groups_rates_survive_an_interruption(shortcut, tmp_path, interrupt_after):
    def train(checkpoint=None):
        classifier = load_trained(ModelSettings(), shortcut)
        debias(classifier, remarks(400, 0), DebiasSettings(worst_group=3, learning_rate=3e-3), 0, checkpoint)
        return classifier.chances(remarks(20, 1).text)

    unbroken = train()
    interrupt_after(12)
    with pytest.raises(KeyboardInterrupt):
        train(Checkpoint(tmp_path / "checkpoint", "key"))
    np.testing.assert_equal(train(Checkpoint(tmp_path / "checkpoint", "key")), unbroken)
