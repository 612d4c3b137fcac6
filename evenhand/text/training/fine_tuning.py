"""Fine-tuning a classifier, and the batches that debiasing shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand.pretrained.batching import lengths
from evenhand.pretrained.training import Checkpoint, Step, optimise
from evenhand.text.classifier import Classifier
from evenhand.text.columns import UNKNOWN, labels_in
from evenhand.text.settings import Schedule
from evenhand.text.training.frozen import forward_of

# Rows are sorted by length within pools of this many batches: little padding, yet new company every epoch.
POOL = 32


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

    def label_chances() -> list[float]:
        chances = classifier.head.by_question(classifier.chances(sample["text"]))
        own = labels[list(watched)]
        return np.take_along_axis(chances, own[..., None], axis=-1)[..., 0].mean(axis=1, where=own != UNKNOWN).tolist()

    watch = label_chances if len(sample) else list
    _, by_epoch = fit(
        classifier, step, lengths(encodings), schedule, seed, dropout=True, checkpoint=checkpoint, after_epoch=watch
    )
    return by_epoch


def fit(
    classifier: Classifier, step: Step, lengths: np.ndarray, schedule: Schedule, seed: int, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """`optimise`, with its `options`, on batches of rows of like length."""
    rng = np.random.default_rng(seed)
    epochs = [batches_by_length(lengths, schedule.batch_size, rng) for _ in range(schedule.num_epochs)]
    scales_loss = classifier.needs_loss_scaling
    return optimise(classifier.model, step, epochs, schedule.learning_rate, seed, scales_loss=scales_loss, **options)


def batches_by_length(lengths: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    shuffled = rng.permutation(len(lengths))
    batches = []
    for start in range(0, len(shuffled), POOL * size):
        pool = shuffled[start : start + POOL * size]
        batches += np.split(pool[np.argsort(lengths[pool], kind="stable")], range(size, len(pool), size))
    return [batches[index] for index in rng.permutation(len(batches))]
