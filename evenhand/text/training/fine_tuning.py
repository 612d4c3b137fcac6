"""Fine-tuning a classifier, and the training loop that debiasing shares. It resumes after an interruption."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from evenhand.core import storage
from evenhand.core.console import progress, show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices
from evenhand.text.batching import lengths
from evenhand.text.classifier import Classifier
from evenhand.text.columns import UNKNOWN, labels_in
from evenhand.text.settings import Schedule
from evenhand.text.training.frozen import forward_of

SECONDS_BETWEEN_CHECKPOINTS = 30.0
WARM_UP = 0.1
# Rows are sorted by length within pools of this many batches: little padding, yet new company every epoch.
POOL = 32

# Given rows, their mean loss and some figures to record.
Step = Callable[[np.ndarray], tuple[Tensor, list[float]]]


@dataclass(frozen=True)
class Checkpoint:
    """`key` identifies the inputs; a file with another key is ignored."""

    path: Path
    key: str

    def read(self) -> dict[str, Any] | None:
        try:
            state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
            return state if state["key"] == self.key else None
        except Exception:
            return None

    def write(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state | {"key": self.key}, buffer)
        storage.write_bytes(self.path, buffer.getvalue())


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
    classifier: Classifier,
    step: Step,
    lengths: np.ndarray,
    schedule: Schedule,
    seed: int,
    *,
    dropout: bool,
    checkpoint: Checkpoint | None = None,
    after_step: Callable[[], None] | None = None,
    after_epoch: Callable[[], list[float]] = list,
    memory: nn.Module | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Train. Return the figures of each step, and what `after_epoch` gave at the end of each epoch.

    `memory` is what `step` keeps from one call to the next, which a checkpoint must hold too.
    """
    memory = memory or nn.Module()
    model = classifier.model
    rng = np.random.default_rng(seed)
    epochs = [batches_by_length(lengths, schedule.batch_size, rng) for _ in range(schedule.num_epochs)]
    plan = [(rows, rows is batches[-1]) for batches in epochs for rows in batches]
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), fused=classifier.device.type in ("cpu", "cuda"))
    scaler = torch.amp.GradScaler(enabled=classifier.needs_loss_scaling)
    steps: list[list[float]] = []
    by_epoch: list[list[float]] = []
    if state := checkpoint and checkpoint.read():
        steps, by_epoch = state["steps"], state["probes"]
        model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        scaler.load_state_dict(state["scaler"])
        memory.load_state_dict(state["memory"])
        show_notes([notices.resuming(len(steps), len(plan))])
    done, saved_at = len(steps), time.monotonic()
    with progress("training, steps", len(plan) - done) as advance:
        for index, (rows, ends_epoch) in enumerate(plan[done:], start=done):
            model.train(dropout)
            # Seeded by step, so that a resumed run draws what an unbroken one would.
            torch.manual_seed(seed * 1_000_003 + index)
            rising = (index + 1) / max(WARM_UP * len(plan), 1)
            falling = (1 - index / len(plan)) / (1 - WARM_UP)
            optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(rising, falling, 1)
            loss, figures = step(rows)
            if not loss.isfinite():
                raise InputError("training diverged: the loss is not a number. Lower learning_rate.")
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            if after_step:
                after_step()
            steps.append(figures)
            if ends_epoch:
                by_epoch.append(after_epoch())
            if checkpoint and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                parts = {
                    "optimizer": optimizer.state_dict(),
                    "scaler": scaler.state_dict(),
                    "memory": memory.state_dict(),
                }
                checkpoint.write({"steps": steps, "probes": by_epoch, "weights": trained, **parts})
                saved_at = time.monotonic()
            advance()
    model.eval()
    return np.array(steps), np.array(by_epoch)


def batches_by_length(lengths: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    shuffled = rng.permutation(len(lengths))
    batches = []
    for start in range(0, len(shuffled), POOL * size):
        pool = shuffled[start : start + POOL * size]
        batches += np.split(pool[np.argsort(lengths[pool], kind="stable")], range(size, len(pool), size))
    return [batches[index] for index in rng.permutation(len(batches))]
