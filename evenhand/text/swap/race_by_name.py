"""Twins in which people have names of another race, and of the same sex."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple
from zlib import crc32

from evenhand.data.names import FIRST_NAMES, RACES, SEXES, SURNAMES
from evenhand.text.swap.first_names import RACE_AND_SEX
from evenhand.text.swap.swapper import AFTER_TITLE, as_listed, is_meant
from evenhand.text.swap.words import Edit, find_words, group_of, in_case_of, key_of, pattern_of, rewritten, surroundings

RACE_BY_NAME = "race_by_name"


class _Name(NamedTuple):
    """`others` has, for each race, the names that may stand in its place."""

    race: str | None
    others: Mapping[str, Sequence[str]]
    builtin: bool = True


_FIRST = {sex: {race: FIRST_NAMES[race, sex] for race in RACES} for sex in SEXES}
_SURNAMES = {name.lower(): _Name(race, SURNAMES) for race, names in SURNAMES.items() for name in names}


class RaceSwapper:
    """A text has a version for each race, in which every name is of that race.

    A surname counts after a first name or a title. Each of `rows` adds first names of one sex, one for each group.
    """

    def __init__(self, groups: Sequence[str] = RACES, rows: Iterable[Sequence[str]] = ()) -> None:
        self.groups = self.twin_names = tuple(groups)
        self._first = {name: _Name(race, _FIRST[sex]) for name, (race, sex) in RACE_AND_SEX.items()}
        for row in rows:
            others = {race: [name] for race, name in zip(groups, row, strict=True)}
            self._first |= {key_of(name): _Name(race, others, builtin=False) for race, (name,) in others.items()}
        self._pattern = pattern_of([*self._first, *_SURNAMES])

    def words(self) -> list[str]:
        first = [as_listed(word) if name.builtin else word for word, name in self._first.items()]
        return [*first, *map(str.title, _SURNAMES)]

    def plain_pairs(self) -> list[tuple[str, str]]:
        """First names of the balanced list. Many surnames are places too."""
        plain = set(self.words())
        rows = (row for sex in SEXES for row in zip(*(_FIRST[sex][race] for race in self.groups), strict=True))
        return [pair for row in rows for pair in combinations(map(str.lower, row), 2) if plain.issuperset(pair)]

    def group(self, text: str) -> str:
        return group_of(name.race for _, name in self._matches(text) if name.race in self.groups and name.race)

    def twins(self, text: str) -> list[str]:
        matches = list(self._matches(text))
        return [rewritten(text, _edits(matches, race)) for race in self.groups]

    def without_names(self, text: str) -> str:
        """The same for a text and its twins, whichever names those were given."""
        return rewritten(text, [Edit(*found.span(), "X") for found, _ in self._matches(text)])

    def _matches(self, text: str) -> Iterator[tuple[re.Match[str], _Name]]:
        end_of_first = -2
        for found in find_words(self._pattern, text):
            key = key_of(found[0])
            if (name := self._first.get(key)) and (not name.builtin or is_meant(found)):
                end_of_first = found.end()
                yield found, name
            elif key in _SURNAMES:
                after_title = found[0][0].isupper() and AFTER_TITLE.search(surroundings(found)[0])
                if after_title or (found.start() == end_of_first + 1 and text[end_of_first] == " "):
                    yield found, _SURNAMES[key]


def _edits(matches: Sequence[tuple[re.Match[str], _Name]], race: str) -> Iterator[Edit]:
    """The text decides which names are drawn, so that all get used. One person keeps one name, and two keep two."""
    given = {key_of(found[0]): found[0] for found, name in matches if name.race == race}
    for found, name in matches:
        if name.race == race:
            continue
        if (key := key_of(found[0])) not in given:
            taken = set(map(key_of, given.values()))
            free = [one for one in name.others[race] if key_of(one) not in taken] or name.others[race]
            given[key] = free[crc32(f"{key} {found.string}".encode(errors="replace")) % len(free)]
        yield Edit(*found.span(), in_case_of(found[0], given[key]))


def suggests_race(name: str) -> bool:
    """Whether someone who names this attribute may mean the one that is told by names."""
    return bool(re.search(r"(?<![a-z])(race|racial|ethnic)", name.casefold()))
