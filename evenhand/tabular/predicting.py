"""`predict`: a stored model's scores and decisions for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.parallel import spread
from evenhand.core.progress import show_notes
from evenhand.data.io.chunks import Chunk, find_chunks, read_chunk
from evenhand.data.io.export import write_frames
from evenhand.data.io.exported import refuse_losing_columns
from evenhand.data.io.witnesses import witnesses
from evenhand.data.table import ReadOptions, Table
from evenhand.fairness.decisions import DecisionRule
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.reasons import contributions, main_reasons
from evenhand.tabular.serving import load_with_manifest

MOST_NOTES = 20


@dataclass(frozen=True)
class Scorer:
    model: Any
    manifest: Manifest
    options: ReadOptions
    rule: DecisionRule
    reasons: int
    is_only_chunk: bool


@dataclass
class Written:
    decided_by: DecisionRule
    rows: int = 0
    selected: int = 0

    @property
    def rule(self) -> str:
        return f"with {self.decided_by.words}"


def _score(scorer: Scorer, chunk: Chunk) -> tuple[pd.DataFrame, Table]:
    """The scored rows, and the chunk's witnesses, which carry its notes."""
    table = read_chunk(chunk, scorer.options)
    features = scorer.manifest.features(table)
    encoded = scorer.model["encode"].transform(features)
    score = positive_chance(scorer.model["classify"], encoded)
    selected = scorer.rule.decide(score, encoded)
    added = {"y_score": score, "y_pred": selected.astype(int)}
    if scorer.reasons:
        shares = contributions(scorer.model, features, scorer.manifest.encoded_means)
        cells = pd.DataFrame({name: table.cells[table.column(name)] for name in features})
        added |= main_reasons(shares, cells, selected, scorer.reasons)
    if clashes := [found for name in added if (found := table.find(name))]:
        raise InputError(f"{table.name} already has {listing(clashes)}. Rename or remove that column.")
    return table.cells.assign(**added), witnesses(table, [] if scorer.is_only_chunk else list(features))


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
    model, manifest = load_with_manifest(folder, trust)
    options, notes = manifest.options_for(source, options)
    written = Written(manifest.rule if threshold is None else DecisionRule(threshold))
    chunks = find_chunks([source], options)
    scorer = Scorer(model, manifest, options, written.decided_by, reasons, len(chunks) == 1)

    def frames() -> Iterator[pd.DataFrame]:
        seen: list[Table] = []
        for frame, witness in spread(_score, scorer, chunks):
            if not seen:
                refuse_losing_columns(out, frame)
            seen.append(witness)
            written.rows = written.rows + len(frame)
            written.selected = written.selected + int(frame["y_pred"].sum())
            notes.extend(note for note in witness.notes if note not in notes and len(notes) < MOST_NOTES)
            yield frame
        if len(seen) > 1:
            manifest.refuse_different_readings(seen)

    write_frames(out, frames(), as_folder=source.is_dir() and not out.suffix)
    show_notes(notes)
    return written
