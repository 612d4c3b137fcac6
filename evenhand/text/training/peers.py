"""Two peers of policy gradient that are no loss: last-layer retraining, and masking."""

import re
import tempfile
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from tokenizers import Regex, normalizers
from torch import Tensor, nn
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from evenhand.core.errors import InputError
from evenhand.pretrained.batching import ROUNDING
from evenhand.text.classifier import Classifier
from evenhand.text.columns import labels_in
from evenhand.text.training.group_rewards import cells_of

# The inverse of the ridge penalty, on standardised features.
FREEDOM = 0.01

PLACEHOLDER = "someone"


@torch.no_grad()
def retrain_last_layer(classifier: Classifier, rows: pd.DataFrame) -> None:
    """Refit only the head, with every cell counting alike (Kirichenko et al. 2023)."""
    layer = _last_layer(classifier)
    features = _features(classifier, layer, rows["text"].tolist())
    label = labels_in(rows)
    assert label is not None
    centre = features.mean(axis=0) * (layer.bias is not None)
    spread = features.std(axis=0).clip(min=1e-6)
    cells, _ = cells_of(rows["group"].to_numpy(), label)
    for question, (own, cell) in enumerate(zip(label.T, cells.T, strict=True)):
        answers = np.unique(own)
        if len(answers) < (2 if classifier.head.is_multi_label else len(classifier.classes)):
            if classifier.head.is_multi_label:
                continue
            raise InputError("last_layer needs training rows of every class. Raise debias.rows.")
        weight = 1 / np.bincount(cell)[cell]
        model = LogisticRegression(C=FREEDOM, fit_intercept=layer.bias is not None, max_iter=1_000)
        model.fit((features - centre) / spread, own, sample_weight=weight / weight.mean())
        slopes = model.coef_ / spread
        _write(classifier, layer, question, slopes, model.intercept_ - slopes @ centre)


def _write(classifier: Classifier, layer: nn.Linear, question: int, slopes: np.ndarray, bias: np.ndarray) -> None:
    outputs = slice(None) if classifier.head.kind == "classes" else slice(question, question + 1)
    if classifier.head.kind == "classes" and len(slopes) == 1:
        slopes, bias = np.vstack([-slopes, slopes]) / 2, np.hstack([-bias, bias]) / 2
    layer.weight[outputs] = torch.from_numpy(slopes.astype(np.float32))
    if layer.bias is not None:
        layer.bias[outputs] = torch.from_numpy(bias.astype(np.float32))


def _last_layer(classifier: Classifier) -> nn.Linear:
    model = classifier.model
    layers = [
        one for one in model.modules() if isinstance(one, nn.Linear) and one.out_features == model.config.num_labels
    ]
    if not layers:
        raise _no_linear_head(classifier)
    return layers[-1]


def _features(classifier: Classifier, layer: nn.Linear, texts: list[str]) -> np.ndarray:
    """What the layer gets for each text. A decoder's head sees every token, of which one gives the logits."""
    encodings = classifier.encode(texts)
    features = np.zeros((len(texts), layer.in_features))
    seen: list[tuple[Tensor, Tensor]] = []
    with layer.register_forward_hook(lambda _, inputs, output: seen.append((inputs[0], output))):
        for batch in classifier.batcher.batches(encodings):
            logits = classifier.batcher.run([encodings[one] for one in batch]).logits
            if not seen:
                raise _no_linear_head(classifier)
            inputs, outputs = (part.reshape(len(batch), -1, part.shape[-1]) for part in seen.pop())
            distance, token = (outputs - logits[:, None]).abs().amax(-1).min(-1)
            if distance.max() > ROUNDING * logits.abs().max():
                raise _no_linear_head(classifier)
            features[batch] = inputs[torch.arange(len(batch)), token].cpu().numpy()
    return features


def _no_linear_head(classifier: Classifier) -> InputError:
    return InputError(
        f"last_layer needs a model whose logits come from a linear layer, which {classifier.name} is not."
    )


def mask_words(classifier: Classifier, words: Sequence[str]) -> None:
    """Make the tokenizer turn every swappable word into one placeholder.

    The rule goes into tokenizer.json, so a stored model masks for whoever loads it.
    """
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
