"""Which existing files `train`, `rl-train` and `predict` may replace."""

import re
from dataclasses import replace
from pathlib import Path

from evenhand.core import ownership, storage
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, read_manifest
from evenhand.core.streams import is_stream
from evenhand.data.exported import claim_parts, claim_table, table_from, table_where
from evenhand.data.table import column_key
from evenhand.tabular.outputs import PREDICTIONS_FILE, SCORES_FILE, SEARCH_FILE, WEIGHTS_FILE


def _is_described_model(path: Path) -> bool:
    return storage.file_digest(path) == ownership.json_in(path.with_name(MANIFEST_FILE)).get("sha256")


def _are_test_rows(columns: list[str]) -> bool:
    return columns[:1] == ["row"] and {"y_true", "y_score", "y_pred"} <= set(columns)


REWEIGHTED_FOLDER = ownership.FolderKind(
    "model",
    MANIFEST_FILE,
    {
        MANIFEST_FILE: ownership.is_manifest,
        MODEL_FILE: _is_described_model,
        PREDICTIONS_FILE: table_where(_are_test_rows),
        SCORES_FILE: table_where(lambda columns: columns in (["score"], ["score", "decision"])),
        SEARCH_FILE: ownership.json_with("outcome", "alternatives", "curve"),
        WEIGHTS_FILE: table_from("slice", "label", "rows", "weight"),
    },
)
BASELINE_FOLDER = replace(REWEIGHTED_FOLDER, unwritten=(SEARCH_FILE, WEIGHTS_FILE))


def claim_scored_rows(model: Path, source: Path, out: Path) -> None:
    """Users' own predictions have y_score and y_pred too. Ours have them last, and after this model's features."""

    def are_scored_rows(columns: list[str]) -> bool:
        names = [column_key(name) for name in columns if not re.fullmatch(r"reason_\d+", name)]
        features = {column_key(name) for name in read_manifest(model)["inputs"]}
        return names[-2:] == [column_key("y_score"), column_key("y_pred")] and features <= set(names)

    claim = claim_parts if source.is_dir() and not out.suffix and not is_stream(out) else claim_table
    claim(out, table_where(are_scored_rows), [source, model / MANIFEST_FILE, model / MODEL_FILE])
