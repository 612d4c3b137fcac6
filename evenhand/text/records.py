"""What Evenhand adds to a model's folder, beside the files that `save_pretrained` writes."""

from pathlib import Path

import numpy as np

from evenhand.core import storage
from evenhand.text.dataset import TextData
from evenhand.text.results import TextRecord

RECORD_FORMAT = 1
RECORD_FILE = "evenhand.json"


def held_out(dataset: TextData) -> TextData:
    """The rows that a stored model has scores for."""
    return dataset.take(np.flatnonzero(~dataset.mask("train")))


def read_record(folder: Path | str) -> TextRecord | None:
    """None for a model that Evenhand did not train."""
    path = Path(folder) / RECORD_FILE
    return storage.read_versioned(path, RECORD_FORMAT, TextRecord) if path.is_file() else None
