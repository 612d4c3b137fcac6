"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

_READING = "How the file is read, where its content leaves doubt"

Config = Annotated[Path, Option(metavar="FILE", help="The training configuration, YAML or JSON.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder for the model and preds.csv.")]
Csv = Annotated[Path, Option(metavar="FILE", help="A table: CSV, TSV, Excel, Parquet or JSON Lines.")]
Delimiter = Annotated[str | None, Option(help="The character between cells.", rich_help_panel=_READING)]
Decimal = Annotated[str | None, Option(help="The decimal mark: . or ,", rich_help_panel=_READING)]
Encoding = Annotated[str | None, Option(help="Such as cp1252.", rich_help_panel=_READING)]
Sheet = Annotated[str | None, Option(help="A workbook's sheet.", rich_help_panel=_READING)]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def read_options(delimiter: str | None, decimal: str | None, encoding: str | None, sheet: str | None) -> dict[str, Any]:
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    return given(delimiter=delimiter, decimal=decimal, encoding=encoding, sheet=sheet)
