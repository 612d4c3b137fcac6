"""Reading a folder of feedback: sheets from `ask`, tables in any form that `raters` takes, and the raters' own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from evenhand.core import config
from evenhand.core.config import Texts
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.attributes import MAX_ATTRIBUTES
from evenhand.data.columns.categories import MISSING, read_categories, show_missing, value_key
from evenhand.data.features.new_rows import options_set
from evenhand.data.features.screening import protected_attribute
from evenhand.data.frames import TEXT
from evenhand.data.io.joining import join_tables
from evenhand.data.io.reader import read_table
from evenhand.data.source import with_filter
from evenhand.data.spec import SPEC_FILE, data_files
from evenhand.data.table import ReadOptions, Table, column_key
from evenhand.messages import models as said
from evenhand.messages.notice import Notice
from evenhand.raters.answers import rating_columns, read_names
from evenhand.raters.feedback import Feedback, Form, compare_ratings
from evenhand.raters.reading import LIKE_A_RATER, read_feedback, read_raters
from evenhand.raters.settings import FORMS, FeedbackSpec
from evenhand.recommend.dataset import OfferData, item_names
from evenhand.recommend.feedback.preferences import OfferPairs
from evenhand.recommend.feedback.sheets import customer_columns, customer_rows

_FORM_KEYS = [key for form in FORMS for key in form]
_SAID_OTHERWISE = ("attributes_unused", "blanks_skipped")
_OF_RATERS = {"sensitive", "bins", "merge", "categorical"}


class FolderSpec(FeedbackSpec):
    """The folder's dataset.yaml. It describes the tables in `path`, or else all but the sheets from `ask`."""

    path: Texts = []

    @model_validator(mode="after")
    def _is_about_the_catalogue(self) -> Self:
        if idle := {"items", "item_id", "text", "features", "judged", "reader"} & self.model_fields_set:
            raise ValueError(f"the recommender has its own items and customers, so this file takes no `{min(idle)}`.")
        return self

    @property
    def has_form(self) -> bool:
        return any(getattr(self, key) for key in _FORM_KEYS)


@dataclass(frozen=True)
class Answers:
    """What a folder holds.

    Attributes:
        pairs: Those about training customers or about nobody, each once.
        feedback: Every answer as it was given, about items alone, or None if there is none.
        counts: Of what the tables held.
        nameless: The names that were made up for raters who have none.
        with_held_out: The pairs about all customers, by their rows in the whole data set, if some are held out. They
            are for auditing the raters, and nothing is learned from them.
    """

    pairs: OfferPairs
    feedback: Feedback | None
    counts: dict[str, int]
    notes: list[Notice]
    nameless: frozenset[str] = frozenset()
    with_held_out: OfferPairs | None = None

    @property
    def raters(self) -> pd.DataFrame | None:
        """Their attributes, under their names."""
        return self.feedback.raters if self.feedback and self.feedback.raters.shape[1] else None


class _File(NamedTuple):
    """`given` has a row for each answer: its rater, `first` and `second` item, and `answer`."""

    form: Form
    given: pd.DataFrame
    pairs: OfferPairs
    with_held_out: OfferPairs


def feedback_files(folder: Path) -> list[Path]:
    """Everything but the folder's README and dataset.yaml, hidden files, and the locks that spreadsheets leave."""
    files = [path for path in sorted(folder.iterdir()) if path.is_file()] if folder.is_dir() else []
    return [
        one for one in files if one.suffix not in (".md", ".dvc") and one.name[0] not in ".~" and one.name != SPEC_FILE
    ]


def read_folder(folder: Path, dataset: OfferData, without: Path | None = None) -> Answers:
    """`without` is a file to leave out."""
    spec = config.load(FolderSpec, folder / SPEC_FILE) if (folder / SPEC_FILE).is_file() else FolderSpec()
    named = data_files(spec.model_copy(update={"path": [*spec.path, *filter(None, [spec.raters])]}), folder)
    if outside := [path for path in named if path not in feedback_files(folder)]:
        raise InputError(f"{folder / SPEC_FILE} names {outside[0]}. Put that file in {folder}/, where DVC watches it.")
    paths = [path for path in feedback_files(folder) if without is None or path.resolve() != without.resolve()]
    return read_answers(paths, dataset, spec)


def read_answers(paths: Sequence[Path], dataset: OfferData, spec: FolderSpec | None = None) -> Answers:
    reader = _Reader(dataset, spec or FolderSpec())
    files = [file for path in paths if (file := reader.read(path))]
    pairs, tidying = _each_once(OfferPairs.joined([file.pairs for file in files]))
    everyone = OfferPairs.joined([file.with_held_out for file in files])
    with_held_out = _each_once(everyone)[0] if reader.counts["held_out"] else None
    feedback = reader.feedback(files) if files else None
    counts = {name: reader.counts[name] for name in ("rows", "blank", "held_out")} | tidying
    return Answers(
        pairs, feedback, counts, list(dict.fromkeys(reader.notes)), frozenset(reader.nameless), with_held_out
    )


class _Reader:
    def __init__(self, dataset: OfferData, spec: FolderSpec) -> None:
        self.dataset, self.spec, self.names = dataset, spec, item_names(dataset.about)
        known_as = (*enumerate(self.names), *enumerate(dataset.about["actions"]))
        self.actions = {value_key(text): action for action, text in known_as}
        self.counts: Counter[str] = Counter()
        self.notes: list[Notice] = []
        # Of each file: `rater`, and the columns that may describe them.
        self.about_raters: list[Table] = []
        self.nameless: set[str] = set()
        self._answers_so_far = 0

    def read(self, path: Path) -> _File | None:
        """None for the raters' own table, and for a sheet that is still blank."""
        spec = self.spec if path.name in (*self.spec.path, self.spec.raters) or not self.spec.path else FolderSpec()
        table = read_table(path, ReadOptions.model_validate(options_set(spec)))
        if all(map(table.find, ("check", *FORMS[1]))):
            spec = FolderSpec()
        file = None
        if path.name != spec.raters and (spec := self._with_form(table, spec)).has_form:
            table = with_filter(table, spec)[0]
            file = self._read_answers(table, spec, path)
        else:
            self._read_raters(table, path)
        self.notes += table.notes
        return file

    def _with_form(self, table: Table, spec: FolderSpec) -> FolderSpec:
        """Columns that are called as the keys, or after the items, need not be named."""
        named = [form for form in FORMS if any(getattr(spec, key) for key in form)]
        found: dict[str, Any] = {key: getattr(spec, key) or table.find(key) for key in (*_FORM_KEYS, "prompt")}
        found["item"] = found["item"] or table.find("action")
        if not (named or found["item"]) and len(wide := [one for one in table.cells if self._action(one) >= 0]) > 1:
            found["rating"] = wide
        found["rating"] = rating_columns(table, np.atleast_1d(found["rating"] or []).tolist())
        complete = (form for form in (*FORMS[1:], FORMS[0]) if all(found[key] for key in form))
        form = next(iter(named), next(complete, ("rating",) if len(found["rating"]) > 1 else ()))
        return spec.model_copy(update={key: found[key] for key in (*form, "prompt")})

    def _rater_column(self, table: Table, named: str | None) -> str | None:
        if named:
            return table.column(named)
        shown = set(map(column_key, self.dataset.features)) - {"rater"}
        keys = {column_key(name).removesuffix("id"): name for name in table.cells if column_key(name) not in shown}
        if (column := next((keys[key] for key in LIKE_A_RATER if key in keys), None)) and column_key(column) != "rater":
            self.notes.append(said.taken_for_the_rater(column, table.name))
        return column

    def _read_raters(self, table: Table, path: Path) -> None:
        column = self._rater_column(table, self.spec.rater if table.find(self.spec.rater or "") else None)
        names = _names_in(table, column, "")
        may_hold_answers = any(map(table.find, ("row", *_FORM_KEYS))) or not pd.Index(names).is_unique
        if column is None or (may_hold_answers and path.name != self.spec.raters):
            raise InputError(
                f"{table.name} is neither a table of answers nor one with a row for each rater: its columns are "
                f"{listing(table.cells, most=30)}. Answers need option_a, option_b and choice; or chosen and rejected; "
                f"or item and rating; or a column for each item. Name other columns in {path.parent / SPEC_FILE}."
            )
        self.notes.append(said.table_of_raters(table.name))
        self._describes_raters(table, names, {column})

    def _describes_raters(self, table: Table, raters: np.ndarray, roles: set[str | None]) -> None:
        cells = table.cells.drop(columns=roles - {None}).assign(rater=pd.array(raters, dtype=TEXT))
        self.about_raters.append(replace(table, cells=cells, notes=[]))

    def _read_answers(self, table: Table, spec: FolderSpec, path: Path) -> _File | None:
        column, rows = self._rater_column(table, spec.rater), customer_rows(table, self.dataset)
        raters = _names_in(table, column, path.stem)
        if not column and (spec.one_row_each or (spec.rating and not spec.item and (rows < 0).all())):
            raters = np.array([f"{path.stem}, line {abs(line)}" for line in table.lines], dtype=object)
        self.nameless |= {path.stem} if column else set(raters)
        named = (getattr(spec, key) for key in _FORM_KEYS if key != "rating")
        columns = [table.column(name) for name in (*spec.rating, *filter(None, named))]
        prompt = spec.prompt and table.column(spec.prompt)
        roles = {column, prompt, *columns, *map(table.find, ("row", "check", *spec.filter))}
        self._describes_raters(table, raters, roles | set(customer_columns(table, self.dataset, rows)))

        answers = spec.rating or [spec.choice or spec.chosen or ""]
        is_blank = np.logical_and.reduce([read_categories(table, name, outcome=True).isna() for name in answers])
        self.counts.update(rows=len(table), blank=int(is_blank.sum()))
        if is_blank.all():
            return None
        if (rows < 0).all():
            self.notes.append(said.feedback_names_no_customer(table.name))
        # Where each rater has a column, the reader names them after those.
        by_rows = {} if spec.item and len(spec.rating) > 1 else {"rater": pd.array(raters, dtype=TEXT)}
        plain = replace(table, cells=table.cells[columns].assign(**by_rows), notes=[])
        keys = spec.model_dump(include={*_FORM_KEYS, "choices", "scale", "lower_is_better"})
        feedback = read_feedback(plain, FeedbackSpec(path=[path.name], rater="rater" if by_rows else None, **keys))[0]
        self.notes += [note for note in plain.notes if note.kind not in _SAID_OTHERWISE]
        if spec.rating and not (spec.scale or spec.lower_is_better):
            self.notes.append(said.higher_ratings_are_better(table.name, str(path.parent / SPEC_FILE)))
        prompts = read_names(table, prompt)[0][0] if prompt else np.zeros(len(table), dtype=int)
        return self._on_offers(table, feedback, rows[feedback.row], prompts[feedback.row])

    def _action(self, text: str) -> int:
        """By an item's name or its identifier, or else -1."""
        return self.actions.get(value_key(text), -1)

    def _on_offers(self, table: Table, feedback: Feedback, rows: np.ndarray, prompts: np.ndarray) -> _File:
        """`rows` and `prompts` have an entry for each answer."""
        sides = np.column_stack([feedback.first, feedback.first if feedback.second is None else feedback.second])
        texts = feedback.items["name"].to_numpy()
        actions = np.array([self._action(text) for text in texts])[sides]
        is_known = (actions >= 0).all(axis=1)
        # A survey may well be about more items than the log has.
        if (is_wrong := ~is_known & ((rows >= 0) | ~is_known.any())).any():
            wrong = int(is_wrong.argmax())
            text = texts[sides[wrong, actions[wrong].argmin()]][:60]
            place, hint = table.place(feedback.row[wrong]), did_you_mean(text, self.names)
            raise InputError(f"{place}: {text!r} is not an action. {hint}")
        if not is_known.all():
            self.notes.append(
                said.items_not_offered(int((~is_known).sum()), list(pd.unique(texts[sides[actions < 0]]))[:4])
            )
        rater = feedback.raters.index.to_numpy()[feedback.rater]
        given = pd.DataFrame(
            {"rater": rater, "first": actions[:, 0], "second": actions[:, 1], "answer": feedback.answer}
        )

        # Answers about validation or test customers would leak into the evaluation.
        is_train = self.dataset.mask("train")
        is_held_out = (rows >= 0) & ~is_train[rows]
        self.counts["held_out"] += int(is_held_out.sum())
        numbers = self._answers_so_far + np.arange(len(rows))
        self._answers_so_far += len(rows)

        def paired(at: np.ndarray, places: np.ndarray) -> OfferPairs:
            own_rows = np.where(rows >= 0, places, -1 - numbers)
            if feedback.second is None and len(at):
                within = pd.factorize(np.where(rows >= 0, rows, -1 - prompts)[at])[0]
                compared = compare_ratings(feedback.rater[at], at, feedback.answer[at], within)
                both = np.column_stack([compared.first, compared.second])
                pairs = OfferPairs(own_rows[both], actions[both, 0], compared.outcome, rater[compared.first])
            else:
                pairs = OfferPairs(np.column_stack([own_rows] * 2), actions, feedback.answer, rater).take(at)
            return pairs.take((np.ptp(pairs.actions, axis=1) > 0) | (np.ptp(pairs.rows.clip(-1), axis=1) > 0))

        to_learn_from = paired(np.flatnonzero(is_known & ~is_held_out), (is_train.cumsum() - 1)[rows])
        return _File(feedback.form, given[is_known], to_learn_from, paired(np.flatnonzero(is_known), rows))

    def feedback(self, files: Sequence[_File]) -> Feedback:
        """Ratings become pairs if other files hold pairs."""
        forms = {file.form for file in files}
        form: Form = files[0].form if len(forms) == 1 else "chosen"
        given = pd.concat([_as_pairs(one.given) if one.form == "ratings" != form else one.given for one in files])
        rater, names = pd.factorize(given["rater"], sort=True)
        first, second, answer = (given[name].to_numpy() for name in ("first", "second", "answer"))
        if form != "ratings":
            rater, first, second, answer = (one[first != second] for one in (rater, first, second, answer))
        used, sides = np.unique(np.concatenate([first, second]), return_inverse=True)
        first, second = np.split(sides, 2)
        items = pd.DataFrame({"name": np.array(self.names, dtype=object)[used], "row": 0})
        rows, raters = np.arange(len(rater)), self._attributes(pd.Index(names, dtype=object))
        return Feedback(form, rater, first, None if form == "ratings" else second, answer, rows, raters, items)

    def _attributes(self, names: pd.Index) -> pd.DataFrame:
        """Those under `sensitive` or, by default, all that look protected and are the same in all of a rater's rows."""
        table = join_tables(self.about_raters, ["rater"])
        others = [name for name in table.cells if name != "rater" and table.cells[name].notna().any()]
        sensitive = self.spec.sensitive
        if "sensitive" not in self.spec.model_fields_set:
            likely = [name for name in others if _looks_protected(table, name)]
            values = pd.DataFrame({name: read_categories(table, name) for name in likely}, index=table.cells.index)
            most = values.groupby(table.cells["rater"]).nunique().max()
            sensitive = [name for name in likely if most[name] == 1][:MAX_ATTRIBUTES]
            self.notes += [said.varies_within_a_rater(name) for name in likely if most[name] > 1]
            self.notes += [said.raters_attributes(sensitive)] * bool(sensitive)
            others = [name for name in others if name not in likely or most[name] == 1]
        if unused := [name for name in others if name not in map(table.find, sensitive)]:
            self.notes.append(said.feedback_columns_unused(unused))
        keys = self.spec.model_dump(include=_OF_RATERS) | {"sensitive": sensitive}
        found = read_raters(table, FeedbackSpec(path=[table.name], rater="rater", **keys)).reindex(names)
        self.notes += [note for note in table.notes if note.kind not in _SAID_OTHERWISE]
        raters = pd.DataFrame(
            {name: show_missing(found[name].array).remove_unused_categories() for name in found}, names
        )
        if unlisted := [name for name in raters if (raters[name] == MISSING).any()]:
            count = int((raters[unlisted] == MISSING).any(axis=1).sum())
            self.notes.append(said.raters_lack_attributes(count, len(raters), unlisted))
        return raters


def _looks_protected(table: Table, name: str) -> bool:
    """Also after a word for the rater, as in `annotator_age`."""
    bare = re.sub(rf"(?i)^({'|'.join(LIKE_A_RATER)})s?[\W_]*(?=.)", "", name)
    return bool(protected_attribute(replace(table, cells=table.cells[name].to_frame(bare)), bare))


def _names_in(table: Table, column: str | None, default: str) -> np.ndarray:
    """Case and spacing don't matter."""
    if column is None:
        return np.full(len(table), default, dtype=object)
    values = read_categories(table, column, outcome=True)
    return np.array([*values.categories, default], dtype=object)[values.codes]


def _as_pairs(ratings: pd.DataFrame) -> pd.DataFrame:
    rater, names = pd.factorize(ratings["rater"])
    pairs = compare_ratings(rater, ratings["first"].to_numpy(), ratings["answer"].to_numpy(), np.zeros_like(rater))
    return pd.DataFrame(
        {"rater": names[pairs.rater], "first": pairs.first, "second": pairs.second, "answer": pairs.outcome}
    )


def _each_once(pairs: OfferPairs) -> tuple[OfferPairs, dict[str, int]]:
    """A rater who gives opposite answers to one question about a customer is taken to have no preference."""
    (row_a, row_b), (a, b) = pairs.rows.T, pairs.actions.T
    is_turned = (row_a > row_b) | ((row_a == row_b) & (a > b))
    question = ["row_a", "row_b", "a", "b"]
    sides = [np.where(is_turned[:, None], both[:, ::-1], both) for both in (pairs.rows, pairs.actions)]
    frame = pd.DataFrame(np.hstack(sides), columns=question)
    frame = frame.assign(rater=pairs.rater, outcome=np.where(is_turned, 1 - pairs.outcome, pairs.outcome))
    distinct = frame.drop_duplicates()
    by_question = distinct.groupby(["rater", *question])["outcome"]
    merged = by_question.mean().reset_index()
    decided = merged[merged["outcome"] != 0.5].groupby(question)["outcome"]
    counts = {
        "duplicates": len(frame) - len(distinct),
        "ties": int((distinct["outcome"] == 0.5).sum()),
        "contradictions": int((by_question.size() > 1).sum()),
        "disagreements": int(((decided.min() < 0.5) & (decided.max() > 0.5)).sum()),
        "used": len(merged),
    }
    rows, actions = np.hsplit(merged[question].to_numpy(dtype=int), 2)
    return OfferPairs(rows, actions, merged["outcome"].to_numpy(float), merged["rater"].to_numpy(object)), counts
