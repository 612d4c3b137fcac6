"""How a file or a folder was read, and how the cells of a column were taken."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind, option


def on_one_column() -> str:
    return f"If it has more columns than one, set {option('delimiter')}, and without a header also {option('columns')}."


@Kind
def encoding_guessed(source: str, encoding: str) -> str:
    return f"{source} is not UTF-8, and was read as {encoding}. If that is wrong, set {option('encoding')}."


@Kind
def spaces_as_delimiter(source: str) -> str:
    return f"{source}: spaces are read as the delimiter. If that is wrong, set {option('delimiter')}."


@Kind
def read_as_one_column(source: str) -> str:
    return f"{source} is read as one column. {on_one_column()}"


@Kind
def row_names(source: str) -> str:
    return f"{source}: the header is one cell short, so the first column is read as R's row names."


@Kind
def no_header(source: str) -> str:
    return f"{source} has no header, so its columns are numbered. Name them with {option('columns')}."


@Kind
def text_above_header(source: str, line: int) -> str:
    return f"{source}: the header is on line {line}; text above is skipped."


@Kind
def header_of_several_rows(source: str, columns: list[str]) -> str:
    return f"{source}: the header has several rows, so the columns are {listing(columns)}."


@Kind
def row_of_units(source: str, line: int) -> str:
    return f"{source}: skipped line {line}, a row of units."


@Kind
def header_repeated(source: str, line: int) -> str:
    return f"{source}: skipped a repeat of the header on line {line}."


@Kind
def last_row_of_totals(source: str, line: int) -> str:
    return f"{source}: skipped line {line}, a row of totals."


@Kind
def footnotes_skipped(source: str, line: int) -> str:
    return f"{source}: skipped the notes under the table, from line {line} on."


@Kind
def labels_filled_down(source: str, columns: list[str]) -> str:
    return f"{source}: as in a pivot table, an empty cell in {listing(columns)} is read as the label above it."


@Kind
def groups_in_columns(source: str, name: str, values: list[str]) -> str:
    return f"{source}: the counts of {listing(values)} stand side by side, and are read as the values of {name!r}."


@Kind
def columns_without_partner(source: str, columns: list[str]) -> str:
    return f"{source}: {listing(columns)} is not used, since its group lacks one of the other counts."


@Kind
def column_repeated(source: str, column: str) -> str:
    return f"{source}: the column {column!r} appears twice with equal values; one is kept."


@Kind
def mostly_empty(source: str, columns: list[str]) -> str:
    return f"{source}: mostly empty columns: {listing(columns)}."


@Kind
def largest_sheet(source: str, sheet: str) -> str:
    return f"{source}: read its largest sheet, {sheet!r}. Set {option('sheet')} for another."


@Kind
def sheets_not_read(source: str, sheet: str, others: list[str]) -> str:
    return (
        f"Only the sheet {sheet!r} of {source} was read, and not {listing(others)} with the same columns. Save each as "
        f"a file of its own, or name the one that counts with {option('sheet')}."
    )


@Kind
def hidden_sheets(source: str, sheets: list[str]) -> str:
    return f"{source}: hidden sheets are not read unless {option('sheet')} names one: {listing(sheets)}."


@Kind
def value_labels_shown(source: str, columns: list[str]) -> str:
    return f"{source}: value labels stand for the codes in {listing(columns)}."


@Kind
def partly_labelled(source: str, columns: list[str]) -> str:
    return (
        f"{source}: only some values have a label in {listing(columns)}, so the codes are read. "
        f"If a code means no group, list it under {option('missing')}."
    )


@Kind
def hidden_files(folder: str, files: list[str]) -> str:
    return f"{folder}: hidden files are not read: {listing(files)}."


def _the_last(names: list[str], most: int = 5) -> str:
    """In full, since a path's end tells most."""
    return ", ".join(names[-most:]) + f" and {len(names) - most:,} before" * (len(names) > most)


@Kind
def exports_without_rows(files: list[str]) -> str:
    return f"There is no row in {_the_last(files)}. Export it again, or remove it."


@Kind
def filter_empties(parts: list[str]) -> str:
    return (
        f"`filter` keeps few or no rows of {_the_last(parts)}. Look there for values in another spelling. If the rule "
        f"need not cover those rows, give {option('exclude_undefined', True)}."
    )


@Kind
def periods_without_rows(periods: list[str]) -> str:
    return f"Not judged, for lack of rows: {_the_last(periods)}."


@Kind
def files_without_rows(files: list[str]) -> str:
    return f"files without rows: {listing(files)}."


@Kind
def folder_name_overruled(column: str) -> str:
    return f"a folder's name gives {column!r} one value, but its files hold others, which are used."


# Cells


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
