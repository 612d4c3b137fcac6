"""The training loop, which resumes after an interruption."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evenhand.core import storage
from evenhand.core.console import progress, show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices

SECONDS_BETWEEN_CHECKPOINTS = 30.0
WARM_UP = 0.1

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


def optimise(
    model: nn.Module,
    step: Step,
    epochs: Sequence[Sequence[np.ndarray]],
    learning_rate: float,
    seed: int,
    *,
    dropout: bool = False,
    scales_loss: bool = False,
    checkpoint: Checkpoint | None = None,
    after_step: Callable[[], None] | None = None,
    after_epoch: Callable[[], list[float]] = list,
    memory: nn.Module | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Take a step for each batch of rows. Return the figures of each, and what `after_epoch` gave after each epoch.

    `memory` is what `step` keeps from one call to the next, which a checkpoint must hold too.
    """
    memory = memory or nn.Module()
    plan = [(rows, rows is batches[-1]) for batches in epochs for rows in batches]
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), fused=next(model.parameters()).device.type in ("cpu", "cuda"))
    scaler = torch.amp.GradScaler(enabled=scales_loss)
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
            optimizer.param_groups[0]["lr"] = learning_rate * min(rising, falling, 1)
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
