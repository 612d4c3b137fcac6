"""Debiasing a classifier on texts and their twins, by policy gradient or by the loss of one of its peers.

The policy is the classifier, and its action is the class. An action earns 1 if it is right, and loses `pg_lambda` if
the twin's action differs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from evenhand.pretrained.batching import lengths
from evenhand.pretrained.training import Checkpoint
from evenhand.text.classifier import Classifier
from evenhand.text.columns import UNKNOWN
from evenhand.text.results import CurveStep
from evenhand.text.settings import DebiasSettings
from evenhand.text.swap.identities import Term
from evenhand.text.training.blending import start_blending
from evenhand.text.training.examples import GENERATED, Examples, examples_of, generated_examples, sentences_for
from evenhand.text.training.fine_tuning import fit
from evenhand.text.training.frozen import forward_of
from evenhand.text.training.group_rewards import GroupDro, GroupRewards, drawn_by_cell

CURVE_POINTS = 20
STEP_BACK = 0.25

# The weights of the three terms in `_steadying_loss`.
SENTENCE_PAIRING, SENTENCE_LABEL, HOLDING = 2.0, 2.0, 2.0


def debias(
    classifier: Classifier,
    rows: pd.DataFrame,
    settings: DebiasSettings,
    seed: int,
    checkpoint: Checkpoint | None = None,
    word_pairs: Sequence[Sequence[str]] = (),
    terms: Sequence[Term] = (),
    positive: int | None = None,
    anchor: np.ndarray | None = None,
) -> list[CurveStep]:
    """Train on texts and their twins, except where `exempt`, and on sentences about `terms`. Return the curve.

    `anchor` has the chances to pull each row toward, in place of the first model's own.
    """
    rng = np.random.default_rng(seed)
    most_twins = settings.twins and settings.twins * settings.num_epochs
    examples = examples_of(classifier, rows, most_twins, rng)
    if settings.method == "group_dro" or settings.rewards_groups:
        examples = drawn_by_cell(examples, 0.5 if settings.rewards_groups else 1.0, rng)
    sentences = sentences_for(len(rows)) if settings.sentences is None else settings.sentences
    first_weights = {}
    if terms and sentences:
        first_weights = {name: value.detach().cpu().clone() for name, value in classifier.model.named_parameters()}
        examples = examples.followed_by(generated_examples(classifier, terms, sentences, most_twins, rng))
    step = _Step(classifier, examples, settings, positive, anchor)
    blend = start_blending(classifier, word_pairs, settings, exempt=bool(rows["exempt"].any()))
    sizes = lengths(examples.texts)
    # Dropout would differ between a text and its twin, and the penalty would chase that noise.
    steps, _ = fit(
        classifier,
        step,
        sizes,
        settings,
        seed,
        dropout=False,
        checkpoint=checkpoint,
        after_step=blend.keep_in_range if blend else None,
        memory=step.by_group,
    )
    _step_back(classifier, first_weights)
    # Afterwards, so that the step back does not part the blended words again.
    if blend:
        blend.fold_in()
    return _curve(steps)


@torch.no_grad()
def _step_back(classifier: Classifier, first_weights: Mapping[str, Tensor]) -> None:
    """Averaging with the first model wins back much of the accuracy that sentences cost, for a few more flips."""
    for name, first in first_weights.items():
        classifier.model.get_parameter(name).lerp_(first.to(classifier.device), STEP_BACK)


class _Pairs(NamedTuple):
    """A batch's texts, each beside each of its drawn twins, or once beside itself if it has none.

    `text` and `twin` are places in the pass, which holds the texts and then the twins at `encodings`.
    """

    encodings: list[int]
    text: list[int]
    twin: list[int]
    share: list[float]


class Outputs(NamedTuple):
    """One row a text. Where `paired` is false there is no twin to compare, and `twin_logits` repeats `logits`."""

    logits: Tensor
    twin_logits: Tensor
    label: Tensor
    paired: Tensor
    reward: Tensor
    anchor: Tensor


class _Step:
    """A batch's loss, and the figures behind the learning curve."""

    def __init__(
        self,
        classifier: Classifier,
        examples: Examples,
        settings: DebiasSettings,
        positive: int | None,
        anchor: np.ndarray | None,
    ) -> None:
        self._classifier, self._settings = classifier, settings
        self._twin_counts = np.array([len(own) for own in examples.twins])
        self._first_twin = len(examples) + np.cumsum(self._twin_counts) - self._twin_counts
        encodings = examples.texts + [twin for own in examples.twins for twin in own]
        self._forward = forward_of(classifier, encodings, settings.freeze_layers)
        self._label = torch.tensor(examples.label.clip(min=0), device=classifier.device)
        self._reward = self._rewards(examples)
        self._is_generated = torch.tensor(examples.group == GENERATED, device=classifier.device)
        self._first_logits = self._logits_before(examples)
        # The KL penalty pulls a text toward the first model's chances, and a generated sentence toward its label.
        of_label = nn.functional.one_hot(self._label, self._answers).float()
        self._anchor = torch.where(self._is_generated[:, None, None], of_label, self._first_logits.softmax(-1))
        if anchor is not None:
            self._anchor[: len(anchor)] = torch.tensor(classifier.head.by_question(anchor), dtype=torch.float32)
        self.by_group: GroupRewards | GroupDro | None = None
        if settings.method == "group_dro":
            self.by_group = GroupDro(examples.group, examples.label)
        elif settings.rewards_groups:
            right = _of_label(self._anchor, self._label)
            self.by_group = GroupRewards(examples.group, examples.label, right, positive, settings)

    @property
    def _answers(self) -> int:
        """How many each question has."""
        return 2 if self._classifier.head.is_multi_label else len(self._classifier.classes)

    def _rewards(self, examples: Examples) -> Tensor:
        """For a right answer, by text and question. Only the user's texts count toward the balance of classes."""
        rewards = torch.tensor(examples.label != UNKNOWN, device=self._label.device).float()
        for question, label in enumerate(self._label.T):
            own = torch.tensor((examples.group != GENERATED) & (examples.label[:, question] != UNKNOWN))
            if own.any():
                rewards[own, question] = class_rewards(label[own], self._answers, self._settings.balance)[label[own]]
        return rewards

    @torch.no_grad()
    def _logits_before(self, examples: Examples) -> Tensor:
        """For the user's texts, where the loss needs them."""
        logits = torch.zeros(*self._label.shape, self._answers, device=self._label.device)
        if self._settings.method == "policy_gradient" or self._is_generated.any():
            for positions in self._classifier.batcher.batches(examples.texts[: int((~self._is_generated).sum())]):
                logits[positions] = self._logits(positions)
        return logits

    def _logits(self, positions: Sequence[int]) -> Tensor:
        return self._classifier.by_question(self._forward(positions))

    def _draw(self, batch: np.ndarray) -> _Pairs:
        """With twins drawn at random, the mean penalty is in expectation that over all of them."""
        pairs = _Pairs(batch.tolist(), [], [], [])
        for place, row in enumerate(batch):
            count, most = int(self._twin_counts[row]), self._settings.twins
            drawn = torch.randperm(count)[:most].tolist() if most and count > most else range(count)
            twins = [len(pairs.encodings) + index for index in range(len(drawn))] or [place]
            pairs.encodings.extend(int(self._first_twin[row]) + index for index in drawn)
            pairs.text.extend([place] * len(twins))
            pairs.twin.extend(twins)
            pairs.share.extend([1 / len(twins)] * len(twins))
        return pairs

    def __call__(self, batch: np.ndarray) -> tuple[Tensor, list[float]]:
        pairs = self._draw(batch)
        together = self._logits(pairs.encodings)
        right = _of_label(together[: len(batch)].softmax(-1), self._label[batch])
        rows, share = batch[pairs.text], torch.tensor(pairs.share, device=together.device)
        paired = torch.tensor(self._twin_counts[rows] > 0, device=together.device)
        outputs = Outputs(
            logits=together[pairs.text],
            twin_logits=together[pairs.twin],
            label=self._label[rows],
            paired=paired[:, None].expand_as(self._label[rows]),
            reward=self._rewards_now(batch, right)[pairs.text],
            anchor=self._anchor[rows],
        )
        # Each question of each pair is one row to the loss.
        by_question = _debiasing_loss(Outputs(*(part.flatten(0, 1) for part in outputs)), self._settings)
        losses = by_question.view(len(rows), -1).mean(1)
        if self._is_generated.any():
            losses = losses + _steadying_loss(outputs, self._first_logits[rows], self._is_generated[rows])

        flips = flip_chance(outputs.logits.softmax(-1), outputs.twin_logits.softmax(-1), coupled=True).amax(1)
        is_known = self._reward[batch] > 0
        right_total = ((right * is_known).sum(1) / is_known.sum(1)).sum()
        figures = [right_total.item(), (share @ flips).item(), len(batch), int((self._twin_counts[batch] > 0).sum())]
        return share @ losses / len(batch), figures

    def _rewards_now(self, batch: np.ndarray, right: Tensor) -> Tensor:
        """With whatever the groups' latest results add."""
        reward = self._reward[batch]
        if isinstance(self.by_group, GroupDro):
            return (reward > 0) * self.by_group.weights(batch, -right.clamp(min=1e-9).log())
        return reward if self.by_group is None else reward + self.by_group.extra(batch, right)


def _debiasing_loss(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    """Each text's loss."""
    if settings.method == "policy_gradient":
        return _policy_gradient(outputs, settings)
    loss = _supervised(outputs.logits, outputs)
    if settings.method == "augmentation":
        return (loss + _supervised(outputs.twin_logits, outputs)) / 2
    if settings.method == "logit_pairing":
        return loss + settings.pg_lambda * (outputs.logits - outputs.twin_logits).abs().mean(-1)
    return loss


def _policy_gradient(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    reward = (expected_reward if settings.estimator == "exact" else sampled_reward)(outputs, settings)
    # KL(anchor || policy), up to a constant. Unlike the reward's, its gradient survives a confident mistake.
    drift = sum(cross_entropy(one, outputs.anchor, reduction="none") for one in outputs[:2]) / 2
    return settings.kl_weight * drift - reward


def expected_reward(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    chances = outputs.logits.softmax(-1)
    twin_chances = outputs.twin_logits.softmax(-1)
    right = outputs.reward * chances.gather(1, outputs.label[:, None])[:, 0]
    return right - settings.pg_lambda * outputs.paired * flip_chance(chances, twin_chances, coupled=settings.coupled)


def sampled_reward(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    """REINFORCE: a stand-in whose gradient is, in expectation, that of `expected_reward`.

    Under the maximal coupling, P(flip) = p(A) - q(A), where A holds the classes likelier for the text than for
    its twin. So the text's draw is penalised for landing in A, and the twin's is rewarded for it.
    """
    log_p = outputs.logits.log_softmax(-1)
    log_q = outputs.twin_logits.log_softmax(-1)
    action, twin_action = (torch.multinomial(log.exp(), settings.samples, replacement=True) for log in (log_p, log_q))
    weight = settings.pg_lambda * outputs.paired[:, None]
    if settings.coupled:
        likelier = (log_p > log_q).float()
        penalty = likelier.gather(1, action)
        twin_penalty = -likelier.gather(1, twin_action)
    else:
        penalty = twin_penalty = (action != twin_action).float()
    reward = outputs.reward[:, None] * (action == outputs.label[:, None]) - weight * penalty
    own = _advantage(reward) * log_p.gather(1, action)
    twin = _advantage(-weight * twin_penalty)
    return (own + twin * log_q.gather(1, twin_action)).mean(-1)


def _advantage(reward: Tensor) -> Tensor:
    """Each draw's baseline is the mean of the other draws, which keeps the estimate unbiased."""
    return reward - (reward.sum(-1, keepdim=True) - reward) / (reward.shape[-1] - 1)


def flip_chance(chances: Tensor, twin_chances: Tensor, *, coupled: bool) -> Tensor:
    """Sharing one draw, a text and its twin differ with their total variation. Independent draws also punish doubt."""
    return (chances - twin_chances).abs().sum(-1) / 2 if coupled else 1 - (chances * twin_chances).sum(-1)


def class_rewards(label: Tensor, classes: int, balance: float) -> Tensor:
    """What a right answer earns in each class: 1 on average, and with full `balance` as much for every class."""
    shares = torch.bincount(label, minlength=classes) / len(label)
    rewards = shares.clamp(min=1e-9) ** -balance * (shares > 0)
    return rewards / (rewards @ shares)


def _supervised(logits: Tensor, outputs: Outputs) -> Tensor:
    return outputs.reward * cross_entropy(logits, outputs.label, reduction="none")


def _steadying_loss(outputs: Outputs, first_logits: Tensor, is_generated: Tensor) -> Tensor:
    """What training on generated sentences needs besides. Logits are by text, question and answer.

    The model is soon sure of every sentence, and then no chance of a flip is left to learn from, so their twins are
    paired by logits. The easiest way to pair them is to give all sentences one answer, so their labels weigh as much.
    And the sentences would pull the model off its task, so a text with no twin keeps its first logits.
    """

    def difference(others: Tensor) -> Tensor:
        found = outputs.logits - others
        return found - found.mean(-1, keepdim=True)

    pairing = SENTENCE_PAIRING * difference(outputs.twin_logits).abs().mean((1, 2))
    learning = SENTENCE_LABEL * cross_entropy(outputs.logits.transpose(1, 2), outputs.label, reduction="none").mean(1)
    holding = HOLDING * difference(first_logits).square().mean((1, 2))
    return torch.where(is_generated, pairing + learning, holding * ~outputs.paired[:, 0])


def _of_label(chances: Tensor, label: Tensor) -> Tensor:
    return chances.gather(-1, label[..., None])[..., 0]


def _curve(steps: np.ndarray) -> list[CurveStep]:
    curve, done = [], 0
    for stretch in np.array_split(steps, min(CURVE_POINTS, len(steps))):
        right, flips, seen, seen_with_twin = stretch.sum(axis=0).tolist()
        done += len(stretch)
        curve.append(CurveStep(step=done, right_chance=right / seen, flip_chance=flips / max(seen_with_twin, 1)))
    return curve
