"""`evenhand eval`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import audit_options, options
from evenhand.cli.delivery import deliver
from evenhand.core.exits import Status


def evaluate(
    pred: Annotated[Path, Option(metavar="FILE", help="Any model's predictions, or a folder of partitions.")],
    groups: audit_options.GroupsFile = None,
    report: options.ReportFile = None,
    html: options.PageFile = None,
    export: audit_options.Export = None,
    against: Annotated[Path | None, Option(metavar="FILE", help="An earlier model on the same rows.")] = None,
    sensitive: audit_options.Sensitive = None,
    task: audit_options.Task = None,
    label: audit_options.Label = None,
    score: audit_options.Score = None,
    decision: audit_options.Decision = None,
    positive: audit_options.Positive = None,
    positive_decision: audit_options.PositiveDecision = None,
    drop_incomplete: audit_options.DropIncomplete = False,
    weight: audit_options.Weight = None,
    person: audit_options.Person = None,
    within: audit_options.Within = None,
    count: audit_options.Count = None,
    total: audit_options.Total = None,
    selected: audit_options.Selected = None,
    query: audit_options.Query = None,
    rank: audit_options.Rank = None,
    stages: audit_options.Stages = None,
    stage_order: audit_options.StageOrder = None,
    adjust_for: audit_options.AdjustFor = None,
    categorical: audit_options.Categorical = None,
    estimated: audit_options.Estimated = None,
    search: audit_options.Search = None,
    search_metric: audit_options.SearchMetric = None,
    period: audit_options.Period = None,
    every: audit_options.Every = None,
    threshold: audit_options.Threshold = None,
    approval_rate: audit_options.ApprovalRate = None,
    top_k: audit_options.TopK = None,
    favourable: audit_options.Favourable = None,
    decision_names: audit_options.DecisionNames = None,
    favourable_classes: audit_options.FavourableClasses = None,
    require: audit_options.Require = None,
    metric: audit_options.Metric = None,
    reference: audit_options.Reference = None,
    min_size: audit_options.MinSize = None,
    min_share: audit_options.MinShare = None,
    bins: audit_options.Bins = None,
    filter: audit_options.Filter = None,
    exclude: audit_options.Exclude = None,
    exclude_missing: audit_options.ExcludeMissing = False,
    exclude_undefined: audit_options.ExcludeUndefined = False,
    totals: audit_options.Totals = None,
    quota_per: audit_options.QuotaPer = None,
    adjustment: audit_options.Adjustment = None,
    distinct_people: audit_options.DistinctPeople = False,
    missing_at_random: audit_options.MissingAtRandom = False,
    trust_estimates: audit_options.TrustEstimates = False,
    show_small: audit_options.ShowSmall = False,
    force: options.Force = False,
    columns: options.ColumnNames = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    comment: options.Comment = None,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Audit predictions. Exits with 1 if a requirement fails, and with 3 if one is undecided."""
    arguments = dict(locals())
    keys = audit_options.as_keys(
        arguments, ("pred", "groups", "report", "html", "export", "against", "force", "dask", "workers")
    )

    from evenhand.core.computing import computing
    from evenhand.core.plugins import importing_from
    from evenhand.core.storage import file_digest
    from evenhand.fairness.files import audit_files
    from evenhand.fairness.inputs.groups_file import load_groups
    from evenhand.report.files import claim_reports

    claim_reports([pred, groups, against], report, html, export, force=force)
    with importing_from(groups.parent if groups else Path()), computing(dask, workers):
        roles, settings = load_groups(groups, keys)
        result = audit_files(pred, roles, settings, against, in_chunks=dask is not None)
    if groups is not None and groups.is_file():
        result["provenance"]["made_from"] = {str(groups): file_digest(groups)}
    return deliver(result, "eval", arguments)
