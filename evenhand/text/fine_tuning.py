"""Fine-tuning an ordinary classifier."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand.text.batching import lengths
from evenhand.text.classifier import Classifier
from evenhand.text.columns import UNKNOWN, labels_in
from evenhand.text.frozen import forward_of
from evenhand.text.loop import Checkpoint, fit
from evenhand.text.settings import Schedule


def fine_tune(
    classifier: Classifier,
    rows: pd.DataFrame,
    schedule: Schedule,
    seed: int,
    checkpoint: Checkpoint | None = None,
    watched: Sequence[int] = (),
) -> np.ndarray:
    """Train by cross-entropy. Return the probability of each `watched` row's label at the end of each epoch."""
    encodings = classifier.encode(rows["text"])
    labels = labels_in(rows)
    assert labels is not None
    label = torch.tensor(labels, device=classifier.device)
    forward = forward_of(classifier, encodings, schedule.freeze_layers)
    sample = rows.iloc[list(watched)]

    def step(batch: np.ndarray) -> tuple[Tensor, list[float]]:
        logits = classifier.by_question(forward(batch.tolist()))
        return cross_entropy(logits.flatten(0, 1), label[batch].flatten(), ignore_index=UNKNOWN), []

    def probe() -> list[float]:
        chances = classifier.head.by_question(classifier.chances(sample["text"]))
        own = labels[list(watched)]
        return np.take_along_axis(chances, own[..., None], axis=-1)[..., 0].mean(axis=1, where=own != UNKNOWN).tolist()

    watch = probe if len(sample) else list
    _, probes = fit(
        classifier, step, lengths(encodings), schedule, seed, dropout=True, checkpoint=checkpoint, probe=watch
    )
    return probes
