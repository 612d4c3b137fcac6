"""`evenhand eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.cli.delivery import deliver
from evenhand.core.exits import Status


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

    from evenhand.core.computing import computing
    from evenhand.core.plugins import importing_from
    from evenhand.core.storage import file_digest
    from evenhand.fairness.files import FileSource
    from evenhand.fairness.inputs.groups_file import load_spec
    from evenhand.fairness.run import run
    from evenhand.report.files import claim_reports

    claim_reports([pred, groups, against], report, html, export, force=force)
    with importing_from(groups.parent if groups else Path()), computing(dask, workers):
        spec = load_spec(groups, options.audit_keys(audit_options))
        result = run(FileSource(pred, against, in_chunks=dask is not None), spec)
    if groups is not None and groups.is_file():
        result["provenance"]["made_from"] = {str(groups): file_digest(groups)}
    return deliver(result, "eval", arguments)
