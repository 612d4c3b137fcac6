"""From a table of feedback in any of its forms, and any tables of raters and items, to `Feedback`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.about import Inputs, SourceAbout
from evenhand.data.columns.categories import MISSING_TEXT
from evenhand.data.io.chunks import read_whole
from evenhand.data.source import read_source, source_hashes
from evenhand.data.spec import data_files
from evenhand.data.table import ReadOptions, Table, column_key, first_repeat
from evenhand.messages import raters as said
from evenhand.messages.notice import as_stored, option
from evenhand.raters.answers import Names, rating_columns, read_choices, read_names, read_ratings
from evenhand.raters.attributes import attributes_of_raters
from evenhand.raters.feedback import Feedback, Form, are_texts
from evenhand.raters.items import ItemFacts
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


class _Answers(NamedTuple):
    """`sides` has the code of each answer's one or two options among the `options`."""

    form: Form
    row: np.ndarray
    sides: list[np.ndarray]
    options: np.ndarray
    answer: np.ndarray
    # Where each rater has a column.
    rater: Names | None = None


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
    prompts = Names(np.zeros(len(table), int), np.array([""]))
    if spec.prompt:
        (codes,), texts = read_names(table, spec.prompt)
        prompts = Names(codes, texts)
    keys = prompts.codes[rows].astype(np.int64) * len(answers.options) + options
    _, firsts, item = np.unique(keys, return_index=True, return_inverse=True)
    described = pd.DataFrame({"name": answers.options[options[firsts]], "row": rows[firsts]}, dtype=object)
    if spec.prompt:
        described["prompt"] = prompts.names[prompts.codes[rows[firsts]]]
    facts = ItemFacts(table, spec, items, described, rows, item, firsts)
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
        rater = Names(unit, np.arange(unit.max() + 1).astype(str))
    rater = rater.used()
    attributes = attributes_of_raters(table, spec, raters, rater, answers.row)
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
        options = read_names(replace(table, notes=[]), first)[1] if first else np.array([])
        do_recur = 0 < len(options) < len(table) / 5 and not are_texts(options)
        is_idle = do_recur and table.cells[column].duplicated(keep=False).mean() < 0.5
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
    by_column = Names(column, np.array(columns, dtype=object))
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


def read_raters(table: Table, spec: FeedbackSpec) -> pd.DataFrame:
    """The attributes alone, under the raters' names, from a table that may have several rows for each."""
    (codes,), names = read_names(table, str(spec.rater))
    return attributes_of_raters(table, spec, None, Names(codes, names), np.arange(len(table)))


def _who_answered(table: Table, spec: FeedbackSpec, answers: _Answers) -> Names | None:
    if spec.rater:
        (codes,), names = read_names(table, spec.rater)
        _refuse_blank(
            table,
            answers.row,
            pd.Index(names).str.casefold().isin(MISSING_TEXT)[codes[answers.row]],
            f"the rater in {spec.rater!r}",
        )
        return Names(codes[answers.row], names)
    likely = [name for name in table.cells if column_key(name).removesuffix("id") in LIKE_A_RATER]
    is_wide = bool(spec.rating) and not spec.item
    if spec.one_row_each or (is_wide and not spec.prompt and not likely):
        if not spec.one_row_each:
            table.note(said.rows_are_raters())
        return Names(answers.row, np.array([f"{'line' if at > 0 else 'row'} {abs(at)}" for at in table.lines], object))
    if spec.sensitive or spec.raters or spec.rating or likely:
        guess = f", such as {likely[0]!r}" if likely else ""
        raise InputError(
            f"name the column that says who gave each answer with {option('rater')}{guess}: one rater's answers "
            f"are not independent. If every row is from another rater, say so with {option('one_row_each', True)}."
        )
    return None
