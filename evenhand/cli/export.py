"""`evenhand export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.console import is_stream, show_notes
from evenhand.core.errors import InputError, printable


@options.takes_read_options
def export(
    model: Annotated[Path, Option(metavar="DIR", help="A model or a repair, such as models/tabular/reweighted.")],
    out: Annotated[Path, Option(metavar="FILE", help="The ONNX file.")],
    csv: Annotated[Path | None, Option(metavar="FILE", help="Further rows to check the file on.")] = None,
    trust: Annotated[list[str] | None, Option(metavar="TYPE", help="Types that loading the model may run.")] = None,
    force: options.Force = False,
    **read_options: Any,
) -> None:
    """Write a model as one ONNX file, once it is checked that the file makes the same decisions."""
    from evenhand.core import ownership
    from evenhand.messages import exports as said
    from evenhand.project.standing import standing_of
    from evenhand.tabular.export import command

    if read_options and csv is None:
        raise InputError("reading options are for the rows of --csv. Name that file.")
    verdict, stale = standing_of(model)
    with ownership.together(force=force):
        about = {"verdict": None if stale else verdict}
        exported = command.export(model, out, csv, options.reading(read_options), trust or [], about)
    if verdict != "pass":
        exported.notes.append(said.exported_without_a_pass(verdict) if verdict else said.exported_without_a_verdict())
    show_notes([*exported.notes, *filter(None, [stale])])
    if not is_stream(out):
        print(printable(f"{exported.summary}\nWrote {out}."))
