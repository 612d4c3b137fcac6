"""`evenhand recommend` and `evenhand ask`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.errors import counted, printable

MOST_NAMED = 8


@options.takes_read_options
def recommend(
    model: Annotated[Path, Option(metavar="DIR", help="A policy, such as models/recommend/ppo.")],
    csv: options.Csv,
    out: options.TableOut,
    seed: Annotated[int, Option(min=0, help="For a sampled policy's draws.")] = 0,
    has: Annotated[str | None, Option(metavar="COL", help="Lists what each person has, which is not offered.")] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="A log of what people took. By default the project's.")
    ] = None,
    force: options.Force = False,
    **read_options: Any,
) -> None:
    """Recommend an item, or a list of them, for each new row. No sensitive column is needed."""
    from evenhand.core import ownership
    from evenhand.recommend import commands

    reading = options.reading(read_options)
    with ownership.together(force=force):
        offers = commands.recommend(model, csv, out, reading, seed, has, history)
    counts = offers.value_counts()
    shares = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.head(MOST_NAMED).items()))
    if len(counts) > MOST_NAMED:
        shares += f", and {counted(len(counts) - MOST_NAMED, 'other item')}"
    print(printable(f"Wrote {counted(len(offers), 'row')} to {out}: {shares}."))


def ask(
    out: options.TableOut,
    count: Annotated[int, Option(min=1, help="How many comparisons.")] = 200,
    model: Annotated[Path | None, Option(metavar="DIR", help="The policy to improve on. PPO's by default.")] = None,
    show: Annotated[
        list[str] | None, Option(metavar="COL", help="The features that raters see. All by default.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Write a sheet for raters: comparisons that cover every item, and teach the recommender most."""
    from evenhand.core import ownership
    from evenhand.recommend import commands

    with ownership.together(force=force):
        asked, uncovered = commands.ask(model, out, count, show or [])
    print(
        f"Wrote {counted(asked, 'comparison')} to {out}. Raters fill in "
        "`choice` (a, b or tie) and `rater`. The feedback stage reads the sheets in data/feedback/, if "
        "recommend.feedback.source is sheets. A clone or a queued experiment sees a sheet only after `dvc add`."
    )
    if uncovered:
        print(f"No question is about {counted(uncovered, 'item')} yet. Raise --count, or ask again later.")
