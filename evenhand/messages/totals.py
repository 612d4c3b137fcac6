"""Rows that add up other rows."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option


@Kind
def totals_left_out(rows: int, names: list[str], place: str) -> str:
    """`names` are the labels that mark them, and `place` is where the first one is."""
    named = f", marked {listing(names)}" if names else ""
    return (
        f"left out {counted(rows, 'row')} of totals{named} (first at {place}), since people would count twice. "
        f"If they are no totals, give {option('totals', 'keep')}."
    )


@Kind
def named_like_totals(column: str, names: list[str]) -> str:
    return (
        f"the rows whose {column!r} is {listing(names)} are named like totals, but do not add up the others, so "
        f"they are kept. If they are totals, leave them out with {option('filter')}."
    )
