"""The raters' attributes, from their answers' rows or from a table of their own."""

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import MAX_ATTRIBUTES, MOST_UNBANDED, Regrouping, band_edges, read_attributes
from evenhand.data.columns.categories import MISSING, show_missing
from evenhand.data.columns.numbers import parse_if_numeric
from evenhand.data.columns.sentinels import unstated_sentinels
from evenhand.data.features.screening import protected_attribute
from evenhand.data.table import Table, column_key
from evenhand.messages import raters as said
from evenhand.messages.notice import option
from evenhand.raters.answers import Names, name_keys, read_names
from evenhand.raters.settings import FeedbackSpec


def attributes_of_raters(
    table: Table, spec: FeedbackSpec, own: Table | None, rater: Names, rows: np.ndarray
) -> pd.DataFrame:
    """A row for each rater. An attribute in the raters' `own` table is taken from there."""
    if len(spec.sensitive) > MAX_ATTRIBUTES:
        raise InputError(f"{len(spec.sensitive)} sensitive attributes are named; the limit is {MAX_ATTRIBUTES}.")
    places = [(table, rater.codes, rows)]
    if own is not None:
        (codes,), names = read_names(own, spec.rater or next(iter(own.cells)))
        whose = pd.Index(name_keys(rater.names)).get_indexer(name_keys(names))[codes]
        if not (listed := len(np.unique(whose[whose >= 0]))):
            raise InputError(
                f"{own.name} lists none of the raters: it has {listing(names, 3)}, not {listing(rater.names, 3)}."
            )
        if listed < len(rater.names):
            table.note(said.raters_unlisted(len(rater.names) - listed, len(rater.names), own.name))
        places.insert(0, (own, whose[whose >= 0], np.flatnonzero(whose >= 0)))
    attributes = {}
    for name in spec.sensitive:
        if not (found := [place for place in places if place[0].find(name)]):
            columns = [column for place in places for column in place[0].cells]
            searched = " or ".join(place[0].name for place in places)
            raise InputError(f"{searched} has no column {name!r}. {did_you_mean(name, columns)}")
        attributes[name] = _of_each_rater(name, groups_in(found[0][0], name, spec), *found[0], rater.names)
    known = [column_key(name) for name in (*spec.sensitive, spec.judged, *(spec.features or []), *spec.filter) if name]
    for key in ("bins", "merge"):
        if idle := [name for name in getattr(spec, key) if column_key(name) not in known]:
            raise InputError(f"{option(key)} names {idle[0]!r}, which is not under {option('sensitive')}.")
    for one, *_ in places:
        unnamed = (name for name in one.cells if column_key(name) not in known)
        if unused := [name for name in unnamed if protected_attribute(one, name)]:
            one.note(said.attributes_unused(unused))
    return pd.DataFrame(attributes, index=pd.Index(rater.names, dtype=object))


def regrouping_for(table: Table, spec: FeedbackSpec) -> Regrouping:
    """Its part for one of the tables."""
    bins, merge = (
        {name: one for name, one in all_of.items() if table.find(name)} for all_of in (spec.bins, spec.merge)
    )
    return Regrouping(bins=bins, merge=merge)


def groups_in(table: Table, name: str, spec: FeedbackSpec) -> pd.Categorical:
    """A quantity such as age is cut into bands, since a group for each year would be too small to show anything."""
    regrouping = regrouping_for(table, spec)
    explained = regrouping.regrouped_columns(table) | set(map(table.find, spec.categorical))
    if (parsed := parse_if_numeric(table, name)) is not None:
        numbers = parsed.values[~np.isnan(parsed.values)]
        is_quantity = vocabulary.kind_of_name(name) == "quantity" or (numbers % 1).any()
        if table.column(name) not in explained and is_quantity and len(pd.unique(numbers)) > MOST_UNBANDED:
            table.note(said.attribute_banded(name, edges := band_edges(table, name)))
            regrouping = Regrouping(bins={name: edges})
        is_banded = table.column(name) in map(table.column, regrouping.bins)
        for code in unstated_sentinels(numbers, table, name, spec.filter) if is_banded else ():
            raise InputError(
                f"{table.place(int((parsed.values == code.value).argmax()))}: {code.value:g} in {name!r} looks like a "
                f"code for no answer. If it is, give {option('missing', f'{code.value:g}')}. If it is a real value, "
                f"give a {option('filter')} whose bound admits it."
            )
    return read_attributes(table, [name], regrouping)[name]


def _of_each_rater(
    name: str, values: pd.Categorical, table: Table, whose: np.ndarray, rows: np.ndarray, raters: np.ndarray
) -> pd.Categorical:
    """A rater's attribute may be filled in on only some of their rows."""
    codes = np.where(values == MISSING, -1, values.codes)[rows]
    own = np.full(len(raters), -1)
    own[whose[codes >= 0][::-1]] = codes[codes >= 0][::-1]
    if (differs := (codes >= 0) & (codes != own[whose])).any():
        at = int(differs.argmax())
        raise InputError(
            f"{table.place(rows[at])}: the rater {raters[whose[at]][:60]!r} has {values.categories[codes[at]]!r} as "
            f"{name!r}, and elsewhere {values.categories[own[whose[at]]]!r}. A rater is in one group. If the column "
            f"is about the person who is judged, name it with {option('judged')}."
        )
    return show_missing(pd.Categorical.from_codes(own, values.categories)).remove_unused_categories()
