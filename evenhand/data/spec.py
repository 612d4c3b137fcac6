"""What a dataset.yaml says."""

import shlex
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, model_validator

from evenhand.core import config
from evenhand.core.config import Format, Settings, Text, Texts
from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.conditions import Condition
from evenhand.data.io.folders import TABLE_SUFFIXES
from evenhand.data.table import ReadOptions

SPEC_FILE = "dataset.yaml"


class SourceSpec(ReadOptions, Regrouping):
    """The keys that data sets of every track share."""

    format: Format = 1
    description: str = ""
    source: str = ""
    synthetic: bool = False
    path: Texts = Field(min_length=1)
    reader: str = "files"
    reader_params: dict[str, object] = Field(default_factory=dict)
    filter: dict[Text, Condition] = Field(default_factory=dict)
    person: Texts = []
    split_column: Text | None = None
    split_date: Text | None = None

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if self.split_column and self.split_date:
            raise ValueError("split_column and split_date each set the splits. Give one.")
        return self

    @property
    def has_own_reader(self) -> bool:
        return self.reader not in ("files", "evenhand.data.source:files", "evenhand.data.source.files")

    @property
    def reader_arguments(self) -> dict[str, object]:
        """The built-in reader's arguments are keys of the data set itself."""
        return self.reader_params if self.has_own_reader else self.model_dump(include=set(ReadOptions.model_fields))

    def optional_columns(self) -> list[str]:
        """Those that a file of new rows may lack."""
        return []


class DatasetSpec(SourceSpec):
    """A table of features. `keep` are features although they look like an identifier or a protected attribute."""

    sensitive: Texts = Field(min_length=1)
    features: Texts | None = None
    drop: Texts = []
    keep: Texts = []
    categorical: Texts = []

    def outcome_columns(self) -> list[str]:
        """The columns that a track learns from, which are never features."""
        raise NotImplementedError

    def optional_columns(self) -> list[str]:
        return [*self.outcome_columns(), *self.drop]

    def strata_column(self) -> str:
        """The outcome whose classes each split should hold in proportion."""
        raise NotImplementedError


class SplitSettings(Settings):
    validation: float = Field(0.2, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together leave no training rows.")
        return self


D = TypeVar("D", bound=SourceSpec)


def load_spec(kind: type[D], folder: Path) -> D:
    path = folder / SPEC_FILE
    if not path.is_file():
        others = sorted(found.parent.name for found in folder.parent.glob(f"*/{SPEC_FILE}"))
        raise InputError(
            f"there is no data set at {folder}: it has no {SPEC_FILE}. {did_you_mean(folder.name, others)}"
        )
    return config.load(kind, path)


def spec_in_config(kind: type[D], data: Any, path: Path) -> tuple[D, Path]:
    """The data set that `data` describes or points to in the configuration at `path`, and its folder."""
    if not isinstance(data, str):
        return config.parse(kind, data, str(path), "data"), path.parent
    folder = path.parent / Path(data).expanduser()
    if folder.is_file():
        keys = ", ".join(name for name, field in kind.model_fields.items() if field.is_required())
        raise InputError(f"{path}: `data` needs a folder with a dataset.yaml, or the keys {keys}.")
    return load_spec(kind, folder), folder


def data_files(spec: SourceSpec, folder: Path) -> list[Path]:
    """The data set's files, which must all exist."""
    paths = [folder / Path(name).expanduser() for name in spec.path]
    if absent := [path for path in paths if not path.exists()]:
        names = " and ".join(path.name for path in absent)
        where_from = f" {spec.source.strip()}" if spec.source else ""
        raise InputError(f"the data set needs {names}.{where_from} Put it in {absent[0].parent}/.")
    return paths


def stray_files(spec: SourceSpec, folder: Path) -> list[Path]:
    """Tables in the data set's folder that its dataset.yaml does not name, and that are therefore not read."""
    named, text = [path.resolve() for path in data_files(spec, folder)], spec.model_dump_json()
    suffixes = TABLE_SUFFIXES | {file.suffix.lower() for path in named for file in (path, *path.rglob("*.*"))} - {""}
    return [
        file
        for file in sorted(folder.rglob("[!.~]*"))
        if file.suffix.lower() in suffixes - {".yaml", ".dvc"}
        and not any(map(file.resolve().is_relative_to, named))
        and not (spec.has_own_reader and file.name in text)
    ]


def refuse_stray_files(spec: SourceSpec, folder: Path) -> None:
    """For a data set that grows, where such a file is likely to be the new month."""
    for file in stray_files(spec, folder):
        rows = next(filter(Path.is_dir, data_files(spec, folder)), None)
        advice = (
            f"run: {shlex.join(['mv', str(file), f'{rows}/'])}"
            if rows
            else f"list it under `path` in {folder / SPEC_FILE}, and run: {shlex.join(['dvc', 'add', str(file)])}"
        )
        raise InputError(f"{file} is not among the data set's files, and would be ignored. To take it in, {advice}")
