"""The cells that hold raters' answers: ratings, choices, and the names or texts of what they are about."""

import ast
import fnmatch
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import distinct, read_categories, value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import parse_numbers, read_quantities
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key
from evenhand.messages import raters as said
from evenhand.messages.notice import option
from evenhand.raters.feedback import TEXT_LENGTH, is_text
from evenhand.raters.settings import FeedbackSpec

_SIDES = {"a": 1.0, "b": 0.0, "left": 1.0, "right": 0.0, "first": 1.0, "second": 0.0}
_SIDES |= {f"{noun}{side}": value for noun in ("option", "model", "response") for side, value in (("a", 1), ("b", 0))}
_TIES = ["tie", "tied", "draw", "equal", "same", "both", "either", "neither", "=", "nopreference", "undecided"]
_TIES += ["tiebothbad", "bothbad", "bothgood"]
# As JSON has it, or as Python prints it.
_CONVERSATION = re.compile(r"""\[\s*\{\s*(["'])(role|content)\1\s*:""")
_IDENTIFIER = re.compile(r"\S*\d\S*")
MOST_POINTS = 15


class Names(NamedTuple):
    codes: np.ndarray
    names: np.ndarray

    def used(self) -> "Names":
        is_used = np.bincount(self.codes, minlength=len(self.names)) > 0
        return Names((np.cumsum(is_used) - 1)[self.codes], self.names[is_used])


def read_names(table: Table, *columns: str) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column's codes into one list of names or texts, in their commonest spellings. A blank is the empty name."""
    parts = [distinct(_with_plain_text(table, name), name) for name in columns]
    texts = _amended([text.strip() for _, own in parts for text in own], r"(?s:\[.*)|-?\d+\.0", _as_name)
    ranks, keys = pd.factorize(pd.Series(name_keys(texts), dtype=TEXT), sort=True)
    counts = np.concatenate([np.bincount(codes, minlength=len(own)) for codes, own in parts])
    names, order = np.empty(len(keys), dtype=object), np.argsort(counts, kind="stable")
    names[ranks[order]] = texts[order]
    if respelled := int((names[ranks] != texts).sum()):
        table.note(said.names_joined(list(columns), respelled))
    starts = np.cumsum([0, *(len(own) for _, own in parts)])
    return [ranks[start + codes] for start, (codes, _) in zip(starts, parts, strict=False)], names


def name_keys(names: Iterable[str]) -> np.ndarray:
    """What all spellings of a name share. In a text, and in an identifier such as dQw4w9, case matters."""

    def key(name: str) -> str:
        if not name.isascii():
            name = unicodedata.normalize("NFC" if is_text(name) else "NFKC", name)
        is_word = name.islower() or name.isupper() or name.istitle() or name[1:].islower()
        return value_key(name) if is_word and not is_text(name) and not _IDENTIFIER.fullmatch(name) else name

    # Millions of plain identifiers and long texts are their own keys.
    return _amended(list(names), rf"[!-~]*[0-9][!-~]*|[\x00-\x7f]{{{TEXT_LENGTH},}}", key, where=False)


def _amended(texts: list[str], pattern: str, amend: Callable[[str], str], *, where: bool = True) -> np.ndarray:
    """Those that match the pattern, or those that don't, go through `amend`."""
    found = np.array(texts, dtype=object)
    matches = pa.compute.match_substring_regex(pa.array(texts, pa.large_string()), f"^(?:{pattern})$")
    at = np.flatnonzero(matches.to_numpy(zero_copy_only=False) == where)
    found[at] = [amend(text) for text in found[at]]
    return found


def _as_name(text: str) -> str:
    """For a whole number that was saved with a decimal, or a list that may be a conversation."""
    if not text.startswith("["):
        return text.removesuffix(".0")
    if opening := _CONVERSATION.match(text):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, KeyError, TypeError):
            return _spoken(json.loads(text) if opening[1] == '"' else ast.literal_eval(text))
    return text


def _with_plain_text(table: Table, name: str) -> Table:
    """In Parquet, a conversation is a list of messages."""
    column = table.cells[table.column(name)]
    if column.dtype != object or not isinstance(next(iter(column.dropna()), None), list | np.ndarray):
        return table
    try:
        return replace(table, cells=column.map(_spoken, na_action="ignore").to_frame())
    except (KeyError, TypeError, IndexError):
        raise InputError(f"{table.name}: {name!r} holds lists that are not messages with a `content`.") from None


def _spoken(messages: Any) -> str:
    return "\n".join(str.strip(message["content"]) for message in messages)


def rating_columns(table: Table, written: Sequence[str]) -> list[str]:
    """Each is a column, a pattern such as `q*`, or a run of columns such as `q1..q9`."""
    names, found = list(table.cells), []
    for one in written:
        first, dots, last = one.partition("..")
        if one not in names and dots:
            start, stop = sorted(names.index(table.column(end)) for end in (first, last))
            found += names[start : stop + 1]
        elif one not in names and "*" in one:
            if not (matches := [name for name in names if fnmatch.fnmatchcase(name.casefold(), one.casefold())]):
                raise InputError(f"{table.name} has no column like {one!r}. {did_you_mean(one, names)}")
            found += matches
        else:
            found.append(table.column(one))
    return sorted(set(found))


def read_ratings(table: Table, columns: Sequence[str], spec: FeedbackSpec) -> np.ndarray:
    """A column for each, in which more is better, and a blank is NaN."""
    ratings = np.column_stack([_ratings_in(table, name, spec.scale) for name in columns])
    if not spec.scale:
        _refuse_codes(table, columns, ratings)
    return -ratings if spec.lower_is_better else ratings


def _ratings_in(table: Table, name: str, scale: Sequence[str]) -> np.ndarray:
    if not scale and not (parsed := parse_numbers(table, name)).unreadable.any():
        return read_quantities(table, name)
    values = read_categories(table, name, outcome=not {"na", "."} & set(map(value_key, scale)))
    points: dict[str, float] = {value_key(word): at + 1 for at, word in enumerate(scale)}
    if all(re.fullmatch(r"-?\d+(\.\d+)?", key) for key in points) and list(points) == sorted(points, key=float):
        points = {key: float(key) for key in points}
    if not scale and np.isnan(parsed.values).all():
        points = {word: float(is_yes) for word, is_yes in TRUTH.items()}
    known = np.array([*(points.get(value_key(value), np.inf) for value in values.categories), np.nan])[values.codes]
    if (unknown := np.isinf(known) if scale or points else parsed.unreadable).any():
        row, what = int(unknown.argmax()), f"on the {option('scale')}" if scale else "a number"
        raise InputError(
            f"{table.place(row)}: the rating {values[row][:60]!r} in {name!r} is not {what}. If it means no answer, "
            f"give {option('missing', values[row][:60])}. List ratings in words with {option('scale')}, worst first."
        )
    return known


def _refuse_codes(table: Table, columns: Sequence[str], ratings: np.ndarray) -> None:
    """A survey writes "don't know" as 8, 9, 99 or -1, which would pass for the strongest of opinions."""
    points = np.sort(pd.unique(ratings[~np.isnan(ratings)]))
    if not 3 < len(points) <= MOST_POINTS or (points % 1).any():
        return
    scale = max(np.split(points, np.flatnonzero(np.diff(points) > 1) + 1), key=len)
    above, below = points[points > scale[-1]], points[points < min(scale[0], 0)]
    if len(scale) > 2 and len(apart := [*below, *(above if len(above) and above[0] > scale[-1] + 2 else [])]):
        row, column = np.argwhere(ratings == apart[0])[0]
        raise InputError(
            f"{table.place(row)}: the rating {apart[0]:g} in {columns[column]!r} lies apart from the scale of "
            f"{scale[0]:g} to {scale[-1]:g}. If it means no answer, give {option('missing', f'{apart[0]:g}')}. "
            f"If it is a rating, list them all with {option('scale')}."
        )


def read_choices(table: Table, spec: FeedbackSpec, sides: Sequence[np.ndarray], names: np.ndarray) -> np.ndarray:
    """Each row's outcome, or NaN for a blank. `sides` are the codes of its two options among the `names`."""
    assert spec.choice is not None
    assert spec.option_a is not None
    assert spec.option_b is not None
    (codes,), texts = read_names(replace(table, notes=[]), spec.choice)
    is_blank = np.asarray(read_categories(table, spec.choice, outcome=True).isna())
    if spec.choices:
        stated = dict(zip(map(value_key, spec.choices), [1.0, 0.0, *[0.5] * len(spec.choices)], strict=False))
        outcome = np.array([stated.get(value_key(text), np.nan) for text in texts])[codes]
        is_blank &= np.isnan(outcome)
    else:
        words = _SIDES | dict.fromkeys(_TIES, 0.5) | {column_key(spec.option_a): 1.0, column_key(spec.option_b): 0.0}
        # With a 0 among them, 1 may mean either side.
        if {text for text in texts if text.lstrip("-").isdigit()} <= {"1", "2"}:
            words |= {"1": 1.0, "2": 0.0}
        by_side = np.array([words.get(column_key(text), np.nan) for text in texts])[codes]
        by_name = _by_name(texts, codes, sides, names)
        is_blank &= np.isnan(by_name)
        outcome = _one_reading(table, spec.choice, by_side, by_name, is_blank)
    if (unclear := np.isnan(outcome) & ~is_blank).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{table.place(row)}: the choice {texts[codes[row]][:60]!r} is not clear ({table.such_rows(unclear)}). "
            f"Write a, b, tie or the option's name, or say with {option('choices')} which of "
            f"{listing(filter(None, texts))} mean the first option, the second, and a tie."
        )
    return np.where(is_blank, np.nan, outcome)


def _by_name(texts: np.ndarray, codes: np.ndarray, sides: Sequence[np.ndarray], names: np.ndarray) -> np.ndarray:
    """The outcome where the choice names an option."""
    named = pd.Index(name_keys(names), dtype=TEXT).get_indexer(name_keys(texts))[codes]
    is_a, is_b = (named == side for side in sides)
    return np.where((is_a | is_b) & (texts != "")[codes], (1.0 + is_a - is_b) / 2, np.nan)


def _one_reading(table: Table, name: str, by_side: np.ndarray, by_name: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Options may be called 1 and 2, or A and B. A choice means the name only if that reading fits every row."""
    outcome = np.where(np.isnan(by_name), by_side, by_name)
    if not (abs(by_side - by_name) > 0).any():
        return outcome
    if (~np.isnan(by_name) | (by_side == 0.5) | is_blank).all():
        table.note(said.choices_are_names(name))
        return outcome
    return by_side
