"""The commands for text classifiers."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.cli.audit import deliver
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import needing
from evenhand.core.options import parse_pairs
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
        results = commands.analyse_models(config, before, after, out, flags, partial(publish_folder, config=config))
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


def _swapping(*names: str, metavar: str | None = None, text: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="The swap")


Model = Annotated[str, Option(metavar="NAME", help="A model on the Hugging Face hub, or its folder.")]
TextColumn = Annotated[str | None, Option(metavar="COL", help="The texts; text by default.")]
Swap = Annotated[
    str | None,
    _swapping(
        "--swap", "--attribute", metavar="NAME", text="gender (the default), identity, race_by_name, or your own."
    ),
]
SwapGroups = Annotated[list[str] | None, _swapping(metavar="GROUP", text="Swap among these groups only.")]
Terms = Annotated[str | None, _swapping(metavar="FILE", text="More terms: group, singular, plural, adjective.")]
Pairs = Annotated[str | None, _swapping(metavar="FILE", text="Counterparts: one column for each group.")]
TrustRemoteCode = Annotated[bool, Option("--trust-remote-code", help="Run the model's own code.")]
_SWAP_KEYS = {"swap": "attribute", "swap_groups": "groups"} | {
    key: key for key in ("terms", "pairs", "they", "held_out")
}
_LOADING = {"model": "name"} | {key: key for key in ("max_length", "sigmoid", "trust_remote_code")}


def _renamed(arguments: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """Those of these options that were given, under their keys in a configuration."""
    return options.given(
        **{key: arguments[name] for name, key in keys.items() if arguments.get(name) is not False and name in arguments}
    )


@needing(TEXT.extra)
@options.takes_audit_options("text-eval")
def text_eval(
    model: Model,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="A table of texts. Without one, templates are used.")
    ] = None,
    groups: options.GroupsFile = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: options.Export = None,
    preds: Annotated[Path | None, Option(metavar="FILE", help="Write each text's score and decision.")] = None,
    against: Annotated[str | None, Option(metavar="NAME", help="An earlier model to compare with.")] = None,
    text: TextColumn = None,
    label: Annotated[
        list[str] | None, Option(metavar="COL", help="The true classes, or a column for each label.")
    ] = None,
    class_name: Annotated[list[str] | None, Option(metavar="LABEL=CLASS", help="The model's name for a label.")] = None,
    sensitive: Annotated[list[str] | None, Option(metavar="COL", help="Groups; or else from the words.")] = None,
    max_length: Annotated[
        int | None, Option(metavar="N", help="Cut texts to N tokens; as in training, or 128.")
    ] = None,
    sigmoid: Annotated[
        bool, Option("--sigmoid", help="Each output is a yes or no, whatever config.json says.")
    ] = False,
    trust_remote_code: TrustRemoteCode = False,
    swap: Swap = None,
    swap_groups: SwapGroups = None,
    terms: Terms = None,
    pairs: Pairs = None,
    they: Annotated[bool, _swapping("--they", text="For gender, add a twin with they and them.")] = False,
    held_out: Annotated[
        list[str] | None, _swapping(metavar="GROUP", text="Also show these groups' or words' flips.")
    ] = None,
    max_flip_rate: Annotated[
        float | None, Option(metavar="SHARE", help="Require a flip rate under this.", rich_help_panel="Judging")
    ] = None,
    quote: Annotated[bool, Option("--quote", help="Quote example texts in the report and the page.")] = False,
    force: options.Force = False,
    **audit_options: Any,
) -> Status:
    """Audit an existing text classifier on a file, or on generated sentences, without training."""
    arguments = options.flattened(locals())
    keys = options.audit_keys(audit_options) | options.given(
        text=text,
        sensitive=sensitive,
        max_flip_rate=max_flip_rate,
        quote=quote,
        swap=_renamed(arguments, _SWAP_KEYS) or None,
        class_names=class_name and parse_pairs(class_name, "--class-name", "LABEL=CLASS, such as 1=toxic"),
        label=label[0] if label and len(label) == 1 else label,
    )

    from evenhand.core import config
    from evenhand.core.plugins import importing_from
    from evenhand.report.files import claim_reports
    from evenhand.text import commands
    from evenhand.text.audit.request import read_request
    from evenhand.text.settings import ModelSettings

    with importing_from(groups.parent if groups else Path()):
        request = read_request(csv, groups, keys)
        inputs = [csv, groups, *request.spec.swap.files(Path()), *commands.model_files(model, against)]
        claim_reports(inputs, report, html, export, preds, force=force)
        loading = config.parse(ModelSettings, _renamed(arguments, _LOADING), "options")
        result, decisions = commands.audit(request, loading, against, with_decisions=preds is not None)
    return deliver(result, "text-eval", arguments, decisions)


@needing(TEXT.extra)
@options.takes_read_options
def text_terms(
    model: Model,
    csv: options.Csv,
    out: options.TableOut,
    text: TextColumn = None,
    most: Annotated[int, Option(metavar="N", min=1, max=1_000, help="How many to propose.")] = 50,
    trust_remote_code: TrustRemoteCode = False,
    swap: Swap = None,
    terms: Terms = None,
    pairs: Pairs = None,
    force: options.Force = False,
    **read_options: Any,
) -> Status:
    """Propose words from your texts that the swap lacks, for you to accept."""
    arguments = dict(locals())

    from evenhand.core import config, ownership
    from evenhand.report import terminal
    from evenhand.text import commands
    from evenhand.text.dataset import TextSpec
    from evenhand.text.settings import ModelSettings

    keys = {"path": str(csv), "text": text or "text", "label": None, "swap": _renamed(arguments, _SWAP_KEYS)}
    keys |= options.reading(read_options).model_dump(exclude_unset=True)
    spec = config.parse(TextSpec, keys, "options")
    loading = config.parse(ModelSettings, _renamed(arguments, _LOADING), "options")
    with ownership.together(force=force):
        proposals = commands.propose_terms(spec, loading, most, out)
    key = "terms" if "adjective" in proposals else "pairs"
    advice = (
        f"Write yes under 'accept' beside those to use, correct their forms, and give the file as swap.{key} (--{key})."
    )
    terminal.say(terminal.console(), [f"Wrote {len(proposals):,} proposals to {out}.", advice])
    return Status.DONE
