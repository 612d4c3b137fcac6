"""Counts that are not known exactly."""

from collections.abc import Sequence
from typing import TypedDict

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind

_MOST_NAMED = 12


class Withheld(TypedDict):
    """A slice's people whose counts are withheld: from `least` to `most`, beside the `judged` ones.

    They are `is_bounded` if the best and the worst case can be worked out. A slice `is_unknown` if it names no group.
    """

    slice: dict[str, str]
    least: int
    most: int | None
    judged: int
    is_bounded: bool
    is_unknown: bool


def _described(groups: Sequence[Withheld]) -> str:
    def size(one: Withheld) -> str:
        if one["most"] is None:
            return f"at least {one['least']:,} people" if one["least"] else "an unknown number"
        people = "1 person" if one["most"] == 1 else f"{one['most']:,} people"
        return people if one["most"] == one["least"] else f"up to {people}"

    named = [f"{'part of ' * bool(one['judged'])}{' × '.join(one['slice'].values())} ({size(one)})" for one in groups]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more


@Kind
def counts_suppressed(groups: list[Withheld]) -> str:
    return f"not judged, because their counts are withheld or empty: {_described(groups)}."


@Kind
def counts_from_rates(column: str, decimals: int) -> str:
    return (
        f"{column!r} comes from rates, which are taken to be rounded to {decimals} decimals. "
        "A verdict must hold however they were rounded."
    )


@Kind
def waiting_left_out(columns: list[str]) -> str:
    return f"those under {listing(columns)} have no result, and are left out of the totals."
