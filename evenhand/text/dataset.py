"""Texts, each with its twins, its group and any labels."""

from pathlib import Path
from typing import NotRequired, cast

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse
from typing_extensions import TypedDict

from evenhand.core import tracks
from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError, listing
from evenhand.data.about import SourceAbout
from evenhand.data.columns.attributes import intersect, read_attributes
from evenhand.data.columns.categories import read_identifiers
from evenhand.data.columns.conditions import Condition, rows_meeting
from evenhand.data.columns.labels import MAX_CLASSES, refuse_one_class
from evenhand.data.dataset import DataFiles, Dataset, load_prepared
from evenhand.data.frames import TEXT
from evenhand.data.source import assign_splits, describe_source, read_source
from evenhand.data.spec import SourceSpec, SplitSettings
from evenhand.data.splits import SPLITS
from evenhand.data.table import Table
from evenhand.fairness.analyses.strata import read_strata
from evenhand.fairness.spec import MAX_NAMED_GROUPS
from evenhand.messages import texts as said
from evenhand.text.columns import (
    LABEL,
    NAMED,
    STRATUM,
    TRAINED_TWIN,
    TWIN,
    UNSEEN_TWIN,
    column_of,
    has_twin,
    labels_in,
    read_labels,
    renamed,
    twin_columns,
    twins_in,
)
from evenhand.text.settings import Sample
from evenhand.text.swap.race_by_name import RACE_BY_NAME, RaceSwapper, suggests_race
from evenhand.text.swap.settings import AnySwapper, SwapAbout, Swapping, SwapSettings, make_swapping
from evenhand.text.swap.swapper import Swapper
from evenhand.text.swap.words import MIXED, NEUTRAL, key_of, pattern_of


class TextSpec(SourceSpec):
    """A dataset.yaml for texts.

    `label` lists several columns for a multi-label model. `within` and `groups` are as in a groups file.
    """

    text: Text
    label: Text | Texts | None = None
    positive: Text | None = None
    favourable: int | None = Field(None, ge=0, le=1)
    class_names: dict[Text, Text] = Field(default_factory=dict)
    sensitive: Texts = []
    within: Texts = []
    groups: dict[Text, dict[Text, Condition]] = Field(default_factory=dict, max_length=MAX_NAMED_GROUPS)
    exempt: dict[Text, Condition] = Field(default_factory=dict)
    swap: SwapSettings = SwapSettings()

    @property
    def label_columns(self) -> list[str]:
        return list(filter(None, [self.label] if isinstance(self.label, str) else self.label or []))


class Contents(TypedDict):
    """What the texts are labelled with, and how they are swapped and grouped.

    `labels` names the label columns; if there are several, there are no `classes`. `by_words` says that a text's group
    comes from its words, and not from a column. `generated` says that the texts are templates.
    """

    classes: list[str] | None
    labels: list[str]
    positive: str | None
    favourable: int | None
    swap: SwapAbout
    by_words: bool
    generated: NotRequired[bool]


class TextAbout(Contents, SourceAbout):
    pass


TextData = Dataset[TextAbout]
WHOLE = Sample()
# In `rows`, the named person. There, "person" is the unit that stays in one split.
INDIVIDUAL = "individual"
# People's rows and texts' copies are joined only if that leaves this share of the fewer of them.
LEAST_LEFT = 0.5


def prepare(spec: TextSpec, folder: Path, shares: SplitSettings, seed: int, sample: Sample = WHOLE) -> TextData:
    """Read and split the texts for training. A text, its duplicates and its twins share one split."""
    table, dataset = _read(spec, folder)
    if (labels := labels_in(dataset.outcomes)) is None:
        table.note(said.texts_without_labels())
    strata = intersect(dataset.sensitive)[0] * MAX_CLASSES + (0 if labels is None else labels.max(axis=1))
    dataset.rows["split"] = split = assign_splits(table, spec, strata, dataset.units, shares, seed)
    rng = np.random.default_rng(seed)
    kept = [rng.permutation(np.flatnonzero(split == name))[: getattr(sample, name)] for name in SPLITS]
    dataset = dataset.take(np.sort(np.concatenate(kept)))
    if len(dataset) < len(table):
        table.note(said.texts_sampled(len(dataset), len(table)))
    if classes := dataset.about["classes"]:
        refuse_one_class(spec.label_columns[0], pd.Categorical(classes))
        if unseen := set(range(len(classes))) - set(dataset.outcomes[LABEL][dataset.mask("train")]):
            raise InputError(f"no training row has the class {listing(classes[code] for code in sorted(unseen))}.")
    return _with_source(dataset, table, spec, folder)


def load_texts(name: str) -> TextData:
    """The pipeline's prepared texts. Before there were terms and several labels, about.json had no keys for them."""
    dataset = load_prepared(tracks.TEXT, name)
    swap = {"terms": [], "held_out": [], **dataset.about["swap"]}
    return dataset.described(cast(TextAbout, {"labels": [LABEL], **dataset.about, "swap": swap}))


def read_for_audit(spec: TextSpec, folder: Path) -> TextData:
    """Every row as a test row."""
    table, dataset = _read(spec, folder)
    dataset.rows["split"] = "test"
    return _with_source(dataset, table, spec, folder)


def read_texts(table: Table, name: str) -> list[str]:
    texts: list[str] = table.cells[table.column(name)].astype(TEXT).fillna("").str.strip().str.normalize("NFC").tolist()
    return texts


def _read(spec: TextSpec, folder: Path) -> tuple[Table, Dataset[Contents]]:
    swapping = make_swapping(spec.swap, folder)
    table, kept = read_source(spec, folder)
    _refuse_race_without_a_column(table, spec)
    texts = read_texts(table, spec.text)
    features = _with_twins(texts, swapping)
    with_twin = int(has_twin(features).sum())
    if not with_twin:
        raise InputError(f"no text in {spec.text!r} has a word for {spec.swap.attribute}, so nothing can be swapped.")
    table.note(said.texts_with_a_twin(with_twin, len(texts)))
    _note_unswapped_names(table, texts, swapping.whole)
    if empty := texts.count(""):
        table.note(said.empty_texts(empty))

    labels = read_labels(table, spec.label_columns, spec, spec.class_names)
    outcomes = pd.DataFrame({"exempt": rows_meeting(table, spec.exempt) & bool(spec.exempt)} | labels.columns)
    outcomes = outcomes.assign(**_divisions(table, spec))
    sensitive, by_words = _read_groups(table, spec, texts, swapping)
    person = read_identifiers(table, spec.person) if spec.person else None
    contents = Contents(
        classes=labels.classes,
        labels=labels.names,
        positive=spec.positive and renamed(spec.positive, spec.class_names),
        favourable=spec.favourable,
        swap=swapping.about(),
        by_words=by_words,
    )
    rows = pd.DataFrame({"row": kept, "person": _units(table, _forms(features, swapping.whole), person)})
    if person is not None:
        rows[INDIVIDUAL] = person
    return table, Dataset(features, pd.DataFrame(sensitive), outcomes, rows, contents, DataFiles(spec, folder))


def _refuse_race_without_a_column(table: Table, spec: TextSpec) -> None:
    """Whoever asks for it may mean the race that the texts' names suggest."""
    for name in spec.sensitive:
        if suggests_race(name) and name != spec.swap.attribute and not table.find(name):
            if spec.swap.attribute == RACE_BY_NAME:
                advice = f"give {RACE_BY_NAME} in its place"
            else:
                advice = f"leave it out, and swap {RACE_BY_NAME} (--swap {RACE_BY_NAME}, or swap.attribute)"
            raise InputError(
                f"{table.name} has no column {name!r}. {table.hint(name)} For the race that the names in the texts "
                f"suggest, {advice}."
            )


def _with_source(dataset: Dataset[Contents], table: Table, spec: TextSpec, folder: Path) -> TextData:
    source = describe_source(table, spec, folder, dataset.rows["split"].to_numpy())
    about: TextAbout = {**dataset.about, **source}
    return dataset.described(about)


def _note_unswapped_names(table: Table, texts: list[str], swapper: AnySwapper) -> None:
    """A file of pairs with no header would lose its first row to the groups' names."""
    names = [name for name in swapper.groups if isinstance(swapper, Swapper) and not swapper.row_of(name)]
    pattern = pattern_of(map(key_of, names))
    if count := sum(bool(pattern.search(text)) for text in texts):
        table.note(said.group_names_not_swapped(names, count))


def _with_twins(texts: list[str], swapping: Swapping) -> pd.DataFrame:
    def swapped(role: str, swapper: AnySwapper) -> pd.DataFrame:
        return twin_columns(role, swapper.twin_names, texts, [swapper.twins(text) for text in texts])

    parts = [pd.DataFrame({"text": texts}), swapped(TWIN, swapping.whole)]
    if swapping.held_out:
        parts.append(swapped(TRAINED_TWIN, swapping.trained))
        if swapping.unseen:
            parts.append(swapped(UNSEEN_TWIN, swapping.unseen))
        else:
            renaming = {column_of(TWIN, group): column_of(UNSEEN_TWIN, group) for group in swapping.held_out}
            parts.append(parts[1][list(renaming)].rename(columns=renaming))
    return pd.concat(parts, axis=1)


def _read_groups(
    table: Table, spec: TextSpec, texts: list[str], swapping: Swapping
) -> tuple[dict[str, pd.Categorical], bool]:
    """The attributes, and whether the swapped one is among them. Naming it beside columns crosses it with them."""
    attribute, swapper = swapping.attribute, swapping.whole
    columns = [name for name in spec.sensitive if name != attribute or table.find(name)]
    sensitive = read_attributes(table, columns, spec)
    if columns and columns == spec.sensitive:
        return sensitive, False
    groups = pd.Categorical([swapper.group(text) for text in texts], [*swapper.groups, MIXED, NEUTRAL])
    return {attribute: groups} | sensitive, True


def _divisions(table: Table, spec: TextSpec) -> dict[str, np.ndarray | pd.Categorical]:
    """The strata and the named groups."""
    columns: dict[str, np.ndarray | pd.Categorical] = {}
    for name, conditions in spec.groups.items():
        columns[column_of(NAMED, name)] = members = rows_meeting(table, conditions)
        if not members.any():
            raise InputError(f"no row belongs to the named group {name!r}.")
    if (stratum := read_strata(table, spec.within, spec)) is not None:
        columns[column_of(STRATUM, " × ".join(spec.within))] = stratum
    return columns


def clustering(dataset: TextData) -> np.ndarray:
    """Each row's unit. If a `person` is named, a second column has that, which may cut across the units."""
    return dataset.rows[["person", INDIVIDUAL]].to_numpy() if INDIVIDUAL in dataset.rows else dataset.units


def _units(table: Table, forms: np.ndarray, person: np.ndarray | None) -> np.ndarray:
    """One number for the rows that stay in one split: duplicates and twins, and one person's.

    Where many people share texts, as raters do, that would chain them all. Then only a text's rows stay together.
    """
    text = _linked(forms)
    if person is None:
        return text
    joined = _linked(np.vstack([forms, forms.max() + 1 + person]))
    if _worth(joined) >= LEAST_LEFT * min(_worth(text), _worth(person)):
        return joined
    table.note(said.people_share_texts(len(np.unique(person)), len(np.unique(text))))
    return text


def _worth(unit: np.ndarray) -> float:
    """In units of equal size."""
    return len(unit) ** 2 / float((np.bincount(unit) ** 2).sum())


def _forms(features: pd.DataFrame, swapper: AnySwapper) -> np.ndarray:
    """Numbers the forms of each text, which has a column. Texts that share a form are duplicates or twins."""
    twins = twins_in(features)
    forms = [features["text"].to_numpy(dtype=object), *twins.T]
    if isinstance(swapper, Swapper):
        # Swapping twice need not return the text (Mrs, Mr, Ms), so that form links rows too.
        forms.append(np.array([swapper.swap(twin) for twin in twins[:, 0]], dtype=object))
    if isinstance(swapper, RaceSwapper):
        forms.append(np.array([swapper.without_names(text) for text in forms[0]], dtype=object))
    place, distinct = pd.factorize(np.concatenate(forms))
    keys = np.array([" ".join(text.casefold().split()) for text in distinct], dtype=object)
    return pd.factorize(keys, sort=True)[0][place].reshape(len(forms), -1)


def _linked(nodes: np.ndarray) -> np.ndarray:
    links = (np.tile(nodes[0], len(nodes)), nodes.ravel())
    graph = sparse.coo_array((np.ones(nodes.size), links), shape=(nodes.max() + 1,) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1][nodes[0]]
