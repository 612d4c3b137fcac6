"""How the cells of a column were taken."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind, option


@Kind
def spellings_joined(column: str, spellings: list[str], others: int) -> str:
    more = f", and likewise {others} more" if others else ""
    return (
        f"{column}: {listing(spellings) if spellings else 'the spellings of a rare value'} are read as one value{more}."
    )


@Kind
def filter_keeps(kept: int, rows: int) -> str:
    return f"`filter` keeps {kept:,} of {rows:,} rows."


@Kind
def dots_as_thousands(column: str) -> str:
    return f"{column}: beside decimal commas, dots as in 1.234 are read as thousands separators."


@Kind
def commas_as_thousands(column: str) -> str:
    return f"{column}: commas, as in 1,234, are read as thousands separators."


@Kind
def dash_as_zero(column: str) -> str:
    return f"{column}: as in accounts, a currency sign with a dash is read as 0."


@Kind
def codes_are_no_numbers(column: str, labels: dict[str, str]) -> str:
    codes = ", ".join(f"{code} ({label[:60]!r})" for code, label in labels.items())
    return f"{column}: a labelled code is no quantity, so these are read as having no value: {codes}."


@Kind
def period_with_year(column: str, year: str) -> str:
    return f"{column!r} is taken together with {year!r}."


@Kind
def periods_numbered(column: str, every: str) -> str:
    return f"{column!r} has no dates, so its numbers are taken to count the {every}s, in rising order."


@Kind
def serial_dates(column: str) -> str:
    return f"{column}: numbers are read as a spreadsheet's dates, in which 45292 is 2024-01-01."


@Kind
def fiscal_years(column: str, example: str) -> str:
    return f"{column}: values such as {example!r} are read as fiscal or academic years."


@Kind
def upper_band_positive(column: str, key: str) -> str:
    return f"{column}: the upper band is taken as positive. {option(key)} names the other."


@Kind
def one_against_the_rest(column: str, positive: list[str], negative: list[str]) -> str:
    return f"{column}: {listing(positive)} is positive, and {listing(negative, most=12)} are all negative."


@Kind
def read_as_two_classes(column: str, spellings: list[str]) -> str:
    return f"{column}: {listing(spellings)} are read as two classes, 0 and 1."
