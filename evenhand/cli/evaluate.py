"""`evenhand eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.cli.claims import claim_reports
from evenhand.core.exits import STATUS_OF_VERDICT, Status

if TYPE_CHECKING:
    from evenhand.fairness.results import Report


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text, rich_help_panel="Columns")


def _deciding(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Decisions from scores")


def _judging(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Judging")


def evaluate(
    pred: Annotated[Path, Option(metavar="FILE", help="Any model's predictions, or a folder of partitions.")],
    groups: Annotated[Path | None, Option(metavar="FILE", help="Sensitive columns and settings, JSON or YAML.")] = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write every slice's figures as a table.")] = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="An earlier model on the same rows.")] = None,
    sensitive: Annotated[list[str] | None, _column("One or more sensitive attributes.")] = None,
    label: Annotated[str | None, _column("The true outcome; y_true by default.")] = None,
    score: Annotated[str | None, _column("The score; y_score by default.")] = None,
    decision: Annotated[str | None, _column("The decision; y_pred by default.")] = None,
    positive: Annotated[
        str | None, Option(metavar="VALUE", help="The positive label.", rich_help_panel="Columns")
    ] = None,
    positive_decision: Annotated[
        str | None,
        Option(metavar="VALUE", help="The positive decision, if coded otherwise.", rich_help_panel="Columns"),
    ] = None,
    drop_incomplete: Annotated[
        bool, Option("--drop-incomplete", help="Leave out rows with no label or decision.", rich_help_panel="Columns")
    ] = False,
    weight: Annotated[str | None, _column("Survey weights.")] = None,
    person: Annotated[str | None, _column("Marks the rows of one person.")] = None,
    within: Annotated[str | None, _column("Judge gaps within each value of this, such as the job.")] = None,
    threshold: Annotated[float | None, _deciding("X", "Select scores from X up; 0.5 by default.")] = None,
    approval_rate: Annotated[float | None, _deciding("SHARE", "This share gets the favourable decision.")] = None,
    top_k: Annotated[int | None, _deciding("K", "Select the K highest scores.")] = None,
    favourable: Annotated[int | None, _judging("0|1", "The decision that is good for the person.")] = None,
    require: Annotated[
        list[str] | None, _judging("RULE", "Such as fpr=0.05 or 'impact_ratio>=0.8 vs reference'.")
    ] = None,
    metric: Annotated[list[str] | None, _judging("NAME", "Plug-in metrics to add, such as brier.")] = None,
    reference: Annotated[list[str] | None, _judging("COL=VALUE", "Test other groups against this one.")] = None,
    min_size: Annotated[int | None, _judging("N", "Leave smaller slices out of gaps.")] = None,
    min_share: Annotated[float | None, _judging("SHARE", "Leave out slices under this share, such as 0.02.")] = None,
    columns: options.ColumnNames = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    comment: options.Comment = None,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Audit predictions. Exits with 1 if a requirement fails, and with 3 if one is undecided."""
    from evenhand.core.computing import computing
    from evenhand.core.plugins import importing_from
    from evenhand.fairness.files import audit_files
    from evenhand.fairness.inputs.columns import Columns
    from evenhand.fairness.settings import load_groups

    claim_reports([pred, groups, against], report, html, export)
    reference_groups = options.pairs(reference, "--reference", "COL=VALUE, such as sex=Male")
    flags = options.given(sensitive=sensitive, favourable=favourable, require=require, reference=reference_groups)
    flags |= options.given(threshold=threshold, approval_rate=approval_rate, top_k=top_k)
    flags |= options.given(
        min_size=min_size, min_share=min_share, metrics=metric, drop_incomplete=drop_incomplete or None
    )
    flags |= options.read_options(columns=columns, delimiter=delimiter, decimal=decimal, encoding=encoding)
    flags |= options.read_options(sheet=sheet, missing=missing, comment=comment)
    settings = load_groups(groups, flags)
    roles = Columns(label, score, decision, positive, weight, person, within, positive_decision)
    with importing_from(groups.parent if groups else Path()), computing(dask, workers):
        result = audit_files(pred, roles, settings, against, in_chunks=dask is not None)
    return deliver(result, report, html, export)


def deliver(result: "Report", report: Path | None, html: Path | None, export: Path | None = None) -> Status:
    """Show an audit, and write it in the forms that were asked for."""
    from evenhand.core import storage
    from evenhand.core.progress import show_notes
    from evenhand.data.io.export import write_frames
    from evenhand.report import terminal
    from evenhand.report.plot_data import slice_frame

    show_notes(result["notes"])
    if report:
        storage.write_json(report, result)
    if html:
        from evenhand.report.page import audit_page

        storage.write_text(html, audit_page(result))
    if export:
        write_frames(export, [slice_frame(result)])
    screen = terminal.console()
    terminal.show_audit(screen, result)
    terminal.say(screen, (f"Wrote {path}" for path in (report, html, export) if path))
    return STATUS_OF_VERDICT[result["verdict"] or "pass"]
