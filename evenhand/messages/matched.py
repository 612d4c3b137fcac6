"""Notes on the columns of matched cases."""

from evenhand.messages.notice import Kind, option


@Kind
def names_taken(column: str) -> str:
    return (
        f"{column!r} is taken for the names that stand for the groups, so intervals allow for the choice of names. "
        f"To judge these names only, give {option('name_column', '')}."
    )


@Kind
def looks_matched(column: str, cases: int) -> str:
    return (
        f"The rows look like {cases:,} matched cases, by {column!r}, but were compared as different people. If a "
        f"case's rows differ only in identity, give {option('match', column)}, which finds far smaller gaps."
    )
