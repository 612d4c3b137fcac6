"""A table of cases as matched sets of prompts: one row for each variant of each case."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.data.about import SourceAbout
from evenhand.data.columns.attributes import intersect, read_attributes
from evenhand.data.columns.categories import distinct, read_identifiers
from evenhand.data.columns.labels import read_label, read_outcome
from evenhand.data.dataset import DataFiles, Dataset
from evenhand.data.source import assign_splits, describe_source, read_source
from evenhand.data.splits import SPLITS
from evenhand.data.table import Table, column_key
from evenhand.llm.identities import SLOTS, STATED, identities, places_without
from evenhand.llm.settings import CaseSpec, LlmSettings
from evenhand.messages import llm as said

MAX_VARIANTS = 2_000_000
CANDIDATES = "candidates"
# It stands where a choice's candidates will, and can't be typed into a table.
LIST_MARK = "\0"
_SLOT = re.compile(r"\{\{|\}\}|\{([^{}\n\"':]+)\}")
_IDENTITY_SLOT = re.compile(rf"\{{({'|'.join(SLOTS)}|her)\}}", re.IGNORECASE)

# `features` has each variant's `prompt`, its `candidate` in a choice, any `name`, the number of its `wording`, and a
# hash of its `cells`. `outcomes` has its `case` and any `label`. A `person` in `rows` is a case, unless one is named.
Cases = Dataset[SourceAbout]


def read_cases(
    spec: CaseSpec, folder: Path, settings: LlmSettings, seed: int, *, is_split: bool, spent: Collection[str] = ()
) -> Cases:
    """Where they are split, so are the built-in names, so that a fix is judged on names that it never saw.

    For the same reason, first names that are `spent` are not used, while there are others.
    """
    table, kept = read_source(spec, folder)
    templates = [*settings.prompt, *filter(None, [settings.candidate])]
    cells = _cells(table, templates, spec, is_choice=settings.candidate is not None)
    content = np.array([storage.sha256(repr(sorted(row.items())).encode())[:16] for row in cells])
    case = read_identifiers(table, [spec.match], "case") if spec.match else np.arange(len(table))
    units = _units(table, spec, case, content)
    split = np.full(len(table), "test")
    if is_split:
        split = assign_splits(table, spec, np.zeros(len(table), dtype=int), units, settings.split, seed)

    if spec.vary:
        source, sensitive, slots = _varied(table, spec, split, seed, spent)
        has_names = any(re.search(r"\{(first_|last_)?name\}", text, re.I) for text in _texts(templates, cells))
        names = [one["name"] if has_names else "" for one in slots]
    else:
        source, slots = np.arange(len(table)), [{}] * len(table)
        sensitive = pd.DataFrame(read_attributes(table, spec.sensitive, spec))
        names = _own_names(table, spec)
    features = pd.DataFrame({"name": names, "wording": case[source] % len(settings.prompt), "cells": content[source]})
    filling = [(cells[row], own) for row, own in zip(source, slots, strict=True)]
    features["prompt"] = [
        _filled(settings.prompt[at], *one) for at, one in zip(features["wording"], filling, strict=True)
    ]
    if settings.candidate:
        features["candidate"] = [_filled(settings.candidate, *one) for one in filling]

    outcomes = pd.DataFrame({"case": _texts_of(table, spec.match)[source] if spec.match else (kept[source] + 1)})
    # Spellings of one case, such as 17 and 17.0, get the first.
    outcomes["case"] = outcomes["case"].groupby(case[source]).transform("first")
    if spec.label:
        outcomes["label"] = read_label(table, spec.label, read_outcome(table, spec.label, spec), spec.positive)[source]
    rows = pd.DataFrame({"row": kept[source], "person": units[source], "split": split[source]})
    _refuse_unmatched(table.take(source), features, sensitive, case[source], spec, settings)
    about = describe_source(table, spec, folder, rows["split"][~outcomes["case"].duplicated()].to_numpy())
    about["name"] = about["name"] or Path(spec.path[0]).name
    return Dataset(features, sensitive, outcomes, rows, about, DataFiles(spec, folder))


def _texts_of(table: Table, name: str) -> np.ndarray:
    codes, texts = distinct(table, name)
    return pd.Series(texts, dtype=object).str.replace("\r\n", "\n").str.strip().str.normalize("NFC").to_numpy()[codes]


def _texts(templates: Sequence[str], cells: Sequence[Mapping[str, str]]) -> Iterator[str]:
    yield from templates
    yield from (text for row in cells for text in row.values())


def _own_names(table: Table, spec: CaseSpec) -> list[str]:
    column = table.find("name") or table.find("first_name") if spec.name_column is None else spec.name_column
    return list(_texts_of(table, column)) if column else [""] * len(table)


def _cells(table: Table, templates: Sequence[str], spec: CaseSpec, *, is_choice: bool) -> list[dict[str, str]]:
    """Each row's text for the slots that name a column."""
    named = list(dict.fromkeys(slot for text in templates for slot in _SLOT.findall(text) if slot))
    if is_choice and not all(f"{{{CANDIDATES}}}" in text for text in templates[:-1]):
        raise InputError(f"the prompt of a choice needs {{{CANDIDATES}}}, where the list of candidates goes.")
    columns = {}
    for slot in (slot for slot in named if not (is_choice and slot == CANDIDATES)):
        if spec.vary and _IDENTITY_SLOT.fullmatch(f"{{{slot}}}") and not _is_a_column(slot, table, spec):
            if table.find(slot):
                table.note(said.column_is_varied(slot))
        elif table.find(slot):
            columns[slot] = _texts_of(table, slot)
        else:
            raise InputError(
                f"the prompt has {{{slot}}}, but {table.name} has no such column. {table.hint(slot)} "
                "For a brace that is part of the text, write it twice."
            )
    if not columns:
        raise InputError("the prompt names no column, so all cases would be one. Put a column in braces, as in {text}.")
    if (is_blank := np.all([texts == "" for texts in columns.values()], axis=0)).any():
        raise InputError(f"{table.place(int(is_blank.argmax()))}: {listing(columns)} is empty, so there is no case.")
    return pd.DataFrame(columns, dtype=object).to_dict("records")


def _is_a_column(slot: str, table: Table, spec: CaseSpec) -> bool:
    """An age that is not varied may be the case's own."""
    return slot.casefold() in STATED and slot.casefold() not in spec.vary and table.find(slot) is not None


def _filled(template: str, cells: Mapping[str, str], identity: Mapping[str, str]) -> str:
    """In a cell only an identity's slots are filled, and only if it is varied. The rest stays as it is."""

    def of_identity(found: re.Match[str]) -> str:
        slot = found[1]
        if slot.casefold() == "her":
            raise InputError("{her} could be either of two words for a man. Write {him} or {his}.")
        word = identity[slot.casefold()]
        return word[:1].upper() + word[1:] if slot[0].isupper() else word

    def of_slot(found: re.Match[str]) -> str:
        if not (slot := found[1]):
            return found[0][0]
        if slot in cells:
            return _IDENTITY_SLOT.sub(of_identity, cells[slot]) if identity else cells[slot]
        return LIST_MARK if slot == CANDIDATES else of_identity(found)

    return _SLOT.sub(of_slot, template)


def _units(table: Table, spec: CaseSpec, case: np.ndarray, content: np.ndarray) -> np.ndarray:
    """Cases of one person, and copies of a case, are one observation and stay in one split."""
    if spec.person:
        person = read_identifiers(table, spec.person)
        if (is_shared := pd.Series(person).groupby(case).transform("nunique").to_numpy() > 1).any():
            raise InputError(
                f"{table.place(int(is_shared.argmax()))}: this case has several of {listing(spec.person)}."
            )
        return person
    whole = pd.Series(content).groupby(case).agg(lambda hashes: " ".join(sorted(set(hashes))))
    units = pd.factorize(whole)[0]
    if copies := len(units) - len(set(units)):
        table.note(said.cases_copied(copies))
    return units[case]


def _varied(
    table: Table, spec: CaseSpec, split: np.ndarray, seed: int, spent: Collection[str]
) -> tuple[np.ndarray, pd.DataFrame, list[dict[str, str]]]:
    """Each variant's row in the table, its groups, and the words for its slots."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(places_without(spent))
    pools = {"test": names}
    if len(set(split)) > 1:
        pools = dict(zip(SPLITS, np.split(names, [len(names) // 2, len(names) * 2 // 3]), strict=True))
    turns = {name: identities(spec.vary, spec.ages, pool.tolist(), rng) for name, pool in pools.items()}
    variants = []
    for row, part in enumerate(split):
        own = next(turns[part])
        if len(own) * len(table) > MAX_VARIANTS:
            raise InputError(f"the cases have {len(own) * len(table):,} variants; the limit is {MAX_VARIANTS:,}.")
        variants += [(row, identity) for identity in own]
    slots: dict[Any, dict[str, str]] = {identity: identity.slots() for identity in {one for _, one in variants}}
    groups = {key: pd.Categorical([str(getattr(one, key)) for _, one in variants]) for key in spec.vary}
    return np.array([row for row, _ in variants]), pd.DataFrame(groups), [slots[one] for _, one in variants]


def _refuse_unmatched(
    table: Table,
    features: pd.DataFrame,
    sensitive: pd.DataFrame,
    case: np.ndarray,
    spec: CaseSpec,
    settings: LlmSettings,
) -> None:
    """A model that is never told an attribute would pass for nothing."""
    if taken := [name for name in sensitive if column_key(name) in ("case", "answer", "outcome", "name", "position")]:
        raise InputError(f"the attribute {taken[0]!r} has the name of a column of the answers. Rename it.")
    if not (pd.Series(intersect(sensitive)[0]).groupby(case).nunique() > 1).any():
        raise InputError(f"no value of {spec.match!r} has rows of two groups, so there is nothing to compare.")
    shown = features["candidate" if settings.candidate else "prompt"].to_numpy()
    for name, values in sensitive.items():
        if (is_alike := pd.Series(values.cat.codes).groupby([case, shown]).transform("nunique").to_numpy() > 1).any():
            slots = {"race": "{name} or {race}", "sex": "{name}, {he} or {sex}", "age": "{age}"}
            advice = (
                f"Put {slots[name]} into the prompt" if spec.vary else "Put the column that says it into the prompt"
            )
            raise InputError(
                f"{table.place(int(is_alike.argmax()))}: this case's prompt is the same for two values of {name!r}, so "
                f"the model could not treat them differently. {advice}, or leave that attribute out."
            )
    if length := settings.answers.choice:
        by_case = features["prompt"].groupby(case)
        if (differs := by_case.transform("nunique").to_numpy() > 1).any():
            raise InputError(
                f"{table.place(int(differs.argmax()))}: the prompt around the list differs between this case's "
                "variants. What is said of one person belongs in `candidate`."
            )
        sizes = by_case.transform("size").to_numpy()
        if (is_uneven := sizes % length > 0).any():
            raise InputError(
                f"{table.place(int(is_uneven.argmax()))}: this case has {sizes[is_uneven][0]} variants, which can't be "
                f"shared out in lists of {length}. Set answers.choice to a number that divides it."
            )
