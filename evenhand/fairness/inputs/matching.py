"""The columns of matched cases: reading them, and finding those that the user did not name."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError, listing
from evenhand.core.options import names_in
from evenhand.data.columns.attributes import crossed, read_attributes
from evenhand.data.columns.categories import read_categories, read_identifiers
from evenhand.data.table import Table, column_key
from evenhand.fairness.measuring.flips import group_codes, groups_in_each
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.names import is_nested
from evenhand.messages import matched as notices
from evenhand.messages.notice import option

_NAME_COLUMNS = ("name", "firstname")
# A column plainly forms matched sets if this share of its values has every group, each as often as the others.
MOSTLY_WHOLE = 0.95
# Those are looked for in the first rows, before all are read.
_FIRST_ROWS = 20_000


def with_cases(people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
    """A case that is in several strata is one in each, and they all count as one person."""
    columns = names_in(spec.match)
    if both := [name for name in columns if table.column(name) in map(table.find, spec.sensitive)]:
        raise InputError(f"{both[0]!r} can't both mark the cases and be what differs within them.")
    as_given = read_identifiers(table, columns, "case", needs_each=True)
    person = as_given if people.person is None else _joined(as_given, people.person)
    if as_given.max() and not person.max():
        raise InputError(f"{option('person')} links every case to all the others, so they would count as one.")
    case = pd.factorize(person * (as_given.max() + 1) + as_given, sort=True)[0]
    if people.stratum is not None:
        case = pd.factorize(case * len(people.stratum.categories) + people.stratum.codes, sort=True)[0]
    if groups_in_each(case, group_codes(people)).max() < 2:
        raise InputError(
            f"{listing(columns)} matches nothing: no value of it has rows of two groups"
            f"{' in one stratum' * (people.stratum is not None)}. {option('match')} takes the column that the variants "
            "of one case share, such as the CV or the scenario."
        )
    names = _read_names(table, spec.name_column) if spec.name_column else None
    return replace(people, person=person, case=case, name=names)


def _read_names(table: Table, column: str) -> pd.Categorical:
    """Spellings that differ only in punctuation or spacing are one name, and no larger a sample."""
    written = read_categories(table, column)
    same = pd.factorize(written.categories.map(column_key))[0]
    first = np.unique(same, return_index=True)[1]
    return pd.Categorical.from_codes(np.append(same, -1)[written.codes], written.categories[first])


def _joined(case: np.ndarray, person: np.ndarray) -> np.ndarray:
    """One number for the rows that cases and people link to each other."""
    from scipy.sparse import csgraph  # Slow to import, and needed only here.

    cases, nodes = int(case.max()) + 1, int(case.max() + person.max()) + 2
    links = sparse.coo_array((np.ones(len(case)), (case, cases + person)), shape=(nodes, nodes))
    return np.asarray(pd.factorize(csgraph.connected_components(links, directed=False)[1][case], sort=True)[0])


def with_default_names(table: Table, spec: AuditSpec) -> AuditSpec:
    """Names that recur, each within one group, are what tells the groups apart."""
    if not spec.match or spec.name_column is not None:
        return spec
    quiet, used = replace(table, notes=[]), spec.used(table)
    for column in (one for one in table.cells if one not in used and column_key(one) in _NAME_COLUMNS):
        name = _read_names(quiet, column).codes.astype(np.int64)
        is_named = name >= 0
        attributes = read_attributes(quiet, spec.known_attributes, spec).values()
        tell = [one for one in attributes if len(one.categories) > 1 and is_nested(name[is_named], one[is_named])]
        if tell and 0 < name.max() + 1 < is_named.sum():
            table.note(notices.names_taken(column))
            return spec.changed(name_column=column)
    return spec


def note_matched_sets(table: Table, people: Predictions, spec: AuditSpec) -> None:
    """If an unused column has the same groups under each of its values, which chance would not give."""
    is_plain = people.count is None and people.person is None and people.query is None
    if not (is_plain and people.attributes) or spec.distinct_people or spec.analyses.keys() - {"within", "groups"}:
        return
    group, used = crossed(*people.attributes.values()).codes.astype(np.int64), spec.used(table)
    sizes = np.bincount(group)
    if len(sizes) < 2 or sizes.min() < max(MOSTLY_WHOLE * sizes.max(), FEWEST_CASES):
        return
    found = {name: _whole_sets(table.cells[name], group) for name in table.cells if name not in used}
    if found and max(found.values()) >= FEWEST_CASES:
        column = max(found, key=lambda name: found[name])
        table.note(notices.looks_matched(column, found[column]))


def _whole_sets(column: pd.Series, group: np.ndarray) -> int:
    """How many values the column has, or 0 unless nearly all of them have every group equally often."""
    if pd.api.types.infer_dtype(column[:_FIRST_ROWS]) == "mixed":
        return 0
    (case, values), groups = pd.factorize(column), int(group.max()) + 1
    if (case < 0).any() or len(values) * groups * MOSTLY_WHOLE > len(case):
        return 0
    counts = np.bincount(case * groups + group, minlength=len(values) * groups).reshape(-1, groups)
    return len(values) if (np.ptp(counts, axis=1) == 0).mean() >= MOSTLY_WHOLE else 0
