"""A short way for the policy to stop telling two words apart: drawing their embeddings together.

Each family of counterparts (she and he; her, him and his) has a blend from 0 to 1, learned from the same loss as
the other weights. At 1 its words share their mean embedding. The blend ends up in the ordinary embedding matrix.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from evenhand.core.console import show_notes
from evenhand.messages import models as notices
from evenhand.pretrained.batching import ROUNDING
from evenhand.text.classifier import Classifier
from evenhand.text.settings import DebiasSettings

# The optimiser takes steps of about the learning rate, while a blend has to cross from 0 to 1.
SPEED = 300.0


class _CannotBlend(Exception):
    """Its message says why."""


def start_blending(
    classifier: Classifier, pairs: Sequence[Sequence[str]], settings: DebiasSettings, *, exempt: bool
) -> "Blend | None":
    """Attach a blend to the model if the settings ask for one, or say why not."""
    # Masking leaves no two words to tell apart.
    if not settings.blend_words or settings.method == "masking":
        return None
    try:
        if settings.freeze_layers:
            raise _CannotBlend("freeze_layers freezes the embeddings")
        if exempt:
            raise _CannotBlend("it acts on every text, and some rows are exempt")
        links, reached = _links(classifier.tokenizer, pairs)
        if not reached:
            raise _CannotBlend(f"no pair of words is one token each in {classifier.name}")
        blend = Blend(classifier, links)
    except _CannotBlend as reason:
        show_notes([notices.no_blending(str(reason))])
        return None
    if reached < len(pairs):
        show_notes([notices.partial_blending(reached, len(pairs))])
    return blend


class Blend(nn.Module):
    """`links` has two token ids a row."""

    def __init__(self, classifier: Classifier, links: np.ndarray) -> None:
        super().__init__()
        model, device = classifier.model, classifier.device
        tokens, family = _families(links)
        self.tokens = torch.tensor(tokens, device=device)
        self.family = torch.tensor(family, device=device)
        members = (self.family[:, None] == self.family).float()
        self.averaging = members / members.sum(1, keepdim=True)
        # A rare word learns little by itself, so all blends also share one term.
        self.shared = nn.Parameter(torch.zeros((), device=device))
        self.own = nn.Parameter(torch.zeros(len(tokens), device=device))
        # Plain containers keep the model and its tables from becoming this module's children.
        self._model = [model]
        self._scales = {table: _scale(table, self.tokens) for table in _word_tables(model, int(tokens.max()))}
        self.place = torch.full((max(len(table.weight) for table in self._scales),), len(tokens), device=device)
        self.place[self.tokens] = torch.arange(len(tokens), device=device)
        self._hooks = [table.register_forward_hook(self._blended) for table in self._scales]
        model.add_module("word_blend", self)
        if not self._makes_twins_alike(classifier, *links[0].tolist()):
            self._detach()
            raise _CannotBlend("this architecture tells words apart by more than their embeddings")

    @torch.no_grad()
    def keep_in_range(self) -> None:
        """After each step. A clamp in the forward pass would leave a blend that overshoots with no gradient."""
        self.shared.clamp_(0, 1 / SPEED)
        self.own.clamp_(-self.shared, 1 / SPEED - self.shared)

    def _shifts(self, weight: Tensor) -> Tensor:
        blend = SPEED * (self.shared + self.own[self.family])
        return blend[:, None] * (self.averaging @ weight[self.tokens] - weight[self.tokens])

    def _blended(self, table: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        shifts = nn.functional.pad(self._scales[table] * self._shifts(table.weight), (0, 0, 0, 1))
        return output + shifts[self.place[inputs[0]]]

    @torch.no_grad()
    def _makes_twins_alike(self, classifier: Classifier, token: int, counterpart: int) -> bool:
        """Whether a full blend gives a text and its twin the same logits."""
        text = classifier.encode([" ".join([classifier.tokenizer.decode([token]).strip()] * 8)])[0]
        ids = text["input_ids"]
        middle = len(text["input_ids"]) // 2
        twins = [text | {"input_ids": [*ids[:middle], one, *ids[middle + 1 :]]} for one in (token, counterpart)]
        self.shared.fill_(1 / SPEED)
        logits, twin_logits = classifier.batcher.run(twins).logits
        self.shared.zero_()
        return bool((logits - twin_logits).abs().max() <= ROUNDING * logits.abs().max())

    @torch.no_grad()
    def fold_in(self) -> None:
        # Tables may share one matrix, which must move only once.
        for weight in {table.weight for table in self._scales}:
            weight[self.tokens] += self._shifts(weight)
        self._detach()

    def _detach(self) -> None:
        for hook in self._hooks:
            hook.remove()
        del self._model[0].word_blend


def _word_tables(model: Any, largest_token: int) -> list[nn.Embedding]:
    """Every module that looks up words. BART and T5 have one in the encoder and one in the decoder."""
    parts = [model, model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else [model]
    try:
        tables = [part.get_input_embeddings() for part in parts]
    except NotImplementedError:
        tables = [None]
    if not all(isinstance(table, nn.Embedding) and largest_token < len(table.weight) for table in tables):
        raise _CannotBlend("this architecture has no ordinary table of word embeddings")
    return list(dict.fromkeys(tables))


@torch.no_grad()
def _scale(table: nn.Embedding, tokens: Tensor) -> float:
    """The factor between a stored row and what the table gives. In Gemma it is the root of the hidden size."""
    given = table(tokens)
    stored = table.weight[tokens]
    scale = float(given.norm() / stored.norm())
    if (given - scale * stored).norm() > ROUNDING * given.norm():
        raise _CannotBlend("this architecture's embeddings would not keep a blend once stored")
    return scale


def _links(tokenizer: Any, pairs: Sequence[Sequence[str]]) -> tuple[np.ndarray, int]:
    """The token ids of each spelling of a pair that is one token a word, and how many pairs have such a spelling."""
    links, reached = [], set()
    for index, space, case in product(range(len(pairs)), ("", " "), (str.lower, str.title, str.upper)):
        one, other = tokenizer([space + case(word) for word in pairs[index]], add_special_tokens=False)["input_ids"]
        if len(one) == len(other) == 1 and one != other and tokenizer.unk_token_id not in one + other:
            links.append(one + other)
            reached.add(index)
    return np.array(links, dtype=int), len(reached)


def _families(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The linked tokens, and the family of each."""
    tokens, ends = np.unique(links, return_inverse=True)
    graph = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(tokens), len(tokens)))
    return tokens, sparse.csgraph.connected_components(graph, directed=False)[1].astype(int)
