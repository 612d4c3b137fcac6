"""Sheets for real raters: writing the questions, and reading the answers back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.categories import RARE, read_categories, value_key
from evenhand.data.columns.numbers import parse_numbers, read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.io.reader import read_table
from evenhand.data.table import Table, column_key
from evenhand.messages.notice import Notice
from evenhand.recommend.dataset import OfferData, item_names
from evenhand.recommend.feedback.asking import Questions
from evenhand.recommend.feedback.preferences import Comparisons

SHEET_FORMAT = 1
FEWEST_COMPARISONS = 20
OWN_COLUMNS = ("row", "option_a", "option_b", "choice", "rater", "check", "action", "rating")
_CHOICES = {"a": 1.0, "option_a": 1.0, "b": 0.0, "option_b": 0.0} | dict.fromkeys(
    ["tie", "equal", "same", "both", "either", "neither", "="], 0.5
)
_COLUMNS = ["rater", "row_a", "action_a", "row_b", "action_b", "outcome"]
Answer = tuple[str, int, int, int, int, float]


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
    taken = set(map(column_key, OWN_COLUMNS))
    shown = context[columns].rename(columns=lambda name: f"customer {name}" if column_key(name) in taken else name)
    return pd.concat(
        [pd.DataFrame(asked).assign(choice="", rater=""), shown.assign(check=fingerprints(context))], axis=1
    )


def shown_features(names: Sequence[str], dataset: OfferData) -> list[str]:
    """Raters see the features with these names, or all of them, and never a sensitive column."""
    features = {column_key(name): name for name in dataset.features}
    for name in names:
        if column_key(name) in map(column_key, dataset.sensitive):
            raise InputError(f"--show: {name!r} is a sensitive attribute, which raters must not see.")
        if column_key(name) not in features:
            raise InputError(f"--show: {name!r} is not a feature. {did_you_mean(name, features.values())}")
    return list(dict.fromkeys(features[column_key(name)] for name in names)) or list(dataset.features)


def sheet_files(folder: Path) -> list[Path]:
    """Everything but the folder's README, hidden files, and the locks that spreadsheets leave."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        path for path in files if path.is_file() and path.suffix not in (".md", ".dvc") and path.name[0] not in ".~"
    ]


def read_sheets(paths: Sequence[Path], dataset: OfferData) -> tuple[Comparisons, dict[str, int], list[Notice]]:
    """The comparisons, counts of what the sheets held, and notes."""
    counts: Counter[str] = Counter()
    answers: list[Answer] = []
    notes: list[Notice] = []
    for path in paths:
        table = read_table(path)
        answers += _Sheet(table, dataset, path.stem, counts).answers()
        notes += table.notes
    frame = pd.DataFrame(answers, columns=_COLUMNS)
    question = _COLUMNS[:-1]
    duplicates = int(frame.duplicated().sum())
    by_question = frame.drop_duplicates().groupby(question)["outcome"]
    # A rater who gives opposite answers to one question is taken to have no preference.
    merged = by_question.mean().reset_index()
    sides = merged[merged["outcome"] != 0.5].groupby(question[1:])["outcome"]
    summary = {name: counts[name] for name in ("rows", "blank", "held_out")} | {
        "duplicates": duplicates,
        "ties": int((frame.drop_duplicates()["outcome"] == 0.5).sum()),
        "contradictions": int((by_question.size() > 1).sum()),
        "disagreements": int(((sides.min() < 0.5) & (sides.max() > 0.5)).sum()),
        "used": len(merged),
    }
    rows, actions = (merged[[f"{part}_a", f"{part}_b"]].to_numpy(dtype=int) for part in ("row", "action"))
    return (
        Comparisons(rows, actions, merged["outcome"].to_numpy(float), merged["rater"].to_numpy(str)),
        summary,
        notes,
    )


class _Sheet:
    """Pairs have option_a, option_b and choice. Ratings have action and rating."""

    def __init__(self, table: Table, dataset: OfferData, default_rater: str, counts: Counter[str]) -> None:
        self.table = table
        self.names = item_names(dataset.about)
        known_as = (*enumerate(self.names), *enumerate(dataset.about["actions"]))
        self.actions = {value_key(text): action for action, text in known_as}
        self.counts = counts
        counts["rows"] += len(table)
        found = pd.Index(dataset.rows["row"]).get_indexer(read_numbers(table, "row", required=True))
        if (found < 0).any():
            raise InputError(f"{table.place(int(found.argmin()))}: the data set has no such `row`.")
        if not _shows_the_same_customers(table, dataset, found):
            self._check(fingerprints(dataset.features.iloc[found]))
        is_train = dataset.mask("train")
        self.rows = np.where(is_train, is_train.cumsum() - 1, -1)[found]
        self.raters = [name or default_rater for name in self._texts("rater", required=False)]

    def _texts(self, name: str, required: bool = True) -> list[str]:
        if not required and self.table.find(name) is None:
            return [""] * len(self.table)
        values = read_categories(self.table, name)
        return np.array([*values.categories, ""], dtype=object)[values.codes].tolist()

    def _check(self, expected: list[str]) -> None:
        for line, (found, wanted) in enumerate(zip(self._texts("check", required=False), expected, strict=True)):
            if found and found.casefold() != wanted:
                raise InputError(
                    f"{self.table.place(line)}: `check` does not match that row of the data set. The sheet is for "
                    "other data or other features. If the rows are the same, delete the `check` column."
                )

    def _action(self, line: int, text: str) -> int:
        """By an item's name or its identifier."""
        if value_key(text) not in self.actions:
            raise InputError(f"{self.table.place(line)}: {text!r} is not an action. {did_you_mean(text, self.names)}")
        return self.actions[value_key(text)]

    def _usable(self, answered: list[bool]) -> Iterator[int]:
        """Answers about validation or test customers would leak into the evaluation."""
        for line, has_answer in enumerate(answered):
            if has_answer and self.rows[line] >= 0:
                yield line
            else:
                self.counts["held_out" if has_answer else "blank"] += 1

    def answers(self) -> list[Answer]:
        is_ratings = self.table.find("rating") and not self.table.find("choice")
        return [_in_one_order(*answer) for answer in (self._from_ratings() if is_ratings else self._from_pairs())]

    def _from_pairs(self) -> Iterator[Answer]:
        first, second, choices = (self._texts(name) for name in ("option_a", "option_b", "choice"))
        for line in self._usable([bool(choice) for choice in choices]):
            a = self._action(line, first[line])
            b = self._action(line, second[line])
            # An action's own name wins over the letters, for actions that are called A and B.
            meanings = _CHOICES | {value_key(first[line]): 1.0, value_key(second[line]): 0.0}
            if a == b or value_key(choices[line]) not in meanings:
                fault = "both options are the same" if a == b else f"the choice {choices[line]!r} is not clear"
                raise InputError(f"{self.table.place(line)}: {fault}. Write a, b, tie, or the option's name.")
            yield (self.raters[line], self.rows[line], a, self.rows[line], b, meanings[value_key(choices[line])])

    def _from_ratings(self) -> Iterator[Answer]:
        """Ratings are compared within one rater only: for one customer where possible, otherwise in turn."""
        ratings = read_numbers(self.table, "rating")
        actions = self._texts("action")
        groups: dict[tuple[str, int], list[tuple[int, int, float]]] = {}
        for line in self._usable((~np.isnan(ratings)).tolist()):
            rated = (self.rows[line], self._action(line, actions[line]), ratings[line])
            groups.setdefault((self.raters[line], self.rows[line]), []).append(rated)
        waiting: dict[str, tuple[int, int, float]] = {}
        for (rater, _), group in sorted(groups.items()):
            pairs = [(one, other) for one in group for other in group if one[1] < other[1]]
            if not pairs and rater in waiting:
                pairs = [(waiting.pop(rater), group[0])]
            elif not pairs:
                waiting[rater] = group[0]
            for (row_a, action_a, rating_a), (row_b, action_b, rating_b) in pairs:
                outcome = (1 + np.sign(rating_a - rating_b)) / 2
                yield rater, row_a, action_a, row_b, action_b, outcome


def _in_one_order(rater: str, row_a: int, a: int, row_b: int, b: int, outcome: float) -> Answer:
    return (rater, row_a, a, row_b, b, outcome) if (row_a, a) < (row_b, b) else (rater, row_b, b, row_a, a, 1 - outcome)


def _shows_the_same_customers(sheet: Table, dataset: OfferData, rows: np.ndarray) -> bool:
    """Whether the sheet's own cells show that its rows are these, where its `check` can't.

    A sheet from before identifiers and rare values were left out has a `check` that was taken over those too.
    """
    about, features = dataset.about, dataset.features.iloc[rows]
    shown = [name for name in features if sheet.find(name)]
    if not (shown and (about.get("left_out") or any("has_rare" in one for one in about["inputs"].values()))):
        return False
    for name in shown:
        own = features[name]
        if pd.api.types.is_numeric_dtype(own):
            is_same = np.isclose(parse_numbers(sheet, name).values, own, equal_nan=True)
        else:
            written = sheet.cells[sheet.column(name)].astype(TEXT).fillna("").map(value_key).to_numpy()
            is_same = (own.fillna("").map(value_key) == written) | (own == RARE)
        if not is_same.all():
            return False
    return True
