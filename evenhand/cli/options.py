"""Options that several commands share."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.data.table import ReadOptions

_READING = "How the file is read, where its content leaves doubt"

Config = Annotated[Path, Option(metavar="FILE", help="The training configuration, YAML or JSON.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder for the model and preds.csv.")]
Csv = Annotated[Path, Option(metavar="FILE", help="A table: CSV, Excel, Parquet, JSON Lines, Stata and others.")]
TableOut = Annotated[
    Path, Option(metavar="FILE", help="CSV, or what its name ends in: .xlsx, .parquet, .csv.gz and others.")
]
ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Write the report as JSON.")]
PageFile = Annotated[Path | None, Option(metavar="FILE", help="Write the report as one page.")]
Force = Annotated[
    bool, Option("--force", help="Replace an output that was edited, or that holds another run's decisions.")
]
ColumnNames = Annotated[
    list[str] | None, Option(metavar="NAME", help="The columns of a file without a header.", rich_help_panel=_READING)
]
Dask = Annotated[
    str | None, Option(metavar="local|ADDRESS", help="Compute on a Dask cluster.", rich_help_panel="Scale")
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Local workers; one a core by default.", rich_help_panel="Scale")
]
Dates = Annotated[str | None, Option(help="day-first or month-first.", rich_help_panel=_READING)]
Delimiter = Annotated[
    str | None, Option(help="The character between cells, or tab or space.", rich_help_panel=_READING)
]
Decimal = Annotated[str | None, Option(help="The decimal mark: . or ,", rich_help_panel=_READING)]
Encoding = Annotated[str | None, Option(help="Such as cp1252.", rich_help_panel=_READING)]
Sheet = Annotated[str | None, Option(help="A workbook's sheet.", rich_help_panel=_READING)]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="More ways of writing no value, such as -999.", rich_help_panel=_READING),
]
Comment = Annotated[
    str | None, Option(metavar="MARK", help="Skip lines that start with this.", rich_help_panel=_READING)
]
_DELIMITER_OF_NAME = {"\\t": "\t", "tab": "\t", "space": " "}


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def read_options(**options: Any) -> dict[str, Any]:
    if options.get("delimiter") in _DELIMITER_OF_NAME:
        options["delimiter"] = _DELIMITER_OF_NAME[options["delimiter"]]
    return given(**options)


def reading(**options: Any) -> "ReadOptions":
    from evenhand.core.config import parse
    from evenhand.data.table import ReadOptions

    return parse(ReadOptions, read_options(**options), "options")


def pairs(texts: list[str] | None, option: str, form: str) -> dict[str, str] | None:
    if wrong := [text for text in texts or [] if "=" not in text]:
        raise InputError(f"{option} takes {form}, not {wrong[0]!r}.")
    return dict(text.split("=", 1) for text in texts) if texts else None


def bins(texts: list[str] | None) -> dict[str, list[float]]:
    found = {}
    for text in texts or []:
        column, _, edges = text.partition("=")
        try:
            numbers = [float(edge) for edge in edges.split(",")] if edges else []
        except ValueError:
            raise InputError(f"--bins takes COL=EDGE,EDGE, such as age=25,45, not {text!r}.") from None
        found[column] = [int(edge) if edge.is_integer() else edge for edge in numbers]
    return found


def values(text: str) -> list[str]:
    """A line of CSV, so that a value with a comma can go in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))
