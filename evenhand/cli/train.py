"""`evenhand train` and `evenhand rl-train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options
from evenhand.core.exits import STATUS_OF_VERDICT, Status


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
    """Learn sample weights that narrow the gap, and fit the classifier with them. Resumes if interrupted."""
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
    from evenhand.core.computing import computing
    from evenhand.core.ownership import together
    from evenhand.core.plugins import importing_from
    from evenhand.messages.notice import worded_for
    from evenhand.report import terminal
    from evenhand.report.brief.making import brief_of
    from evenhand.report.mitigation import show_effects, show_flips
    from evenhand.report.side_effects import flips_of
    from evenhand.report.tracks.tabular_search import search_caller, with_search
    from evenhand.tabular import commands

    with together(force=force), worded_for("file"), importing_from(config.parent), computing(dask, workers):
        result = commands.train(config, out, reweigh=reweigh, episodes=episodes)
    screen = terminal.console()
    verdict = result.audit["verdict"]
    terminal.show_figures(screen, "test rows", result.figures)
    if result.search:
        show_effects(screen, "test rows", result.search["effects"])
        show_flips(screen, result.audit, flips_of(result.audit, result.search))
    if verdict:
        caller = search_caller(result.audit, result.search, str(out), result.classifier, str(config))
        brief = brief_of(result.audit, caller, result.search, result.data_set)
        terminal.show_verdict(screen, result.audit, with_search(brief, result.search) if result.search else brief)
    written = "the model, its weights" if reweigh else "the model"
    terminal.say(screen, [f"Wrote {written} and preds.csv to {out}."])
    return STATUS_OF_VERDICT[verdict or "pass"]
