"""Notes and doubts about ranked lists, and their repair."""

from evenhand.messages.notice import Kind


@Kind
def attribute_holds_categories(column: str) -> str:
    return (
        f"Cells of {column!r} list several values, as in A|B. Each value is judged as a named group, and a row counts "
        "in all of its own."
    )
