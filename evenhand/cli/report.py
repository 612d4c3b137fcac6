"""`evenhand report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand.cli import options
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.report.brief.content import Brief


def _stated(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="What the documents say")


def _for_the_law(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="For --ll144")


def report(
    source: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="An audit's JSON, or a track's results.json. The pipeline's by default."),
    ] = None,
    html: options.PageFile = None,
    memo: Annotated[Path | None, Option(metavar="FILE", help="Write a two-page memo, as HTML.")] = None,
    card: Annotated[Path | None, Option(metavar="FILE", help="Write a model card, as Markdown.")] = None,
    ll144: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Write a Local Law 144 summary: .html, .xlsx or .csv.")
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the summary as Markdown.")] = False,
    model: Annotated[str | None, _stated("NAME", "The model's name.")] = None,
    author: Annotated[str | None, _stated("NAME", "Who stands behind them: for --ll144, the auditor.")] = None,
    date: Annotated[str | None, _stated("YYYY-MM-DD", "The day of the audit. Today by default.")] = None,
    reason: Annotated[str | None, _stated("TEXT", "Why this model was chosen, in your own words.")] = None,
    data_source: Annotated[str | None, _for_the_law("TEXT", "Where the data came from.")] = None,
    data_explanation: Annotated[str | None, _for_the_law("TEXT", "What the data is, and why any is test data.")] = None,
    used_since: Annotated[str | None, _for_the_law("YYYY-MM-DD", "The day from which the tool was used.")] = None,
    exclusion_reason: Annotated[
        str | None, _for_the_law("TEXT", "Leave categories under 2% out of the ratios, for this reason.")
    ] = None,
    sex: Annotated[str | None, _for_the_law("COL", "The attribute for sex, or 'none' if unknown for all.")] = None,
    race: Annotated[str | None, _for_the_law("COL", "Likewise for race.")] = None,
    ethnicity: Annotated[str | None, _for_the_law("COL", "Likewise for who is Hispanic or Latino.")] = None,
    unknown: Annotated[list[str] | None, _for_the_law("VALUE", "Further values that mean unknown.")] = None,
    force: options.Force = False,
) -> Status:
    """Show a stored verdict, and write documents for others. Exits as `eval` does."""
    from evenhand.core import ownership
    from evenhand.core.storage import refuse_other_format
    from evenhand.messages.notice import option
    from evenhand.project import runs, staleness
    from evenhand.report import publish
    from evenhand.report.documents import writing
    from evenhand.report.documents.dossier import Byline
    from evenhand.report.documents.local_law_144 import Statements
    from evenhand.report.wording import series

    named: list[tuple[writing.Form, Path | None]] = [("memo", memo), ("card", card)]
    named += [("ll144", path) for path in ll144 or []]
    wanted = [(form, path) for form, path in named if path]
    for_the_law: dict[str, Any] = {"sex": sex, "race": race, "ethnicity": ethnicity, "unknown": unknown}
    for_the_law |= {"data_source": data_source, "data_explanation": data_explanation, "used_since": used_since}
    for_the_law |= {"exclusion_reason": exclusion_reason}
    if not wanted and any((model, author, date, reason)):
        raise InputError("--model, --author, --date and --reason are for --memo, --card or --ll144. Name one.")
    if not wanted and (given := next((key for key, value in for_the_law.items() if value), None)):
        raise InputError(f"--{given.replace('_', '-')} is for a Local Law 144 summary. Name its file with --ll144.")
    byline, stated = Byline.of(model, author, date, reason), Statements.of(**for_the_law)
    claims = writing.outputs(wanted)
    if html:
        refuse_other_format(html, ".html")
        claims.append(ownership.Output(html, "page"))
    ownership.claim_files(claims, [source] if source else [], force=force)

    found = publish.open_stored(source, staleness.of_results, staleness.of_report)
    if found.refusal:
        _show(found.briefs(), [], markdown=markdown)
        raise InputError(found.refusal)
    with ownership.together(force=force):
        unstated = (
            writing.write_documents(wanted, found.dossier(runs.experiments_behind), byline, stated) if wanted else []
        )
        if html:
            ownership.write_text(ownership.Output(html, "page"), found.page())
    written = [f"Wrote {path}" for path, _ in claims]
    if unstated:
        written.append(f"Before you publish the Local Law 144 summary, give {series(map(option, unstated), 5)}.")
    _show(found.briefs(), written, markdown=markdown)
    return STATUS_OF_VERDICT[found.verdict or "pass"]


def _show(briefs: dict[str, "Brief"], written: list[str], *, markdown: bool) -> None:
    from evenhand.core.console import show_notes
    from evenhand.report import terminal
    from evenhand.report.documents.memo import summary

    if markdown:
        print(summary(briefs), end="")
        show_notes(written)
    else:
        screen = terminal.console()
        for title, brief in briefs.items():
            terminal.say(screen, [title])
            terminal.show_brief(screen, brief)
            screen.print()
        terminal.say(screen, written)
