"""A text classifier, and how one is loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices
from evenhand.pretrained.hub import loading, refuse_without_words
from evenhand.pretrained.sequences import SequenceModel, check_body, check_whole
from evenhand.text.scores import MULTI_LABEL, Head, read_record
from evenhand.text.settings import ModelSettings


class Classifier(SequenceModel):
    """A Hugging Face sequence classifier from the hub or a folder, with its tokenizer, ready to score or train."""

    def __init__(self, settings: ModelSettings, head: Head | None = None, seed: int = 0) -> None:
        """`head` is the one that the data needs, if the model is to be trained."""
        torch.manual_seed(seed)
        model, tokenizer, self.is_trained = load_pretrained(settings, head)
        super().__init__(settings.name, model, tokenizer, settings.device, _wanted_length(settings, tokenizer))
        self.head = Head.of(model.config)

    @property
    def classes(self) -> list[str]:
        return self.head.classes

    def by_question(self, logits: Tensor) -> Tensor:
        """Logits by text, question and answer. A sigmoid is a softmax against a logit of 0."""
        return logits[:, None] if self.head.kind == "classes" else torch.stack([torch.zeros_like(logits), logits], -1)

    def chances(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's probability of each class."""
        return self.head.chances(self.outputs(texts))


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
        check_body(name, model, report)
        if is_classifier:
            show_notes([notices.new_head(name)])
    elif is_classifier:
        check_whole(name, report)
    return model, tokenizer, is_classifier and not needs_new_head
