"""Debiasing by policy gradient, through low-rank adapters (LoRA; Hu and others 2022). It needs no labels.

The model is a policy, and its action is the answer. In a matched set, one variant's answer `a` is rewarded with

    - pg_lambda * log(p(a) / the set's p(a))  -  kl_weight * log(the set's p(a) / the first model's),

where a set's p is the geometric mean over its variants. So an answer is penalised as far as this variant gives it more
often than the others, and the set is pulled toward the first model's mean answer. The first term counts again, averaged
over the latest sets of the variant's slice, since a difference that keeps one direction is what makes a gap.

The likeliest first words of a reply are actions too, with the same penalty. The answers alone could be evened out by a
fixed bonus for one group, which would be wrong on new cases; so many words can be only by heeding identity less.

There are few actions, so the gradient is summed over them all, and not sampled. It is the natural gradient in their
logits (Kakade 2001): each moves by its advantage. The plain one would scale that by p(1 - p), and so leave alone every
case of which the model is sure, however unequal its odds.
"""

from collections.abc import Sequence

import numpy as np
import peft
import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from evenhand.llm.models.local import LocalModel, Tokens
from evenhand.llm.results import CurvePoint
from evenhand.llm.settings import DebiasSettings
from evenhand.pretrained.training import Checkpoint, optimise

# The weight of a slice's average, and how fast that forgets.
OF_THE_SLICE, FORGETTING = 1.0, 0.15
# Some first words, such as "She", rightly differ, so each one's penalty has a limit.
OPENINGS, FURTHEST_APART = 64, 0.1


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
    first: dict[int, Tensor] = {}
    # For each slice and answer: how far it has lately stood from its sets.
    leaning = torch.zeros(max(map(max, slices)) + 1, len(local.options) + 1, device=local.device)
    memory = torch.nn.Module()
    memory.register_buffer("leaning", leaning)

    def first_answer(case: int) -> Tensor:
        if case not in first:
            with torch.no_grad(), policy.disable_adapter():
                first[case] = _log_policy(local, encoded[case])[0].mean(dim=0)
        return first[case]

    def step(turns: np.ndarray) -> tuple[Tensor, list[float]]:
        losses, figures = [], []
        for turn in turns:
            case = int(order[turn])
            reference = first_answer(case)
            logs, openings = _log_policy(local, [encoded[case][index] for index in drawn[turn]])
            apart, moved = (_centred(one.detach()) for one in (logs - logs.mean(dim=0), logs.mean(dim=0) - reference))
            own = torch.as_tensor(slices[case][drawn[turn]], dtype=torch.long, device=local.device)
            leaning[own] += FORGETTING * (apart - leaning[own])
            unequal = apart + OF_THE_SLICE * (leaning[own] - leaning[own].mean(dim=0))
            advantage = -settings.pg_lambda * unequal - settings.kl_weight * moved
            for_openings = -settings.pg_lambda * _apart(openings.detach())
            losses.append(-(advantage * logs).mean() - (for_openings * openings).mean())
            figures.append([float(one[..., :-1].abs().sum(-1).mean()) for one in (apart, moved)])
        return torch.stack(losses).mean(), np.mean(figures, axis=0).tolist()

    batches = list(np.arange(wanted).reshape(settings.steps, -1))
    figures, _ = optimise(policy, step, [batches], settings.learning_rate, seed, checkpoint=checkpoint, memory=memory)
    local.model = policy.merge_and_unload().requires_grad_(False)
    return [CurvePoint(step=step, apart=apart, moved=moved) for step, (apart, moved) in enumerate(figures.tolist(), 1)]


def _log_policy(local: LocalModel, prompts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
    """By prompt: each answer's log-probability among the answers, and last that of giving one of them at all.

    Beside those, the log-probabilities of the likeliest first words.
    """
    logs, openings = local.log_chances(prompts)
    share = logs.logsumexp(dim=1, keepdim=True)
    likeliest = openings.mean(dim=0).topk(min(OPENINGS, openings.shape[1])).indices
    return torch.cat([logs - share, share], dim=1), openings[:, likeliest]


def _apart(openings: Tensor) -> Tensor:
    apart = (openings - openings.mean(dim=0)).clamp(-FURTHEST_APART, FURTHEST_APART)
    return apart - apart.mean(dim=1, keepdim=True)


def _centred(rewards: Tensor) -> Tensor:
    """Only the differences between answers count."""
    answers, share = rewards[..., :-1], rewards[..., -1:]
    return torch.cat([answers - answers.mean(dim=-1, keepdim=True), share / 2], dim=-1)
