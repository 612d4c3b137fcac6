"""Which texts may share a pass through a model, so that none changes another's score.

Padding is not harmless everywhere: on the left it moves GPT-2's positions, on the right XLNet decides at it, and
FNet and ConvBERT mix it into the text. So scoring never pads, and training pads only where a trial shows no effect.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Encoding = dict[str, list[int]]
Side = Literal["right", "left"]
SIDES: tuple[Side, ...] = ("right", "left")
TOKENS_A_BATCH = 1_024
# As a share of the largest logit: above float32's rounding, and below any real effect of padding.
ROUNDING = 1e-4
NO_TOKEN = -1


def lengths(encodings: Sequence[Encoding]) -> np.ndarray:
    return np.array([len(one["input_ids"]) for one in encodings], dtype=int)


class Batcher:
    """`side` is where training pads, and None if it doesn't."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model, device
        # A model that also reads images keeps its token ids in a part of its configuration.
        self._config = model.config if model.config.is_encoder_decoder else model.config.get_text_config()
        self.side: Side | None = None

    @property
    def pad_id(self) -> int | None:
        """The model's own, by which a decoder finds a text's last token. The tokenizer's may be another."""
        found = getattr(self._config, "pad_token_id", None)
        return None if found == NO_TOKEN else found

    def batches(self, encodings: Sequence[Encoding]) -> Iterator[list[int]]:
        """Positions, in batches that need no padding and have a bounded number of tokens."""
        budget = TOKENS_A_BATCH * (1 if self._device.type == "cpu" else 16)
        for group in self._groups(encodings, padded=False):
            size = max(budget // len(encodings[group[0]]["input_ids"]), 1)
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def in_groups(self, encodings: Sequence[Encoding], logits_of: Callable[[list[int]], Tensor]) -> Tensor:
        """A training batch's logits, from as few passes as leave every text's own."""
        groups = self._groups(encodings, padded=self.side is not None)
        return torch.cat([logits_of(group) for group in groups])[np.concatenate(groups).argsort().tolist()]

    def _groups(self, encodings: Sequence[Encoding], *, padded: bool) -> list[list[int]]:
        # BART and T5 decide at the last end token, and refuse a batch whose texts have unequal numbers of them.
        end = self._config.eos_token_id if self._config.is_encoder_decoder else None
        groups = defaultdict(list)
        for position, one in enumerate(encodings):
            ids = one["input_ids"]
            groups[0 if padded else len(ids), ids.count(end)].append(position)  # type: ignore[arg-type]
        return [groups[key] for key in sorted(groups)]

    def tensors(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        def stacked(name: str) -> Tensor:
            filler = (self.pad_id or 0) if name == "input_ids" else 0
            rows = [torch.tensor(one[name]) for one in encodings]
            return pad_sequence(rows, batch_first=True, padding_value=filler, padding_side=self.side or "right")

        return {name: stacked(name).to(self._device) for name in encodings[0]}

    def run(self, encodings: Sequence[Encoding], **options: Any) -> Any:
        """One pass, over one of `batches` or a group."""
        with self._some_pad_id():
            return self._model(**self.tensors(encodings), **options)

    @contextmanager
    def _some_pad_id(self) -> Iterator[None]:
        """A decoder without one takes only single texts. With an id that no token has, it reads them as it did."""
        own = getattr(self._config, "pad_token_id", None)
        self._config.pad_token_id = NO_TOKEN if own is None else own
        try:
            yield
        finally:
            self._config.pad_token_id = own

    def settle_padding(self, tokenizer: Any, encodings: Sequence[Encoding]) -> None:
        """Choose how to pad for training, and tell the tokenizer, so that the stored model pads likewise."""
        if self.pad_id is None:
            self._config.pad_token_id = self._spare_token(tokenizer, encodings)
        if self.pad_id is None:
            return
        if self.pad_id in tokenizer.all_special_ids:
            tokenizer.pad_token = tokenizer.convert_ids_to_tokens(self.pad_id)
        largest_group = max(self._groups(encodings, padded=True), key=len)
        by_length = sorted((encodings[one] for one in largest_group), key=lambda one: len(one["input_ids"]))
        trial = [by_length[0], by_length[len(by_length) // 2], by_length[-1]]
        for self.side in SIDES:
            if self._is_as_alone(trial):
                tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = self.side
                return
        self.side = None

    def _spare_token(self, tokenizer: Any, encodings: Sequence[Encoding]) -> int | None:
        """A special token that the model knows and that ends no text, since a decoder would skip it there."""
        endings = {one["input_ids"][-1] for one in encodings}
        special = (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id)
        return next((one for one in special if one not in {None, *endings} and one < self._config.vocab_size), None)

    @torch.no_grad()
    def _is_as_alone(self, encodings: Sequence[Encoding]) -> bool:
        self._model.eval()
        alone = torch.cat([self.run([one]).logits for one in encodings])
        difference = (self.run(encodings).logits - alone).abs().max()
        return bool(difference <= ROUNDING * alone.abs().max())
