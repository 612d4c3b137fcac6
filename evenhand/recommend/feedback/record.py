"""Loading what the feedback stage recorded beside its policy."""

from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.fairness.results import no_figure
from evenhand.recommend.results import FeedbackRecord

FEEDBACK_FORMAT = 2


def read_record(path: Path) -> FeedbackRecord:
    """In format 1, a lean was a bare slope, which could exceed any difference in probability."""
    record: Any = storage.read_versioned(path, FEEDBACK_FORMAT, storage.Versioned)
    for attribute in record.get("audit", []) if record["format"] == 1 else []:
        attribute["p_holm"] = attribute["p_value"]
        for found in (attribute, *attribute["raters"]):
            found["difference"] = no_figure("an earlier release gave no difference in probability")
    return storage.of_kind(record, FeedbackRecord, path)
