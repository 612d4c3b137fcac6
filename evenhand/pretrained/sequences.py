"""A model that gives a whole text a few numbers, and gives each text those that it would get alone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evenhand.core.console import progress, show_notes
from evenhand.core.errors import InputError, listing
from evenhand.messages import models as notices
from evenhand.pretrained.batching import Batcher, Encoding, lengths
from evenhand.pretrained.hub import choose_device


class SequenceModel:
    """One of transformers' sequence classifiers with its tokenizer, ready to score or train."""

    def __init__(self, name: str, model: Any, tokenizer: Any, device: str, max_length: int) -> None:
        self.name, self.model, self.tokenizer = name, model, tokenizer
        self.device = choose_device(device)
        self.model.to(self.device).eval()
        self.batcher = Batcher(self.model, self.device)
        # RoBERTa and its kin keep two positions for themselves; XLNet has no limit, and says -1.
        positions = getattr(self.model.config, "max_position_embeddings", -1)
        limits = [max_length, self.tokenizer.model_max_length, positions - 2 * (positions % 8 == 2)]
        self.max_length = min(limit for limit in limits if limit > 0)

    def encode(self, texts: Sequence[str], longer: int = 0) -> list[Encoding]:
        if not len(texts):
            return []
        found = self.tokenizer(list(texts), truncation=True, max_length=self.max_length + longer)
        encodings = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
        return [one if one["input_ids"] else self._blank() for one in encodings]

    def _blank(self) -> Encoding:
        """A tokenizer without special tokens makes nothing of an empty text, and a model can't read nothing."""
        tokenizer = self.tokenizer
        # The padding token comes last, since training may set it.
        return dict(tokenizer(tokenizer.eos_token or tokenizer.unk_token or tokenizer.pad_token or "."))

    def truncated(self, texts: Sequence[str]) -> np.ndarray:
        return lengths(self.encode(texts, longer=1)) > self.max_length

    def precision(self) -> AbstractContextManager[Any]:
        """Mixed precision on a GPU, for training only: its rounding depends on the batch."""
        on_gpu = self.device.type == "cuda"
        half = torch.float16 if self.needs_loss_scaling else torch.bfloat16
        return torch.autocast("cuda" if on_gpu else "cpu", half, enabled=on_gpu)

    @property
    def needs_loss_scaling(self) -> bool:
        return self.device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)

    def logits(self, encodings: Sequence[Encoding]) -> Tensor:
        """For training."""
        with self.precision():
            return self.batcher.in_groups(
                encodings, lambda group: self.batcher.run([encodings[one] for one in group]).logits.float()
            )

    def outputs(self, texts: Sequence[str]) -> np.ndarray:
        """A row of logits for each text. Texts with the same tokens get exactly the same."""
        place_of_text, distinct_texts = pd.factorize(np.asarray(texts, dtype=object))
        every = self.encode(distinct_texts)
        distinct = {tuple(one["input_ids"]): one for one in every}
        encodings = list(distinct.values())
        batches = list(self.batcher.batches(encodings))
        parts = []
        self.model.eval()
        with torch.inference_mode(), progress("scoring texts, batches", len(batches)) as advance:
            for batch in batches:
                parts.append(self._scored([encodings[one] for one in batch]))
                advance()
        if not parts:
            return np.zeros((0, self.model.config.num_labels))
        # In NumPy, since some devices have no float64.
        logits = np.concatenate(parts, dtype=float)[np.concatenate(batches).argsort()]
        if not np.isfinite(logits).all():
            raise InputError(f"{self.name} gives scores that are not numbers. Its weights may be damaged.")
        position = {ids: index for index, ids in enumerate(distinct)}
        return logits[np.array([position[tuple(one["input_ids"])] for one in every])[place_of_text]]

    def _scored(self, encodings: Sequence[Encoding]) -> np.ndarray:
        largest = max(max(one["input_ids"]) for one in encodings)
        if largest >= getattr(self.model.config, "vocab_size", np.inf):
            token = self.tokenizer.convert_ids_to_tokens(largest)
            raise InputError(f"the tokenizer of {self.name} gives the token {token!r}, which its model does not have.")
        return self.batcher.run(encodings).logits.cpu().numpy()

    def save(self, folder: Path) -> None:
        """An ordinary folder for `transformers.pipeline`, which with `truncation=True` cuts texts as we did."""
        self.tokenizer.model_max_length = self.max_length
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def check_whole(name: str, report: Mapping[str, Collection[Any]]) -> None:
    """transformers fills what is missing or misshapen with random numbers, and an audit of those means nothing."""
    _refuse_misshapen(name, report["mismatched_keys"])
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} is not a whole classifier: it has no weights for {listing(missing, most=4)}. Save the trained "
            "model itself with save_pretrained. To train a new head, remove `architectures` from its config.json."
        )
    if unused := _without_pooler(report["unexpected_keys"]):
        show_notes([notices.unused_weights(name, unused)])


def check_body(name: str, model: Any, report: Mapping[str, Collection[Any]]) -> None:
    """Under a new head, the rest should be the pretrained model's."""
    body = f"{model.base_model_prefix}."
    _refuse_misshapen(name, [one for one in report["mismatched_keys"] if one[0].startswith(body)])
    if missing := _without_pooler(key for key in report["missing_keys"] if key.startswith(body)):
        show_notes([notices.missing_weights(name, missing)])


def _refuse_misshapen(name: str, mismatched: Collection[tuple[str, Sequence[int], Sequence[int]]]) -> None:
    if mismatched:
        key, stored, wanted = min(mismatched)
        raise InputError(
            f"the weights of {name} don't fit its config.json: {key!r} has the shape {list(stored)}, where "
            f"{list(wanted)} is needed. Correct config.json (`id2label` gives the number of classes), or save the "
            "model again."
        )


def _without_pooler(keys: Iterable[str]) -> list[str]:
    """Sound checkpoints come with and without this layer, which only some heads use."""
    return sorted(key for key in keys if "pooler" not in key)
