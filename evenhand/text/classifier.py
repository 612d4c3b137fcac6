"""A sequence classifier that gives each text the score that it would get alone."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evenhand.core.errors import InputError
from evenhand.core.progress import progress
from evenhand.text.batching import Batcher, Encoding, lengths
from evenhand.text.heads import Head
from evenhand.text.loading import choose_device, load_pretrained
from evenhand.text.records import read_record
from evenhand.text.settings import ModelSettings


class Classifier:
    def __init__(self, settings: ModelSettings, head: Head | None = None, seed: int = 0) -> None:
        """`head` is the one that the data needs, if the model is to be trained."""
        torch.manual_seed(seed)
        self.model, self.tokenizer, self.is_trained = load_pretrained(settings, head)
        self.name = settings.name
        self.head = Head.of(self.model.config)
        self.device = choose_device(settings.device)
        self.model.to(self.device).eval()
        self.batcher = Batcher(self.model, self.device)
        # RoBERTa and its kin keep two positions for themselves; XLNet has no limit, and says -1.
        positions = getattr(self.model.config, "max_position_embeddings", -1)
        limits = [
            _wanted_length(settings, self.tokenizer),
            self.tokenizer.model_max_length,
            positions - 2 * (positions % 8 == 2),
        ]
        self.max_length = min(limit for limit in limits if limit > 0)

    @property
    def classes(self) -> list[str]:
        return self.head.classes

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

    def by_question(self, logits: Tensor) -> Tensor:
        """Logits by text, question and answer. A sigmoid is a softmax against a logit of 0."""
        return logits[:, None] if self.head.kind == "classes" else torch.stack([torch.zeros_like(logits), logits], -1)

    def chances(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's probability of each class. Texts with the same tokens get exactly the same answer."""
        place_of_text, distinct_texts = pd.factorize(np.asarray(texts, dtype=object))
        every = self.encode(distinct_texts)
        distinct = {tuple(one["input_ids"]): one for one in every}
        encodings = list(distinct.values())
        logits = np.zeros((len(distinct), self.model.config.num_labels))
        batches = list(self.batcher.batches(encodings))
        self.model.eval()
        with torch.inference_mode(), progress("scoring texts, batches", len(batches)) as advance:
            for batch in batches:
                logits[batch] = self._scored([encodings[one] for one in batch])
                advance()
        if not np.isfinite(logits).all():
            raise InputError(f"{self.name} gives scores that are not numbers. Its weights may be damaged.")
        position = {ids: index for index, ids in enumerate(distinct)}
        # In NumPy, since some devices have no float64.
        return self.head.chances(logits)[[position[tuple(one["input_ids"])] for one in every]][place_of_text]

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


def _wanted_length(settings: ModelSettings, tokenizer: Any) -> int:
    """Unless a length is given, a model that Evenhand stored reads as much of a text as it did in training."""
    if "max_length" not in settings.model_fields_set and read_record(Path(settings.name).expanduser()):
        return int(tokenizer.model_max_length)
    return settings.max_length
