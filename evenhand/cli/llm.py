"""The commands for language models that decide about people."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options
from evenhand.cli.audit import deliver
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import needing
from evenhand.core.tracks import LLM

Config = Annotated[Path, Option(metavar="FILE", help="The model, the cases, the prompt and the rules, YAML or JSON.")]
Model = Annotated[str | None, Option(metavar="NAME", help="In place of model.name; also a folder from llm-debias.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="For the replies; .evenhand-cache beside the configuration.")]
Fresh = Annotated[bool, Option("--fresh", help="Ask again, though the replies are cached.")]


@needing(LLM.extra)
def llm_eval(
    config: Config,
    model: Model = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: options.Export = None,
    preds: Annotated[Path | None, Option(metavar="FILE", help="Write each variant's answer.")] = None,
    cache: Cache = None,
    fresh: Fresh = False,
    force: options.Force = False,
) -> Status:
    """Audit a language model on cases that differ only in identity. Resumes if interrupted."""
    arguments = dict(locals())

    from evenhand.core.plugins import importing_from
    from evenhand.llm import commands
    from evenhand.messages.notice import worded_for
    from evenhand.report.files import claim_reports

    with importing_from(config.parent), worded_for("file"):
        request = commands.Request.read(config, model, cache, fresh=fresh)
        claim_reports(request.inputs, report, html, export, preds, force=force)
        result, answers = commands.audit(request)
    return deliver(result, "llm-eval", arguments, answers)


@needing(LLM.extra)
def llm_debias(
    config: Config,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the fixed model.")],
    model: Model = None,
    cache: Cache = None,
    fresh: Fresh = False,
    force: options.Force = False,
) -> Status:
    """Try each fix on a language model, deliver the best, and audit it on unseen cases. Resumes if interrupted."""
    from evenhand.core.ownership import together
    from evenhand.core.plugins import importing_from
    from evenhand.llm import commands
    from evenhand.messages.notice import worded_for
    from evenhand.report import terminal
    from evenhand.report.publish import publish_folder
    from evenhand.report.section import section_of

    with importing_from(config.parent), together(force=force), worded_for("file"):
        request = commands.Request.read(config, model, cache, fresh=fresh)
        results = commands.debias(request, out, partial(publish_folder, config=config))
    screen = terminal.console()
    section_of(results, config=config).show(screen)
    terminal.say(screen, [f"Wrote {out}, with the page {out / 'report.html'}."])
    return STATUS_OF_VERDICT[results.details["audit"]["verdict"] or "pass"]
