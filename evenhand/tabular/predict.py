"""`predict`: a stored model's scores and decisions for new rows."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import config, storage
from evenhand.core.console import is_stream, show_notes
from evenhand.core.errors import InputError, counted, listing
from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE
from evenhand.core.ownership import DECISIONS, Output, protect_inputs
from evenhand.core.parallel import spread
from evenhand.data.chunked import witnesses
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import Chunk, find_chunks, read_chunk, read_whole
from evenhand.data.io.export import claim_table, write_parts, write_table
from evenhand.data.table import ReadOptions, Table
from evenhand.fairness.inputs.repaired import MARK_COLUMN, marks, marks_of_amounts
from evenhand.messages import models as said
from evenhand.messages.notice import Notice
from evenhand.mitigate.repair.correction import unknown_slices_note
from evenhand.tabular.manifest import ORIGINAL, Manifest, RepairAbout, scored_columns, without_decisions
from evenhand.tabular.ranking.reranker import RANK_COLUMN
from evenhand.tabular.ranking.serving import ServedLists
from evenhand.tabular.reasons import CORRECTION, DECIDED_BY, Codes
from evenhand.tabular.serving import decide, load_with_manifest, reasons_for, repair_in, shift_in

MOST_NOTES = 20
# What a y_pred of 1 and of 0 are called, by which of them is favourable.
_DECISIONS = {1: ("approved", "declined"), 0: ("flagged", "cleared"), None: ("selected", "not selected")}


@dataclass(frozen=True)
class _Predictor:
    model: Any
    manifest: Manifest
    options: ReadOptions
    reasons: int
    codes: Codes | None
    is_only_chunk: bool


@dataclass
class Written:
    """`corrected` counts, by their y_pred, the rows that a correction decided. It is known only with reasons."""

    manifest: Manifest
    rows: int = 0
    lists: int = 0
    selected: int = 0
    undecided: int = 0
    corrected: Counter[object] = field(default_factory=Counter)

    def add(self, frame: pd.DataFrame, *, has_flips: bool) -> None:
        self.rows += len(frame)
        if self.manifest.lists is not None:
            self.lists += int((frame[RANK_COLUMN] == 1).sum())
            if not self.manifest.lists.shortlist:
                return
        self.selected += int((frame["y_pred"] == 1).sum())
        self.undecided += int(frame["y_pred"].isna().sum())
        if has_flips:
            self.corrected.update(frame["y_pred"][frame[DECIDED_BY] == CORRECTION].value_counts().to_dict())

    @property
    def summary(self) -> str:
        manifest, rows = self.manifest, counted(self.rows - self.undecided, "row")
        yes, no = _DECISIONS.get(manifest.favourable, _DECISIONS[None])
        if manifest.lists is not None:
            sentences = [f"Put {counted(self.lists, 'list')} in order."]
            if shortlist := manifest.lists.shortlist:
                sentences.append(f"Selected {shortlist.words} of each: {self.selected:,} of {rows}.")
        elif manifest.task == "regression":
            sentences = [f"Predicted a number for {rows}, as both y_score and y_pred."]
        elif manifest.classes:
            sentences = [f"Gave {rows} the likeliest of {len(manifest.classes)} classes."]
        else:
            ties = "" if manifest.tie_share is None else ", with ties drawn by lot"
            sentences = [f"{yes.capitalize()} {self.selected:,} of {rows} (threshold {manifest.threshold:.6g}{ties})."]
        if self.undecided:
            sentences.append(f"Left {counted(self.undecided, 'row')} with no usable feature blank.")
        if self.corrected and manifest.classes:
            sentences.append(f"The correction changed the class of {self.corrected.total():,}.")
        elif self.corrected:
            sentences.append(
                f"Only because of the correction, {self.corrected[1]:,} were {yes} and {self.corrected[0]:,} {no}."
            )
        return " ".join(sentences)


def _score(scorer: _Predictor, chunk: Chunk) -> tuple[pd.DataFrame, Table]:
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


def _added_columns(
    scorer: _Predictor, table: Table, features: pd.DataFrame, encoded: np.ndarray
) -> dict[str, np.ndarray]:
    manifest = scorer.manifest
    if manifest.repair is not None:
        _check_rows_to_repair(scorer.model, table, features, encoded)
    if manifest.task == "regression":
        return _amounts(scorer.model["regress"], encoded)
    decided = decide(scorer.model, manifest, encoded)
    added = scored_columns(decided.chances, decided.decision, manifest.classes)
    if scorer.reasons:
        reasons = reasons_for(scorer.model, manifest, table, encoded, decided, scorer.reasons, scorer.codes)
        added |= (
            reasons if manifest.repair is None else _with_own_reasons(reasons, table, scorer.model, manifest.repair)
        )
    if repair := repair_in(scorer.model["classify"]):
        added[MARK_COLUMN] = marks(repair.uses_attribute, decided.chances, added["y_pred"])
    return added


def _amounts(regressor: Any, encoded: np.ndarray) -> dict[str, np.ndarray]:
    """Every model's output has the same two columns."""
    amounts, shift = np.ravel(regressor.predict(encoded)), shift_in(regressor)
    marked = {MARK_COLUMN: marks_of_amounts(shift.uses_attribute, amounts)} if shift else {}
    return {"y_score": amounts, "y_pred": amounts, **marked}


def _with_own_reasons(
    reasons: dict[str, np.ndarray], table: Table, model: Any, repair: RepairAbout
) -> dict[str, np.ndarray]:
    """Those that come with the rows are the model's very own, and stand wherever its decision does."""
    if not table.find("reason_1"):
        table.note(
            (said.reasons_from_imitation if model["classify"].imitations else said.reasons_not_known)(repair.fidelity)
        )
        return reasons

    def own(name: str) -> np.ndarray:
        found = table.find(name)
        return table.cells[found].astype(TEXT).fillna("").to_numpy(dtype=object) if found else np.array("", object)

    table.notes = [note for note in table.notes if note.kind != said.main_reason_not_known.name]
    stands = (own("reason_1") != "") & (reasons.get(DECIDED_BY, "") != CORRECTION)
    return {name: one if name == DECIDED_BY else np.where(stands, own(name), one) for name, one in reasons.items()}


def _check_rows_to_repair(model: Any, table: Table, features: pd.DataFrame, encoded: np.ndarray) -> None:
    for name in model["encode"].scores:
        refuse_absent(table, name, features[name].isna().to_numpy(), "A repair needs every row's score.")
    if (slices := len(model["encode"].slices)) and (note := unknown_slices_note(encoded[:, -slices:])):
        table.note(note)


def _originals(table: Table, repair: RepairAbout, added: Collection[str]) -> dict[str, str]:
    """New names for the model's own scores, decisions and reasons, where the repaired ones take theirs."""
    own = {table.find(name) for name in (*repair.scores, "y_pred")}
    renamed = {found: f"{ORIGINAL}{name}" for name in added if (found := table.find(name)) and found in own}
    if "reason_1" in added:
        reasons = takewhile(table.find, (f"reason_{place}" for place in count(1)))
        renamed |= {table.column(name): f"{ORIGINAL}{name}" for name in reasons}
    if taken := [found for name in renamed.values() if (found := table.find(name))]:
        raise InputError(f"{table.name} has {listing(taken)}, so its scores seem to be repaired already.")
    return renamed


def predict(
    folder: Path,
    source: Path,
    out: Path,
    options: ReadOptions,
    threshold: float | None,
    reasons: int,
    trust: Sequence[str],
    codes_file: Path | None = None,
) -> Written:
    """Write every row again, with all its columns, its score and its decision."""
    inputs = [source, folder / MANIFEST_FILE, folder / MODEL_FILE, *([codes_file] if codes_file else [])]
    if codes_file and not reasons:
        raise InputError("--reason-codes names the reasons. Say how many to give with --reasons, such as --reasons 4.")
    codes = config.read_mapping(codes_file) if codes_file else None
    is_in_parts = source.is_dir() and not out.suffix and not is_stream(out)
    if is_in_parts:
        protect_inputs([out], inputs)
    else:
        claim_table(Output(out, DECISIONS), inputs)
    model, manifest = load_with_manifest(folder, trust)
    options, notes = manifest.options_for(source, options)
    if manifest.lists is not None and (threshold is not None or reasons):
        raise InputError("this model orders lists, and --threshold and --reasons are for decisions on single rows.")
    if manifest.task == "regression" and (threshold is not None or reasons):
        raise InputError("this model predicts a number, and --threshold and --reasons are for decisions.")
    if threshold is not None:
        if manifest.classes:
            raise InputError("with several classes the likeliest is the decision, so there is no threshold to set.")
        if manifest.repair is not None:
            notes.append(said.threshold_not_audited(manifest.rule.words))
        manifest = manifest.model_copy(update={"threshold": threshold, "tie_share": None, "own_threshold": None})
    if manifest.repair is not None and manifest.repair.warning:
        notes.append(said.repair_is_no_success(manifest.repair.warning))
    written = Written(manifest)
    # A list may lie in several partitions.
    chunks = [] if manifest.lists else find_chunks([source], options)
    scorer = _Predictor(model, manifest, options, reasons, codes, len(chunks) == 1)
    seen: list[Table] = []
    doubtful: list[Notice] = []

    def run() -> str:
        """The reasons are no part of it: they can be had again from the same model and rows."""
        rows = [(chunk and chunk.constants, witness.hashes) for chunk, witness in zip_longest(chunks, seen)]
        stored = storage.file_digest(folder / MANIFEST_FILE)
        return storage.sha256(json.dumps([stored, threshold, options.model_dump_json(), rows]).encode())

    def in_order() -> tuple[pd.DataFrame, Table]:
        table = read_whole([source], options)
        return ServedLists.of(folder, model, manifest, trust).ordered(table), witnesses(table, [])

    def frames() -> Iterator[pd.DataFrame]:
        for frame, witness in spread(_score, scorer, chunks) if manifest.lists is None else [in_order()]:
            seen.append(witness)
            written.add(frame, has_flips=bool(reasons and repair_in(model[-1])))
            doubtful.extend(said.main_reason_not_known.among(witness.notes))
            new = (note for note in witness.notes if note not in notes and note not in doubtful)
            notes.extend(note for note in new if len(notes) < MOST_NOTES)
            yield frame
        if len(seen) > 1:
            manifest.refuse_different_readings(seen)

    if is_in_parts:
        write_parts(out, frames(), inputs, run)
    else:
        write_table(Output(out, DECISIONS), frames(), run)
    if doubtful:
        rows = sum(note.fields["rows"] for note in doubtful)
        notes.append(said.main_reason_not_known(rows, doubtful[0].fields["first"]))
    show_notes(notes)
    return written
