"""Sheets for real raters: writing the questions, and finding their customers again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.categories import RARE, read_categories, value_key
from evenhand.data.columns.numbers import parse_numbers, read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key
from evenhand.recommend.dataset import OfferData, item_names
from evenhand.recommend.feedback.asking import Questions

SHEET_FORMAT = 1
SECONDS_A_DAY = 86_400
OWN_COLUMNS = ("row", "option_a", "option_b", "choice", "rater", "check", "action", "rating")


def fingerprints(features: pd.DataFrame) -> list[str]:
    """Shows that a sheet's `row` still means the same customer, and carries the sheet's format."""
    texts = ("|".join(map(str, row)) for row in features.itertuples(index=False))
    return [f"v{SHEET_FORMAT}-{storage.sha256(text.encode())[:8]}" for text in texts]


def customers_of(train: OfferData) -> np.ndarray:
    """A number for each row. The rows of one list ask the same question, and share theirs."""
    alike = pd.util.hash_pandas_object(train.features, index=False)
    return pd.MultiIndex.from_arrays([train.units, alike]).factorize()[0]


def question_sheet(train: OfferData, questions: Questions, columns: list[str]) -> pd.DataFrame:
    """With the features in `columns`."""
    rows = questions.rows
    # Shuffled sides, so that a rater who leans to the first option doesn't just confirm the policy.
    options = np.array(item_names(train.about))[np.random.default_rng(0).permuted(questions.actions, axis=1)]
    context = train.features.iloc[rows].reset_index(drop=True)
    asked = {"row": train.rows["row"].to_numpy()[rows], "option_a": options[:, 0], "option_b": options[:, 1]}
    dates = {name: _as_dates(context[name]) for name in columns if _is_date(name, train)}
    shown = context[columns].assign(**dates).rename(columns=_heading)
    return pd.concat(
        [pd.DataFrame(asked).assign(choice="", rater=""), shown.assign(check=fingerprints(context))], axis=1
    )


def _is_date(feature: str, dataset: OfferData) -> bool:
    return dataset.about["inputs"][feature]["type"] == "date"


def _as_dates(days: pd.Series) -> pd.Series:
    """Features hold them as days since 1970."""
    moments = (days.to_numpy(float) * SECONDS_A_DAY).round().astype("datetime64[s]")
    texts = pd.Series(np.datetime_as_string(moments), days.index)
    return texts.str.removesuffix("T00:00:00").str.replace("T", " ").mask(days.isna(), "")


def _heading(feature: str) -> str:
    return f"customer {feature}" if column_key(feature) in map(column_key, OWN_COLUMNS) else feature


def shown_features(names: Sequence[str], dataset: OfferData) -> list[str]:
    """Raters see the features with these names, or all of them, and never a sensitive column."""
    features = {column_key(name): name for name in dataset.features}
    for name in names:
        if column_key(name) in map(column_key, dataset.sensitive):
            raise InputError(f"--show: {name!r} is a sensitive attribute, which raters must not see.")
        if column_key(name) not in features:
            raise InputError(f"--show: {name!r} is not a feature. {did_you_mean(name, features.values())}")
    return list(dict.fromkeys(features[column_key(name)] for name in names)) or list(dataset.features)


def customer_rows(sheet: Table, dataset: OfferData) -> np.ndarray:
    """The place in the data set of each line's `row`, or -1 where it has none."""
    if not sheet.find("row"):
        return np.full(len(sheet), -1)
    numbers = read_numbers(sheet, "row")
    rows = pd.Index(dataset.rows["row"]).get_indexer(numbers)
    checks = read_categories(sheet, "check") if sheet.find("check") else pd.Categorical([None] * len(sheet))
    if (is_absent := (rows < 0) & (~np.isnan(numbers) | checks.notna())).any():
        raise InputError(f"{sheet.place(int(is_absent.argmax()))}: the data set has no such `row`.")
    lines = np.flatnonzero(checks.notna())
    if len(lines) and not _shows_the_same_customers(sheet, dataset, rows):
        for line, wanted in zip(lines.tolist(), fingerprints(dataset.features.iloc[rows[lines]]), strict=True):
            if checks[line].casefold() != wanted:
                raise InputError(
                    f"{sheet.place(line)}: `check` does not match that row of the data set. The sheet is for "
                    "other data or other features. If the rows are the same, delete the `check` column."
                )
    return rows


def customer_columns(sheet: Table, dataset: OfferData, rows: np.ndarray) -> list[str]:
    """Those that show the features of the customers in `rows`, as `ask` wrote them."""
    if not sheet.find("check") or (rows < 0).any():
        return []
    features = dataset.features.iloc[rows]
    shown = {sheet.find(_heading(name)): name for name in features}
    return [column for column, name in shown.items() if column and _shows(sheet, column, features[name], dataset)]


def _shows_the_same_customers(sheet: Table, dataset: OfferData, rows: np.ndarray) -> bool:
    """Whether the sheet's own cells show that its rows are these, where its `check` can't.

    A sheet from before identifiers and rare values were left out has a `check` that was taken over those too.
    """
    about, features = dataset.about, dataset.features.iloc[rows]
    shown = [name for name in features if sheet.find(name)]
    if not (shown and (about.get("left_out") or any("has_rare" in one for one in about["inputs"].values()))):
        return False
    return all(_shows(sheet, name, features[name], dataset) for name in shown)


def _shows(sheet: Table, name: str, own: pd.Series, dataset: OfferData) -> bool:
    """A date may also stand as its number, as on the sheets of earlier releases."""
    if _is_date(str(own.name), dataset) and _shows_texts(sheet, name, _as_dates(own)):
        return True
    if pd.api.types.is_numeric_dtype(own):
        return bool(np.isclose(parse_numbers(sheet, name).values, own, equal_nan=True).all())
    return _shows_texts(sheet, name, own)


def _shows_texts(sheet: Table, name: str, own: pd.Series) -> bool:
    written = sheet.cells[sheet.column(name)].astype(TEXT).fillna("").map(value_key).to_numpy()
    return bool(((own.fillna("").map(value_key) == written) | (own == RARE)).all())
