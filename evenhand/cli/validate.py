"""`evenhand data.validate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options
from evenhand.core.errors import counted, printable
from evenhand.core.exits import Status


def validate(
    schema: Annotated[Path, Option(metavar="FILE", help="Each column's type and limits, YAML or JSON.")],
    csv: options.Csv,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> Status:
    """Check a table against a schema, and list every problem."""
    from evenhand.core import config
    from evenhand.core.progress import show_notes
    from evenhand.data.reader import read_table
    from evenhand.data.schema import find_problems, load_schema
    from evenhand.data.table import ReadOptions

    rules = load_schema(schema)
    table = read_table(
        csv,
        config.parse(
            ReadOptions,
            options.read_options(delimiter=delimiter, decimal=decimal, encoding=encoding, sheet=sheet, dates=dates),
            "options",
        ),
    )
    problems = find_problems(table, rules)
    show_notes(table.notes)
    if not problems:
        print(f"Valid: {counted(len(table), 'row')}, {counted(len(rules.columns), 'column')} checked.")
        return Status.DONE
    lines = [f"error: {csv} has {counted(len(problems), 'problem')}:", *(f"  {problem}" for problem in problems)]
    print(printable("\n".join(lines)), file=sys.stderr)
    return Status.BAD_INPUT
