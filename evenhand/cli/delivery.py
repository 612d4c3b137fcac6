"""Showing an audit and writing its files, for the commands that make one."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.core.exits import STATUS_OF_VERDICT, Status

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.fairness.results import Report
    from evenhand.report.brief.command_line import CommandLine


def caller_of(command: str, arguments: Mapping[str, Any], stored: Path | None) -> "CommandLine":
    """--force was given for this run's files, so no command that the report advises repeats it."""
    from evenhand.report.brief.command_line import CommandLine

    return CommandLine.of(command, {**arguments, "force": False}, stored)


def deliver(
    result: "Report", command: str, arguments: Mapping[str, Any], decisions: "pd.DataFrame | None" = None
) -> Status:
    """Show an audit, and write it in the forms that the command's `arguments` ask for, with its `decisions`."""
    from evenhand.core import ownership, storage
    from evenhand.core.progress import show_notes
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
            run = json.dumps([result["provenance"]["files"], arguments["model"]]).encode()
            write_table(ownership.Output(preds, ownership.DECISIONS), [decisions], lambda: storage.sha256(run))
    screen = terminal.console()
    terminal.show_audit(screen, result, caller)
    terminal.say(screen, (f"Wrote {path}" for path in (report, html, export, preds) if path))
    return STATUS_OF_VERDICT[result["verdict"] or "pass"]
