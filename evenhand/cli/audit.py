"""`evenhand eval`, and how every command that makes an audit shows it and writes its files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.core.console import STATUS_OF_VERDICT, Status

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.fairness.results import Report
    from evenhand.report.brief.command_line import CommandLine


@options.takes_audit_options()
def evaluate(
    pred: Annotated[Path, Option(metavar="FILE", help="Any model's predictions, or a folder of partitions.")],
    groups: options.GroupsFile = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: options.Export = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="An earlier model on the same rows.")] = None,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
    **audit_options: Any,
) -> Status:
    """Audit predictions. Exits with 1 if a requirement fails, and with 3 if one is undecided."""
    arguments = options.flattened(locals())

    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.core.storage import file_digest
    from evenhand.fairness.groups_file import load_spec
    from evenhand.fairness.run import run
    from evenhand.fairness.sources.files import FileSource
    from evenhand.report.files import claim_reports

    claim_reports([pred, groups, against], report, html, export, force=force)
    with importing_from(groups.parent if groups else Path()), computing(dask, workers):
        spec = load_spec(groups, options.audit_keys(audit_options))
        result = run(FileSource(pred, against, in_chunks=dask is not None), spec)
    if groups is not None and groups.is_file():
        result["provenance"]["made_from"] = {str(groups): file_digest(groups)}
    return deliver(result, "eval", arguments)


def caller_of(command: str, arguments: Mapping[str, Any], stored: Path | None) -> "CommandLine":
    """--force was given for this run's files, so no command that the report advises repeats it."""
    from evenhand.report.brief.command_line import CommandLine

    return CommandLine.of(command, {**arguments, "force": False}, stored)


def deliver(
    result: "Report", command: str, arguments: Mapping[str, Any], decisions: "pd.DataFrame | None" = None
) -> Status:
    """Show an audit, and write it in the forms that the command's `arguments` ask for, with its `decisions`."""
    from evenhand.core import ownership, storage
    from evenhand.core.console import show_notes
    from evenhand.data.io.export import write_table
    from evenhand.report import terminal
    from evenhand.report.files import write_reports

    report, html, export, preds = map(arguments.get, ("report", "html", "export", "preds"))
    caller = caller_of(command, arguments, report)
    show_notes(result["notes"])
    with ownership.together(force=arguments["force"]):
        write_reports(result, caller, report, html, export)
        if preds and decisions is not None:
            # Other settings for the same model and rows are another try at one audit, and replace it.
            made_from = result["provenance"]
            run = json.dumps([made_from["files"], made_from["parameters"]["model"]]).encode()
            write_table(ownership.Output(preds, ownership.DECISIONS), [decisions], lambda: storage.sha256(run))
    screen = terminal.console()
    terminal.show_audit(screen, result, caller)
    terminal.say(screen, (f"Wrote {path}" for path in (report, html, export, preds) if path))
    return STATUS_OF_VERDICT[result["verdict"] or "pass"]
