"""`evenhand repair`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.cli.audit import caller_of
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import InputError
from evenhand.core.options import parse_pairs

if TYPE_CHECKING:
    from evenhand.fairness.spec import AuditSpec


def _repairer(spec: "AuditSpec") -> str:
    if spec.query:
        return "evenhand.tabular.ranking.command:repair"
    if spec.task == "regression":
        return "evenhand.tabular.regression.repair:repair"
    return "evenhand.tabular.repair.command:repair"


def _repairing(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="The correction")


@options.takes_audit_options("repair")
def repair(
    pred: Annotated[Path, Option(metavar="FILE", help="Scores for rows that the model was not trained on.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the repair, preds.csv and report.json.")],
    groups: options.GroupsFile = None,
    html: options.PageFile = None,
    features: Annotated[
        list[str] | None, _repairing("COL", "What it may go by; by default, every other column.")
    ] = None,
    categorical: Annotated[list[str] | None, _repairing("COL", "Features whose numbers are codes.")] = None,
    use_attribute: Annotated[
        bool, Option("--use-attribute", help="Decide by each person's group.", rich_help_panel="The correction")
    ] = False,
    allow_harm: Annotated[
        bool,
        Option(
            "--allow-harm",
            help="Accept a fix that takes from the group that gets least, or goes past parity.",
            rich_help_panel="The correction",
        ),
    ] = False,
    no_weaken: Annotated[
        bool,
        Option(
            "--no-weaken",
            help="Keep the whole correction and its margin, so that later audits pass too.",
            rich_help_panel="The correction",
        ),
    ] = False,
    costs: Annotated[list[str] | None, _repairing("ERROR=X", "Such as false_positive=1 false_negative=4.")] = None,
    max_loss: Annotated[
        float | None, _repairing("X", "The most accuracy, R² or NDCG to give up; no limit by default.")
    ] = None,
    margin: Annotated[float | None, _repairing("N", "Standard errors of room for a pass; 1.5 by default.")] = None,
    held_out: Annotated[float | None, _repairing("SHARE", "The rows that judge it; 0.5 by default.")] = None,
    date: Annotated[str | None, _repairing("COL", "Hold out by this date: learn from the oldest rows.")] = None,
    seed: Annotated[int | None, _repairing("N", "Decides which rows are held out.")] = None,
    receiver: Annotated[
        str | None, _repairing("COL", "In ranked lists, the group of whoever receives the list.")
    ] = None,
    item: Annotated[str | None, _repairing("COL", "What is ranked; ties are drawn by its name.")] = None,
    force: options.Force = False,
    **audit_options: Any,
) -> Status:
    """Correct any model's scores so that they meet your rules. Exits as `eval` does, by the held-out rows' verdict."""
    arguments = options.flattened(locals())
    keys = options.audit_keys(audit_options)
    if coded := [name for name in categorical or [] if name in (*keys.get("adjust_for", []), *keys.get("search", []))]:
        keys["categorical"] = coded

    from evenhand.core import config, ownership
    from evenhand.core.console import show_notes
    from evenhand.core.plugins import import_object, importing_from
    from evenhand.fairness.groups_file import load_spec
    from evenhand.mitigate.settings import RepairSettings
    from evenhand.report import terminal
    from evenhand.report.files import claim_reports, write_reports
    from evenhand.report.mitigation import show_repair
    from evenhand.tabular.outputs import REPORT_FILE
    from evenhand.tabular.repair.request import Request

    claim_reports([pred, groups], None, html, force=force)
    ownership.protect_inputs([out, html] if html else [], [])
    caller = caller_of("repair", arguments, out / REPORT_FILE)
    stated_costs = costs and parse_pairs(costs, "--costs", "ERROR=X, such as false_positive=1 false_negative=4")
    given = options.given(costs=stated_costs, max_loss=max_loss, margin=margin, held_out=held_out, seed=seed)
    given |= {"use_attribute": use_attribute, "allow_harm": allow_harm, "weaken": not no_weaken}
    with ownership.together(force=force), importing_from(groups.parent if groups else Path()):
        request = Request(
            pred,
            load_spec(groups, keys, "repair"),
            features,
            categorical or [],
            config.parse(RepairSettings, given, "options"),
            date,
            receiver,
            item,
        )
        if (receiver or item) and not request.spec.query:
            raise InputError(f"--{'receiver' if receiver else 'item'} is for ranked lists. Name them with --query.")
        report = import_object(_repairer(request.spec))(request, out, [groups] if groups else [])
        write_reports(report, caller, None, html)

    show_notes(report["notes"])
    screen = terminal.console()
    show_repair(screen, report, caller)
    terminal.say(
        screen, [f"Wrote the repair, preds.csv and report.json to {out}.", *([f"Wrote {html}"] if html else [])]
    )
    return STATUS_OF_VERDICT[report["verdict"] or "undecided"]
