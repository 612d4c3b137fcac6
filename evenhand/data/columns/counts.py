"""Counts as they are published: some withheld, and some given only as a rounded rate."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.numbers import read_numbers, refuse_no_counts
from evenhand.data.columns.vocabulary import words
from evenhand.data.frames import TEXT
from evenhand.data.table import Table

_WITHHELD = re.compile(
    r"[^\w$€£]+|#div/0!|[\[(]?([cdsuxz]|d?np|nr|ds|low|sup+)[\])]?"
    r"|(data )?(suppress|redact|withh[eo]ld|mask|confidential"
    r"|insufficient|too (few|small|low)|small |not (report|avail|disclos|publish|shown|calc|appl)|excluded).*"
)
_BELOW = re.compile(r"(?:n ?)?(<=?|≤|(?:less|fewer) than|under|below) ?(\d+(?:\.\d+)?) ?%?")
_ABOVE = re.compile(r"(>=?|≥|more than|over|above) ?(\d+(?:\.\d+)?) ?%?")
_BETWEEN = re.compile(r"(\d+)(?: ?[-–] ?| to )(\d+) ?%?")
# A mark for a footnote, or the share beside a count.
_REMARK = re.compile(r"(?<=[\d%]) ?(?:[*†‡]+|\[\w\]|\([\d.,]+ ?%\))$")
_PERCENT, _RATE = {"percent", "percentage", "pct", "perc"}, {"rate", "rates", "share", "proportion", "fraction"}
# Rates are taken to be given at least in whole percent.
_DECIMALS = range(2, 7)


class Counts(NamedTuple):
    """Each row's `value`, which is NaN where it is withheld, and the least and the most that it can be.

    `decimals` are those of the rates that the values come from, if they do.
    """

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    decimals: int | None = None

    @property
    def is_withheld(self) -> np.ndarray:
        return np.isnan(self.value)

    @property
    def are_exact(self) -> bool:
        return self.decimals is None and not self.is_withheld.any()


def read_sizes(table: Table, name: str) -> Counts:
    """Whole numbers of people."""
    counts, _ = _read_figures(table, name)
    refuse_no_counts(table, name, counts.value)
    return counts


def read_selected(table: Table, name: str, sizes: Counts) -> Counts:
    """How many of the `sizes` were selected. The column may have that, or their rate, or the rate times the size."""
    figures, texts = _read_figures(table, name)
    known = figures.value[~figures.is_withheld]
    has_signs = any("%" in text for text in texts)
    scale = 1 if has_signs else _scale_of_rates(table, name, known)
    if scale:
        rates = figures.value / scale
        if (is_wrong := (rates < 0) | (rates > 1)).any():
            row = int(is_wrong.argmax())
            raise InputError(f"{table.place(row)}: the rate {name!r} is {rates[row]:.1%}, and not from 0 to 100%.")
        decimals = _decimals(rates, 1e-9) or _DECIMALS[-1]
        shown = max((len(found[1]) for text in texts if (found := re.search(r"[.,](\d{1,6})\b", text))), default=0)
        decimals = max(decimals, shown + 2 * (has_signs or scale == 100))
        # A bound such as <5 is in percent if the rates are, or if it could be no fraction.
        ends = [end / np.where(has_signs | (end > 1), 100, scale) for end in (figures.low, figures.high)]
        return _from_rates(rates, decimals, sizes, *ends)
    if not (known % 1).any():
        refuse_no_counts(table, name, figures.value)
        return figures._replace(high=np.fmin(figures.high, np.where(figures.is_withheld, sizes.high, np.inf)))
    size = np.where(sizes.value > 0, sizes.value, np.nan)
    # The products may have been rounded in their turn.
    slack = 0.5 * 10.0 ** -(_decimals(known, 1e-6, range(1, 4)) or 6) / size
    if (known < 0).any() or not (fitting := _decimals(figures.value / size, slack, _DECIMALS[:3])):
        refuse_no_counts(table, name, figures.value)
    rates = np.where(sizes.value == 0, 0, figures.value / size)
    return _from_rates(rates, fitting or _DECIMALS[0], sizes, np.zeros(len(table)), np.ones(len(table)))


def is_named_like_a_rate(name: str) -> bool:
    return "%" in name or not (_PERCENT | _RATE).isdisjoint(words(name))


def _scale_of_rates(table: Table, name: str, known: np.ndarray) -> int | None:
    """What stands for everyone: 1 or 100. None if the figures are no rates."""
    says_percent, is_named = "%" in name or not _PERCENT.isdisjoint(words(name)), is_named_like_a_rate(name)
    if known.max(initial=0) > 1:
        return 100 if is_named else None
    if says_percent and table.delimiter and known.any():
        raise InputError(
            f"{table.name}: {known.max():g} in the column {name!r} could be {known.max():g}% or {known.max():.4%}. "
            "Write percent signs, or for fractions name the column 'rate'."
        )
    return 1 if is_named or (known % 1).any() else None


def _decimals(values: np.ndarray, slack: np.ndarray | float, among: range = _DECIMALS) -> int | None:
    """The fewest that all the values can be written with."""
    return next((one for one in among if not (abs(values - values.round(one)) > slack + 1e-12).any()), None)


def _from_rates(rates: np.ndarray, decimals: int, sizes: Counts, least: np.ndarray, most: np.ndarray) -> Counts:
    """`least` and `most` bound the rates that are withheld."""
    value = rates * sizes.value
    value = np.where(abs(value - value.round()) < 0.01, value.round(), value)
    half = 0.5 * 10.0**-decimals
    least, most = np.where(np.isnan(rates), least, rates - half), np.where(np.isnan(rates), most, rates + half)
    low = np.ceil(least.clip(0, 1) * sizes.low - 1e-6)
    high = np.floor(most.clip(1e-300, 1) * sizes.high + 1e-6)
    # Where no whole number gives the rate, the two beside it stand in.
    return Counts(value, np.minimum(low, high), np.maximum(low, high), decimals)


def _read_figures(table: Table, name: str) -> tuple[Counts, list[str]]:
    """The column as it is written, and the texts of its figures."""
    column = table.column(name)
    if pd.api.types.is_numeric_dtype(table.cells[column]):
        value = read_numbers(table, name)
        return Counts(value, np.nan_to_num(value), np.where(np.isnan(value), np.inf, value)), []
    codes, texts = distinct(table, name)
    bounds = [None if text.isdecimal() else _withheld_within(value_key(text)) for text in texts]
    figures = ["" if ends else _REMARK.sub("", text) for text, ends in zip(texts, bounds, strict=True)]
    if figures != texts:
        table = replace(table, cells=table.cells.assign(**{column: pd.array(figures, dtype=TEXT)[codes]}))
    value = read_numbers(table, name)
    low, high = np.array([ends or (0, np.inf) for ends in bounds])[codes].T
    return Counts(value, np.where(np.isnan(value), low, value), np.where(np.isnan(value), high, value)), figures


def _withheld_within(text: str) -> tuple[float, float] | None:
    """The bounds that a mark such as * or <5 leaves. None for anything else."""
    if below := _BELOW.fullmatch(text):
        is_strict = below[1] not in ("<=", "≤") and below[2].isdecimal() and "%" not in text
        return 0, float(below[2]) - is_strict
    if above := _ABOVE.fullmatch(text):
        return float(above[2]), np.inf
    if between := _BETWEEN.fullmatch(text):
        return float(between[1]), float(between[2])
    return (0, np.inf) if _WITHHELD.fullmatch(text) else None
