"""`evenhand recommend` and `evenhand ask`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options
from evenhand.core.errors import counted, printable


def recommend(
    model: Annotated[Path, Option(metavar="DIR", help="A policy, such as models/recommend/feedback.")],
    csv: options.Csv,
    out: options.TableOut,
    seed: Annotated[int, Option(min=0, help="For a sampled policy's draws.")] = 0,
    columns: options.ColumnNames = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    comment: options.Comment = None,
) -> None:
    """Recommend an action for each new row. No sensitive column is needed."""
    from evenhand.recommend import commands

    reading = options.reading(
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        dates=dates,
        columns=columns,
        missing=missing,
        comment=comment,
    )
    offers = commands.recommend(model, csv, out, reading, seed)
    shares = ", ".join(f"{name} {count:,}" for name, count in sorted(offers.value_counts().items()))
    print(printable(f"Wrote {counted(len(offers), 'row')} to {out}: {shares}."))


def ask(
    out: options.TableOut,
    count: Annotated[int, Option(min=1, help="How many comparisons.")] = 200,
    model: Annotated[Path | None, Option(metavar="DIR", help="The policy whose doubts to ask about.")] = None,
) -> None:
    """Write a sheet of the comparisons that the pipeline's recommender is least sure of, for raters."""
    from evenhand.recommend import commands

    print(
        f"Wrote {counted(commands.ask(model, out, count), 'comparison')} to {out}. Raters fill in `choice` (a, b or "
        "tie) and `rater`. Then put the sheet in data/feedback/ and set recommend.feedback.source to sheets."
    )
