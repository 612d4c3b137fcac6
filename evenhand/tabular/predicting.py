"""`predict`: a stored model's scores and decisions for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import MANIFEST_FILE, load_model, read_manifest
from evenhand.core.parallel import spread
from evenhand.core.progress import show_notes
from evenhand.data.export import write_frames
from evenhand.data.inputs import read_inputs
from evenhand.data.pieces import Piece, find_pieces, read_piece
from evenhand.data.table import ReadOptions
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.tabular.learners import positive_chance
from evenhand.tabular.reasons import contributions, main_reasons

MOST_NOTES = 20


@dataclass(frozen=True)
class Scorer:
    model: Any
    manifest: dict[str, Any]
    options: ReadOptions
    threshold: float
    reasons: int


@dataclass
class Written:
    threshold: float
    rows: int = 0
    selected: int = 0

    @property
    def rule(self) -> str:
        return f"whose y_score is at least {self.threshold:.6g}"


def _score(scorer: Scorer, piece: Piece) -> tuple[pd.DataFrame, list[str]]:
    table = read_piece(piece, scorer.options)
    features = read_inputs(table, scorer.manifest["inputs"])
    score = positive_chance(scorer.model, features)
    added = {"y_score": score, "y_pred": (score >= scorer.threshold).astype(int)}
    if scorer.reasons:
        shares = contributions(scorer.model, features, scorer.manifest.get("encoded_means"))
        cells = pd.DataFrame({name: table.cells[table.column(name)] for name in features})
        added |= main_reasons(shares, cells, score >= scorer.threshold, scorer.reasons)
    if clashes := [found for name in added if (found := table.find(name))]:
        raise InputError(f"{table.name} already has {listing(clashes)}. Rename or remove that column.")
    return table.cells.assign(**added), table.notes


def predict(
    folder: Path,
    source: Path,
    out: Path,
    options: ReadOptions,
    threshold: float | None,
    reasons: int,
    trust: Sequence[str],
) -> Written:
    """Write every row again, with all its columns, its score and its decision."""
    for marker, advice in {"policy.json": "`evenhand recommend`", "config.json": "`transformers.pipeline`"}.items():
        if (folder / marker).exists() and not (folder / MANIFEST_FILE).exists():
            raise InputError(f"{folder} holds no tabular model. Use it with {advice}.")
    manifest = read_manifest(folder)
    written = Written(manifest.get("threshold", DEFAULT_THRESHOLD) if threshold is None else threshold)
    scorer, notes = Scorer(load_model(folder, trust=trust), manifest, options, written.threshold, reasons), list[str]()

    def frames() -> Iterator[pd.DataFrame]:
        for frame, more in spread(_score, scorer, find_pieces([source], options)):
            written.rows, written.selected = written.rows + len(frame), written.selected + int(frame["y_pred"].sum())
            notes.extend(note for note in more if note not in notes and len(notes) < MOST_NOTES)
            yield frame

    write_frames(out, frames(), as_folder=source.is_dir() and not out.suffix)
    show_notes(notes)
    return written
