"""Which existing files `train`, `rl-train`, `repair` and `predict` may replace."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE
from evenhand.core.streams import is_stream
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.io.exported import REASON, claim_parts, claim_table, has_our_mark, table_from, table_where
from evenhand.data.io.reader import read_table
from evenhand.data.table import column_key
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.manifest import ORIGINAL, Manifest, load_manifest
from evenhand.tabular.outputs import REPORT_FILE, SCORES_FILE, SEARCH_FILE, WEIGHTS_FILE
from evenhand.tabular.serving import load_with_manifest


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
REPAIR_FOLDER = ownership.FolderKind(
    "repair",
    REPORT_FILE,
    {
        REPORT_FILE: ownership.json_with("verdict", "repair"),
        MANIFEST_FILE: ownership.json_with("versions", "repair"),
        MODEL_FILE: _is_described_model,
        PREDICTIONS_FILE: table_where(lambda columns: any(name.startswith(f"{ORIGINAL}y_score") for name in columns)),
    },
)


def claim_scored_rows(model: Path, source: Path, out: Path, trust: Sequence[str]) -> None:
    """Users' own predictions have y_score and y_pred too. Ours have them last, and after this model's features."""

    @table_where
    def has_our_columns(columns: list[str]) -> bool:
        names = [column_key(name) for name in columns if not REASON.fullmatch(name)]
        manifest = load_manifest(model)
        scores = [f"y_score_{name}" for name in manifest.classes] or ["y_score"]
        added = [column_key(name) for name in (*scores, "y_pred")]
        # A repair's input looks like that too, but for the scores that it has renamed.
        kept = {column_key(f"{ORIGINAL}{name}" if column_key(name) in added else name) for name in manifest.inputs}
        return names[-len(added) :] == added and kept <= set(names)

    loaded = cache(lambda: load_with_manifest(model, trust))

    def is_our_part(path: Path) -> bool:
        # The first release's parts have no mark.
        return has_our_columns(path) and (has_our_mark(path) or _has_scores_of(*loaded(), path))

    inputs = [source, model / MANIFEST_FILE, model / MODEL_FILE]
    if source.is_dir() and not out.suffix and not is_stream(out):
        claim_parts(out, is_our_part, inputs)
    else:
        claim_table(out, has_our_columns, inputs)


def _has_scores_of(pipeline: Pipeline, manifest: Manifest, path: Path) -> bool:
    if manifest.task == "regression":
        return False
    try:
        table = read_table(path, manifest.reading)
        scores = positive_chance(pipeline, manifest.features(table))
        return np.allclose(scores, read_numbers(table, "y_score"), rtol=1e-9, atol=0)
    except InputError:
        return False
