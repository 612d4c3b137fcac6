"""Columns as categories: one group for every spelling of a value, and missing values kept apart."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.frames import TEXT, is_short_float, widened
from evenhand.data.table import Table
from evenhand.messages import reading as notices

# "NA" and "None" are absent on purpose: Namibia, North America and "no religion" are real answers.
MISSING_TEXT = frozenset({"", "?", "n/a", "#n/a", "nan", "null", "<na>"})
# What R, and SAS and Stata, write for no value. These are missing in an outcome or a number.
MISSING_OUTCOME = frozenset({"na", "."})
MISSING = "(missing)"
OTHERS = "*"
_POINT_ZERO = re.compile(r"(?<=\d)\.0$")
_ESCAPED_FORMULA = re.compile(r"'+[-+=@]")
# Not three zeros, which may be thousands. The exponent is numpy.savetxt's.
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,](0{1,2}|0{4,}|0+[eE]\+00)")
_NO_ANSWER = re.compile(
    r"(i )?(declined?s?|refused?|(prefers?|preferred|chooses?|chose|(would )?rather) not|(do|did|does)( not|n['’]t) "
    r"(wish|want|know|answer|say|disclose|self))\b.*|not (stated|specified|disclosed|provided|given|reported|known"
    r"|available|recorded|answered|applicable|declared)|no (answer|response|data)|unknown.*|missing"
    r"|un(specified|disclosed|declared|reported|stated)|withheld|opt(ed)? out|information not provided.*"
)
# In place of every category that too few people share.
RARE = "(rare)"


def is_no_answer(value: str) -> bool:
    """Whether it is like "Decline to state", which names no group."""
    return all(_NO_ANSWER.fullmatch(one) for one in re.split(r" ?/ ?| or ", re.sub(r"[_-]", " ", value_key(value))))


def value_key(value: object) -> str:
    """What all spellings of a value share."""
    text = " ".join(unicodedata.normalize("NFKC", _tidy(value)).casefold().split())
    return text.removesuffix(".") or text


def _tidy(value: object) -> str:
    text = unicodedata.normalize("NFC", str(value)).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole.group(1)
    # Undoes the apostrophe that keeps a value from being a formula in a spreadsheet.
    return text[1:] if _ESCAPED_FORMULA.match(text) else text


def distinct(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the column's distinct texts. An absent value is the empty text."""
    column = table.cells[table.column(name)]
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if is_short_float(column):
            values = widened(pd.Series(values).astype(column.dtype))
    except TypeError:
        raise InputError(f"{table.name}: the column {name!r} holds lists or objects, not values.") from None
    absent = np.asarray(pd.isna(values))
    return codes, ["" if gone else str(value) for value, gone in zip(values.tolist(), absent, strict=True)]


def missing_keys(table: Table) -> frozenset[str]:
    return MISSING_TEXT | {value_key(text) for text in table.options.missing}


def read_categories(table: Table, name: str, *, outcome: bool = False) -> pd.Categorical:
    """`outcome` is for a label or a decision, where NA means no value. In other columns it is a group like any."""
    codes, texts = distinct(table, name)
    texts += table.withheld.get(table.column(name), [])
    counts = np.bincount(codes, table.counts, minlength=len(texts))
    keys = [value_key(text) for text in texts]
    missing = missing_keys(table)
    # A beside NA is approved beside not approved.
    if outcome and set(keys) - missing != {"a", "na"}:
        missing |= MISSING_OUTCOME
    spellings: dict[str, dict[str, int]] = {}
    for key, text, count in zip(keys, map(_tidy, texts), counts, strict=True):
        if key not in missing:
            seen = spellings.setdefault(key, {})
            seen[text] = seen.get(text, 0) + count
    chosen = {key: min(seen, key=lambda text: (-seen[text], text)) for key, seen in spellings.items()}
    if merged := [seen for seen in spellings.values() if len(seen) > 1]:
        # A note is stored, so it quotes no rare value.
        shared = [sorted(seen) for seen in merged if sum(seen.values()) >= FEWEST_PEOPLE]
        table.note(notices.spellings_joined(name, min(shared, default=[]), len(merged) - 1))
    return _recode(codes, [chosen.get(key) for key in keys])


def _recode(codes: np.ndarray, names: Sequence[str | None]) -> pd.Categorical:
    ordered = sorted({name for name in names if name is not None}, key=_natural_order)
    position = {name: index for index, name in enumerate(ordered)}
    # The last entry keeps the code -1, a missing value, as it is.
    lookup = np.array([-1 if name is None else position[name] for name in names] + [-1])
    return pd.Categorical.from_codes(lookup[codes], pd.Index(ordered, dtype=TEXT))


def _natural_order(name: str) -> tuple[bool, float, str]:
    """Numbers and bands such as "<25" and "25-44" by size, then words, with "zone 2" before "zone 10"."""
    number = re.match(r"(<|>=)?(-?\d{1,18}(\.\d+)?)", name)
    if number is None:
        return True, 0.0, re.sub(r"\d+", lambda digits: digits.group().zfill(18), name) + f"\0{name}"
    return False, float(number.group(2)), "" if number.group(1) == "<" else name


def merge_categories(
    values: pd.Categorical, merge: Mapping[str, Sequence[str]], name: str, *, strict: bool = True
) -> pd.Categorical:
    """`merge` maps each new category to the old ones, where "*" stands for all that are not named."""
    present = {value_key(value): value for value in values.categories}
    target: dict[str, str] = {}
    for new, olds in merge.items():
        for old in olds:
            if strict and old != OTHERS and value_key(old) not in present:
                hint = did_you_mean(old, present.values())
                raise InputError(f"merge: the column {name!r} has no value {old!r}. {hint}")
            if target.setdefault(value_key(old), new) != new:
                raise InputError(f"merge: {old!r} of {name!r} is put into two categories.")
    return _recode(values.codes, [target.get(key, target.get(OTHERS, old)) for key, old in present.items()])


def bin_numbers(values: np.ndarray, edges: Sequence[float]) -> pd.Categorical:
    """Bands that include their lower edge: [25, 45] gives "<25", "25 to <45" and ">=45"."""
    marks = [f"{edge:.12g}" for edge in edges]
    names = [f"<{marks[0]}", *(f"{low} to <{high}" for low, high in pairwise(marks)), f">={marks[-1]}"]
    codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values, side="right"))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=TEXT)).remove_unused_categories()


def show_missing(values: pd.Categorical) -> pd.Categorical:
    """Make rows without a value a category of their own."""
    if not values.isna().any():
        return values
    return (values if MISSING in values.categories else values.add_categories(MISSING)).fillna(MISSING)


def read_identifiers(
    table: Table, names: Sequence[str], noun: str = "person", *, needs_each: bool = False
) -> np.ndarray:
    """One number for each distinct combination of the columns, whatever the order of the rows.

    Case matters in an identifier, but 17.0 is 17. Every row needs a value in a single column, or with `needs_each`
    in all of them.
    """
    combined = np.zeros(len(table), dtype=np.int64)
    for name in names:
        codes, texts = distinct(table, name)
        tidied = np.array([_POINT_ZERO.sub("", text.strip()) for text in texts], dtype=object)
        if (needs_each or len(names) == 1) and (blank := (tidied == "")[codes]).any():
            raise InputError(f"{table.place(int(blank.argmax()))}: {name!r} is empty, so the {noun} is unknown.")
        ranks = pd.factorize(tidied, sort=True)[0]
        combined = pd.factorize(combined * len(texts) + ranks[codes], sort=True)[0]
    return combined


def are_rare(codes: np.ndarray, person: np.ndarray | None = None) -> np.ndarray:
    """Whether too few people share each row's value. The code -1 is for no value, which is nobody's secret."""
    size = codes.max(initial=-1) + 2
    own = codes.astype(np.int64) + 1
    counted = own if person is None else pd.unique(person.astype(np.int64) * size + own) % size
    return (np.bincount(counted, minlength=size) < FEWEST_PEOPLE)[own] & (codes >= 0)


def categories_of(column: pd.Series) -> list[str]:
    return sorted(set(column.dropna().unique()) - {RARE})
