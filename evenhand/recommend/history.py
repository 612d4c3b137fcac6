"""What new rows' people have taken, looked up in a log when a policy is served."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.core.tracks import DATA, RECOMMEND
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import distinct
from evenhand.data.columns.sets import numbers_of
from evenhand.data.source import read_source
from evenhand.data.spec import SPEC_FILE, data_files, load_spec
from evenhand.data.table import Table
from evenhand.messages.notice import option
from evenhand.recommend.dataset import OfferSpec, read_reward
from evenhand.recommend.holdings import LogColumns, as_table, item_numbers


@dataclass(frozen=True)
class History:
    """`taken` has a row for each of the `people`, and a last one for anybody else."""

    people: pd.Index
    taken: sparse.csr_array

    @classmethod
    def of(cls, table: Table, log: LogColumns, actions: Sequence[str], names: Sequence[str] = ()) -> Self:
        """In a table without the log's reward, every row is something that was taken."""
        codes, people = pd.factorize(_person_keys(table, log["person"]))
        if not len(table):
            return cls(people, sparse.csr_array((1, len(actions)), dtype=bool))
        regrouping = Regrouping.model_validate(
            {key: {name: one for name, one in log[key].items() if table.find(name)} for key in ("merge", "bins")}
        )
        action = regrouping.categories(table, log["action"], strict=False)
        item = np.array([*numbers_of(action.categories, item_numbers(actions, names)), -1])[action.codes]
        took = codes >= 0
        if log["reward"] and table.find(log["reward"]):
            took &= read_reward(table, log["reward"], log["positive"], regrouping, is_whole_log=False) > 0
        return cls(people, as_table(codes[took], item[took], (len(people) + 1, len(actions))))

    def of_rows(self, table: Table, person: Sequence[str]) -> sparse.csr_array:
        return self.taken[self.people.get_indexer(_person_keys(table, person))]


def _person_keys(table: Table, names: Sequence[str]) -> pd.Index:
    """None where no column has a value. A data frame may have read 007 as 7, or beside a blank as 7.0."""
    keys = np.full(len(table), "", dtype=object)
    for name in names:
        codes, texts = distinct(table, name)
        tidied = pd.Series(texts, dtype=object).str.strip().str.replace(r"^0*(\d+)(\.0)?$", r"\1", regex=True)
        keys += tidied.to_numpy()[codes] + "\n"
    return pd.Index(keys, dtype=object).where(keys != "\n" * len(names), None)


def projects_history(policy: Path, log: LogColumns, actions: Sequence[str]) -> History:
    """From the log, as it now is, of the project in which the policy lies. It is read again once a file changes."""
    depth = len(RECOMMEND.models.parts)
    folder = policy.joinpath(*[".."] * (depth + 1), DATA, log["dataset"]).resolve()
    if not (folder / SPEC_FILE).is_file():
        raise InputError(
            f"this policy does not offer people what they have, and the log that says so is not at {folder}. Give "
            f"the log as {option('history')}, or a column that lists each person's items as {option('has')}."
        )
    files = [folder / SPEC_FILE, *data_files(load_spec(OfferSpec, folder), folder)]
    stats = [file.stat() for path in files for file in (path, *sorted(path.rglob("*")))]
    return _read_history(folder, tuple(actions), tuple((stat.st_mtime_ns, stat.st_size) for stat in stats))


@lru_cache(maxsize=1)
def _read_history(folder: Path, actions: tuple[str, ...], _version: object) -> History:
    spec = load_spec(OfferSpec, folder)
    if not spec.person:
        raise InputError(f"{folder / SPEC_FILE} no longer names the `person`. Run: dvc repro")
    table, _ = read_source(spec, folder)
    return History.of(table, spec.log_columns(table, folder), actions)
