"""Losses for a batch of texts and their twins: policy gradient, and the peers that it is compared with.

The policy is the classifier, and its action is the class. An action earns 1 if it is right, and loses
`pg_lambda` if the twin's action differs.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand.text.settings import DebiasSettings

SENTENCE_PAIRING, SENTENCE_LABEL, HOLDING = 2.0, 2.0, 2.0


class Outputs(NamedTuple):
    """One row a text. Where `paired` is false there is no twin to compare, and `twin_logits` repeats `logits`."""

    logits: Tensor
    twin_logits: Tensor
    label: Tensor
    paired: Tensor
    reward: Tensor
    anchor: Tensor


def class_rewards(label: Tensor, classes: int, balance: float) -> Tensor:
    """What a right answer earns in each class: 1 on average, and with full `balance` as much for every class."""
    shares = torch.bincount(label, minlength=classes) / len(label)
    rewards = shares.clamp(min=1e-9) ** -balance * (shares > 0)
    return rewards / (rewards @ shares)


def flip_chance(chances: Tensor, twin_chances: Tensor, *, coupled: bool) -> Tensor:
    """Sharing one draw, a text and its twin differ with their total variation. Independent draws also punish doubt."""
    return (chances - twin_chances).abs().sum(-1) / 2 if coupled else 1 - (chances * twin_chances).sum(-1)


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


def _policy_gradient(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    reward = (expected_reward if settings.estimator == "exact" else sampled_reward)(outputs, settings)
    # KL(anchor || policy), up to a constant. Unlike the reward's, its gradient survives a confident mistake.
    drift = sum(cross_entropy(one, outputs.anchor, reduction="none") for one in outputs[:2]) / 2
    return settings.kl_weight * drift - reward


def _supervised(logits: Tensor, outputs: Outputs) -> Tensor:
    return outputs.reward * cross_entropy(logits, outputs.label, reduction="none")


def debiasing_loss(outputs: Outputs, settings: DebiasSettings) -> Tensor:
    """Each text's loss."""
    if settings.method == "policy_gradient":
        return _policy_gradient(outputs, settings)
    loss = _supervised(outputs.logits, outputs)
    if settings.method == "augmentation":
        return (loss + _supervised(outputs.twin_logits, outputs)) / 2
    if settings.method == "logit_pairing":
        return loss + settings.pg_lambda * (outputs.logits - outputs.twin_logits).abs().mean(-1)
    return loss


def steadying_loss(outputs: Outputs, first_logits: Tensor, is_generated: Tensor) -> Tensor:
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
