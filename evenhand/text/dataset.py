"""Labelled texts, each with its twin and its group."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, StringConstraints, model_validator
from scipy import sparse
from typing_extensions import TypedDict

from evenhand.core.config import Settings, Text, Texts
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.about import SourceAbout
from evenhand.data.columns.attributes import intersect, read_attributes
from evenhand.data.columns.categories import read_identifiers, value_key
from evenhand.data.columns.conditions import Condition, rows_meeting
from evenhand.data.columns.labels import MAX_CLASSES, TRUTH, read_outcome, refuse_one_class
from evenhand.data.columns.texts import TEXT
from evenhand.data.dataset import Dataset
from evenhand.data.io.reader import read_table
from evenhand.data.source import assign_splits, describe_source, read_source
from evenhand.data.spec import SourceSpec, SplitSettings
from evenhand.data.split import SPLITS
from evenhand.data.table import Table
from evenhand.text.settings import Sample
from evenhand.text.swap.matching import MIXED, NEUTRAL
from evenhand.text.swap.swapper import Swapper

MAX_PAIRS = 5_000
GENDER, GENDERS = "gender", ["female", "male"]
Word = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]


class SwapSettings(Settings):
    """`pairs` lists two words each, or names a table with one column for each group.

    For gender, they add to the built-in words, female first. For any other attribute they stand alone.
    """

    attribute: Text = GENDER
    groups: Annotated[Texts, Field(min_length=2, max_length=2)] | None = None
    pairs: Annotated[list[tuple[Word, Word]], Field(max_length=MAX_PAIRS)] | str = []

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        if self.attribute != GENDER and not self.pairs:
            raise ValueError(f"only {GENDER} has built-in words, so {self.attribute!r} needs `pairs`.")
        return self


class TextSpec(SourceSpec):
    text: Text
    label: Text | None
    positive: Text | None = None
    favourable: int | None = Field(None, ge=0, le=1)
    class_names: dict[Text, Text] = Field(default_factory=dict)
    sensitive: Texts = []
    exempt: dict[Text, Condition] = Field(default_factory=dict)
    swap: SwapSettings = SwapSettings()


class SwapAbout(TypedDict):
    attribute: str
    words: list[str]
    pairs: Sequence[Sequence[str]]


class _Contents(TypedDict):
    """`by_words` says that a text's group comes from its words, and not from a column."""

    classes: list[str] | None
    positive: str | None
    favourable: int | None
    swap: SwapAbout
    by_words: bool


class TextAbout(_Contents, SourceAbout):
    pass


TextData = Dataset[TextAbout]
WHOLE = Sample()


def make_swapper(settings: SwapSettings, folder: Path) -> Swapper:
    is_gender = settings.attribute == GENDER
    pairs = settings.pairs
    groups = settings.groups
    if isinstance(pairs, str):
        table = read_table(folder / Path(pairs).expanduser())
        if table.cells.shape[1] != 2 or len(table) > MAX_PAIRS:
            raise InputError(f"{table.name} needs two columns, headed by the groups, and at most {MAX_PAIRS:,} pairs.")
        groups = groups or (GENDERS if is_gender else list(table.cells))
        cells = table.cells[[table.column(name) for name in groups]].fillna("").astype(TEXT)
        if (blank := (cells == "").any(axis=1).to_numpy()).any():
            raise InputError(f"{table.place(int(blank.argmax()))}: a pair needs two words.")
        pairs = list(cells.itertuples(index=False, name=None))
    groups = groups or (GENDERS if is_gender else list(pairs[0]))
    if len({*groups, MIXED, NEUTRAL}) < 4:
        raise InputError(f"swap.groups must be two different names, other than {MIXED} and {NEUTRAL}.")
    return Swapper(pairs, gender=is_gender, groups=groups)


def prepare(spec: TextSpec, folder: Path, shares: SplitSettings, seed: int, sample: Sample = WHOLE) -> TextData:
    if spec.label is None:
        raise InputError("training needs a `label` column.")
    table, dataset = _read(spec, folder)
    strata = intersect(dataset.sensitive)[0] * MAX_CLASSES + dataset.outcomes["label"].to_numpy()
    dataset.rows["split"] = split = assign_splits(table, spec, strata, dataset.units, shares, seed)
    rng = np.random.default_rng(seed)
    kept = [rng.permutation(np.flatnonzero(split == name))[: getattr(sample, name)] for name in SPLITS]
    dataset = dataset.take(np.sort(np.concatenate(kept)))
    if len(dataset) < len(table):
        table.note(f"`sample` keeps {len(dataset):,} of {len(table):,} rows.")
    classes = dataset.about["classes"] or []
    refuse_one_class(spec.label, pd.Categorical(classes))
    if unseen := set(range(len(classes))) - set(dataset.outcomes["label"][dataset.mask("train")]):
        raise InputError(f"no training row has the class {listing(classes[code] for code in sorted(unseen))}.")
    return _with_source(dataset, table, spec, folder)


def read_for_audit(spec: TextSpec, folder: Path) -> TextData:
    """Every row as a test row."""
    table, dataset = _read(spec, folder)
    dataset.rows["split"] = "test"
    return _with_source(dataset, table, spec, folder)


def _with_source(dataset: Dataset[_Contents], table: Table, spec: TextSpec, folder: Path) -> TextData:
    source = describe_source(table, spec, folder, dataset.rows["split"].to_numpy())
    about: TextAbout = {**dataset.about, **source}
    return dataset.described(about)


def _read(spec: TextSpec, folder: Path) -> tuple[Table, Dataset[_Contents]]:
    swapper = make_swapper(spec.swap, folder)
    table, kept = read_source(spec, folder)
    cells = table.cells[table.column(spec.text)].astype(TEXT).fillna("")
    texts = cells.str.strip().str.normalize("NFC").tolist()
    twins = [swapper.swap(text) for text in texts]
    with_twin = sum(map(str.__ne__, texts, twins))
    if not with_twin:
        raise InputError(f"no text in {spec.text!r} has a word for {spec.swap.attribute}, so nothing can be swapped.")
    table.note(f"{with_twin:,} of {len(texts):,} texts have a twin.")
    if empty := texts.count(""):
        table.note(f"empty texts, which are kept: {empty:,}.")

    outcomes = pd.DataFrame({"exempt": rows_meeting(table, spec.exempt) & bool(spec.exempt)})
    classes = None
    if spec.label:
        outcomes["label"], classes = _read_classes(table, spec.label, spec)
    sensitive = read_attributes(table, spec.sensitive, spec)
    if not sensitive:
        groups = [swapper.group(text) for text in texts]
        sensitive = {spec.swap.attribute: pd.Categorical(groups, [*swapper.groups, MIXED, NEUTRAL])}
    person = read_identifiers(table, spec.person) if spec.person else None
    swapped_twice = [swapper.swap(twin) for twin in twins]
    rows = pd.DataFrame({"row": kept, "person": _units(texts, twins, swapped_twice, person)})
    contents = _Contents(
        classes=classes,
        positive=spec.positive and _renamed(spec.positive, spec.class_names),
        favourable=spec.favourable,
        swap=SwapAbout(attribute=spec.swap.attribute, words=swapper.words(), pairs=swapper.plain_pairs()),
        by_words=not spec.sensitive,
    )
    features = pd.DataFrame({"text": texts, "twin": twins})
    return table, Dataset(features, pd.DataFrame(sensitive), outcomes, rows, contents)


def _renamed(value: str, names: dict[str, str]) -> str:
    return {value_key(old): new for old, new in names.items()}.get(value_key(value), value)


def _read_classes(table: Table, name: str, spec: TextSpec) -> tuple[np.ndarray, list[str]]:
    values = read_outcome(table, name, spec)
    names = spec.class_names
    keys = [value_key(value) for value in values.categories]
    if len(keys) > MAX_CLASSES:
        raise InputError(f"{name!r} has {len(keys):,} different values, and the limit for classes is {MAX_CLASSES}.")
    if unknown := [old for old in names if value_key(old) not in keys]:
        raise InputError(
            f"class_names: {name!r} has no value {unknown[0]!r}. {did_you_mean(unknown[0], values.categories)}"
        )
    spelled = list(values.categories)
    if not names and len(keys) > 2 and set(keys) <= set(TRUTH) and not {"0", "-1"} <= set(keys):
        table.note(f"{name}: {listing(spelled)} are read as two classes, 0 and 1.")
        return np.array([TRUTH[key] for key in keys], dtype=int)[values.codes], ["0", "1"]
    codes, classes = pd.factorize(np.array([_renamed(value, names) for value in spelled], dtype=object))
    return codes[values.codes], list(classes)


def _units(texts: list[str], twins: list[str], returned: list[str], person: np.ndarray | None) -> np.ndarray:
    """One number for all rows that are each other's duplicates or twins, or come from one person.

    Swapping twice need not return the text (Mrs, Mr, Ms), so that form links rows too.
    """
    keys = [" ".join(text.casefold().split()) for text in (*texts, *twins, *returned)]
    nodes = pd.factorize(np.array(keys, dtype=object), sort=True)[0].reshape(3, -1)
    if person is not None:
        nodes = np.vstack([nodes, nodes.max() + 1 + person])
    links = (np.tile(nodes[0], len(nodes)), nodes.ravel())
    graph = sparse.coo_array((np.ones(nodes.size), links), shape=(nodes.max() + 1,) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1][nodes[0]]
