"""What the text benchmarks share: a baseline for each seed, and each method's scores from it.

With $EVENHAND_CACHE set to a folder, both are kept there, so that a stopped run goes on where it was.
"""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evenhand.core import storage
from evenhand.text.classifier import Classifier
from evenhand.text.dataset import TextData
from evenhand.text.scores import Scores
from evenhand.text.settings import DebiasSettings, ModelSettings, Schedule
from evenhand.text.workflow import fit_baseline, fit_debiased, load_trained

ON_GPU = torch.cuda.is_available()
WORKERS = 1 if ON_GPU else -1
SEEDS = range(3)
_scratch = tempfile.TemporaryDirectory()
CACHE = Path(os.environ.get("EVENHAND_CACHE", _scratch.name))


def baseline(dataset: TextData, seed: int, cache: Path) -> Path:
    folder = cache / f"baseline {seed}"
    if not folder.exists():
        classifier, _ = fit_baseline(dataset, ModelSettings(), Schedule(), seed, cache / f"checkpoint {seed}")
        with storage.output_folder(folder) as scratch:
            classifier.save(scratch)
    return folder


def scores_after(
    options: Mapping[str, Any] | None,
    dataset: TextData,
    seed: int,
    start: Path,
    folder: Path,
    judge: Callable[[Classifier], Scores],
) -> Scores:
    """What `judge` finds once the model at `start` is debiased with these options, if any."""
    if not folder.exists():
        classifier = load_trained(ModelSettings(), start)
        if options is not None:
            fit_debiased(classifier, dataset, DebiasSettings(**options), seed)
        with storage.output_folder(folder) as scratch:
            judge(classifier).save(scratch)
    return Scores.load(folder)


def over_seeds(values: Any, digits: int = 3, sign: str = "") -> str:
    """The mean, and the lowest and highest."""
    mean, low, high = (f"{one(values):{sign}.{digits}f}" for one in (np.mean, np.min, np.max))
    return f"{mean} ({low} to {high})"
