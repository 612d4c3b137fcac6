"""Training the upper layers only, with the lower ones' outputs computed once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices
from evenhand.pretrained.batching import Encoding, lengths
from evenhand.text.classifier import Classifier

MAX_CACHE_BYTES = 4 * 2**30
Forward = Callable[[Sequence[int]], Tensor]


class _Reached(Exception):
    """Ends a forward pass at the first layer that is trained."""


def forward_of(classifier: Classifier, encodings: Sequence[Encoding], frozen: int) -> Forward:
    """The logits of the encodings at given positions. The embeddings and `frozen` layers are not trained."""

    def whole(positions: Sequence[int]) -> Tensor:
        return classifier.logits([encodings[one] for one in positions])

    classifier.batcher.settle_padding(classifier.tokenizer, encodings)
    classifier.model.requires_grad_(True)
    if not frozen:
        return whole
    cache = _Cache(classifier, encodings, frozen)
    cache.freeze()
    if 4 * lengths(encodings).sum() * classifier.model.config.hidden_size > MAX_CACHE_BYTES:
        show_notes([notices.cache_too_large()])
        return whole
    if not cache.is_faithful(whole):
        show_notes([notices.cache_unfaithful()])
        return whole
    for batch in classifier.batcher.batches(encodings):
        cache.fill(batch)
    return cache.logits


class _Cache:
    def __init__(self, classifier: Classifier, encodings: Sequence[Encoding], frozen: int) -> None:
        self._classifier = classifier
        self._encodings = encodings
        self._frozen = frozen
        self._hidden: dict[int, Tensor] = {}
        model = classifier.model
        count = getattr(model.config, "num_hidden_layers", 0)
        stacks = [name for name, one in model.named_modules() if isinstance(one, nn.ModuleList) and len(one) == count]
        if not stacks:
            raise InputError(f"freeze_layers must be 0 for {classifier.name}, which has no plain stack of layers.")
        if frozen >= count:
            raise InputError(f"freeze_layers is {frozen}, but {classifier.name} has {count}. Leave one to train.")
        self._stack = stacks[0]
        self._layers = model.get_submodule(stacks[0])

    def freeze(self) -> None:
        model = self._classifier.model
        embeddings = getattr(model.base_model, "embeddings", model.get_input_embeddings())
        for part in (embeddings, self._layers[: self._frozen]):
            part.requires_grad_(False)

    def is_faithful(self, whole: Forward) -> bool:
        """Architectures pass different things between layers, so the short cut is tried against the whole model."""
        sizes = lengths(self._encodings)
        trial = [int(sizes.argmin()), int(sizes.argmax())]
        self._classifier.model.eval()
        with suppress(Exception), torch.no_grad():
            for position in trial:
                self.fill([position])
            tolerance = 1e-4 if self._classifier.device.type == "cpu" else 5e-2
            return torch.allclose(self.logits(trial), whole(trial), atol=tolerance)
        return False

    @contextmanager
    def _at_first_trained(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        with self._layers[self._frozen].register_forward_pre_hook(hook, with_kwargs=True):
            yield

    def fill(self, positions: Sequence[int]) -> None:
        """The texts are of one length."""

        def keep(hidden: Tensor) -> Tensor:
            self._hidden.update(zip(positions, hidden.float().cpu(), strict=True))
            raise _Reached

        with self._at_first_trained(keep), suppress(_Reached), torch.no_grad():
            self._classifier.logits([self._encodings[one] for one in positions])

    def logits(self, positions: Sequence[int]) -> Tensor:
        encodings = [self._encodings[one] for one in positions]
        return self._classifier.batcher.in_groups(encodings, lambda group: self._pass([positions[i] for i in group]))

    def _pass(self, positions: Sequence[int]) -> Tensor:
        model, side = self._classifier.model, self._classifier.batcher.side or "right"
        hidden = pad_sequence([self._hidden[one] for one in positions], batch_first=True, padding_side=side)
        model.set_submodule(self._stack, self._layers[self._frozen :])
        try:
            with self._at_first_trained(hidden.to):
                return self._classifier.logits([self._encodings[one] for one in positions])
        finally:
            model.set_submodule(self._stack, self._layers)
