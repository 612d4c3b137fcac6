"""Masking, a peer: the tokenizer turns every swappable word into one placeholder."""

import re
import tempfile
from collections.abc import Sequence

from tokenizers import Regex, normalizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from evenhand.core.errors import InputError
from evenhand.text.classifier import Classifier

PLACEHOLDER = "someone"


def mask_words(classifier: Classifier, words: Sequence[str]) -> None:
    """The rule goes into tokenizer.json, so a stored model masks for whoever loads it."""
    tokenizer = classifier.tokenizer
    if not tokenizer.is_fast:
        raise InputError(f"masking needs a tokenizer.json, which {classifier.name} lacks.")
    forms = [re.escape(word) if word[0].isupper() else f"(?i:{re.escape(word)})" for word in sorted(words, key=len)]
    mask = normalizers.Replace(Regex(rf"\b(?:{'|'.join(reversed(forms))})\b"), PLACEHOLDER)
    backend = tokenizer.backend_tokenizer
    backend.normalizer = normalizers.Sequence([mask, backend.normalizer] if backend.normalizer else [mask])
    # A model's own tokenizer class would rebuild its normaliser on loading, and drop the rule.
    kept = {name: getattr(tokenizer, name) for name in ("model_input_names", "model_max_length", "padding_side")}
    classifier.tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **tokenizer.special_tokens_map, **kept)
    with tempfile.TemporaryDirectory() as folder:
        classifier.model.config.save_pretrained(folder)
        classifier.tokenizer.save_pretrained(folder)
        if AutoTokenizer.from_pretrained(folder).tokenize(words[0]) != tokenizer.tokenize(PLACEHOLDER):
            raise InputError(f"the tokenizer of {classifier.name} would not keep the mask once stored.")
