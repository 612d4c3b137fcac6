"""`evenhand predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.errors import counted, printable


@options.takes_read_options
def predict(
    model: Annotated[Path, Option(metavar="DIR", help="A model or a repair, such as models/tabular/reweighted.")],
    csv: Annotated[Path, Option(metavar="FILE", help="The new rows, or a folder of partitions.")],
    out: options.TableOut,
    reasons: Annotated[int, Option(min=0, metavar="N", help="Add each decision's N main reasons.")] = 0,
    reason_codes: Annotated[
        Path | None, Option(metavar="FILE", help="Your own reason code for each feature, as YAML or JSON.")
    ] = None,
    threshold: Annotated[float | None, Option(min=0, max=1, metavar="X", help="In place of the model's own.")] = None,
    trust: Annotated[list[str] | None, Option(metavar="TYPE", help="Types that loading the model may run.")] = None,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
    **read_options: Any,
) -> None:
    """Score new rows. No label is needed, and every row and column is kept."""
    from evenhand.core import ownership
    from evenhand.core.computing import computing
    from evenhand.tabular import predicting

    reading = options.reading(read_options)
    with ownership.together(force=force), computing(dask, workers):
        written = predicting.predict(model, csv, out, reading, threshold, reasons, trust or [], reason_codes)
    print(printable(f"{written.summary}\nWrote {counted(written.rows, 'row')} to {out}."))
