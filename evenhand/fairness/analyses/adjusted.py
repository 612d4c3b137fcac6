"""Adjusted gaps: reading and vetting the columns that a gap is adjusted for. contrasts/ has the estimates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, listing
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.columns.numbers import LARGEST_QUANTITY
from evenhand.data.features.inputs import read_features
from evenhand.data.table import Table
from evenhand.fairness.analysis import Analysis, AuditRows, Examine
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Examined
from evenhand.messages.notice import option

MAX_COEFFICIENTS = 1_000
Adjusting = dict[str, np.ndarray | pd.Categorical]


class AdjustedGaps(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        return replace(people, adjusting=_read_adjusting(table, spec, people))

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = inner(rows, spec)
        return {**audit, "adjusted_for": list(rows.predictions.adjusting), "adjustment": spec.shape}, doubts


def _read_adjusting(table: Table, spec: AuditSpec, people: Predictions) -> Adjusting:
    """The strata are adjusted for too, since gaps are only meant within them."""
    names = list(dict.fromkeys(map(table.column, spec.adjust_for)))
    audited = set(map(table.column, spec.outcome_columns))
    if spec.task == "classification" and spec.label:
        # Equal decisions for equal merit is a fair thing to ask.
        audited.discard(table.column(spec.label))
    if wrong := [name for name in names if name in audited]:
        raise InputError(f"{listing(wrong)} is what is audited. Adjusting for it would explain any gap away.")
    if wrong := [name for name in names if name in map(table.find, spec.sensitive)]:
        raise InputError(f"{listing(wrong)} is a sensitive attribute, so adjusting for it would leave no gap to see.")

    frame, _ = read_features(table, names, spec, spec.categorical, are_listed=True)
    if empty := [name for name in names if name not in frame or frame[name].isna().all()]:
        raise InputError(f"{table.name}: {listing(empty)} has no value in any row.")
    adjusting: Adjusting = {
        name: frame[name].to_numpy() if pd.api.types.is_numeric_dtype(frame[name]) else pd.Categorical(frame[name])
        for name in names
    }
    for name, values in adjusting.items():
        if isinstance(values, np.ndarray) and np.nanmax(abs(values)) > LARGEST_QUANTITY:
            raise InputError(f"{table.name}: {name!r} is beyond the limit of {LARGEST_QUANTITY:g}.")
        _refuse_duplicate(name, values, people)
        if spec.task == "regression" and not spec.show_small:
            _refuse_singling_out(name, values, people)
    if people.stratum is not None:
        adjusting = _with_strata(adjusting, table, spec, people.stratum)
    _refuse_too_wide(adjusting)
    return adjusting


def _with_strata(adjusting: Adjusting, table: Table, spec: AuditSpec, stratum: pd.Categorical) -> Adjusting:
    within = [table.column(name) for name in spec.within]
    return {name: values for name, values in adjusting.items() if name not in within} | {
        " × ".join(within).replace("(within)", "the strata"): stratum
    }


def _refuse_duplicate(name: str, values: np.ndarray | pd.Categorical, people: Predictions) -> None:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    for attribute, groups in people.attributes.items():
        count = len(groups.categories)
        pairings = len(pd.unique(codes * count + groups.codes))
        gives_group_away = pairings == len(distinct)
        # Numbers that all differ give the group away too, but a smooth curve through them does not.
        is_free = isinstance(values, pd.Categorical) or len(distinct) <= count
        if count > 1 and gives_group_away and is_free:
            raise InputError(
                f"{name!r} duplicates {attribute!r}: each of its values belongs to one group, so no like can be "
                "compared with like. Leave it out of `adjust_for` (--adjust-for)."
            )


def _refuse_singling_out(name: str, values: np.ndarray | pd.Categorical, people: Predictions) -> None:
    """What such a column explains is those few people's amounts, less the rest's."""
    sizes = np.bincount(pd.factorize(values, use_na_sentinel=False)[0], people.sizes)
    if 0 < (others := int(sizes.sum() - sizes.max())) < FEWEST_PEOPLE <= sizes.max():
        raise InputError(
            f"{name!r} sets only {counted(others, 'row')} apart, so adjusting for it would give away the amounts "
            f"there. Leave them out with {option('filter')}, or give {option('show_small', True)}."
        )


def _refuse_too_wide(adjusting: Adjusting) -> None:
    widths = {name: len(one.categories) if isinstance(one, pd.Categorical) else 1 for name, one in adjusting.items()}
    if sum(widths.values()) > MAX_COEFFICIENTS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"the adjusting columns have {sum(widths.values()):,} numbers and categories, and the limit is "
            f"{MAX_COEFFICIENTS:,}. {widest!r} has {widths[widest]:,}: join some with `merge`."
        )
