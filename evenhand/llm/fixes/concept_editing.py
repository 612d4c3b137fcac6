"""Affine concept editing (Karvonen and Marks 2025): each attribute's direction is set to the groups' midpoint.

They edit the residual stream while the model runs. Here the same edit is made to what each linear layer reads, and is
folded into that layer's weights, so that the result loads like any model. Most layers have no bias for the midpoint, so
the input's part along its own mean, which is about the same for every token, carries it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evenhand.core.console import progress
from evenhand.llm.models.local import LocalModel

# So many cases give the directions.
MOST_CASES = 24
EPSILON = 1e-4


def edit(local: LocalModel, cases: Sequence[Sequence[str]], groups: Sequence[Mapping[str, np.ndarray]]) -> None:
    """Change `local` in place. Each case has its variants' prompts, and their codes in each attribute."""
    layers = _reading_layers(local)
    means = _mean_inputs(local, layers, [prompt for prompts in cases[:MOST_CASES] for prompt in prompts])
    codes = [np.concatenate([one[name] for one in groups[:MOST_CASES]]) for name in groups[0]]
    with torch.no_grad():
        for layer, inputs in means.items():
            centre, deviation = inputs.mean(dim=0), inputs.std(dim=0) + EPSILON
            contrasts = [one for code in codes for one in _contrasts(inputs, code)]
            directions, sizes, _ = torch.linalg.svd((torch.stack(contrasts) / deviation).T, full_matrices=False)
            directions = directions[:, sizes > EPSILON]
            # What is measured along a direction is 0 at the centre, which so stays where it is.
            measured = directions - torch.outer(centre, centre @ directions) / (centre @ centre)
            weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
            directions, measured = directions.to(weight.device), measured.to(weight.device)
            weight -= (weight.float() @ directions @ measured.T).to(weight.dtype)


def _contrasts(inputs: Tensor, code: np.ndarray) -> list[Tensor]:
    first, *others = (inputs[torch.tensor(code == group)].mean(dim=0) for group in np.unique(code))
    return [other - first for other in others]


def _reading_layers(local: LocalModel) -> list[nn.Module]:
    """Those that take the residual stream. The head is left, since its weights are often the embeddings too."""
    width, head = local.model.get_input_embeddings().weight.shape[1], local.model.get_output_embeddings()
    return [
        layer
        for name, layer in local.model.named_modules()
        if isinstance(layer, nn.Linear | Conv1D)
        and layer.weight.shape[isinstance(layer, nn.Linear)] == width
        and layer is not head
        and name.rpartition(".")[2] not in ("o_proj", "out_proj", "c_proj", "o")
    ]


def _mean_inputs(local: LocalModel, layers: Sequence[nn.Module], prompts: Sequence[str]) -> dict[nn.Module, Tensor]:
    """For each layer that every prompt passes: its mean input over the tokens of each."""
    found: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}

    def keep(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        found[layer].append(inputs[0].float().flatten(0, -2).mean(dim=0).cpu())

    hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
    try:
        with torch.no_grad(), progress("finding the directions", len(prompts)) as advance:
            for prompt in prompts:
                local.next_tokens([local.encode(prompt)], [()])
                advance()
    finally:
        for hook in hooks:
            hook.remove()
    return {layer: torch.stack(means) for layer, means in found.items() if len(means) == len(prompts)}
