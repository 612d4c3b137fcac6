"""A trial of the user's model on a few rows. It finds the columns that it needs, and refuses what can't be served."""

import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.core.model_store import dump_estimator, load_estimator, untrusted_types
from evenhand.data.features.as_given import Column, find_columns, read_as_given
from evenhand.data.table import Table
from evenhand.mitigate.estimators import parts_of, split_steps
from evenhand.tabular.own.steps import SAME, OwnEncoder, cause_of, transformers

ROWS_OF_A_CLASS = 500
_NO_SUCH_COLUMN = re.compile(r"not (a )?columns? of the dataframe|columns are missing|'DataFrame' object has no attr")


class Found(NamedTuple):
    """The columns that the model takes, and their values for all rows. The `encoder` has no steps yet."""

    columns: dict[str, Column]
    frame: pd.DataFrame
    encoder: OwnEncoder


@dataclass(frozen=True)
class Trial:
    """`barred` says what each column is that no model may see. `coded` are categories, although they are numbers."""

    name: str
    model: Any
    is_fitted: bool
    table: Table
    target: np.ndarray
    is_training: np.ndarray
    barred: Mapping[str, str]
    coded: list[str]

    def run(self, features: list[str], *, are_listed: bool) -> Found:
        """It gets those of the data set's `features` that it reads, and any other column that it asks for."""
        if not (self.is_fitted or are_listed) and any(map(_is_by_position, _selections(self.model))):
            raise InputError(
                f"{self.name} picks columns by their position. Name them, or list the `features` in order."
            )
        known = self._fitted_on(features, are_listed=are_listed) if self.is_fitted else features
        names = [name for name in known if name in self.table.cells]
        errors: list[BaseException] = []
        with warnings.catch_warnings(action="ignore"):
            while len(errors) < 2:
                # LightGBM and its like take text only as pandas' categories, which is the second try.
                found = self._read(names, as_categories=bool(errors))
                sample = self._sample(found.frame)
                rows = found.encoder.typed(found.frame.iloc[sample])
                try:
                    model = self._fit(rows, sample)
                    scores = _scores(model, rows)
                except (Exception, SystemExit) as error:
                    wanted = [name for name in _lacking(error) if name in self.table.cells and name not in names]
                    self._refuse_barred(wanted)
                    names = list(dict.fromkeys([*names, *wanted]))
                    errors += [] if wanted else [error]
                    continue
                self._refuse_unservable(model, rows, scores)
                names = self._read_by(model, rows, sample, scores)
                self._refuse_barred(names)
                return self._read(names, as_categories=bool(errors))
        raise self._complaint(errors[0], known, names)

    def _fit(self, rows: pd.DataFrame, sample: np.ndarray) -> Any:
        return self.model if self.is_fitted else clone(self.model).fit(rows.copy(), self.target[sample])

    def _fitted_on(self, features: list[str], *, are_listed: bool) -> list[str]:
        names = list(map(str, getattr(self.model, "feature_names_in_", [])))
        # LightGBM makes up names for an array, and puts underscores for spaces.
        if names and not all(re.fullmatch(r"Column_\d+", name) for name in names):
            return [self.table.find(name) or name for name in names]
        if hasattr(self.model, "n_features_in_") and not are_listed:
            raise InputError(
                f"{self.name} was fitted on an array, so it does not know its columns' names. List them as the "
                "`features` (--features), in the order in which it takes them."
            )
        return features

    def _read_by(self, model: Any, rows: pd.DataFrame, sample: np.ndarray, scores: np.ndarray) -> list[str]:
        """The columns without which it fails or gives other scores. New rows need have no others."""
        needed = rows
        for name in rows:
            with suppress(Exception):
                fewer = needed.drop(columns=name)
                if fewer.shape[1] and _is_as_wide(model, fewer) and np.array_equal(_scores(model, fewer), scores):
                    needed = fewer
        # A model that goes by position, or that names a column only to drop it, can't be fitted without the rest.
        with suppress(Exception):
            if needed is rows or _are_same(_scores(self._fit(needed, sample), needed), scores):
                return list(needed)
        return list(rows)

    def _refuse_barred(self, names: list[str]) -> None:
        if barred := [name for name in names if name in self.barred]:
            advice = "Take it out of the model, even where that only drops it."
            if self.is_fitted:
                advice = "Fit it without that column or, to judge it as it is, give its scores with `score` (--score)."
            what = self.barred[barred[0]]
            raise InputError(
                f"{self.name} takes the column {barred[0]!r}, which is {what}. A model must never see that. {advice}"
            )

    def _complaint(self, error: BaseException, known: list[str], names: list[str]) -> InputError:
        named = {name for one in _selections(self.model) if isinstance(one, list | str) for name in np.ravel(one)}
        asked = [name for name in _lacking(error) if name in named or name in known] or known
        if absent := list(dict.fromkeys(name for name in asked if name not in self.table.cells)):
            hint = did_you_mean(absent[0], self.table.cells)
            return InputError(f"{self.name} names {listing(absent)}, but {self.table.name} has no such column. {hint}")
        return InputError(f"{self.name} failed on the columns {listing(names, most=30)}: {cause_of(error)}")

    def _read(self, names: list[str], *, as_categories: bool) -> Found:
        columns = find_columns(self.table, names)
        found = self._typed(columns, as_categories=as_categories)
        if (
            self.is_fitted
            and (padded := [name for name in names if columns[name].padding])
            and not self._heeds(found, padded)
        ):
            # Its owner read the file with `skipinitialspace`.
            stripped = {name: column.model_copy(update={"padding": ""}) for name, column in columns.items()}
            return self._typed(stripped, as_categories=as_categories)
        return found

    def _heeds(self, found: Found, names: list[str]) -> bool:
        """Whether the fitted model takes these columns' texts, and tells them from one that it can't know."""
        rows, scores = found.frame.iloc[self._sample(found.frame)], None
        with suppress(Exception):
            scores = _scores(self.model, found.encoder.typed(rows))
            unknown = rows.assign(**dict.fromkeys(names, "\N{REPLACEMENT CHARACTER}"))
            return not np.array_equal(scores, _scores(self.model, found.encoder.typed(unknown)))
        return scores is not None

    def _typed(self, columns: dict[str, Column], *, as_categories: bool) -> Found:
        frame = read_as_given(self.table, columns)
        words = [name for name in columns if as_categories and (columns[name].dtype == "str" or name in self.coded)]
        # A fitted model may go by the codes, which then came from the whole file.
        known = frame if self.is_fitted else frame[self.is_training]
        categories = {name: sorted(known[name].dropna().unique().tolist()) for name in words}
        dtypes = {name: "category" if name in words else column.dtype for name, column in columns.items()}
        return Found(columns, frame, OwnEncoder(dtypes, categories, None))

    def _sample(self, frame: pd.DataFrame) -> np.ndarray:
        """Training rows of each class, and one with a blank for each column that has any."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.is_training))
        is_high = self.target[rows] > self.target[rows].mean()
        blanks = rows[frame.isna().to_numpy()[rows].argmax(axis=0)]
        return np.unique([*rows[is_high][:ROWS_OF_A_CLASS], *rows[~is_high][:ROWS_OF_A_CLASS], *blanks])

    def _refuse_unservable(self, model: Any, rows: pd.DataFrame, scores: np.ndarray) -> None:
        if len(scores) != len(rows) or not np.isfinite(scores).all():
            raise InputError(f"{self.name} does not give one finite score for every row.")
        try:
            alone = np.concatenate([_scores(model, rows.iloc[[at]].reset_index(drop=True)) for at in (0, 1, -1)])
            cause = "" if _are_same(alone, scores[[0, 1, -1]]) else "it gives another score then"
        except Exception as error:
            cause = cause_of(error)
        if cause:
            raise InputError(
                f"{self.name} can't score a row alone ({cause}). A decision must not depend on the other rows, so a "
                "step has to learn in `fit` what it needs, as OneHotEncoder does and pd.get_dummies does not."
            )
        try:
            with tempfile.TemporaryDirectory() as scratch:
                (path := Path(scratch, "model.skops")).write_bytes(dump_estimator(model))
                again = _scores(load_estimator(path, untrusted_types(path)), rows)
            cause = "" if _are_same(again, scores) else "it gives other scores once it is loaded again"
        except Exception as error:
            cause = str(error)
        if cause:
            raise InputError(
                f"{self.name} can't be stored: {cause.rstrip('.')}. A model is stored with the names of its functions "
                "and classes, so define each at the top of a module: with `def`, and not as a lambda."
            )


def _are_same(scores: np.ndarray, others: np.ndarray) -> bool:
    return scores.shape == others.shape and np.allclose(scores, others, rtol=SAME, atol=SAME)


def _scores(model: Any, rows: pd.DataFrame) -> np.ndarray:
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    scores = np.asarray(getattr(model, method)(rows.copy()))
    return scores if scores.dtype.kind in "iuf" else (scores == model.classes_[0]).astype(float)


def _is_as_wide(model: Any, rows: pd.DataFrame) -> bool:
    """Whether the last step gets as many columns as it was fitted on. LightGBM prints its refusal, unasked."""
    *head, (_, last) = split_steps(model)
    width = np.shape(transformers(head).transform(rows.copy()) if head else rows)[1]
    return any(True for _ in parts_of(last)) or width == getattr(last, "n_features_in_", width)


def _first_step(model: Any) -> Any:
    return _first_step(split_steps(model)[0][1]) if type(model) is Pipeline else model


def _selections(model: Any) -> list[Any]:
    """What a ColumnTransformer at its start takes of the frame."""
    first = _first_step(model)
    return [one for *_, one in first.transformers] if isinstance(first, ColumnTransformer) else []


def _is_by_position(selection: Any) -> bool:
    ends = [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection).tolist()
    return any(isinstance(one, int) for one in ends)


def _lacking(error: BaseException | None) -> Iterator[str]:
    """The names that an error quotes, if it is about a column that a frame lacks."""
    while error is not None:
        if isinstance(error, KeyError) and error.args:
            yield str(error.args[0])
        if isinstance(error, KeyError) or _NO_SUCH_COLUMN.search(str(error)) or "KeyError" in str(error):
            yield from (one or other for one, other in re.findall(r"'([^'\n]+)'|\"([^\"'\n]+)\"", str(error)))
        error = error.__cause__
