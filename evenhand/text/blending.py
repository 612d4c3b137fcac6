"""A short way for the policy to stop telling two words apart: drawing their embeddings together.

Each family of counterparts (she and he; her, him and his) has a blend from 0 to 1, learned from the same loss as
the other weights. At 1 its words share their mean embedding. The blend ends up in the ordinary embedding matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from evenhand.text.classifier import Classifier

# The optimiser takes steps of about the learning rate, while a blend has to cross from 0 to 1.
SPEED = 300.0


class Blend(nn.Module):
    def __init__(self, classifier: Classifier, pairs: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self._model, device = [classifier.model], classifier.device
        tokens, family = _families(classifier.tokenizer, pairs)
        self.tokens, self.family = torch.tensor(tokens, device=device), torch.tensor(family, device=device)
        members = (self.family[:, None] == self.family).float()
        self.averaging = members / members.sum(1, keepdim=True)
        # A rare word learns little by itself, so all blends also share one term.
        self.shared = nn.Parameter(torch.zeros((), device=device))
        self.own = nn.Parameter(torch.zeros(len(tokens), device=device))
        embeddings = classifier.model.get_input_embeddings()
        self.place = torch.full((len(embeddings.weight),), len(tokens), device=device)
        self.place[self.tokens] = torch.arange(len(tokens), device=device)
        self._hook = embeddings.register_forward_hook(self._blended)
        classifier.model.add_module("word_blend", self)

    def _shifts(self, weight: Tensor) -> Tensor:
        blend = (SPEED * (self.shared + self.own[self.family])).clamp(0, 1)
        return blend[:, None] * (self.averaging @ weight[self.tokens] - weight[self.tokens])

    def _blended(self, embeddings: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + nn.functional.pad(self._shifts(embeddings.weight), (0, 0, 0, 1))[self.place[inputs[0]]]

    def fold_in(self) -> None:
        weight = self._model[0].get_input_embeddings().weight
        weight.data[self.tokens] += self._shifts(weight).detach()
        self._hook.remove()
        del self._model[0].word_blend


def _families(tokenizer: Any, pairs: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that are whole swappable words, and the family of each."""
    spellings = [
        [space + case(word) for word in pair]
        for pair in pairs
        for space in ("", " ")
        for case in (str.lower, str.title, str.upper)
    ]
    encoded = [tokenizer(pair, add_special_tokens=False)["input_ids"] for pair in spellings]
    links = [[*one, *other] for one, other in encoded if len(one) == len(other) == 1]
    links = [link for link in links if tokenizer.unk_token_id not in link]
    tokens, ends = np.unique(np.array(links, dtype=int).reshape(-1, 2), return_inverse=True)
    graph = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(tokens), len(tokens)))
    return tokens, sparse.csgraph.connected_components(graph, directed=False)[1].astype(int)
