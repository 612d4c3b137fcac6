"""What each person already has, which a policy does not offer them again.

It is a table of truth values by row and item. It comes from a column that lists the items, or from the log's earlier
rows. A policy stores only the names of the columns that tell it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired

import numpy as np
import pandas as pd
from scipy import sparse
from typing_extensions import TypedDict

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import categories_of, value_key
from evenhand.data.columns.sets import distinct_cells, known_in_cell
from evenhand.data.table import Table
from evenhand.messages import features as said

# People take items repeatedly if so many of those that follow a person's first are ones that they took before.
FEWEST_REPEATS, REPEATED_SHARE = 5, 0.05
# A file is sorted by a column if that many steps from a person's row to their next all go one way.
FEWEST_STEPS = 20


class LogColumns(TypedDict):
    """As in dataset.yaml. `dataset` is that file's folder in data/. `scale` has the reward's values, if few."""

    dataset: str
    person: list[str]
    action: str
    reward: str | None
    positive: str | None
    merge: dict[str, dict[str, list[str]]]
    bins: dict[str, list[float]]
    scale: NotRequired[list[str]]


class Holdings(TypedDict):
    """How to tell what people have: by a `column`, or else by the `log`."""

    column: NotRequired[str]
    log: NotRequired[LogColumns]


def item_numbers(actions: Sequence[str], names: Sequence[str] = ()) -> dict[str, int]:
    """By the key of each identifier and name. A code is also known without its leading zeros."""
    known = {value_key(text): item for texts in (names, actions) for item, text in enumerate(texts)}
    return {key.lstrip("0"): item for key, item in known.items() if key.isdecimal()} | known


def as_table(rows: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """True at these places, unless the item is -1."""
    is_known = items >= 0
    return sparse.csr_array((np.ones(is_known.sum(), dtype=bool), (rows[is_known], items[is_known])), shape)


def listed_in(table: Table, name: str, actions: Sequence[str], names: Sequence[str] = ()) -> sparse.csr_array:
    """The items that each row's cell lists, by identifier or name."""
    codes, texts = distinct_cells(table, name)
    known = item_numbers(actions, names)
    cells = [known_in_cell(text, known) for text in texts]
    if (has_unknown := np.array([-1 in cell for cell in cells], dtype=bool)[codes]).any():
        table.note(said.unknown_items_held(name, int(has_unknown.sum()), table.place(int(has_unknown.argmax()))))
    cell_of_entry = np.arange(len(cells)).repeat([len(cell) for cell in cells])
    items = np.array([item for cell in cells for item in cell], dtype=int)
    return as_table(cell_of_entry, items, (len(cells), len(actions)))[codes]


def lists_items(feature: pd.Series, actions: Sequence[str], names: Sequence[str]) -> bool:
    """Whether its values name nothing but items, and some of them several."""
    if pd.api.types.is_numeric_dtype(feature):
        return False
    known = item_numbers(actions, names)
    cells = [known_in_cell(text, known) for text in categories_of(feature) if value_key(text) != "none"]
    return any(len(cell) > 1 for cell in cells) and not any(-1 in cell for cell in cells)


@dataclass(frozen=True)
class Takings:
    """Each row's person and item, and whether they `took` it."""

    person: np.ndarray
    item: np.ndarray
    took: np.ndarray
    items: int

    def repeats(self, rows: np.ndarray) -> tuple[int, int]:
        """Among these rows' takings that are not a person's first: how many are of an item again, and of how many."""
        taken = pd.DataFrame({"person": self.person, "item": self.item})[self.took & rows]
        return int(taken.duplicated().sum()), int(taken["person"].duplicated().sum())

    def before(self, moment: np.ndarray) -> np.ndarray:
        """What each row's person took at an earlier moment. Rows of one moment know nothing of each other."""
        has = np.zeros((len(self.person), self.items), dtype=bool)
        taken = np.flatnonzero(self.took)
        for item, places in pd.Series(taken).groupby(self.item[taken]):
            first = np.full(self.person.max() + 1, np.inf)
            np.minimum.at(first, self.person[places], moment[places])
            has[:, item] = first[self.person] < moment
        return has

    def in_the_end(self, had: np.ndarray | None = None) -> np.ndarray:
        """All that each row's person ever took, or `had` in any of their rows."""
        shape = (self.person.max() + 1, self.items)
        ever = as_table(self.person[self.took], self.item[self.took], shape)
        if had is not None:
            rows, items = had.nonzero()
            ever += as_table(self.person[rows], items, shape)
        return ever[self.person].toarray()

    def visits(self, position: np.ndarray | None) -> np.ndarray:
        """Numbers each person's lists in the file's order. A new one begins where a position comes again."""
        rows = pd.DataFrame({"person": self.person, "position": 0 if position is None else position})
        return rows.groupby(["person", "position"]).cumcount().groupby(self.person).cummax().to_numpy()

    def are_sorted(self, visit: np.ndarray) -> bool:
        """Whether each person's rows are in order of item or outcome, which is then no order of time."""
        rows = pd.DataFrame({"item": self.item, "took": self.took * 1, "visit": visit})
        steps = rows.groupby(self.person).diff().query("visit > 0")
        ways = (np.sign(steps[name][steps[name] != 0]) for name in ("item", "took"))
        return any(len(way) >= FEWEST_STEPS and way.nunique() == 1 for way in ways)

    def refuse_hindsight(self, has: np.ndarray, column: str, actions: Sequence[str]) -> None:
        """A column that was filled in afterwards holds each row's own outcome."""
        if not has.any():
            raise InputError(f"`has`: no cell of {column!r} names an item. They are {listing(actions)}.")
        already = has[np.arange(len(has)), self.item][self.took]
        if 2 * already.sum() > len(already):
            raise InputError(
                f"`has`: in {already.sum():,} of the {len(already):,} rows whose item was taken, {column!r} lists it "
                "already. It must say what the person had before that row. If it was filled in later, or people take "
                "items again, remove `has` and list the column under `drop`."
            )


def are_repeated(again: int, later: int) -> bool:
    return again >= max(FEWEST_REPEATS, REPEATED_SHARE * later)


def packed(has: np.ndarray) -> list[bytes]:
    """As one column of a data set."""
    return [row.tobytes() for row in np.packbits(has, axis=1)]


def unpacked(column: pd.Series, items: int) -> np.ndarray:
    bits = np.frombuffer(b"".join(column), np.uint8).reshape(len(column), -(-items // 8))
    return np.unpackbits(bits, axis=1, count=items).astype(bool)
