"""A data set ready for a track: typed features, groups, outcomes and splits."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.attributes import intersect, read_attributes
from evenhand.data.categories import read_identifiers
from evenhand.data.conditions import rows_meeting
from evenhand.data.inputs import describe_inputs
from evenhand.data.numbers import numbers_if_numeric
from evenhand.data.reader import read_tables
from evenhand.data.spec import D, DatasetSpec, SplitSettings, data_files
from evenhand.data.split import SPLITS, split_rows
from evenhand.data.table import Table, column_key

PREPARED_FORMAT = 1
_FRAMES = ("features", "sensitive", "outcomes", "rows")


@dataclass
class Dataset:
    """Four frames with the same rows. `rows` has each one's place in the input, split and person."""

    features: pd.DataFrame
    sensitive: pd.DataFrame
    outcomes: pd.DataFrame
    rows: pd.DataFrame
    about: dict[str, Any]

    def __len__(self) -> int:
        return len(self.rows)

    def mask(self, split: str) -> np.ndarray:
        return (self.rows["split"] == split).to_numpy()

    def part(self, split: str) -> "Dataset":
        return self.take(np.flatnonzero(self.mask(split)))

    def take(self, rows: np.ndarray) -> "Dataset":
        frames = [getattr(self, name).iloc[rows].reset_index(drop=True) for name in _FRAMES]
        return Dataset(*frames, about=self.about)  # type: ignore[misc]

    @property
    def person(self) -> np.ndarray | None:
        return self.rows["person"].to_numpy() if "person" in self.rows else None

    @property
    def units(self) -> np.ndarray:
        """What is sampled independently: people where they are known, otherwise rows."""
        return np.arange(len(self)) if self.person is None else self.person

    def attributes(self) -> dict[str, pd.Categorical]:
        return {name: self.sensitive[name].array.remove_unused_categories() for name in self.sensitive}

    def slices(self) -> tuple[np.ndarray, list[str]]:
        return intersect(self.sensitive)

    def save(self, folder: Path) -> None:
        for name in _FRAMES:
            storage.write_bytes(folder / f"{name}.parquet", getattr(self, name).to_parquet(index=False))
        storage.write_json(folder / "about.json", {"format": PREPARED_FORMAT, **self.about})

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        about = storage.read_versioned(folder / "about.json", PREPARED_FORMAT)
        return cls(**{name: pd.read_parquet(folder / f"{name}.parquet") for name in _FRAMES}, about=about)


def build_dataset(
    spec: D, folder: Path, read_outcomes: Callable[[Table, D], pd.DataFrame], shares: SplitSettings, seed: int
) -> Dataset:
    """Read, filter, type and split the files that `spec` names, relative to `folder`."""
    table = read_tables(data_files(spec, folder), spec)
    kept = np.flatnonzero(rows_meeting(table, spec.filter))
    if not len(kept):
        raise InputError(f"`filter` keeps no row of {table.name}.")
    if len(kept) < len(table):
        table.note(f"`filter` keeps {len(kept):,} of {len(table):,} rows.")
        table = table.take(kept)

    sensitive = pd.DataFrame(read_attributes(table, spec.sensitive, spec))
    if not sensitive.nunique().gt(1).any():
        raise InputError(f"every row has the same {listing(spec.sensitive)}, so there are no groups to compare.")
    outcomes = read_outcomes(table, spec)
    rows = pd.DataFrame({"row": kept})
    if spec.person:
        rows["person"] = read_identifiers(table, spec.person)
        if len(spec.person) == 1:
            rows["person_id"] = table.cells[table.column(spec.person[0])]
    dataset = Dataset(_read_features(table, spec), sensitive, outcomes, rows, {})

    classes = pd.factorize(outcomes[spec.strata_column()], sort=True)[0]
    strata = dataset.slices()[0] * (classes.max() + 1) + classes
    rows["split"] = split_rows(strata, dataset.person, shares, seed)
    sizes = {split: int(dataset.mask(split).sum()) for split in SPLITS}
    if not all(sizes.values()):
        units = counted(len(np.unique(dataset.units)), "person" if spec.person else "row")
        raise InputError(f"{table.name} has {units}: too few for training, validation and test splits.")
    dataset.about = {
        "name": folder.name,
        "description": spec.description.strip(),
        "synthetic": spec.synthetic,
        "files": {Path(source).name: digest for source, digest in zip(table.sources, table.hashes, strict=True)},
        "rows": sizes,
        "person": spec.person[0] if len(spec.person) == 1 else "person" if spec.person else None,
        "inputs": describe_inputs(dataset.features[dataset.mask("train")], table, spec),
        "notes": table.notes,
    }
    return dataset


def _feature_names(table: Table, spec: DatasetSpec) -> list[str]:
    outcomes = {table.column(name) for name in spec.outcome_columns()}
    sensitive = {table.column(name) for name in spec.sensitive}
    if both := outcomes & sensitive:
        raise InputError(f"{listing(sorted(both))} can't be both an outcome and a sensitive attribute.")
    dropped = {table.column(name) for name in spec.drop}
    if spec.features is not None:
        names = {table.column(name) for name in spec.features}
        if barred := names & (outcomes | sensitive):
            raise InputError(f"`features` lists {listing(sorted(barred))}, which a model must never see.")
        return list(names - dropped)
    if unnamed := [name for name in table.unnamed if name not in dropped]:
        table.note(f"columns without a name are not features: {listing(unnamed)}.")
    # One person column is an identifier. Several are a profile, whose columns stay features.
    identifier = {table.column(spec.person[0])} if len(spec.person) == 1 else set()
    return list(set(table.cells) - outcomes - sensitive - dropped - identifier - set(unnamed))


def _read_features(table: Table, spec: DatasetSpec) -> pd.DataFrame:
    categorical = {table.column(name) for name in spec.categorical} | spec.regrouped_columns(table)
    features: dict[str, Any] = {}
    # Sorted, so that the order of a file's columns changes nothing.
    for name in sorted(_feature_names(table, spec), key=lambda name: (column_key(name), name)):
        numbers = None if name in categorical else numbers_if_numeric(table, name)
        if numbers is not None:
            features[name] = numbers
            continue
        values = spec.categories(table, name)
        if len(values.categories) > max(50, len(table) / 2):
            table.note(f"{name!r} differs in most rows, like an identifier or a date. Consider `drop`.")
        if len(values.categories):
            features[name] = pd.Series(values).astype("str")
    if not features:
        raise InputError(f"no column of {table.name} is left to use as a feature.")
    frame = pd.DataFrame(features)
    if spec.features is None:
        table.note(f"the features are {listing(frame, most=30)}.")
    if holes := frame.isna().sum().loc[lambda counts: counts > 0].to_dict():
        table.note(f"features with missing values, whose rows are kept: {listing(holes)}.")
    return frame
