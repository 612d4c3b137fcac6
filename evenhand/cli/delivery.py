"""Showing an audit and writing its files, for the commands that make one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evenhand.core.exits import STATUS_OF_VERDICT, Status

if TYPE_CHECKING:
    from evenhand.fairness.results import Report


def deliver(result: "Report", command: str, arguments: Mapping[str, Any]) -> Status:
    """Show an audit, and write it in the forms that the command's `arguments` ask for."""
    from evenhand.core.progress import show_notes
    from evenhand.report import terminal
    from evenhand.report.brief.command_line import CommandLine
    from evenhand.report.files import write_reports

    report, html, export = map(arguments.get, ("report", "html", "export"))
    caller = CommandLine.of(command, arguments, report)
    show_notes(result["notes"])
    write_reports(result, caller, report, html, export)
    screen = terminal.console()
    terminal.show_audit(screen, result, caller)
    terminal.say(screen, (f"Wrote {path}" for path in (report, html, export, arguments.get("preds")) if path))
    return STATUS_OF_VERDICT[result["verdict"] or "pass"]
