"""What new rows' people have taken, looked up in a log when a policy is served."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError, listing
from evenhand.core.tracks import DATA, RECOMMEND
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.sets import numbers_of
from evenhand.data.source import read_source
from evenhand.data.spec import SPEC_FILE, data_files, load_spec
from evenhand.data.table import Table
from evenhand.messages import features as said
from evenhand.messages.notice import option
from evenhand.recommend.dataset import OfferSpec, read_reward, reward_values
from evenhand.recommend.holdings import LogColumns, as_table, item_numbers

# Fewer people than this may well all be new.
FEWEST_STRANGERS = 10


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
            _refuse_another_scale(table, log["reward"], log.get("scale", []))
            took &= read_reward(table, log["reward"], log["positive"], regrouping, is_whole_log=False) > 0
        return cls(people, as_table(codes[took], item[took], (len(people) + 1, len(actions))))

    def of_rows(self, table: Table, person: Sequence[str]) -> sparse.csr_array:
        keys = _person_keys(table, person)
        found = self.people.get_indexer(keys)
        if len(self.people) and (found < 0).all():
            self._doubt_identifiers(table, keys.dropna().unique())
        return self.taken[found]

    def _doubt_identifiers(self, table: Table, strangers: pd.Index) -> None:
        """None of them is in the history. Refuses if most are there in another spelling."""
        are_many = len(strangers) >= FEWEST_STRANGERS
        pairs = [(own, self._spellings[key]) for own in strangers if (key := _loosely(own)) in self._spellings]
        if not (pairs or are_many):
            return
        own, known = (key.strip().replace("\n", ", ") for key in (pairs or [(strangers[0], self.people[0])])[0])
        if are_many and 2 * len(pairs) > len(strangers):
            raise InputError(
                f"nobody in {table.name} is in the history, which spells its people another way: {listing([own])} is "
                f"{listing([known])} there. Write them alike. If these people are all new, remove their identifiers."
            )
        table.note(said.nobody_in_the_history(own, known))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each person by their loose key, and by their number without the letters before it."""
        loose = {_loosely(key): key for key in self.people}
        return {re.sub(r"^\D+0*(?=\d+$)", "", short): key for short, key in loose.items()} | loose


def _loosely(key: str) -> str:
    return re.sub(r"[^\w\n]|_", "", key.casefold())


def _refuse_another_scale(table: Table, name: str, scale: Sequence[str]) -> None:
    """Yes and no may be spelled in any way."""
    known = set(map(value_key, scale))
    if not known:
        return
    if known <= set(TRUTH):
        known |= set(TRUTH) - {"-1"}
    values = reward_values(table, name)
    if new := [value for value in values.categories if value_key(value) not in known]:
        raise InputError(
            f"{table.place(int(values.isin(new).argmax()))}: {name!r} has {listing(new)}, but in training it had only "
            f"{listing(scale, most=len(scale))}, so it can't tell what was taken. Use those values, or give as "
            f"{option('history')} only the rows of what was taken, without that column."
        )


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
    version = tuple((stat.st_mtime_ns, stat.st_size) for stat in stats)
    return _read_history(folder, tuple(actions), (log["reward"], log["positive"]), tuple(log.get("scale", [])), version)


@lru_cache(maxsize=1)
def _read_history(
    folder: Path, actions: tuple[str, ...], reward: object, scale: tuple[str, ...], _version: object
) -> History:
    """The `scale` of training holds while dataset.yaml names the same `reward` and positive value."""
    spec = load_spec(OfferSpec, folder)
    if not spec.person:
        raise InputError(f"{folder / SPEC_FILE} no longer names the `person`. Run: dvc repro")
    table, _ = read_source(spec, folder)
    log = spec.log_columns(table, folder)
    if reward == (spec.reward, spec.positive):
        log["scale"] = list(scale)
    return History.of(table, log, actions)
