"""`evenhand data.validate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.console import Status
from evenhand.core.errors import InputError, counted, printable


@options.takes_read_options
def validate(
    schema: Annotated[Path, Option(metavar="FILE", help="Each column's type and limits, YAML or JSON.")],
    csv: options.Csv,
    infer: Annotated[bool, Option("--infer", help="Write a first schema from the table, to a new file.")] = False,
    force: options.Force = False,
    **read_options: Any,
) -> Status:
    """Check a table against a schema, and list every problem."""
    from evenhand.core import ownership, storage
    from evenhand.core.console import show_notes
    from evenhand.core.storage import refuse_other_format
    from evenhand.data.io.reader import read_table, refuse_idle_options
    from evenhand.data.schema import find_violations, first_schema, load_schema

    if force and not infer:
        raise InputError("--force is for --infer, without which nothing is written.")
    if infer:
        ownership.protect_inputs([schema], [csv])
        # Even unedited, a schema may be what guards the next file.
        if schema.exists() and not force:
            raise InputError(f"{schema} exists, and --infer never overwrites it without --force. Give a new name.")
        refuse_other_format(schema, ".yaml", ".json")
    rules = None if infer else load_schema(schema)
    table = read_table(csv, options.reading(read_options))
    refuse_idle_options(table)
    if rules is None:
        storage.write_text(schema, first_schema(table))
        print(printable(f"Wrote {schema}. Read it through: it allows whatever this file holds."))
        rules = load_schema(schema)
    problems = find_violations(table, rules)
    show_notes(table.notes)
    if not problems:
        print(f"Valid: {counted(len(table), 'row')}, {counted(len(rules.columns), 'column')} checked.")
        return Status.DONE
    lines = [f"error: {csv} has {counted(len(problems), 'problem')}:", *(f"  {problem}" for problem in problems)]
    print(printable("\n".join(lines)), file=sys.stderr)
    return Status.BAD_INPUT
