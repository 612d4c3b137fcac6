"""Rows that add up other rows."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option


def _which(names: list[str], place: str) -> str:
    return f"{f', marked {listing(names)}' if names else ''} (first at {place})"


@Kind
def totals_left_out(rows: int, names: list[str], place: str, are_sure: bool) -> str:
    """`names` are the labels that mark them. They `are_sure` if no other reading is worth judging."""
    return (
        f"left out {counted(rows, 'row')} of totals{_which(names, place)}, since people would count twice. "
        f"If they are no totals, give {option('totals', 'keep')}."
    )


@Kind
def may_be_totals(rows: int, names: list[str], place: str) -> str:
    return (
        f"kept {counted(rows, 'row')} that may be totals of the others{_which(names, place)}. "
        f"Say so with {option('totals', 'drop')}, or that they are not with {option('totals', 'keep')}."
    )
