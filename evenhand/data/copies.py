"""Finding rows that are copies, or come from one person, and so are less evidence than their number suggests."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import crossed
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key

ROW_COLUMN = "row"
# Fewer different values than this may be codes, or the cells of a table of counts.
FEWEST_IDENTIFIERS, FEWEST_PATTERNS = 20, 50
# The share of an identifier's repeats that must agree with its first row. A number that merely starts again in
# each of several files agrees by chance only.
AGREEMENT = 0.95
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index)|.*[a-z](Id|ID)")
# Of what chance gives, the share of rows that may differ from the first of their person, or of their copies.
MOST_SLIPS, MOST_SLIPS_IN_COPIES = 0.15, 0.05
# Of the columns with so many values, so many are tried as people's traits, alone and in pairs.
FEWEST_TRAIT_VALUES, MOST_TRAITS = 8, 8
# Traits must show this many people, and this share of the slips that chance would give.
FEWEST_BY_TRAITS, MOST_SLIPS_BY_TRAITS = 30, 0.03
# A column with so many values may drift, if neighbours in it share a group this much more often than its trend gives.
FEWEST_DRIFTING, LEAST_ROUGHNESS = 500, 0.03
# So many people must recur, and so many slips be expected by chance.
FEWEST = 10
# A sample of this many times the root of the rows holds hundreds of pairs, if everyone has two rows.
SAMPLED = 30
FAR_MORE = 4
# Below this design effect, the rows of one person are nearly as good as those of several.
LEAST_DESIGN_EFFECT = 1.5
_NUMBERING = frozenset({"id", "no", "nr", "num", "number", "code", "key", "ref", "name"})


class Copies(NamedTuple):
    """`most` is how often the most copied row occurs, and `evidence` says how that is known."""

    most: int
    evidence: str


def identifier_columns(table: Table) -> list[str]:
    return [
        name
        for name in table.cells
        if column_key(name) == ROW_COLUMN or name in table.unnamed or _IDENTIFIER.fullmatch(name)
    ]


def fingerprints(*columns: object) -> np.ndarray:
    """One number for each row, equal where the rows are."""
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def repeated_identifier(name: str, identifier: pd.Series | pd.Index, content: np.ndarray) -> Copies | None:
    """An identifier that repeats on rows of the same `content`. A job's or a school's repeats on different rows."""
    known = np.asarray(identifier.notna() & (identifier != ""), dtype=bool)
    codes, values = pd.factorize(identifier[known])
    repeats = len(codes) - len(values)
    if not repeats or len(values) < FEWEST_IDENTIFIERS:
        return None
    same = len(codes) - len(pd.unique(fingerprints(codes, content[known])))
    if same < AGREEMENT * repeats:
        return None
    evidence = f"{name} repeats: {len(codes):,} rows have only {len(values):,} different values of it"
    return Copies(int(np.bincount(codes).max()), evidence)


def repeated_throughout(content: np.ndarray, count: np.ndarray | None = None) -> Copies | None:
    """Many different rows, each there a multiple of the same number of times. Chance does not give that."""
    occurrences = np.bincount(pd.factorize(content)[0], count).astype(int)
    times = math.gcd(*np.unique(occurrences).tolist())
    if times < 2 or len(occurrences) < FEWEST_PATTERNS:
        return None
    return Copies(times, f"the rows look like {occurrences.sum() // times:,} rows, each repeated {times:,} times")


@dataclass(frozen=True)
class Roles:
    """What is known of a table's rows and columns.

    Attributes:
        groups: Each row's code in each attribute, which are read from the `group_columns`.
        outcome: Each row's label or, failing that, its answer.
        outcome_columns: Those that hold labels, scores or decisions. The `class_label` is one, if it has classes.
        used: Those that have some other role, and so identify nobody.
    """

    groups: Mapping[str, np.ndarray]
    group_columns: Collection[str | None]
    outcome: np.ndarray | None
    outcome_columns: Collection[str | None]
    class_label: str | None = None
    used: Collection[str] = ()

    @property
    def cells(self) -> np.ndarray:
        """With no attribute, as in a search, the outcomes serve."""
        return crossed(*(self.groups.values() or [self.outcome])).codes


class Recurring(NamedTuple):
    """Each row's `person`, by this `column` or else by all of them."""

    column: str | None
    person: np.ndarray


def find_recurring(table: Table, roles: Roles) -> Recurring | None:
    """People who have several rows, where nobody has named the column that tells them apart.

    A person's groups don't change. So a column may identify people if rows that share its value have the same groups,
    far more often than chance gives. The same goes for the whole row, if it was copied.
    """
    size = min(SAMPLED * math.isqrt(len(table)) + 1000, len(table))
    rows = np.sort(np.random.default_rng(0).choice(len(table), size, replace=False))
    outcome = None if roles.outcome is None else roles.outcome[rows]
    sample = replace(roles, groups={name: codes[rows] for name, codes in roles.groups.items()}, outcome=outcome)
    own_words = {word for name in roles.groups for word in vocabulary.words(name)}
    names = [name for name in table.cells if own_words.isdisjoint(vocabulary.words(name))]
    # A column that differs in every row identifies nobody twice, and would tell copies apart.
    coded = {name: _coded(table.cells[name].iloc[rows]) for name in names if name not in roles.group_columns}
    coded = {name: one for name, one in coded.items() if one.codes.max() + 1 < size}

    cells, taken = sample.cells, {*roles.outcome_columns, *roles.used}
    found = []
    for name, one in coded.items():
        fewest = 2 if _names_a_person(name) else FEWEST
        if name not in taken and _may_identify(name) and _fixes(one.people, cells, MOST_SLIPS, repeated=fewest):
            person = _coded(table.cells[name]).people
            found += [Recurring(name, person)] if _effective(person) >= fewest else []
    if found:
        return min(found, key=lambda one: _effective(one.person))

    shared = {name: one.codes for name, one in coded.items() if not _gives_a_group_away(one.codes, sample)}
    whole = _together(shared, size)
    if _effective(whole) < FEWEST_IDENTIFIERS or (np.bincount(whole) > 1).sum() < FEWEST:
        return None
    person = crossed(*roles.groups.values(), *(_coded(table.cells[name]).codes for name in shared)).codes.astype(int)
    return Recurring(None, person) if _are_copies(shared, sample) or repeated_throughout(person) else None


def recurring_as_copies(table: Table, roles: Roles) -> Copies | None:
    """For a model that is judged on some of the rows. They count as copies if one person's labels go together."""
    if roles.outcome is None or (who := find_recurring(table, roles)) is None:
        return None
    outcome = pd.Series(roles.outcome, dtype=float)
    residual = (outcome - outcome.groupby(roles.cells).transform("mean")).fillna(0).to_numpy()
    by_person = np.bincount(who.person, residual)
    if by_person @ by_person <= LEAST_DESIGN_EFFECT * (residual @ residual):
        return None
    by = f"by {who.column!r}" if who.column else "by their values"
    evidence = f"{by}, {len(table):,} rows look like only {who.person.max() + 1:,} people"
    return Copies(math.ceil(len(table) / _effective(who.person)), evidence)


class Traits(NamedTuple):
    """Columns whose values together recur, and always in one group. `person` numbers their combinations."""

    columns: list[str]
    person: np.ndarray

    @property
    def evidence(self) -> str:
        rows, people = len(self.person), self.person.max() + 1
        return f"by {' and '.join(map(repr, self.columns))}, {rows:,} rows look like only {people:,} people"

    def as_copies(self) -> Copies:
        return Copies(math.ceil(len(self.person) / _effective(self.person)), self.evidence)


def people_by_traits(features: pd.DataFrame, groups: np.ndarray) -> Traits | None:
    """People who recur without an identifier, but with traits such as a height and an office.

    A model can learn their groups by heart, and then seems fairer on their other rows than it is to anyone new.
    """
    coded = {str(name): _coded(column).people for name, column in features.items()}
    able = [name for name, codes in coded.items() if FEWEST_TRAIT_VALUES <= _effective(codes) <= len(codes) / 2]
    able = sorted(able, key=lambda name: -_effective(coded[name]))[:MOST_TRAITS]
    able = [name for name in able if not _sorts_the_groups(features[name], groups)]
    for columns in (*combinations(able, 1), *combinations(able, 2)):
        person = pd.factorize(coded[columns[0]] * (len(groups) + 1) + coded[columns[-1]])[0]
        if 2 * person.max() < len(person) and _fixes(person, groups, MOST_SLIPS_BY_TRAITS, repeated=FEWEST_BY_TRAITS):
            return Traits(list(columns), person)
    return None


def drifting_people(features: pd.DataFrame, groups: np.ndarray) -> Copies | None:
    """People who recur with traits that change a little from row to row, such as a weight and a balance.

    Rows that are next to each other in such a column share a group more often than any smooth trend explains. Nothing
    tells how many people there are, so every row may be a copy.
    """
    rough = []
    for name, column in features.select_dtypes("number").items():
        in_order = _in_order_of(column, groups)
        if len(in_order) >= max(FEWEST_DRIFTING, len(column) / 10):
            far = len(in_order) // 25
            near, farther, farthest = (np.mean(in_order[lag:] == in_order[:-lag]) for lag in (1, far, 2 * far))
            if near - max(2 * farther - farthest, farther) > max(LEAST_ROUGHNESS, 4 / math.sqrt(len(in_order))):
                rough.append(repr(name))
    evidence = f"rows with nearly the same {' or '.join(rough[:MOST_TRAITS])} share a group, as one person's would"
    return Copies(len(groups), evidence) if len(rough) > 1 else None


def _sorts_the_groups(column: pd.Series, groups: np.ndarray) -> bool:
    """Whether neighbouring numbers mostly have the same group, which then holds for new people too."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    in_order = _in_order_of(column, groups)
    return bool(np.mean(in_order[1:] != in_order[:-1]) <= (1 - 1 / _effective(in_order)) / 2)


def _in_order_of(column: pd.Series, groups: np.ndarray) -> np.ndarray:
    """The group of the first row with each of the column's numbers, from the lowest up."""
    return groups[np.unique(column.to_numpy(float, na_value=np.nan), return_index=True)[1]]


class _Coded(NamedTuple):
    codes: np.ndarray
    is_blank: np.ndarray

    @property
    def people(self) -> np.ndarray:
        """A row with no value is a person of its own."""
        return pd.factorize(np.where(self.is_blank, -1 - np.arange(len(self.codes)), self.codes))[0]


def _coded(column: pd.Series) -> _Coded:
    """A cell that holds a list is taken by its text."""
    codes, values = pd.factorize(column.astype(TEXT) if column.dtype == object else column, use_na_sentinel=False)
    is_empty = values.isin([""]) if values.dtype.kind in "OU" else False
    return _Coded(codes, np.asarray(pd.isna(values) | is_empty, dtype=bool)[codes])


def _names_a_person(name: str) -> bool:
    """Such as `employee`, `customer_no` or `id`. Any other column with few values is more likely a title or a team."""
    said = set(vocabulary.words(name))
    return bool(said) and said <= vocabulary.PEOPLE | _NUMBERING


def _may_identify(name: str) -> bool:
    """An age or a country fixes a band of ages or a region, and is no person."""
    return vocabulary.kind_of_name(name) is None or vocabulary.words(name)[-1] in _NUMBERING


def _gives_a_group_away(codes: np.ndarray, sample: Roles) -> bool:
    """Whether it has few values, each of one group. A copy's values would fix its outcome too."""
    if _effective(codes) >= 2 * FEWEST_PATTERNS:
        return False
    fixes_a_group = any(_fixes(codes, groups, MOST_SLIPS) for groups in sample.groups.values())
    return fixes_a_group and not _fixes(
        codes, crossed(np.zeros(len(codes)), sample.outcome).codes, MOST_SLIPS_IN_COPIES
    )


def _are_copies(columns: dict[str, np.ndarray], sample: Roles) -> bool:
    """A pay scale or a model may give each group amounts of its own, so those alone are weak evidence.

    They count only if they tell far more rows apart than the other columns do, and then fix a class label too.
    """
    cells = sample.cells
    plain = _together(
        {name: codes for name, codes in columns.items() if name not in sample.outcome_columns}, len(cells)
    )
    if _effective(plain) >= FEWEST_IDENTIFIERS and _fixes(plain, cells, MOST_SLIPS_IN_COPIES, repeated=FEWEST):
        return True
    cells = crossed(cells, columns.get(sample.class_label or "")).codes
    whole = _together({name: codes for name, codes in columns.items() if name != sample.class_label}, len(cells))
    are_telling = _effective(whole) >= FAR_MORE * _effective(crossed(cells, plain).codes)
    return are_telling and _fixes(whole, cells, MOST_SLIPS_IN_COPIES, repeated=FEWEST)


def _together(columns: dict[str, np.ndarray], rows: int) -> np.ndarray:
    return crossed(np.zeros(rows), *columns.values()).codes


def _effective(codes: np.ndarray) -> float:
    """The number of equal units that these are worth."""
    sizes = np.bincount(codes).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _fixes(codes: np.ndarray, groups: np.ndarray, most: float, repeated: int = 0) -> bool:
    """Whether few rows have other groups than the first row with their code. So many codes must be `repeated`."""
    _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
    by_chance = (len(codes) - len(first)) * (1 - 1 / _effective(groups))
    slips = (groups != groups[first][codes]).sum()
    return bool(by_chance >= FEWEST and slips <= most * by_chance and (sizes > 1).sum() >= repeated)
