"""Delimited text to a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from evenhand.core.errors import InputError
from evenhand.data.frames import TEXT, arrow_file
from evenhand.data.table import ReadOptions

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 200
MAX_COLUMNS = 5_000
MAX_CELL_CHARACTERS = 1_000_000
_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')
_QUOTATION = re.compile(r'"[^"\n]*"')
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|name|no|number|row))$|[a-z]I[dD]$")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


@dataclass
class Grid:
    """Rows of text cells, before any is known to be the header."""

    cells: pd.DataFrame
    lines: np.ndarray
    widths: np.ndarray | None = None
    delimiter: str | None = None
    has_row_names: bool = False

    def after(self, lines: int) -> "Grid":
        """With line numbers that count so many lines before it."""
        return replace(self, lines=self.lines + lines)


def grid_of(rows: list[list[str]], lines: list[int], source: str, delimiter: str | None = None) -> Grid:
    widths = np.array([len(row) for row in rows], dtype=int)
    width = widths.max(initial=0)
    refuse_too_wide(width, source)
    padded = [row + [""] * (width - len(row)) for row in rows]
    return Grid(pd.DataFrame(padded, dtype=TEXT), np.array(lines, dtype=int), widths, delimiter)


def refuse_too_wide(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def plain_delimiter(raw: bytes, options: ReadOptions) -> str | None:
    """The delimiter, if this looks like UTF-8 as programs write it. That need never become one Python string."""
    head = raw[:200_000].decode(errors="ignore").replace("\r\n", "\n")
    opens_with_a_cell = re.match(r"\ufeff?(?![\"\s]*sep=)[\w\"]", head, re.IGNORECASE)
    if options.encoding or options.comment or b"\x00" in raw or not opens_with_a_cell:
        return None
    delimiter = options.delimiter or _sniff_delimiter(head, options)
    if "\r" in head or ("\t" in head and b'"' in raw) or (delimiter == " " and _is_padded(head)):
        return None
    return delimiter


def parse_delimited(text: str, source: str, options: ReadOptions, *, is_irregular: bool = False) -> Grid:
    """`is_irregular` says that `parse_regular` has already refused these rows."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    text = text.replace("\x00", "").rstrip("\n")
    # Skipped lines are blanked rather than removed, so that line numbers stay true.
    if text.startswith("```"):
        text = re.sub(r"\A```.*|```\s*\Z", "", text)
    if options.comment:
        text = re.sub(f"(?m)^{re.escape(options.comment)}.*", "", text)
    delimiter = options.delimiter
    if declared := re.match(r'"?sep=(.)"?[^\w\n]*(?=\n)', text, re.IGNORECASE):
        delimiter = delimiter or declared.group(1)
        text = text[declared.end() :]
    grid = _parse_unquoted_tabs(text, source) if delimiter in (None, "\t") else None
    delimiter = delimiter or _sniff_delimiter(text, options)
    if delimiter == " " and _is_padded(text):
        text = re.sub(r"(?m)^ +|(?<! ) +$", "", text)
    elif grid is None and not is_irregular:
        grid = parse_regular(text.encode(), delimiter, source)
    return grid or _parse_irregular(text, delimiter, source, has_header=not options.columns)


def parse_regular(raw: bytes, delimiter: str, source: str) -> Grid | None:
    """The fast path, for one row a line and the same number of cells in each."""
    has_quotes = b'"' in raw
    if not delimiter.isascii() or (has_quotes and (f'{delimiter} "'.encode() in raw or raw.count(b'"') % 2)):
        return None
    try:
        first_line = io.BytesIO(raw).readline().decode("utf-8-sig").removesuffix("\n")
        width = len(next(_rows(first_line, delimiter), []))
        refuse_too_wide(width, source)
        names = [str(position) for position in range(width)]
        parsed = arrow_csv.read_csv(
            arrow_file(raw),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, csv.Error, UnicodeError):
        return None
    if not width or (has_quotes and parsed.num_rows != raw.count(b"\n") + (not raw.endswith(b"\n"))):
        return None
    return Grid(parsed.to_pandas(types_mapper=lambda _: TEXT), np.arange(1, parsed.num_rows + 1), delimiter=delimiter)


def _parse_unquoted_tabs(text: str, source: str) -> Grid | None:
    """Tab-separated text often has no quoting at all. A sentence that opens with " must not swallow the next."""
    if '"' not in text or "\t" not in text[:200_000]:
        return None
    rows = [line.split("\t") for line in text.split("\n")]
    widths = {len(row) for row in rows if row != [""]}
    is_quoted = all(_QUOTED.fullmatch(cell) for row in rows for cell in row if cell.lstrip().startswith('"'))
    if is_quoted or len(widths) > 1:
        return None
    return grid_of(rows, list(range(1, len(rows) + 1)), source, "\t")


def _parse_irregular(text: str, delimiter: str, source: str, *, has_header: bool) -> Grid:
    # An open quote swallows this last line, which is how it gets noticed.
    reader = csv.reader(io.StringIO(f"{text}\n\nend"), delimiter=delimiter, skipinitialspace=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            rows.append(row)
            lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters" if "limit" in str(error) else error
        raise InputError(f"{source}, line {line}: {cause}. Is a quotation mark left open?") from None
    if rows[-1] != ["end"]:
        raise InputError(f"{source}, line {lines[-1]}: a quotation mark is never closed.")
    rows, lines = rows[:-1], lines[:-1]
    if has_header and _has_row_names(rows, text, delimiter):
        next(filter(None, rows)).insert(0, "")
        return replace(grid_of(rows, lines, source, delimiter), has_row_names=True)
    return grid_of(rows, lines, source, delimiter)


def _has_row_names(rows: list[list[str]], text: str, delimiter: str) -> bool:
    """R's write.table opens each row with its name, and gives that column no cell in the header."""
    header, *body = [row for row in rows if row] or [[]]
    if not body or not all(header) or not any(row[-1] for row in body):
        return False
    names = {row[0] for row in body}
    if len(names) < len(body) or 2 * sum(len(row) == len(header) + 1 for row in body) <= len(body):
        return False
    is_quoted = [line[:1] for line in text[:200_000].split("\n") if line][:2] == ['"', '"']
    full = [row for row in body if len(row) > len(header)]
    # An unquoted decimal comma also gives every row a cell too many, and must not shift the columns.
    if delimiter == "," and any(_is_split_number(full, position) for position in range(1, len(header))):
        counts_up = all(row[0] == str(number) for number, row in enumerate(body, start=1))
        return is_quoted and counts_up
    # Nor must a last column without a name, which is likelier if the shift would put repeats under "id".
    if _IDENTIFIER.search(header[0]) and len({row[1] for row in full}) < len(full) and not is_quoted:
        return False
    return is_quoted or delimiter == "\t" or all(map(str.isdigit, names))


def _is_split_number(rows: list[list[str]], position: int) -> bool:
    return all(row[position].lstrip("-").isdigit() and row[position + 1].isdigit() for row in rows)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _sniff_delimiter(text: str, options: ReadOptions) -> str:
    """The one under which most rows have the same number of cells.

    csv.Sniffer and DuckDB pick the wrong one for many a table with a title or a footnote.
    """

    def regularity(delimiter: str) -> tuple[int, int]:
        try:
            widths = [len(row) for row in islice(filter(None, _rows(text[:200_000], delimiter)), SAMPLE_ROWS)]
        except csv.Error:
            return 0, 0
        commonest = Counter(width for width in widths if width > 1).most_common(1)
        if not commonest or 2 * sum(width > 1 for width in widths) < len(widths):
            return 0, 0
        width, rows = commonest[0]
        return rows, width

    has_one_column = len(options.columns or []) == 1
    return " " if not has_one_column and _is_spaced(text[:200_000]) else max(DELIMITERS, key=regularity)


def _is_spaced(head: str) -> bool:
    """Sentences have spaces too, so nearly all lines must agree, and no other delimiter may be in sight."""
    lines = [_QUOTATION.sub("x", line) for line in head.split("\n")[:SAMPLE_ROWS] if line.strip()]
    if len(lines) < 2 or any(mark in lines[0] for mark in DELIMITERS):
        return False
    if 2 * sum(any(mark in _DECIMAL_COMMA.sub("", line) for mark in DELIMITERS) for line in lines) >= len(lines) - 1:
        return False
    # The second way of counting is for empty cells, which leave two spaces in a row.
    for separator in (None, " "):
        header, *widths = (len(line.split(separator)) for line in lines)
        usual, agreeing = Counter(widths).most_common(1)[0]
        if header > 1 and usual in (header, header + 1) and agreeing >= 0.9 * len(widths):
            return True
    return False


def _is_padded(text: str) -> bool:
    """Whether spaces line the columns up, so that several in a row are one delimiter and not empty cells."""
    lines = [line for line in text[:200_000].split("\n")[:SAMPLE_ROWS] if line]
    return all(line.startswith(" ") for line in lines) or "  " in lines[0]
