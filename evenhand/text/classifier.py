"""A sequence classifier that reads texts in batches of like length."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenhand.core.progress import progress
from evenhand.text.loading import choose_device, load_pretrained
from evenhand.text.settings import ModelSettings

Encoding = dict[str, list[int]]
TOKENS_A_BATCH = 1_024


class Classifier:
    def __init__(self, settings: ModelSettings, classes: Sequence[str] | None = None, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.model, self.tokenizer, self.is_trained = load_pretrained(settings, classes)
        self.name, self.device = settings.name, choose_device(settings.device)
        self.model.to(self.device).eval()
        # RoBERTa and its kin keep two positions for themselves; XLNet has no limit, and says -1.
        positions = getattr(self.model.config, "max_position_embeddings", -1)
        limits = [settings.max_length, self.tokenizer.model_max_length, positions - 2 * (positions % 8 == 2)]
        self.max_length = min(limit for limit in limits if limit > 0)

    @property
    def classes(self) -> list[str]:
        return [str(self.model.config.id2label[index]) for index in range(self.model.config.num_labels)]

    def encode(self, texts: Sequence[str], longer: int = 0) -> list[Encoding]:
        if not len(texts):
            return []
        found = self.tokenizer(list(texts), truncation=True, max_length=self.max_length + longer)
        encodings = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
        # A tokenizer without special tokens makes nothing of an empty text, and a model can't read nothing.
        blank = self.tokenizer(self.tokenizer.pad_token)
        return [one if one["input_ids"] else dict(blank) for one in encodings]

    def truncated(self, texts: Sequence[str]) -> np.ndarray:
        return lengths(self.encode(texts, longer=1)) > self.max_length

    def pad(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        padded = self.tokenizer.pad(list(encodings), return_attention_mask=True)
        return {name: torch.tensor(values, device=self.device) for name, values in padded.items()}

    def precision(self) -> AbstractContextManager[Any]:
        """Mixed precision on a GPU."""
        on_gpu = self.device.type == "cuda"
        half = torch.float16 if self.needs_loss_scaling else torch.bfloat16
        return torch.autocast("cuda" if on_gpu else "cpu", half, enabled=on_gpu)

    @property
    def needs_loss_scaling(self) -> bool:
        return self.device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)

    def logits(self, encodings: Sequence[Encoding]) -> Tensor:
        with self.precision():
            return self.model(**self.pad(encodings)).logits.float()

    def batches(self, encodings: Sequence[Encoding]) -> Iterator[list[int]]:
        """Positions, shortest text first, in batches of a bounded number of tokens."""
        sizes, batch = lengths(encodings), list[int]()
        budget = TOKENS_A_BATCH * (1 if self.device.type == "cpu" else 16)
        for position in np.argsort(sizes, kind="stable").tolist():
            if batch and (len(batch) + 1) * sizes[position] > budget:
                yield batch
                batch = []
            batch.append(position)
        if batch:
            yield batch

    def chances(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's probability of each class. Texts with the same tokens get exactly the same answer."""
        every = self.encode(texts)
        distinct = {tuple(one["input_ids"]): one for one in every}
        encodings, found = list(distinct.values()), np.zeros((len(distinct), len(self.classes)))
        batches = list(self.batches(encodings))
        self.model.eval()
        with torch.inference_mode(), progress("scoring texts, batches", len(batches)) as advance:
            for batch in batches:
                found[batch] = self.logits([encodings[one] for one in batch]).double().softmax(-1).cpu().numpy()
                advance()
        position = {ids: index for index, ids in enumerate(distinct)}
        return found[[position[tuple(one["input_ids"])] for one in every]]

    def save(self, folder: Path) -> None:
        """An ordinary folder for `transformers.pipeline`, which with `truncation=True` cuts texts as we did."""
        self.tokenizer.model_max_length = self.max_length
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def lengths(encodings: Sequence[Encoding]) -> np.ndarray:
    return np.array([len(one["input_ids"]) for one in encodings], dtype=int)
