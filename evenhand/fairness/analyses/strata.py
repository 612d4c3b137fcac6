"""Strata, inside each of which gaps are judged, and groups that the user names by conditions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import Regrouping, intersect, read_attributes
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.copies import FEWEST_IDENTIFIERS
from evenhand.data.table import Table, first_repeat
from evenhand.fairness.analysis import Analysis, AuditRows, CountedBy, Examine, counted_as_categories
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Examined

MOST_ALONE = 0.9


class Strata(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        stratum = read_strata(table, spec.within, spec)
        if stratum is not None:
            sizes = np.bincount(stratum.codes, None if people.count is None else people.count)
            if (alone := int((sizes == 1).sum())) >= max(FEWEST_IDENTIFIERS, MOST_ALONE * sizes.sum()):
                raise InputError(
                    f"{listing(spec.within)} puts {alone:,} of {int(sizes.sum()):,} rows in a stratum of their own, so "
                    f"it leaves nobody to compare, and would name each of them. Is it an identifier?"
                )
        return replace(people, stratum=stratum)

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = inner(rows, spec)
        return {**audit, "within": " × ".join(spec.within)}, doubts

    def counted_by(self, header: Table, spec: AuditSpec) -> list[CountedBy]:
        return counted_as_categories(spec.within, header, spec)


def read_strata(table: Table, names: list[str], regrouping: Regrouping) -> pd.Categorical | None:
    """With several columns, each combination of their values is a stratum."""
    columns = read_attributes(table, [*filter(None, names)], regrouping)
    if len(columns) < 2:
        return next(iter(columns.values()), None)
    codes, strata = intersect(pd.DataFrame(columns))
    if repeat := first_repeat(strata):
        raise InputError(f"two combinations of {listing(columns)} are both written {repeat!r}. Rename a value.")
    return pd.Categorical.from_codes(codes, strata)


class NamedGroups(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        named = {name: rows_meeting(table, conditions) for name, conditions in spec.groups.items()}
        if empty := [name for name, mask in named.items() if not mask.any()]:
            raise InputError(f"no row belongs to the named group {listing(empty)}.")
        return replace(people, named=people.named | named)

    def counted_by(self, header: Table, spec: AuditSpec) -> list[CountedBy]:
        counted: list[CountedBy] = []
        for name, condition in (pair for conditions in spec.groups.values() for pair in conditions.items()):
            bounds = [bound for bound in (condition.min, condition.max) if bound is not None]
            counted.append((name, bounds if condition.one_of is None and condition.none_of is None else None))
        return [(name, bounds or None) for name, bounds in counted]
