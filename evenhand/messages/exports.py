"""Notices about an exported model: what its caller must know, and what is known of its verdict."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind, option


@Kind
def audited_rows_not_found(files: list[str]) -> str:
    return (
        f"The audited decisions were not checked: this model's data ({listing(files, 3) or 'unnamed'}) and its stored "
        f"decisions were not both found. In a project, run `dvc pull`. Otherwise name the data with {option('csv')}."
    )


@Kind
def input_renamed(column: str, name: str) -> str:
    return f"Pass your own {column} as the input {name!r}, since an output has that name."


@Kind
def dates_given_as_days(columns: list[str]) -> str:
    return f"Pass the dates in {listing(columns)} as days since 1970-01-01, in UTC."


@Kind
def exact_spellings_only(columns: list[str]) -> str:
    return (
        f"Spell the values of {listing(columns)} as in training. Spaces around them are trimmed, but "
        "another case or spelling counts as never seen."
    )


@Kind
def rare_values_exported(columns: list[str]) -> str:
    return (
        f"{listing(columns)} had values that only a few people share. The file holds any that your own encoder "
        "knows, so keep it as private as the model."
    )


@Kind
def exported_without_a_pass(verdict: str) -> str:
    return f"This model has no pass: its verdict is {verdict}."


@Kind
def exported_without_a_verdict() -> str:
    return "No verdict is stored for this model, so nothing here shows that it meets your requirements."
