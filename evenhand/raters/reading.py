"""From a table of feedback in any of its forms, and any tables of raters and items, to `Feedback`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, did_you_mean, listing
from evenhand.data.about import Inputs, SourceAbout
from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import MAX_ATTRIBUTES, MOST_UNBANDED, Regrouping, band_edges, read_attributes
from evenhand.data.columns.categories import MISSING, MISSING_TEXT, show_missing
from evenhand.data.columns.numbers import parse_if_numeric
from evenhand.data.columns.sentinels import unstated_sentinels
from evenhand.data.features.inputs import describe_inputs, read_features
from evenhand.data.features.screening import protected_attribute, screened
from evenhand.data.io.chunks import read_whole
from evenhand.data.source import read_source, source_hashes
from evenhand.data.spec import data_files
from evenhand.data.table import ReadOptions, Table, column_key, first_repeat
from evenhand.messages import raters as said
from evenhand.messages.notice import as_stored, option
from evenhand.raters.answers import name_keys, rating_columns, read_choices, read_names, read_ratings
from evenhand.raters.feedback import Feedback, Form, are_texts
from evenhand.raters.settings import FORMS, FeedbackSpec

LIKE_A_RATER = ("rater", "annotator", "worker", "judge", "labeler", "labeller", "respondent", "participant", "user")


class FeedbackAbout(SourceAbout):
    """`rows` counts the answers, the raters and the items. `inputs` says how the items' features were read."""

    form: Form
    inputs: Inputs


@dataclass(frozen=True)
class FeedbackData:
    feedback: Feedback
    table: Table
    about: FeedbackAbout


def files_of(spec: FeedbackSpec, folder: Path) -> list[Path]:
    return [
        *data_files(spec, folder),
        *(folder / Path(name).expanduser() for name in (spec.raters, spec.items) if name),
    ]


def load_feedback(spec: FeedbackSpec, folder: Path) -> FeedbackData:
    """Paths in the `spec` refer to the `folder`."""
    table, _ = read_source(spec, folder)
    options = ReadOptions(decimal=spec.decimal, dates=spec.dates, missing=spec.missing)
    raters, items = (
        read_whole([folder / Path(name).expanduser()], options) if name else None for name in (spec.raters, spec.items)
    )
    return feedback_data(table, spec, raters, items, folder)


def feedback_data(
    table: Table, spec: FeedbackSpec, raters: Table | None, items: Table | None, folder: Path = Path()
) -> FeedbackData:
    feedback, inputs = read_feedback(table, spec, raters, items)
    tables = [one for one in (table, raters, items) if one is not None]
    notes = list(dict.fromkeys(note for one in tables for note in one.notes))
    about = FeedbackAbout(
        name=Path(spec.path[0]).name,
        description=spec.description.strip(),
        synthetic=spec.synthetic,
        files={name: digest for one in tables for name, digest in source_hashes(one, folder).items()},
        rows={"answers": len(feedback), "raters": len(feedback.raters), "items": len(feedback.items)},
        notes=list(notes),
        notices=as_stored(notes),
        form=feedback.form,
        inputs=inputs,
    )
    return FeedbackData(feedback, table, about)


class _Names(NamedTuple):
    codes: np.ndarray
    names: np.ndarray

    def used(self) -> "_Names":
        is_used = np.bincount(self.codes, minlength=len(self.names)) > 0
        return _Names((np.cumsum(is_used) - 1)[self.codes], self.names[is_used])


class _Answers(NamedTuple):
    """`sides` has the code of each answer's one or two options among the `options`."""

    form: Form
    row: np.ndarray
    sides: list[np.ndarray]
    options: np.ndarray
    answer: np.ndarray
    # Where each rater has a column.
    rater: _Names | None = None


def read_feedback(
    table: Table, spec: FeedbackSpec, raters: Table | None = None, items: Table | None = None
) -> tuple[Feedback, Inputs]:
    """With how the items' features were read. Notes go to the tables."""
    spec = _with_a_form(table, spec)
    answers = _read_pairs(table, spec) if not spec.rating else _read_ratings(table, spec)
    if not len(answers.row):
        raise InputError(f"{table.name} holds no answer.")
    sides = len(answers.sides)
    rows, options = np.tile(answers.row, sides), np.concatenate(answers.sides)
    # A reply may be empty.
    if not are_texts(answers.options):
        _refuse_blank(table, rows, (answers.options == "")[options], "an option or an item")
    prompts = _Names(np.zeros(len(table), int), np.array([""]))
    if spec.prompt:
        (codes,), texts = read_names(table, spec.prompt)
        prompts = _Names(codes, texts)
    keys = prompts.codes[rows].astype(np.int64) * len(answers.options) + options
    _, firsts, item = np.unique(keys, return_index=True, return_inverse=True)
    described = pd.DataFrame({"name": answers.options[options[firsts]], "row": rows[firsts]}, dtype=object)
    if spec.prompt:
        described["prompt"] = prompts.names[prompts.codes[rows[firsts]]]
    facts = _ItemFacts(table, spec, items, described, rows, item, firsts)
    for key in ("text", "judged"):
        if name := getattr(spec, key):
            described[key] = facts.texts(name) if key == "text" else facts.groups(name)
    features, inputs = facts.features()

    rater = answers.rater or _who_answered(table, spec, answers)
    knows_raters = rater is not None
    if rater is None:
        table.note(said.raters_unknown())
        unit = (
            prompts.codes[answers.row]
            if spec.prompt and sides > 1
            else np.unique(item.reshape(sides, -1), axis=1, return_inverse=True)[1].ravel()
        )
        rater = _Names(unit, np.arange(unit.max() + 1).astype(str))
    rater = rater.used()
    attributes = _read_attributes(table, spec, raters, rater, answers.row)
    first, *second = np.split(item, sides)
    feedback = Feedback(
        answers.form,
        rater.codes,
        first,
        next(iter(second), None),
        answers.answer,
        answers.row,
        attributes,
        described,
        features,
        knows_raters,
        [float(end(answers.answer)) * (-1 if spec.lower_is_better else 1) for end in (np.min, np.max)] * (sides == 1),
    )
    return feedback, inputs


def _with_a_form(table: Table, spec: FeedbackSpec) -> FeedbackSpec:
    """Columns that are called as the keys need not be named."""
    named = next((form for form in FORMS if any(getattr(spec, key) for key in form)), None)
    form = named or next((form for form in reversed(FORMS) if all(map(table.find, form))), None)
    if form is None:
        ways = "; or ".join(" ".join(map(option, form)) for form in FORMS)
        raise InputError(f"say where the answers are, with {ways}. The columns are {listing(table.cells, most=30)}.")
    is_wide = form == FORMS[0] and bool(spec.rating) and len(rating_columns(table, spec.rating)) > 1
    found = {key: table.find(key) for key in form if not getattr(spec, key) and not is_wide}
    if absent := [key for key, column in found.items() if column is None]:
        raise InputError(f"{option(next(key for key in form if getattr(spec, key)))} needs {option(absent[0])}.")
    if found:
        table.note(said.form_by_names(list(map(str, found.values()))))
    if not spec.prompt and (column := table.find("prompt")):
        # Options such as models, which meet on prompts that are asked once, can only be compared across those.
        first = getattr(spec, form[0]) or found.get(form[0])
        are_names = first is not None and not are_texts(read_names(replace(table, notes=[]), first)[1])
        is_idle = are_names and table.cells[column].duplicated(keep=False).mean() < 0.5
        table.note(said.prompt_unused(column) if is_idle else said.prompt_by_name(column))
        found["prompt"] = None if is_idle else column
    if not (spec.rater or spec.one_row_each):
        found["rater"] = table.find("rater")
    spec = spec.model_copy(update={key: [name] if key == "rating" else name for key, name in found.items()})
    for key, needed in (("choices", "choice"), ("scale", "rating"), ("lower_is_better", "rating")):
        if getattr(spec, key) and not getattr(spec, needed):
            raise InputError(f"{option(key)} is for {option(needed)}, which this feedback does not have.")
    roles = [getattr(spec, key) for key in ("prompt", *form) if key != "rating"] + rating_columns(table, spec.rating)
    roles = [table.column(name) for name in roles if name] + [
        table.find(name) for name in (spec.rater, *spec.sensitive) if name
    ]
    if repeat := first_repeat(filter(None, roles)):
        raise InputError(f"the column {repeat!r} is named for two things.")
    return spec


def _read_pairs(table: Table, spec: FeedbackSpec) -> _Answers:
    columns = (spec.chosen, spec.rejected) if spec.chosen else (spec.option_a, spec.option_b)
    sides, names = read_names(table, *map(str, columns))
    is_empty = (names[sides[0]] == "") & (names[sides[1]] == "")
    outcome = np.where(is_empty, np.nan, 1.0) if spec.chosen else read_choices(table, spec, sides, names)
    is_blank = np.isnan(outcome)
    is_same = (sides[0] == sides[1]) & ~is_blank & ~is_empty
    for count, note in ((is_blank.sum(), said.blanks_skipped), (is_same.sum(), said.same_options_skipped)):
        if count:
            table.note(note(int(count)))
    row = np.flatnonzero(~is_blank & ~is_same)
    return _Answers("chosen" if spec.chosen else "pairs", row, [side[row] for side in sides], names, outcome[row])


def _read_ratings(table: Table, spec: FeedbackSpec) -> _Answers:
    columns = rating_columns(table, spec.rating)
    ratings = read_ratings(table, columns, spec)
    row, column = np.nonzero(~np.isnan(ratings))
    if len(columns) == 1 and len(row) < len(table):
        table.note(said.blanks_skipped(len(table) - len(row)))
    by_column = _Names(column, np.array(columns, dtype=object))
    if not spec.item:
        return _Answers("ratings", row, [column], by_column.names, ratings[row, column])
    (item,), names = read_names(table, spec.item)
    if len(columns) > 1 and spec.rater and table.find(spec.rater):
        raise InputError(
            f"with {option('item')} and {option('rater')}, name one {option('rating')}. Several are one column for "
            "each item, or for each rater."
        )
    return _Answers("ratings", row, [item[row]], names, ratings[row, column], by_column if len(columns) > 1 else None)


def _refuse_blank(table: Table, rows: np.ndarray, is_blank: np.ndarray, what: str) -> None:
    if is_blank.any():
        raise InputError(f"{table.place(rows[is_blank].min())}: {what} is empty. Fill in or remove those rows.")


# The raters


def read_raters(table: Table, spec: FeedbackSpec) -> pd.DataFrame:
    """The attributes alone, under the raters' names, from a table that may have several rows for each."""
    (codes,), names = read_names(table, str(spec.rater))
    return _read_attributes(table, spec, None, _Names(codes, names), np.arange(len(table)))


def _who_answered(table: Table, spec: FeedbackSpec, answers: _Answers) -> _Names | None:
    if spec.rater:
        (codes,), names = read_names(table, spec.rater)
        _refuse_blank(
            table,
            answers.row,
            pd.Index(names).str.casefold().isin(MISSING_TEXT)[codes[answers.row]],
            f"the rater in {spec.rater!r}",
        )
        return _Names(codes[answers.row], names)
    likely = [name for name in table.cells if column_key(name).removesuffix("id") in LIKE_A_RATER]
    is_wide = bool(spec.rating) and not spec.item
    if spec.one_row_each or (is_wide and not spec.prompt and not likely):
        if not spec.one_row_each:
            table.note(said.rows_are_raters())
        return _Names(answers.row, np.array([f"{'line' if at > 0 else 'row'} {abs(at)}" for at in table.lines], object))
    if spec.sensitive or spec.raters or spec.rating or likely:
        guess = f", such as {likely[0]!r}" if likely else ""
        raise InputError(
            f"name the column that says who gave each answer with {option('rater')}{guess}: one rater's answers "
            f"are not independent. If every row is from another rater, say so with {option('one_row_each', True)}."
        )
    return None


def _read_attributes(
    table: Table, spec: FeedbackSpec, own: Table | None, rater: _Names, rows: np.ndarray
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
        attributes[name] = _of_each_rater(name, _groups_in(found[0][0], name, spec), *found[0], rater.names)
    known = [column_key(name) for name in (*spec.sensitive, spec.judged, *(spec.features or []), *spec.filter) if name]
    for key in ("bins", "merge"):
        if idle := [name for name in getattr(spec, key) if column_key(name) not in known]:
            raise InputError(f"{option(key)} names {idle[0]!r}, which is not under {option('sensitive')}.")
    for one, *_ in places:
        unnamed = (name for name in one.cells if column_key(name) not in known)
        if unused := [name for name in unnamed if protected_attribute(one, name)]:
            one.note(said.attributes_unused(unused))
    return pd.DataFrame(attributes, index=pd.Index(rater.names, dtype=object))


def _regrouping(table: Table, spec: FeedbackSpec) -> Regrouping:
    """Its part for one of the tables."""
    bins, merge = (
        {name: one for name, one in all_of.items() if table.find(name)} for all_of in (spec.bins, spec.merge)
    )
    return Regrouping(bins=bins, merge=merge)


def _groups_in(table: Table, name: str, spec: FeedbackSpec) -> pd.Categorical:
    """A quantity such as age is cut into bands, since a group for each year would be too small to show anything."""
    regrouping = _regrouping(table, spec)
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


# The items


@dataclass
class _ItemFacts:
    """What is known of each item: from their `own` table, or from the answers' rows, where a pair has a column a side.

    `rows` and `item` have an entry for each side of each answer, and `firsts` the first of those for each item.
    """

    table: Table
    spec: FeedbackSpec
    own: Table | None
    described: pd.DataFrame
    rows: np.ndarray
    item: np.ndarray
    firsts: np.ndarray

    def __post_init__(self) -> None:
        if (own := self.own) is None:
            return
        likely = filter(None, map(own.find, filter(None, (self.spec.item, "item", "item_id", "id"))))
        self._id = own.column(self.spec.item_id) if self.spec.item_id else next(likely, next(iter(own.cells)))
        (codes,), names = read_names(own, self._id)
        if (is_repeat := pd.Series(codes).duplicated().to_numpy()).any():
            at = int(is_repeat.argmax())
            raise InputError(f"{own.place(at)}: the item {names[codes[at]][:60]!r} is listed twice in {self._id!r}.")
        self._place = pd.Index(name_keys(names)[codes]).get_indexer(name_keys(self.described["name"]))
        if len(absent := self.described["name"][self._place < 0].unique()):
            raise InputError(
                f"{self._id!r} in {own.name} lacks {counted(len(absent), 'item')}: {listing(absent, 3)}. "
                f"If another column names them, give {option('item_id')}."
            )

    def _about(self, names: Sequence[str]) -> Table:
        """These columns, with a row for each item."""
        base = self.table.take(self.rows[self.firsts]) if self.own is None else self.own.take(self._place)
        cells = {name: self._column(name) for name in names}
        return replace(base, cells=pd.DataFrame(cells), notes=self.table.notes)

    def _column(self, name: str) -> pd.Series:
        if self.own is not None and self.own.find(name):
            return self.own.cells[self.own.column(name)].iloc[self._place].reset_index(drop=True)
        parts = np.split(self.rows, 1 if self.spec.rating else 2)
        cells = pd.concat(
            [self.table.cells[one].iloc[rows] for one, rows in zip(self._sides(name), parts, strict=True)]
        )
        codes = pd.factorize(cells)[0]
        if (differs := codes != codes[self.firsts][self.item]).any():
            at = int(differs.argmax())
            raise InputError(
                f"{self.table.place(self.rows[at])}: {name!r} is not the same as on another row of the item "
                f"{self.described['name'][self.item[at]][:60]!r}. If those are different items, tell them apart "
                f"with {option('prompt')}."
            )
        return cells.iloc[self.firsts].reset_index(drop=True)

    def _sides(self, name: str) -> list[str]:
        table, spec = self.table, self.spec
        if spec.rating:
            return [table.column(name)]
        marks = [("chosen", "rejected")] if spec.chosen else [("a", "b"), ("1", "2"), ("left", "right")]
        for pair in marks:
            for form in ("{0}_{1}", "{1}_{0}"):
                if all(found := [table.find(form.format(name, mark)) for mark in pair]):
                    return list(map(str, found))
        wanted = " and ".join(repr(f"{name}_{mark}") for mark in marks[0])
        raise InputError(f"a pair needs {name!r} for each side: as {wanted}, or in a table of {option('items')}.")

    def texts(self, name: str) -> np.ndarray:
        (codes,), texts = read_names(self._about([name]), name)
        return texts[codes]

    def groups(self, name: str) -> pd.Categorical:
        return _groups_in(self._about([name]), name, self.spec)

    def features(self) -> tuple[pd.DataFrame, Inputs]:
        """Those that are listed or, by default, all safe columns of the items' own table."""
        spec, names = self.spec, self.spec.features
        if names is None and self.own is not None:
            roles = {self._id, *self.own.unnamed, *(self.own.find(one) for one in (spec.text, spec.judged) if one)}
            if names := screened(self.own, set(self.own.cells) - roles, "features"):
                self.own.note(said.item_features(names))
        if not names:
            return pd.DataFrame(index=self.described.index), {}
        if spec.judged and column_key(spec.judged) in map(column_key, names):
            raise InputError(
                f"`features` lists {spec.judged!r}, the group of the person judged, which a model must never see."
            )
        about = self._about(names)
        regrouping = _regrouping(about, spec)
        features, dated = read_features(about, names, regrouping, filter(about.find, spec.categorical), are_listed=True)
        return features, describe_inputs(features, about, regrouping, dated)
