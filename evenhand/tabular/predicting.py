"""`predict`: a stored model's scores and decisions for new rows."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE
from evenhand.core.ownership import DECISIONS, Output, protect_inputs
from evenhand.core.parallel import spread
from evenhand.core.progress import show_notes
from evenhand.core.streams import is_stream
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.features import columns_by_feature
from evenhand.data.io.chunks import Chunk, find_chunks, read_chunk
from evenhand.data.io.export import claim_table, write_parts, write_table
from evenhand.data.io.witnesses import witnesses
from evenhand.data.table import ReadOptions, Table
from evenhand.messages import predicting as said
from evenhand.messages.notice import Notice
from evenhand.tabular.manifest import ORIGINAL, Manifest, RepairAbout, scored_columns, without_decisions
from evenhand.tabular.reasons import as_text, main_reasons, shares_of_classifier
from evenhand.tabular.repair.imitation import shares_of_repair
from evenhand.tabular.repair.slices import unknown_slices_note
from evenhand.tabular.serving import chances_from, load_with_manifest

MOST_NOTES = 20


@dataclass(frozen=True)
class Scorer:
    model: Any
    manifest: Manifest
    options: ReadOptions
    reasons: int
    is_only_chunk: bool


@dataclass
class Written:
    manifest: Manifest
    rows: int = 0
    selected: int = 0
    undecided: int = 0

    @property
    def decisions(self) -> str:
        return self._meaning + (f", and {self.undecided:,} with no usable feature have none" if self.undecided else "")

    @property
    def _meaning(self) -> str:
        if self.manifest.task == "regression":
            return "y_score and y_pred both hold the predicted number"
        if self.manifest.classes:
            return "y_pred is the likeliest class"
        return f"y_pred is 1 for the {self.selected:,} with {self.manifest.rule.words}"


def _score(scorer: Scorer, chunk: Chunk) -> tuple[pd.DataFrame, Table]:
    """The scored rows, and the chunk's witnesses, which carry its notes."""
    table, manifest = read_chunk(chunk, scorer.options), scorer.manifest
    features = manifest.features(table)
    encoded = scorer.model["encode"].transform(features)
    added = without_decisions(_added_columns(scorer, table, features, encoded), manifest.undecidable(table, features))
    renamed = {} if manifest.repair is None else _originals(table, manifest.repair, added)
    if clashes := [found for name in added if (found := table.find(name)) and found not in renamed]:
        raise InputError(f"{table.name} already has {listing(clashes)}. Rename or remove that column.")
    scored = table.cells.rename(columns=renamed).assign(**added)
    return scored, witnesses(table, [] if scorer.is_only_chunk else list(features))


def _added_columns(scorer: Scorer, table: Table, features: pd.DataFrame, encoded: np.ndarray) -> dict[str, np.ndarray]:
    manifest = scorer.manifest
    if manifest.task == "regression":
        # Every model's output has the same two columns.
        return dict.fromkeys(["y_score", "y_pred"], np.ravel(scorer.model["regress"].predict(encoded)))
    if manifest.repair is not None:
        _check_rows_to_repair(scorer.model, table, features, encoded)
    chances = chances_from(scorer.model["classify"], encoded)
    decision = manifest.decide(chances, encoded)
    reasons = _reasons(scorer, table, encoded, decision) if scorer.reasons else {}
    return scored_columns(chances, decision, manifest.classes) | reasons


def _check_rows_to_repair(model: Any, table: Table, features: pd.DataFrame, encoded: np.ndarray) -> None:
    for name in model["encode"].scores:
        refuse_absent(table, name, features[name].isna().to_numpy(), "A repair needs every row's score.")
    if model["encode"].attributes and (note := unknown_slices_note(model["classify"].parts(encoded)[2])):
        table.note(note)


def _originals(table: Table, repair: RepairAbout, added: Iterable[str]) -> dict[str, str]:
    """New names for the model's own scores and decisions, where the repaired ones take theirs."""
    own = {table.find(name) for name in (*repair.scores, "y_pred")}
    renamed = {found: f"{ORIGINAL}{name}" for name in added if (found := table.find(name)) and found in own}
    if taken := [found for name in renamed.values() if (found := table.find(name))]:
        raise InputError(f"{table.name} has {listing(taken)}, so its scores seem to be repaired already.")
    return renamed


def _reasons(scorer: Scorer, table: Table, encoded: np.ndarray, decision: np.ndarray) -> dict[str, np.ndarray]:
    encoder, classifier, manifest = scorer.model["encode"], scorer.model["classify"], scorer.manifest
    means = np.array(manifest.encoded_means or np.zeros(encoded.shape[1]))
    # A model from an earlier release has no typical rows, only the average one.
    typical = np.array(manifest.typical_rows) if manifest.typical_rows else means[None]
    cells = {name: table.cells[table.column(name)] for name in manifest.inputs}
    if manifest.repair is None:
        shares = shares_of_classifier(classifier, encoded, decision, means, typical, columns_by_feature(encoder))
    else:
        shares = shares_of_repair(classifier, encoded, decision, typical, encoder.blocks())
        for names, joint in ((encoder.scores, ", "), (encoder.attributes, " × ")):
            if len(names) > 1:
                cells[joint.join(names)] = pd.DataFrame({name: as_text(cells[name]) for name in names}).agg(
                    joint.join, axis=1
                )
    return main_reasons(shares, pd.DataFrame(cells), scorer.reasons)


def _notes_on_a_repair(model: Any, repair: RepairAbout, reasons: int) -> Iterator[Notice]:
    if repair.warning:
        yield said.repair_is_no_success(repair.warning)
    if reasons:
        kind = said.reasons_from_imitation if model["classify"].imitations else said.score_as_a_reason
        yield kind(repair.fidelity)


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
    inputs = [source, folder / MANIFEST_FILE, folder / MODEL_FILE]
    is_in_parts = source.is_dir() and not out.suffix and not is_stream(out)
    if is_in_parts:
        protect_inputs([out], inputs)
    else:
        claim_table(Output(out, DECISIONS), inputs)
    model, manifest = load_with_manifest(folder, trust)
    options, notes = manifest.options_for(source, options)
    if manifest.task == "regression" and (threshold is not None or reasons):
        raise InputError("this model predicts a number, and --threshold and --reasons are for decisions.")
    if threshold is not None:
        if manifest.classes:
            raise InputError("with several classes the likeliest is the decision, so there is no threshold to set.")
        if manifest.repair is not None:
            notes.append(said.threshold_not_audited(manifest.rule.words))
        manifest = manifest.model_copy(update={"threshold": threshold, "tie_share": None})
    if manifest.repair is not None:
        notes += _notes_on_a_repair(model, manifest.repair, reasons)
    written = Written(manifest)
    chunks = find_chunks([source], options)
    scorer = Scorer(model, manifest, options, reasons, len(chunks) == 1)
    seen: list[Table] = []

    def run() -> str:
        """The reasons are no part of it: they can be had again from the same model and rows."""
        rows = [(chunk.constants, witness.hashes) for chunk, witness in zip(chunks, seen, strict=True)]
        stored = storage.file_digest(folder / MANIFEST_FILE)
        return storage.sha256(json.dumps([stored, threshold, options.model_dump_json(), rows]).encode())

    def frames() -> Iterator[pd.DataFrame]:
        for frame, witness in spread(_score, scorer, chunks):
            seen.append(witness)
            written.rows = written.rows + len(frame)
            written.selected = written.selected + int((frame["y_pred"] == 1).sum())
            written.undecided = written.undecided + int(frame["y_pred"].isna().sum())
            notes.extend(note for note in witness.notes if note not in notes and len(notes) < MOST_NOTES)
            yield frame
        if len(seen) > 1:
            manifest.refuse_different_readings(seen)

    if is_in_parts:
        write_parts(out, frames(), inputs, run)
    else:
        write_table(Output(out, DECISIONS), frames(), run)
    show_notes(notes)
    return written
