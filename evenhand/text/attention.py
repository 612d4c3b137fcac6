"""Which tokens the classification token attends to, in the last layer and on average over its heads."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from evenhand.core.errors import InputError
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.text.classifier import Classifier
from evenhand.text.results import ModelAttention

TOP = 5
Weights = list[tuple[str, float]]


def attention_weights(classifier: Classifier, texts: Sequence[str]) -> list[Weights]:
    """Each text's tokens and their attention. Special tokens and punctuation, where attention idles, are left out."""
    model = classifier.model
    tokenizer = classifier.tokenizer
    encodings = classifier.encode(texts)
    # The fused attention kernels never form the weights.
    model.set_attn_implementation("eager")
    special = set(tokenizer.all_special_ids)
    found = [Weights() for _ in texts]
    for batch in classifier.batcher.batches(encodings):
        texts_alike = [encodings[one] for one in batch]
        with torch.inference_mode():
            layers = getattr(classifier.batcher.run(texts_alike, output_attentions=True), "attentions", None)
        if not layers or layers[-1] is None or layers[-1].shape[-1] != len(texts_alike[0]["input_ids"]):
            raise InputError(f"{classifier.name} gives no attention weights between its tokens.")
        for position, square in zip(batch, layers[-1].mean(1), strict=True):
            ids = encodings[position]["input_ids"]
            # A model without a classification token, such as GPT-2, decides at its last token.
            reader = ids.index(tokenizer.cls_token_id) if tokenizer.cls_token_id in ids else -1
            pairs = zip(ids, square[reader].tolist(), strict=True)
            tokens = [(tokenizer.decode([one]).strip(), weight) for one, weight in pairs if one not in special]
            found[position] = [(token, weight) for token, weight in tokens if any(map(str.isalnum, token))]
    return found


def top_tokens(texts: Sequence[Weights]) -> Weights:
    """The five tokens with the most attention, as a mean over the texts."""
    total: Counter[str] = Counter()
    for weights in texts:
        for token, weight in weights:
            total[token] += weight / len(texts)  # type: ignore[assignment]
    return [(token, round(weight, 5)) for token, weight in total.most_common(TOP)]


def shared_tokens(texts: Sequence[Weights], units: np.ndarray) -> list[Weights]:
    """Without the tokens that only a few people's texts have, such as a name or a number."""
    used = {(unit, token) for unit, weights in zip(units, texts, strict=True) for token, _ in weights}
    people = Counter(token for _, token in used)
    return [[pair for pair in weights if people[pair[0]] >= FEWEST_PEOPLE] for weights in texts]


def summarise_attention(
    texts: Sequence[Weights], shown: Sequence[Weights], swapped_words: Sequence[str]
) -> ModelAttention:
    """`shown` are the same texts with the tokens that may be named."""
    words = {word.lower() for word in swapped_words}
    on_words = [sum(weight for token, weight in one if token.lower() in words) for one in texts]
    top: list[list[str | float]] = [[token, weight] for token, weight in top_tokens(shown)]
    return ModelAttention(top=top, on_swapped_words=float(np.mean(on_words)))
