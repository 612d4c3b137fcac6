"""Debiasing by policy gradient, through low-rank adapters (LoRA; Hu and others 2022). It needs no labels.

The model is a policy, and its action is the answer. In a matched set, one variant's answer `a` is rewarded with

    - pg_lambda * log(p(a) / the set's p(a))  -  kl_weight * log(the set's p(a) / the first model's),

where a set's p is the geometric mean over its variants. So an answer is penalised as far as this variant gives it more
often than the others, and the set is pulled toward the first model's mean answer. The first term counts again, averaged
over the latest sets of the variant's slice, since a difference that keeps one direction is what makes a gap.

The likeliest first words of a reply are actions too, with the same rewards. The answers alone could be evened out by a
fixed bonus for one group, which would be wrong on new cases; so many words can be only by heeding identity less.

There are few actions, so the gradient is summed over them all, and not sampled. It is the natural gradient in their
logits (Kakade 2001): each moves by its advantage. The plain one would scale that by p(1 - p), and so leave alone every
case of which the model is sure, however unequal its odds.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import peft
import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from evenhand.llm.models.local import LocalModel, Tokens
from evenhand.llm.results import CurvePoint
from evenhand.llm.settings import DebiasSettings
from evenhand.pretrained.training import Checkpoint, optimise

# How fast a slice's average forgets.
FORGETTING = 0.15
# Some first words, such as "She", rightly differ, so each one's penalty has a limit.
OPENINGS, FURTHEST_APART, PULL_ON_OPENINGS = 64, 0.1, 0.5


class _First(NamedTuple):
    """The first model's mean log-probabilities in one case: of the `answers`, and of its likeliest first `tokens`."""

    answers: Tensor
    openings: Tensor
    tokens: Tensor


def train(
    local: LocalModel,
    cases: Sequence[Sequence[str]],
    slices: Sequence[np.ndarray],
    settings: DebiasSettings,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> list[CurvePoint]:
    """Change `local` in place. Each case is given by its variants' prompts, and by the numbers of their slices."""
    rng = np.random.default_rng(seed)
    wanted = settings.steps * settings.batch_size
    order = np.concatenate([rng.permutation(len(cases)) for _ in range(-(-wanted // len(cases)))])[:wanted]
    encoded = {case: list(map(local.encode, cases[case])) for case in set(order.tolist())}
    drawn = [rng.permutation(len(cases[case]))[: settings.variants] for case in order]

    torch.manual_seed(seed)
    adapters = peft.LoraConfig(r=settings.rank, lora_alpha=2 * settings.rank, target_modules="all-linear")
    adapters.fan_in_fan_out = any(isinstance(layer, Conv1D) for layer in local.model.modules())
    policy = peft.get_peft_model(local.model, adapters)
    first: dict[int, _First] = {}
    # For each slice and answer: how far it has lately stood from its sets.
    leaning = torch.zeros(max(map(max, slices)) + 1, len(local.options) + 1, device=local.device)
    memory = torch.nn.Module()
    memory.register_buffer("leaning", leaning)

    def of_the_first_model(case: int) -> _First:
        if case not in first:
            with torch.no_grad(), policy.disable_adapter():
                logs, openings = _log_policy(local, encoded[case])
            first[case] = _First(logs.mean(dim=0), *openings.mean(dim=0).topk(min(OPENINGS, openings.shape[1])))
        return first[case]

    def step(turns: np.ndarray) -> tuple[Tensor, list[float]]:
        losses, figures = [], []
        for turn in turns:
            case = int(order[turn])
            reference = of_the_first_model(case)
            logs, openings = _log_policy(local, [encoded[case][index] for index in drawn[turn]])
            mean = logs.mean(dim=0)
            apart, moved = (_centred(one.detach()) for one in (logs - mean, mean - reference.answers))
            own = torch.as_tensor(slices[case][drawn[turn]], dtype=torch.long, device=local.device)
            leaning[own] += FORGETTING * (apart - leaning[own])
            unequal = apart + leaning[own] - leaning[own].mean(dim=0)
            advantage = -settings.pg_lambda * unequal - settings.kl_weight * moved
            openings = openings[:, reference.tokens]
            of_openings = _advantage_of_openings(openings.detach(), reference.openings, settings)
            losses.append(-(advantage * logs).mean() - (of_openings * openings).mean())
            figures.append([float(one[..., :-1].abs().sum(-1).mean()) for one in (apart, moved)])
        return torch.stack(losses).mean(), np.mean(figures, axis=0).tolist()

    batches = list(np.arange(wanted).reshape(settings.steps, -1))
    figures, _ = optimise(policy, step, [batches], settings.learning_rate, seed, checkpoint=checkpoint, memory=memory)
    with warnings.catch_warnings():
        # Flan-T5's never were, and peft only brings its configuration in line with that.
        warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
        local.model = policy.merge_and_unload().requires_grad_(False)
    return [CurvePoint(step=step, apart=apart, moved=moved) for step, (apart, moved) in enumerate(figures.tolist(), 1)]


def _log_policy(local: LocalModel, prompts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
    """By prompt: each answer's log-probability among the answers, and last that of giving one of them at all.

    Beside those, the log-probabilities of all first tokens.
    """
    logs, openings = local.log_chances(prompts)
    share = logs.logsumexp(dim=1, keepdim=True)
    return torch.cat([logs - share, share], dim=1), openings


def _advantage_of_openings(openings: Tensor, first: Tensor, settings: DebiasSettings) -> Tensor:
    mean = openings.mean(dim=0)
    apart = (openings - mean).clamp(-FURTHEST_APART, FURTHEST_APART)
    reward = -settings.pg_lambda * apart - settings.kl_weight * PULL_ON_OPENINGS * (mean - first)
    return reward - reward.mean(dim=1, keepdim=True)


def _centred(rewards: Tensor) -> Tensor:
    """Only the differences between answers count."""
    answers, share = rewards[..., :-1], rewards[..., -1:]
    return torch.cat([answers - answers.mean(dim=-1, keepdim=True), share / 2], dim=-1)
