"""The rows on which an exported file is tried: those that were audited, where they can be found, and made-up ones."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.core import config, storage
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE, PREDICTIONS_FILE
from evenhand.core.params import PARAMS_FILE
from evenhand.core.plugins import importing_from
from evenhand.core.tracks import DATA, TABULAR
from evenhand.data.about import Input
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.copies import ROW_COLUMN
from evenhand.data.dataset import DataFiles, Dataset
from evenhand.data.io.chunks import read_whole
from evenhand.data.table import ReadOptions, Table, table_of
from evenhand.tabular.dataset import LabelledSpec
from evenhand.tabular.export.inputs import (
    UNSEEN,
    described_inputs,
    is_text,
    missing_numbers,
    readings,
    takes_other_spellings,
)
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.migrate import upgrade_scores
from evenhand.tabular.outputs import read_scores
from evenhand.tabular.ranking.reranker import RANK_COLUMN
from evenhand.tabular.serving import project_around

MADE_UP_ROWS = 2_000
_TYPICAL_ROWS = 20
_WHERE_DATA_LIES = ("", "*/", f"{DATA}/*/")


class Audited(NamedTuple):
    """Rows, and what was stored for them. With several classes, a decision is a class's name."""

    table: Table
    score: np.ndarray
    decision: np.ndarray


def project_of(folder: Path) -> Path | None:
    """The project among whose tabular models this one lies."""
    around = (place for place in folder.resolve().parents if (place / PARAMS_FILE).is_file())
    return next((place for place in around if folder.resolve().is_relative_to(place / TABULAR.models)), None)


def audited_rows(folder: Path, manifest: Manifest, given: Sequence[Path]) -> Audited | None:
    """A model has only the names and hashes of its data, so that is looked for nearby, and among the `given` files."""
    files = storage.json_in(folder / MANIFEST_FILE).get("data") or {}
    with suppress(InputError, OSError):
        if (project := project_of(folder)) and not (folder / PREDICTIONS_FILE).is_file():
            return _of_project(project, folder, manifest, files)
        paths = [_find(name, digest, folder, given) for name, digest in files.items()]
        if paths and None not in paths and (folder / PREDICTIONS_FILE).is_file():
            return _of_predictions(read_whole(list(filter(None, paths)), manifest.reading), folder, manifest)
    return None


def _of_project(project: Path, folder: Path, manifest: Manifest, files: dict[str, str]) -> Audited | None:
    dataset, stored = Dataset.load(project / TABULAR.prepared), upgrade_scores(read_scores(folder), manifest.threshold)
    if not dataset.is_from(files) or len(dataset) != len(stored):
        return None
    try:
        table = _as_written(dataset, project, folder)
    except (InputError, OSError):
        # Only Evenhand's own encoding takes the prepared features.
        if dataset.about["inputs"] != described_inputs(manifest) or manifest.own:
            return None
        table = _as_cells(dataset.features, manifest)
    score = stored["score"].to_numpy()
    return Audited(table, score, score if manifest.task == "regression" else stored["decision"].to_numpy(dtype=int))


def _as_written(dataset: Dataset[Any], project: Path, folder: Path) -> Table:
    name = config.read_mapping(project / PARAMS_FILE).get(TABULAR.name, {}).get("dataset")
    dataset = replace(dataset, files=DataFiles(LabelledSpec, project / DATA / str(name)))
    if dataset.source_spec().has_own_reader and not project_around(folder):
        raise InputError("its reader is code, which runs only for someone who works in that project.")
    with importing_from(project):
        return dataset.table()


def _as_cells(features: pd.DataFrame, manifest: Manifest) -> Table:
    """Prepared features are merged and banded already, so each gets a cell that is read as it."""
    table = table_of(features, "the prepared rows")
    for name, about in described_inputs(manifest).items():
        if "merge" in about or "bins" in about:
            cell_of = defaultdict(lambda: UNSEEN, {value: cell for cell, value in readings(about).dropna().items()})
            table.cells[name] = table.cells[name].map(cell_of, na_action="ignore")
    return table


def _find(name: str, digest: str, folder: Path, given: Sequence[Path]) -> Path | None:
    places = dict.fromkeys([*(one.parent for one in given), Path.cwd(), *folder.resolve().parents[:2]])
    nearby = (
        path
        for below in _WHERE_DATA_LIES
        for place in places
        for path in place.glob(below + glob.escape(Path(name).name))
    )
    return next((path for path in (*given, *nearby) if path.is_file() and storage.file_digest(path) == digest), None)


def _of_predictions(table: Table, folder: Path, manifest: Manifest) -> Audited | None:
    stored = read_whole([folder / PREDICTIONS_FILE], ReadOptions())
    scores = [f"y_score_{name}" for name in manifest.classes] or ["y_score"]
    try:
        if manifest.lists is not None:
            return _of_lists(table, stored, "y_pred" if manifest.lists.shortlist else RANK_COLUMN)
        rows, score = stored.cells[ROW_COLUMN].to_numpy(dtype=int), stored.cells[scores].to_numpy(dtype=float)
        decision = stored.cells["y_pred"].to_numpy(dtype=object if manifest.classes else float)
        return Audited(replace(table.take(rows), notes=[]), score if manifest.classes else score[:, 0], decision)
    except (KeyError, IndexError, TypeError, ValueError):
        return None


def _of_lists(table: Table, stored: Table, decision: str) -> Audited:
    """In the table's own order, by which ties without names were drawn."""
    rows = stored.cells[ROW_COLUMN].to_numpy(dtype=int)
    order = np.argsort(rows)
    columns = (read_numbers(stored, name)[order] for name in ("y_score", decision))
    return Audited(replace(table.take(rows[order]), notes=[]), *columns)


def made_up_rows(manifest: Manifest) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Ordinary rows, and odd ones: one for each odd cell of each column, and one that is blank throughout."""
    rng, inputs = np.random.default_rng(0), described_inputs(manifest)
    rows = pd.DataFrame({name: _ordinary(name, about, manifest, rng) for name, about in inputs.items()})
    if manifest.repair and manifest.classes:
        rows[manifest.repair.scores] = rng.dirichlet(np.ones(len(manifest.classes)), len(rows))
    odd = [{name: "" if is_text(about) else np.nan for name, about in inputs.items()}]
    for (name, about), row in zip(inputs.items(), cycle(rows[:_TYPICAL_ROWS].to_dict("records"))):
        cells: list[object] = [np.nan, *missing_numbers(about, manifest)]
        if is_text(about):
            cells = ["", "?", "NA", UNSEEN, *about.get("missing", [])]
            cells += ["  ", f" {row[name]}", f"{row[name]} ", f"  {row[name]}  "]
            cells += [row[name].upper()] * takes_other_spellings(about, manifest)
        odd += [row | {name: cell} for cell in cells]
    return rows, pd.DataFrame(odd)


def _ordinary(name: str, about: Input, manifest: Manifest, rng: np.random.Generator) -> np.ndarray:
    if about["type"] == "category":
        cells = pd.Series(about["values"], about["values"]) if manifest.own else readings(about)
        known = cells.index[cells.isin(about["values"]) & (cells.index != UNSEEN)]
        return rng.choice(known if len(known) else [UNSEEN if is_text(about) else np.nan], MADE_UP_ROWS)
    _, low, high, _ = manifest.ranges.get(name, (0, 0, 1, 1))
    numbers = rng.uniform(low, high, MADE_UP_ROWS)
    is_whole = (rng.random(MADE_UP_ROWS) < 0.5) & (low % 1 == high % 1 == 0)
    if manifest.own:
        is_whole |= manifest.own.columns[name].dtype in ("int64", "bool")
        # The user's encoder may refuse any number but the codes that it knows.
        if about["type"] == "number" and (typical := manifest.own.typical.get(name)):
            numbers[:_TYPICAL_ROWS] = rng.choice(np.array(typical, dtype=float), _TYPICAL_ROWS)
    return np.where(is_whole, numbers.round(), numbers)
