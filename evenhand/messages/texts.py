"""Notices about a table of texts."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind


@Kind
def texts_sampled(kept: int, rows: int) -> str:
    return f"`sample` keeps {kept:,} of {rows:,} rows."


@Kind
def texts_with_a_twin(with_twin: int, texts: int) -> str:
    return f"{with_twin:,} of {texts:,} texts have a twin."


@Kind
def empty_texts(count: int) -> str:
    return f"empty texts, which are kept: {count:,}."


@Kind
def group_names_not_swapped(names: list[str], texts: int) -> str:
    return (
        f"{listing(names)} name the groups, and are not swapped, though {counted(texts, 'text')} use them. "
        "To swap them, make them a row of the pairs too."
    )
