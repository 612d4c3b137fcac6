"""A sequence classifier that gives each text the score that it would get alone, and how one is loaded."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch import Tensor

from evenhand.core.console import progress, show_notes
from evenhand.core.errors import InputError, listing
from evenhand.messages import models as notices
from evenhand.pretrained.hub import choose_device, loading, refuse_without_words
from evenhand.text.batching import Batcher, Encoding, lengths
from evenhand.text.scores import MULTI_LABEL, Head, read_record
from evenhand.text.settings import ModelSettings


class Classifier:
    """A Hugging Face sequence classifier from the hub or a folder, with its tokenizer, ready to score or train."""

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


def load_pretrained(settings: ModelSettings, wanted: Head | None = None) -> tuple[Any, Any, bool]:
    """The model, its tokenizer, and whether it came with a trained head. One that doesn't suit `wanted` is replaced."""
    name, kind = settings.name, "a sequence classifier"
    with loading(name, kind, settings.revision, trust_remote_code=settings.trust_remote_code) as options:
        config = transformers.AutoConfig.from_pretrained(**options)
        is_classifier = any(one.endswith("ForSequenceClassification") for one in config.architectures or [])
        if settings.sigmoid:
            config.problem_type = MULTI_LABEL
        needs_new_head = wanted is not None and not (is_classifier and Head.of(config).suits(wanted))
        if wanted is not None and needs_new_head:
            config.id2label = dict(enumerate(wanted.classes))
            config.label2id = {label: index for index, label in enumerate(wanted.classes)}
            config.problem_type = MULTI_LABEL if wanted.is_multi_label else None
        tokenizer = transformers.AutoTokenizer.from_pretrained(**options)
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            config=config, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True, **options
        )
    refuse_without_words(name, tokenizer)
    if config.problem_type == "regression":
        raise InputError(
            f"{name} predicts a number, says its config.json. If that number is the logit of a yes or no, set "
            "model.sigmoid (--sigmoid)."
        )
    if needs_new_head:
        _check_body(name, model, report)
        if is_classifier:
            show_notes([notices.new_head(name)])
    elif is_classifier:
        _check_whole(name, report)
    return model, tokenizer, is_classifier and not needs_new_head


def _check_whole(name: str, report: Mapping[str, Collection[Any]]) -> None:
    """transformers fills what is missing or misshapen with random numbers, and an audit of those means nothing."""
    _refuse_misshapen(name, report["mismatched_keys"])
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} is not a whole classifier: it has no weights for {listing(missing, most=4)}. Save the trained "
            "model itself with save_pretrained. To train a new head, remove `architectures` from its config.json."
        )
    if unused := _without_pooler(report["unexpected_keys"]):
        show_notes([notices.unused_weights(name, unused)])


def _check_body(name: str, model: Any, report: Mapping[str, Collection[Any]]) -> None:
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
