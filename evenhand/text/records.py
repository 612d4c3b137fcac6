"""What Evenhand adds to a model's folder, beside the files that `save_pretrained` writes."""

from pathlib import Path
from typing import Any

import numpy as np

from evenhand.core import storage
from evenhand.data.dataset import Dataset

RECORD_FORMAT = 1
RECORD_FILE = "evenhand.json"


def held_out(dataset: Dataset) -> Dataset:
    """The rows that a stored model has scores for."""
    return dataset.take(np.flatnonzero(~dataset.mask("train")))


def read_record(folder: Path | str) -> dict[str, Any]:
    """Empty for a model that Evenhand did not train."""
    path = Path(folder) / RECORD_FILE
    return storage.read_versioned(path, RECORD_FORMAT, {"data": dict[str, str]}) if path.is_file() else {}
