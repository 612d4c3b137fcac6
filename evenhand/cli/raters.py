"""The commands for real raters' feedback."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.console import STATUS_OF_VERDICT, Status


@options.takes_raters_options()
def raters(
    csv: options.Csv,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write every group's figures as a table.")] = None,
    force: options.Force = False,
    **given: Any,
) -> Status:
    """Audit raters: whether their groups disagree, whom the majority overrules, and who leans. Exits as `eval` does."""
    from evenhand.core import config
    from evenhand.core.console import show_notes
    from evenhand.raters import commands
    from evenhand.raters.reading import files_of
    from evenhand.raters.settings import RatersOptions
    from evenhand.report import terminal
    from evenhand.report.files import claim_reports
    from evenhand.report.publish import publish_raters

    asked = config.parse(RatersOptions, {"path": str(csv), **options.raters_keys(given)}, "options")
    claim_reports(files_of(asked, Path()), report, html, export, force=force)
    result = commands.audit(asked)
    show_notes(result["notes"])
    screen = terminal.console()
    publish_raters(result, report, html, export, force=force).show(screen)
    terminal.say(screen, (f"Wrote {path}" for path in (report, html, export) if path))
    return STATUS_OF_VERDICT[result["verdict"] or "pass"]


def reward_train(
    config: Annotated[Path, Option(metavar="FILE", help="The feedback, the model and the rules, YAML or JSON.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the reward model.")],
    force: options.Force = False,
) -> Status:
    """Train a reward model for all groups of raters, and judge it on raters that it never saw."""
    from evenhand.core.ownership import together
    from evenhand.core.plugins import importing_from
    from evenhand.messages.notice import worded_for
    from evenhand.raters import commands
    from evenhand.report import terminal
    from evenhand.report.publish import publish_folder
    from evenhand.report.section import section_of

    with importing_from(config.parent), together(force=force), worded_for("file"):
        results = commands.reward_train(config, out, partial(publish_folder, config=config))
    screen = terminal.console()
    section_of(results, config=config).show(screen)
    terminal.say(screen, [f"Wrote {out}, with the page {out / 'report.html'}."])
    return STATUS_OF_VERDICT[results.details["audit"]["verdict"] or "pass"]
