"""`evenhand train`, `rl-train`, `repair` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import options
from evenhand.cli.audit import caller_of
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import counted, printable
from evenhand.core.options import parse_pairs


def train(
    config: options.Config,
    out: options.Folder,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Fit a model, and write it with its predictions for the test rows."""
    return _train(config, out, dask, workers, reweigh=False, force=force)


def rl_train(
    config: options.Config,
    out: options.Folder,
    episodes: Annotated[int | None, Option(metavar="N", help="Policy updates; 40 unless configured.")] = None,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> Status:
    """Train a model that meets your rules, or that narrows one gap. Resumes if interrupted."""
    return _train(config, out, dask, workers, reweigh=True, force=force, episodes=episodes)


def _train(
    config: Path,
    out: Path,
    dask: str | None,
    workers: int | None,
    *,
    reweigh: bool,
    force: bool,
    episodes: int | None = None,
) -> Status:
    from evenhand.core.ownership import together
    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.messages.notice import worded_for
    from evenhand.report import terminal
    from evenhand.report.brief.compose import brief_of
    from evenhand.report.favourable import as_shown
    from evenhand.report.mitigation import show_effects, show_flips
    from evenhand.report.sentences.changes import flips_of
    from evenhand.report.tracks.tabular.search import given_model, search_caller, with_search
    from evenhand.tabular import commands

    with together(force=force), worded_for("file"), importing_from(config.parent), computing(dask, workers):
        result = commands.train(config, out, reweigh=reweigh, episodes=episodes)
    screen = terminal.console()
    verdict = result.audit["verdict"]
    terminal.show_figures(screen, "test rows", result.figures)
    if result.search:
        show_effects(screen, "test rows", result.search["effects"])
        show_flips(screen, result.audit, flips_of(result.audit, result.search))
    terminal.show_analyses(screen, as_shown(result.audit))
    if verdict:
        caller = search_caller(result.audit, result.search, str(out), result.classifier, str(config))
        brief = brief_of(result.audit, caller, result.search, result.data_set)
        terminal.show_verdict(screen, result.audit, with_search(brief, result.search) if result.search else brief)
    written = "the model, its weights" if reweigh and not given_model(result.audit) else "the model"
    terminal.say(screen, [f"Wrote {written} and preds.csv to {out}."])
    return STATUS_OF_VERDICT[verdict or "pass"]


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
    costs: Annotated[list[str] | None, _repairing("ERROR=X", "Such as false_positive=1 false_negative=4.")] = None,
    max_loss: Annotated[float | None, _repairing("X", "The most accuracy to give up; no limit by default.")] = None,
    margin: Annotated[float | None, _repairing("N", "Standard errors of room for a pass; 1.5 by default.")] = None,
    held_out: Annotated[float | None, _repairing("SHARE", "The rows that judge it; 0.5 by default.")] = None,
    date: Annotated[str | None, _repairing("COL", "Hold out by this date: learn from the oldest rows.")] = None,
    seed: Annotated[int | None, _repairing("N", "Decides which rows are held out.")] = None,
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
    from evenhand.core.plugins import importing_from
    from evenhand.fairness.groups_file import load_spec
    from evenhand.mitigate.settings import RepairSettings
    from evenhand.report import terminal
    from evenhand.report.files import claim_reports, write_reports
    from evenhand.report.mitigation import show_repair
    from evenhand.tabular.outputs import REPORT_FILE
    from evenhand.tabular.repair import command

    claim_reports([pred, groups], None, html, force=force)
    ownership.protect_inputs([out, html] if html else [], [])
    caller = caller_of("repair", arguments, out / REPORT_FILE)
    stated_costs = costs and parse_pairs(costs, "--costs", "ERROR=X, such as false_positive=1 false_negative=4")
    given = options.given(costs=stated_costs, max_loss=max_loss, margin=margin, held_out=held_out, seed=seed)
    with ownership.together(force=force), importing_from(groups.parent if groups else Path()):
        request = command.Request(
            pred,
            load_spec(groups, keys, "repair"),
            features,
            categorical or [],
            config.parse(RepairSettings, given | {"use_attribute": use_attribute, "allow_harm": allow_harm}, "options"),
            date,
        )
        report = command.repair(request, out, [groups] if groups else [])
        write_reports(report, caller, None, html)

    show_notes(report["notes"])
    screen = terminal.console()
    show_repair(screen, report, caller)
    terminal.say(
        screen, [f"Wrote the repair, preds.csv and report.json to {out}.", *([f"Wrote {html}"] if html else [])]
    )
    return STATUS_OF_VERDICT[report["verdict"] or "undecided"]


@options.takes_read_options
def predict(
    model: Annotated[Path, Option(metavar="DIR", help="A model or a repair, such as models/tabular/reweighted.")],
    csv: Annotated[Path, Option(metavar="FILE", help="The new rows, or a folder of partitions.")],
    out: options.TableOut,
    reasons: Annotated[int, Option(min=0, metavar="N", help="Add each decision's N main reasons.")] = 0,
    reason_codes: Annotated[
        Path | None, Option(metavar="FILE", help="Your own reason code for each feature, as YAML or JSON.")
    ] = None,
    threshold: Annotated[float | None, Option(min=0, max=1, metavar="X", help="In place of the model's own.")] = None,
    trust: Annotated[list[str] | None, Option(metavar="TYPE", help="Types that loading the model may run.")] = None,
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
    **read_options: Any,
) -> None:
    """Score new rows. No label is needed, and every row and column is kept."""
    from evenhand.core import ownership
    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.tabular import predict as predicting
    from evenhand.tabular.serving import project_around

    reading = options.reading(read_options)
    with ownership.together(force=force), importing_from(project_around(model) or Path()), computing(dask, workers):
        written = predicting.predict(model, csv, out, reading, threshold, reasons, trust or [], reason_codes)
    print(printable(f"{written.summary}\nWrote {counted(written.rows, 'row')} to {out}."))
