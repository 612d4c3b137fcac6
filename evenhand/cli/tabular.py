"""`evenhand train`, `rl-train` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import counted, printable


def train(
    config: options.Config,
    out: options.Folder,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Fit a model, and write it with its predictions for the test rows."""
    return _train(config, out, dask, workers, reweigh=False, force=force)


def rl_train(
    config: options.Config,
    out: options.Folder,
    episodes: Annotated[int | None, Option(metavar="N", help="Policy updates; 40 unless configured.")] = None,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Train a model that meets your rules, or that narrows one gap. Resumes if interrupted."""
    return _train(config, out, dask, workers, reweigh=True, force=force, episodes=episodes)


def _train(
    config: Path,
    out: Path,
    dask: str | None,
    workers: int | None,
    *,
    reweigh: bool,
    force: bool,
    episodes: int | None = None,
) -> Status:
    from evenhand.core.ownership import together
    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.messages.notice import worded_for
    from evenhand.report import terminal
    from evenhand.report.brief.compose import brief_of
    from evenhand.report.favourable import as_shown
    from evenhand.report.mitigation import show_effects, show_flips
    from evenhand.report.sentences.changes import flips_of
    from evenhand.report.tracks.tabular.search import given_model, search_caller, with_search
    from evenhand.tabular import commands

    with together(force=force), worded_for("file"), importing_from(config.parent), computing(dask, workers):
        result = commands.train(config, out, reweigh=reweigh, episodes=episodes)
    screen = terminal.console()
    verdict = result.audit["verdict"]
    terminal.show_figures(screen, "test rows", result.figures)
    if result.search and "effects" in result.search:
        show_effects(screen, "test rows", result.search["effects"])
        show_flips(screen, result.audit, flips_of(result.audit, result.search))
    terminal.show_analyses(screen, as_shown(result.audit))
    if verdict:
        caller = search_caller(result.audit, result.search, str(out), result.classifier, str(config))
        brief = brief_of(result.audit, caller, result.search, result.data_set)
        terminal.show_verdict(screen, result.audit, with_search(brief, result.search) if result.search else brief)
    written = "the model, its weights" if reweigh and not given_model(result.audit) else "the model"
    terminal.say(screen, [f"Wrote {written} and preds.csv to {out}."])
    return STATUS_OF_VERDICT[verdict or "pass"]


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
    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.tabular import predict as predicting
    from evenhand.tabular.serving import project_around

    reading = options.reading(read_options)
    with ownership.together(force=force), importing_from(project_around(model) or Path()), computing(dask, workers):
        written = predicting.predict(model, csv, out, reading, threshold, reasons, trust or [], reason_codes)
    print(printable(f"{written.summary}\nWrote {counted(written.rows, 'row')} to {out}."))
