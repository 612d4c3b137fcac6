"""An audit's report as files: which existing ones it may replace, and writing it in each form."""

import datetime
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.ownership import DECISIONS, Output
from evenhand.core.storage import refuse_other_format
from evenhand.core.tracks import RATERS
from evenhand.data.io.export import table_format, write_table
from evenhand.fairness.engine import REPORT_FORMAT
from evenhand.fairness.migrate import DAMAGE, upgrade_report
from evenhand.fairness.results import Report
from evenhand.fairness.rules import parse_rule
from evenhand.messages.doubts import remedies
from evenhand.raters.results import RATERS_FORMAT, RatersReport
from evenhand.report.brief.choices import Caller, Python
from evenhand.report.frames import audit_frame
from evenhand.report.parts import find_part, parts, slice_entry


class _AnyReport(storage.Versioned):
    requirements: list[dict[str, Any]]


def read_report(path: Path) -> Report:
    """In today's form, whichever release stored it."""
    stored: Any = storage.read_versioned(path, REPORT_FORMAT, _AnyReport)
    try:
        upgrade_report(stored)
        report = storage.of_kind(stored, Report, path)
        is_whole = _agrees_with_itself(report)
    except InputError:
        raise
    except DAMAGE:
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is damaged, or was edited: its parts don't agree. Run the audit again.")
    return report


def read_raters_report(path: Path) -> RatersReport | None:
    """None for any other kind of file."""
    if storage.json_in(path).get("kind") != RATERS.name:
        return None
    report = storage.read_versioned(path, RATERS_FORMAT, RatersReport)
    if report["verdict"] == "pass" and {
        one["verdict"] for rule in report["requirements"] for one in rule["checks"]
    } != {"pass"}:
        raise InputError(f"{path} is damaged, or was edited: its parts don't agree. Run the audit again.")
    return report


def _agrees_with_itself(report: Report) -> bool:
    """Looking up a rule, a part or a slice that is not there raises an error."""
    for _, part in parts(report):
        for gap in part["gaps"]:
            for values in (gap.get("lowest"), gap.get("highest")):
                if values:
                    slice_entry(part, values)
    for requirement in report["requirements"]:
        parse_rule(requirement["rule"])
        for check in requirement["checks"]:
            part = find_part(report, check)
            if pair := check.get("telling"):
                slice_entry(part, pair["lower"])
                slice_entry(part, pair["higher"])
    for notice in report["notices"]:
        remedies(notice)
    verdicts = [judged["verdict"] for one in report["requirements"] for judged in (one, *one["checks"])]
    return report["verdict"] != "pass" or set(verdicts) <= {"pass", None}


def claim_reports(
    inputs: Iterable[Path | None],
    report: Path | None,
    html: Path | None,
    export: Path | None = None,
    preds: Path | None = None,
    *,
    force: bool = False,
) -> None:
    paths = {"report": report, "page": html, "slices": export, DECISIONS: preds}
    outputs = [Output(path, kind) for kind, path in paths.items() if path]
    ownership.claim_files(outputs, list(filter(None, inputs)), force=force)
    if report:
        # JSON is also YAML.
        refuse_other_format(report, ".json", ".yaml")
    if html:
        refuse_other_format(html, ".html")
    for table in filter(None, (export, preds)):
        table_format(table)


def write_reports(
    result: Report, caller: Caller, report: Path | None, html: Path | None, export: Path | None = None
) -> None:
    with ownership.together():
        if report:
            with ownership.draft(Output(report, "report")) as path:
                storage.write_json(path, result)
        if html:
            from evenhand.report.page import audit_page  # jinja2, which the other forms can do without.

            ownership.write_text(Output(html, "page"), audit_page(result, caller.for_a_page(result)))
        if export:
            write_table(Output(export, "slices"), [audit_frame(result)])


def paths_by_suffix(path: Path) -> dict[str, Path | None]:
    """The path as the `report`, the `html` or the `export`, whichever its suffix means."""
    kind = {".json": "report", ".html": "html", ".htm": "html"}.get(path.suffix.lower(), "export")
    return {name: path if name == kind else None for name in ("report", "html", "export")}


def save_report(
    report: Report,
    path: Path,
    form: Literal["memo", "card", "ll144"] | None,
    model: str | None,
    author: str | None,
    date: str | datetime.date | None,
    for_the_law: Mapping[str, Any],
    *,
    force: bool,
) -> None:
    """The work of `AuditReport.save`."""
    suffix = path.suffix.lower()
    form = form or ("card" if suffix == ".md" else None)
    if form is None and (given := next((key for key, value in for_the_law.items() if value), None)):
        raise InputError(f"`{given}` is for a Local Law 144 summary. Give the form 'll144'.")
    if form is None:
        if any((model, author, date)):
            raise InputError("model, author and date are for a document. Name its `form`, such as 'memo'.")
        paths = paths_by_suffix(path)
        claim_reports([], **paths, force=force)
        with ownership.together(force=force):
            write_reports(report, Python(), **paths)
        return

    from evenhand.report.documents import writing
    from evenhand.report.documents.dossier import Byline, Dossier
    from evenhand.report.documents.local_law_144 import Statements

    if form not in get_args(writing.Form):
        raise InputError(f"there is no form {form!r}. {did_you_mean(str(form), get_args(writing.Form))}")
    with ownership.together(force=force):
        ownership.claim_files(writing.outputs([(form, path)]), [])
        dossier = Dossier.of_report(report, Python())
        writing.write_documents([(form, path)], dossier, Byline.of(model, author, date), Statements.of(**for_the_law))
