"""Shortening a set of names so that a reader can still tell them apart."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

CUT = "…"
# The fewest characters that are kept at each place where two names differ.
FEWEST = 4


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Each name in at most `most` characters, with "…" for what is cut. No two get the same text.

    A name loses its end, unless that is what sets it apart: then it loses what it shares with the others. It runs over
    `most` only where nothing shorter would be distinct.
    """
    short = {name: name if len(name) <= most else name[: most - 1].rstrip() + CUT for name in names}
    for alike in _clashes(short):
        short |= {name: _around(name, _partings(name, alike), most) for name in alike}
    while clashes := _clashes(short):
        short |= {name: name for alike in clashes for name in alike}
    return short


def _clashes(short: dict[str, str]) -> list[list[str]]:
    by_text = defaultdict(list)
    for name, text in short.items():
        by_text[text].append(name)
    return [names for names in by_text.values() if len(names) > 1]


def _partings(name: str, alike: list[str]) -> list[int]:
    """The places at which the name parts from one of the others."""
    places = []
    while len(alike) > 1:
        place = next(at for at, letters in enumerate(zip_longest(*alike)) if len(set(letters)) > 1)
        places.append(place)
        alike = [other for other in alike if other[place : place + 1] == name[place : place + 1]]
    return places


def _around(name: str, places: list[int], most: int) -> str:
    """The start of the name, and as much as fits from the word at each of the places."""
    if len(name) <= most:
        return name
    for width in range(max(most, FEWEST), FEWEST - 1, -1):
        kept = set(range(max(width // 2, FEWEST)))
        for place in places:
            word = name.rfind(" ", 0, min(place, len(name) - 1)) + 1
            start = word if place - word < width else min(place - 1, len(name) - width)
            kept |= set(range(max(start, 0), start + width))
        text = "".join(letter if at in kept else CUT * (at - 1 in kept) for at, letter in enumerate(name))
        if len(text := text.replace(f" {CUT}", CUT)) <= most:
            break
    return text
