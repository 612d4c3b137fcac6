"""`evenhand text-train`, `text-debias` and `text-analyze`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evenhand.cli import options
from evenhand.core.exits import STATUS_OF_VERDICT, Status
from evenhand.core.extras import needing
from evenhand.core.tracks import TEXT

if TYPE_CHECKING:
    from evenhand.core.results import TrackResults
    from evenhand.text.results import TextDetails

Out = Annotated[Path, Option(metavar="DIR", help="The folder for the model.")]
Epochs = Annotated[int | None, Option("--num_epochs", "--num-epochs", metavar="N", help="Passes over the rows.")]


@needing(TEXT.extra)
def text_train(config: options.Config, out: Out, num_epochs: Epochs = None, force: options.Force = False) -> Status:
    """Fine-tune an ordinary text classifier. Resumes if interrupted."""
    from evenhand.core.ownership import together
    from evenhand.messages.notice import worded_for
    from evenhand.text import commands

    with together(force=force), worded_for("file"):
        results = commands.train(config, out, options.given(num_epochs=num_epochs))
    return _finish(results, config, f"the model to {out}")


@needing(TEXT.extra)
def text_debias(
    config: options.Config,
    out: Out,
    model: Annotated[str | None, Option(metavar="DIR", help="The trained classifier; or else model.name.")] = None,
    num_epochs: Epochs = None,
    pg_lambda: Annotated[
        float | None, Option("--PG_lambda", "--pg-lambda", metavar="X", help="The penalty for a changed answer.")
    ] = None,
    force: options.Force = False,
) -> Status:
    """Teach a text classifier to give a text and its twins the same answer. Resumes if interrupted."""
    from evenhand.core.ownership import together
    from evenhand.messages.notice import worded_for
    from evenhand.text import commands

    with together(force=force), worded_for("file"):
        results = commands.debias(config, model, out, options.given(num_epochs=num_epochs, pg_lambda=pg_lambda))
    return _finish(results, config, f"the model to {out}")


@needing(TEXT.extra)
def text_analyze(
    config: options.Config,
    before: Annotated[str, Option(metavar="DIR", help="The baseline.")],
    after: Annotated[str, Option(metavar="DIR", help="The debiased model.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report.")],
    num_epochs_classifier: Annotated[
        int | None,
        Option("--num_epochs_classifier", "--num-epochs-classifier", metavar="N", help="Epochs behind the data map."),
    ] = None,
    force: options.Force = False,
) -> Status:
    """Compare two text classifiers: fairness, attention, a data map and the most sensitive texts."""
    from evenhand.core.ownership import together
    from evenhand.messages.notice import worded_for
    from evenhand.report.publish import publish_folder
    from evenhand.text import commands

    flags = options.given(num_epochs_classifier=num_epochs_classifier)
    with together(force=force), worded_for("file"):
        results = commands.analyze(config, before, after, out, flags, partial(publish_folder, config=config))
    return _finish(results, config, str(out / "report.html"))


def _finish(results: "TrackResults[TextDetails]", config: Path, written: str) -> Status:
    from evenhand.report import terminal
    from evenhand.report.section import section_of

    screen = terminal.console()
    section_of(results, config=config).show(screen)
    terminal.say(screen, [f"Wrote {written}."])
    if results.details["debias"]["outcome"] == "collapsed":
        return Status.FAILED
    return STATUS_OF_VERDICT[results.details["audit"]["verdict"] or "pass"]
