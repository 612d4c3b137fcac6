"""A data set ready for a track: typed features, groups, outcomes and splits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.plugins import import_object
from evenhand.core.tracks import DATA, Track
from evenhand.data.about import AboutRows, FeatureAbout, SourceAbout
from evenhand.data.columns.attributes import intersect, read_attributes
from evenhand.data.columns.categories import read_identifiers
from evenhand.data.copies import (
    Copies,
    Roles,
    drifting_people,
    fingerprints,
    identifier_columns,
    people_by_traits,
    recurring_as_copies,
    repeated_identifier,
    repeated_throughout,
)
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.features.inputs import describe_inputs, read_features_to_store
from evenhand.data.features.new_rows import describe_ranges, options_set
from evenhand.data.features.screening import screened
from evenhand.data.frames import TEXT
from evenhand.data.source import assign_splits, describe_source, read_source, source_hashes
from evenhand.data.spec import DatasetSpec, SourceSpec, SplitSettings, load_spec
from evenhand.data.table import Table
from evenhand.messages import features as said

A = TypeVar("A", bound=Mapping[str, object], covariant=True)
B = TypeVar("B", bound=Mapping[str, object])
PREPARED_FORMAT = 1
_FRAMES = ("features", "sensitive", "outcomes", "rows")


class _StoredAbout(storage.Versioned, SourceAbout):
    pass


class DataFiles(NamedTuple):
    """What a data set was made from: its dataset.yaml or the class that reads it, and the folder to which it refers.

    `table` has its rows, if they are at hand.
    """

    spec: SourceSpec | type[SourceSpec]
    folder: Path
    table: Table | None = None


@dataclass
class Dataset(Generic[A]):
    """Four frames with the same rows. `rows` has each one's place in the input, split and person."""

    features: pd.DataFrame
    sensitive: pd.DataFrame
    outcomes: pd.DataFrame
    rows: pd.DataFrame
    about: A
    files: DataFiles | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def mask(self, split: str) -> np.ndarray:
        return (self.rows["split"] == split).to_numpy()

    def part(self, split: str) -> "Dataset[A]":
        return self.take(np.flatnonzero(self.mask(split)))

    def take(self, rows: np.ndarray) -> "Dataset[A]":
        frames = {name: getattr(self, name).iloc[rows].reset_index(drop=True) for name in _FRAMES}
        return Dataset(**frames, about=self.about, files=self.files)

    def described(self, about: B) -> "Dataset[B]":
        return Dataset(self.features, self.sensitive, self.outcomes, self.rows, about, self.files)

    @property
    def person(self) -> np.ndarray | None:
        return self.rows["person"].to_numpy() if "person" in self.rows else None

    @property
    def weight(self) -> np.ndarray | None:
        return self.outcomes["weight"].to_numpy() if "weight" in self.outcomes else None

    @property
    def units(self) -> np.ndarray:
        """What is sampled independently: people where they are known, otherwise rows."""
        return np.arange(len(self)) if self.person is None else self.person

    @property
    def copies(self: "Dataset[FeatureAbout]") -> Copies | None:
        found = self.about.get("copies")
        return None if found is None else Copies(*found)

    def training_rows(self: "Dataset[FeatureAbout]") -> AboutRows:
        about = self.about
        return AboutRows(inputs=about["inputs"], ranges=about["ranges"], reading=about["reading"])

    def is_from(self: "Dataset[SourceAbout]", files: Mapping[str, str] | None) -> bool:
        """Whether these hashes, which a model stored, are of this data: they name the same files, and all agree."""
        own = self.about["files"]
        names = {Path(name).name for name in own}
        return files is not None and files.items() <= own.items() and {Path(name).name for name in files} == names

    def source_spec(self) -> SourceSpec:
        if self.files is None:
            raise InputError("these rows come from no file, so an audit of them can't name a column.")
        spec, folder, _ = self.files
        return load_spec(spec, folder) if isinstance(spec, type) else spec

    def table(self: "Dataset[SourceAbout]") -> Table:
        """These rows as their files have them, with every column. The files are read again for that."""
        spec = self.source_spec()
        assert self.files is not None
        _, folder, table = self.files
        if table is not None:
            return replace(table.take(self.rows["row"].to_numpy()), notes=[])
        if "cutoff" in self.about:
            cutoff = Cutoff.model_validate(self.about["cutoff"])
            dated = replace(DatedRows.read(spec, folder, cutoff.date), digests=self.about["files"])
            table, kept, digest = dated.up_to(cutoff)
            hashes = {cutoff.name: digest}
        else:
            table, kept = read_source(spec, folder)
            hashes = source_hashes(table, folder)
        if not hashes.items() <= self.about["files"].items():
            raise InputError(f"{table.name} has changed since its rows were split. Run the pipeline again.")
        return replace(table.take(np.searchsorted(kept, self.rows["row"])), notes=[])

    def attributes(self) -> dict[str, pd.Categorical]:
        return {name: self.sensitive[name].array.remove_unused_categories() for name in self.sensitive}

    def slices(self) -> tuple[np.ndarray, list[str]]:
        return intersect(self.sensitive)

    def save(self, folder: Path) -> None:
        for name in _FRAMES:
            storage.write_bytes(folder / f"{name}.parquet", getattr(self, name).to_parquet(index=False))
        storage.write_json(folder / "about.json", {"format": PREPARED_FORMAT, **self.about})

    @staticmethod
    def load(folder: Path) -> "Dataset[Any]":
        about = storage.read_versioned(folder / "about.json", PREPARED_FORMAT, _StoredAbout)
        frames = {name: read_frame(folder / f"{name}.parquet") for name in _FRAMES}
        # A file with no columns does not keep its number of rows.
        frames["sensitive"] = frames["sensitive"].reindex(frames["rows"].index)
        return Dataset(**frames, about=_upgraded(about))


def read_frame(path: Path) -> pd.DataFrame:
    # Given a path, pandas would hand Arrow a file that Python owns; `arrow_file` says why that is unsafe.
    with pa.OSFile(str(path)) as file:
        return pd.read_parquet(file)


def _upgraded(about: Mapping[str, object]) -> Mapping[str, object]:
    """The first release described a table's features by `inputs` alone."""
    absent = [key for key in ("ranges", "reading") if "inputs" in about and key not in about]
    return {**about, **{key: {} for key in absent}}


def load_prepared(track: Track, name: str) -> Dataset[Any]:
    """What a track's first stage made of the data set `name`."""
    assert track.data is not None
    files = DataFiles(import_object(track.data.spec), DATA / name)
    return replace(Dataset.load(track.prepared), files=files)


def make_dataset(
    table: Table,
    kept: np.ndarray,
    outcomes: pd.DataFrame,
    spec: DatasetSpec,
    folder: Path,
    shares: SplitSettings,
    seed: int,
) -> Dataset[FeatureAbout]:
    """Type and split the rows that `read_source` gave, from which the track has read its `outcomes`."""
    sensitive = pd.DataFrame(read_attributes(table, spec.sensitive, spec), index=range(len(table)))
    if spec.sensitive and not sensitive.nunique().gt(1).any():
        raise InputError(f"every row has the same {listing(spec.sensitive)}, so there are no groups to compare.")
    rows = pd.DataFrame({"row": kept})
    if spec.person:
        rows["person"] = read_identifiers(table, spec.person)
    names = _feature_names(table, spec)
    people = rows["person"].to_numpy() if spec.person else None
    are_listed = spec.features is not None
    features, dated = read_features_to_store(table, names, spec, spec.categorical, people, are_listed=are_listed)
    dataset: Dataset[Any] = Dataset(features, sensitive, outcomes, rows, {}, DataFiles(spec, folder))

    classes = pd.factorize(outcomes[spec.strata_column()], sort=True)[0]
    strata = dataset.slices()[0] * (classes.max() + 1) + classes
    rows["split"] = split = assign_splits(table, spec, strata, dataset.units, shares, seed)
    training_features = features[dataset.mask("train")]
    person = None
    if spec.person:
        person = spec.person[0] if len(spec.person) == 1 else "person"
    about = FeatureAbout(
        **describe_source(table, spec, folder, split),
        person=person,
        inputs=describe_inputs(training_features, table, spec, dated),
        ranges=describe_ranges(training_features, None if people is None else people[dataset.mask("train")]),
        reading=options_set(spec),
        copies=None if spec.person else find_copies(table, dataset, spec),
    )
    if left_out := [name for note in said.on_columns_left_out(table.notes) for name in note.fields["columns"]]:
        about["left_out"] = left_out
    return dataset.described(about)


def find_copies(table: Table, dataset: Dataset[Any], spec: DatasetSpec) -> Copies | None:
    frames = (dataset.features, dataset.sensitive, dataset.outcomes)
    identifiers = [name for name in identifier_columns(table) if name not in dataset.sensitive]
    content = fingerprints(*(column for frame in frames for name, column in frame.items() if name not in identifiers))
    found = [repeated_identifier(repr(name), table.cells[name].astype(TEXT), content) for name in identifiers]
    copies = max(filter(None, [*found, repeated_throughout(content)]), default=None)
    copies = copies or recurring_as_copies(table, _roles(table, dataset, spec))
    if not copies:
        slices, _ = dataset.slices()
        traits = people_by_traits(dataset.features, slices)
        copies = (traits and traits.as_copies()) or drifting_people(dataset.features, slices)
    if copies:
        table.note(said.copies_across_splits(copies.evidence))
    return copies


def _roles(table: Table, dataset: Dataset[Any], spec: DatasetSpec) -> Roles:
    outcome = dataset.outcomes["label" if "label" in dataset.outcomes else spec.strata_column()]
    return Roles(
        groups={name: values.codes for name, values in dataset.attributes().items()},
        group_columns=set(map(table.find, spec.sensitive)),
        outcome=outcome.to_numpy() if pd.api.types.is_numeric_dtype(outcome) else pd.factorize(outcome)[0],
        outcome_columns=set(map(table.find, spec.outcome_columns())),
    )


def _feature_names(table: Table, spec: DatasetSpec) -> list[str]:
    outcomes = {table.column(name) for name in spec.outcome_columns()}
    sensitive = {table.column(name) for name in spec.sensitive}
    if both := outcomes & sensitive:
        raise InputError(f"{listing(sorted(both))} can't be both an outcome and a sensitive attribute.")
    dropped, kept = ({table.column(name) for name in names} for names in (spec.drop, spec.keep))
    if barred := kept & (outcomes | sensitive | dropped):
        raise InputError(f"`keep` lists {listing(sorted(barred))}, which is an outcome, an attribute or under `drop`.")
    if spec.features is not None:
        names = {table.column(name) for name in spec.features}
        if barred := names & (outcomes | sensitive):
            raise InputError(f"`features` lists {listing(sorted(barred))}, which a model must never see.")
        return list((names | kept) - dropped)
    if unnamed := [name for name in table.unnamed if name not in dropped]:
        table.note(said.unnamed_columns_left_out(unnamed))
    # One person column is an identifier. Several are a profile, whose columns stay features.
    identifier = {table.column(spec.person[0])} if len(spec.person) == 1 else set()
    splitting = {table.column(name) for name in (spec.split_column, spec.split_date) if name}
    free = set(table.cells) - outcomes - sensitive - dropped - identifier - splitting - set(unnamed) - kept
    return [*kept, *screened(table, free, "keep", spec.regrouped_columns(table))]
