"""`evenhand text-train`, `text-debias`, `text-analyze` and `text-eval`."""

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
def text_train(config: options.Config, out: Out, num_epochs: Epochs = None) -> Status:
    """Fine-tune an ordinary text classifier. Resumes if interrupted."""
    from evenhand.text import commands

    return _finish(commands.train(config, out, options.given(num_epochs=num_epochs)), config, f"the model to {out}")


@needing(TEXT.extra)
def text_debias(
    config: options.Config,
    out: Out,
    model: Annotated[str | None, Option(metavar="DIR", help="The trained classifier; or else model.name.")] = None,
    num_epochs: Epochs = None,
    pg_lambda: Annotated[
        float | None, Option("--PG_lambda", "--pg-lambda", metavar="X", help="The penalty for a changed answer.")
    ] = None,
) -> Status:
    """Teach a text classifier to give a text and its twin the same answer. Resumes if interrupted."""
    from evenhand.text import commands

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
) -> Status:
    """Compare two text classifiers: fairness, attention, a data map and the most sensitive texts."""
    from evenhand.report.publish import publish_folder
    from evenhand.text import commands

    flags = options.given(num_epochs_classifier=num_epochs_classifier)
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


@needing(TEXT.extra)
def text_eval(
    model: Annotated[str, Option(metavar="NAME", help="A classifier on the Hugging Face hub, or its folder.")],
    csv: options.Csv,
    text: Annotated[str, Option(metavar="COL", help="The texts.")] = "text",
    label: Annotated[str | None, Option(metavar="COL", help="The true classes, if known.")] = None,
    positive: Annotated[str | None, Option(metavar="VALUE", help="The positive one of two classes.")] = None,
    class_name: Annotated[list[str] | None, Option(metavar="LABEL=CLASS", help="The model's name for a label.")] = None,
    sensitive: Annotated[list[str] | None, Option(metavar="COL", help="Groups; or else from the words.")] = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="Word pairs: one column for each group.")] = None,
    attribute: Annotated[str | None, Option(metavar="NAME", help="What the pairs swap, if not gender.")] = None,
    against: Annotated[str | None, Option(metavar="NAME", help="An earlier model to compare with.")] = None,
    favourable: Annotated[int | None, Option(metavar="0|1", help="0 if the positive class is a harm.")] = None,
    require: Annotated[list[str] | None, Option(metavar="RULE", help="Such as fpr=0.05.")] = None,
    max_flip_rate: Annotated[float | None, Option(metavar="SHARE", help="Require a flip rate under this.")] = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    max_length: Annotated[
        int | None, Option(metavar="N", help="Cut texts to N tokens; as in training, or 128.")
    ] = None,
    trust_remote_code: Annotated[bool, Option("--trust-remote-code", help="Run the model's own code.")] = False,
    columns: options.ColumnNames = None,
    delimiter: options.Delimiter = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    comment: options.Comment = None,
) -> Status:
    """Audit an existing text classifier on a file, without training."""
    arguments = dict(locals())

    from evenhand.cli.evaluate import deliver
    from evenhand.core import config
    from evenhand.report.files import claim_reports
    from evenhand.text import commands
    from evenhand.text.dataset import TextSpec
    from evenhand.text.settings import ModelSettings, TextJudging

    claim_reports([csv, Path(pairs) if pairs else None], report, html)
    spec = {"path": str(csv), "text": text, "label": label, "swap": options.given(pairs=pairs, attribute=attribute)}
    spec |= options.given(positive=positive, favourable=favourable, sensitive=sensitive)
    spec |= options.given(class_names=options.pairs(class_name, "--class-name", "LABEL=CLASS, such as 1=toxic"))
    spec |= options.read_options(
        delimiter=delimiter, encoding=encoding, sheet=sheet, columns=columns, missing=missing, comment=comment
    )
    loading = options.given(name=model, max_length=max_length, trust_remote_code=trust_remote_code)
    judging = config.parse(TextJudging, options.given(require=require, max_flip_rate=max_flip_rate), "options")
    result = commands.audit(
        config.parse(TextSpec, spec, "options"), config.parse(ModelSettings, loading, "options"), against, judging
    )
    return deliver(result, "text-eval", arguments)
