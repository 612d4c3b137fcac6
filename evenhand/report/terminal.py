"""Results as text, at most 100 columns wide. Nothing from a user's file is read as markup."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evenhand.core.console import WIDTH
from evenhand.core.errors import printable
from evenhand.core.results import Figures
from evenhand.fairness.results import Audit, Figure, Part, Report, RuleInPeriod, find_gap
from evenhand.fairness.slicing import slice_name
from evenhand.messages.numbers import NO_VALUE, decimals, number
from evenhand.report.brief.choices import Caller, Python
from evenhand.report.brief.compose import compose
from evenhand.report.brief.content import NEXT, Brief
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.favourable import as_shown
from evenhand.report.parts import gap_entry, key_metrics, of_slices, parts, slices_by
from evenhand.report.sentences import findings
from evenhand.report.sentences.analyses import period_remarks, period_sentences, search_sentences
from evenhand.report.sentences.changes import change_sentences
from evenhand.report.sentences.llm import llm_findings, llm_sentences
from evenhand.report.sentences.matched import matched_sentences
from evenhand.report.sentences.swaps import swap_sentences, text_findings
from evenhand.report.sentences.verdict import requirement_sentences
from evenhand.report.wording import Terms, absent

CELL_PADDING, LONGEST_NAME = 3, 44
MOST_SLICES, MOST_PARTS, MOST_PERIODS, MOST_RULES = 40, 12, 24, 2
MOST_BARS = 4
_COLOURS = {"pass": "bold blue", "fail": "bold red", "undecided": "bold yellow", None: "bold"}
# An option stays with its first values, and a quoted value stays whole.
_WORD = r"""(?:'[^']*'|"[^"]*"|\S)+"""
_ARGUMENT = re.compile(rf"(?=-){_WORD}(?: (?!-|&&){_WORD}){{1,2}}|{_WORD}")


def console() -> Console:
    screen = Console(markup=False, emoji=False, highlight=False)
    screen.width = min(screen.width, WIDTH) if screen.is_terminal else WIDTH
    return screen


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).replace("\n", "\\n"), style)


def table(headings: Sequence[str]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        grid.add_column(plain(heading), justify="right" if index else "left", overflow="fold")
    return grid


def _compact(found: Figure | RuleInPeriod) -> str:
    if found["value"] is None:
        return absent(found)
    digits = decimals(found["low"], found["high"])
    low, high = (number(end, digits=max(digits - 1, 0)) for end in (found["low"], found["high"]))
    return f"{number(found['value'], digits=digits)} [{low}, {high}]"


def say(screen: Console, lines: Iterable[str], indent: str = "") -> None:
    for line in lines:
        _wrapped(screen, plain(line), indent, indent)


def _wrapped(screen: Console, text: Text, first: str, later: str) -> None:
    """Broken between words only, so a path that is wider than the screen can still be copied."""
    line, is_empty = Text(first), True
    for word in text.split(" "):
        if not is_empty and line.cell_len + 1 + word.cell_len > screen.width:
            screen.print(line, soft_wrap=True)
            line, is_empty = Text(later), True
        line, is_empty = Text.assemble(line, "" if is_empty else " ", word), False
    screen.print(line, soft_wrap=True)


def _show_command(screen: Console, command: str) -> None:
    """Continued with backslashes, so that it can be pasted."""
    first, *arguments = _ARGUMENT.findall(plain(command).plain)
    lines = [f"    {first}"]
    for argument in arguments:
        if cell_len(f"{lines[-1]} {argument} \\") > screen.width:
            lines[-1] += " \\"
            lines.append("     ")
        lines[-1] += f" {argument}"
    screen.print(Text("\n".join(lines), "cyan"), soft_wrap=True)


def show_brief(screen: Console, brief: Brief) -> None:
    """What the page's first screen says, with every command in full."""
    _wrapped(screen, plain(brief.headline, _COLOURS[brief.verdict]), "", "")
    say(screen, filter(None, [" ".join([brief.finding, *brief.caveats]).strip()]), "  ")
    for question, answer in brief.answers:
        _wrapped(screen, Text.assemble((f"{question}: ", "bold"), plain(answer)), "", "  ")
    if (picture := brief.picture) and picture.is_paired:
        picture = replace(picture, bars=picture.bars[:MOST_BARS])
        values = "; ".join(f"{bar.name} {picture.values(bar)}" for bar in picture.in_order)
        say(screen, [f"{picture.caption} ({' → '.join(picture.models)}): {values}."], "  ")
    screen.print(Text(f"{NEXT}:", "bold"))
    for choice in brief.choices:
        _wrapped(screen, plain(choice.text), "  - ", "    ")
        if choice.command:
            _show_command(screen, choice.command)


def show_gist(screen: Console, title: str, brief: Brief) -> None:
    """A few lines, for one of several tracks."""
    card = brief.as_card()
    _wrapped(screen, Text.assemble((f"{title}. ", "bold"), plain(card.headline, _COLOURS[card.verdict])), "", "  ")
    # Without a pass, the reason comes first.
    told = [card.finding] * (card.verdict in ("fail", "undecided")) + [card.harm, card.cost]
    say(screen, [" ".join(filter(None, [*told, *(card.choices[0].text,) * card.is_advice]))], "  ")


def show_verdict(screen: Console, report: Audit, brief: Brief) -> None:
    """Each requirement, and then the brief, which is what stays in sight."""
    _show_verdict(screen, as_shown(report), brief)


def _show_verdict(screen: Console, shown: Audit, brief: Brief) -> None:
    if details := list(requirement_sentences(shown, beside_brief=True)):
        for line in details:
            _wrapped(screen, plain(line), "", "  ")
        screen.print()
    show_brief(screen, brief)


def show_audit(screen: Console, audit: Audit, caller: Caller) -> None:
    diagnosis = Diagnosis(audit)
    report, focus = diagnosis.shown, diagnosis.focus
    say(screen, findings.setting_sentences(report))
    places = list(parts(report))
    for place, part in places[:MOST_PARTS]:
        screen.print()
        screen.print(_slice_table(report, place, part, screen.width))
    if len(places) > MOST_PARTS:
        say(screen, [f"{len(places) - MOST_PARTS} more classes, strata and stages are in the report."])
    legend = f"In brackets: {100 * report['confidence']:g}% intervals. * too small or one class; x not counted in gaps."
    say(screen, [legend, ""] if places else [""])
    if text := text_findings(report):
        say(screen, swap_sentences(text))
    if asked := llm_findings(report):
        say(screen, llm_sentences(asked))
    told = focus.metric if focus and not text and focus.period is None else None
    found = [*matched_sentences(report), *findings.finding_sentences(report, told)]
    if found := [*found, *change_sentences(report), *search_sentences(report)]:
        say(screen, [*found, ""])
    show_periods(screen, report)
    _show_verdict(screen, report, compose(diagnosis, caller))


def show_analyses(screen: Console, shown: Audit) -> None:
    """What `show_audit` gives of them, for a summary that has no table of groups."""
    if found := findings.analysis_sentences(shown):
        say(screen, [*found, ""])
    show_periods(screen, shown)


def show_periods(screen: Console, shown: Audit) -> None:
    if "periods" in shown:
        screen.print(_period_table(shown))
        say(screen, [*period_sentences(shown), ""])


def _slice_table(report: Audit, place: str, part: Part, width: int) -> Table:
    """With as many metrics as fit."""
    terms = Terms.of(report)
    names = [place, " widest gap", *(f" {slice_name(entry['slice'])} *" for entry in part["slices"])]
    names += [" × ".join(entry["by"]) for entry in part["parity"]]
    room = width - min(max(map(cell_len, names)), LONGEST_NAME) - len(f"{part['rows']:4,}") - CELL_PADDING
    metrics: list[str] = []
    for name in key_metrics(report, part):
        figures = [entry["metrics"][name] for entry in part["slices"]]
        figures += [gap["range"] for gap in part["gaps"] if gap["metric"] == name]
        room -= max(cell_len(terms.heading(name)), *(len(_compact(found)) for found in figures)) + CELL_PADDING
        metrics += [name] if room >= 0 or not metrics else []

    own = of_slices(metrics)
    grid = table([place, "rows", *map(terms.heading, metrics)])
    for column in grid.columns[1:]:
        column.no_wrap = True
    for by in (entry["by"] for entry in part["parity"]):
        entries = slices_by(part, by)
        grid.add_row(plain(" × ".join(by) + (" (estimated)" if "estimated" in entries[0] else ""), "bold"))
        for entry in entries[:MOST_SLICES]:
            marks = " *" if entry["flags"] else ""
            marks += " x" if "excluded" in entry else ""
            cells = (_compact(entry["metrics"][name]) if name in own else "" for name in metrics)
            grid.add_row(plain(f" {slice_name(entry['slice'])}{marks}"), f"{entry['rows']:,}", *map(Text, cells))
        if len(entries) > MOST_SLICES:
            grid.add_row(plain(f" {len(entries) - MOST_SLICES} more in the report"))
        gaps = (_compact(find_gap(part, name, by)["range"]) for name in metrics)
        grid.add_row(Text(" widest gap"), "", *map(Text, gaps), style="italic")
    return grid


def _period_table(report: Audit) -> Table:
    """The latest periods. Without a rule, it has each one's widest gap."""
    periods = report["periods"][-MOST_PERIODS:]
    metrics = [] if report["requirements"] else key_metrics(report, report)[:1]
    rules = [one["rule"] for one in report["requirements"]][:MOST_RULES]
    grid = table(
        [report["every"], "rows", *rules, *(f"widest gap in {Terms.of(report).heading(name)}" for name in metrics), ""]
    )
    if earlier := len(report["periods"]) - len(periods):
        grid.add_row(plain(f"{earlier:,} more"))
    for period in periods:
        gaps = [gap_entry(period["gaps"], name, report["sensitive"]) for name in metrics]
        cells = [_compact(found) for found in period["rules"][:MOST_RULES]]
        cells += [_compact(gap["range"]) if gap else NO_VALUE for gap in gaps]
        grid.add_row(period["period"], f"{period['rows']:,}", *map(Text, cells), period_remarks(report, period))
    return grid


def as_text(show: Callable[[Console], None], notes: Iterable[str]) -> str:
    buffer = io.StringIO()
    screen = Console(file=buffer, width=WIDTH, force_jupyter=False, force_terminal=False)
    say(screen, (f"note: {note}" for note in notes))
    show(screen)
    return buffer.getvalue()


def audit_text(report: Report) -> str:
    return as_text(lambda screen: show_audit(screen, report, Python()), report["notes"])


def show_table(screen: Console, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The columns that don't fit go in a further table, so that no word is broken."""
    widths = [max(map(cell_len, column)) + CELL_PADDING for column in zip(headings, *rows, strict=True)]
    pages: list[list[int]] = []
    for index in range(1, len(headings)):
        if not pages or sum(widths[one] for one in (*pages[-1], index)) > screen.width + CELL_PADDING:
            pages.append([0])
        pages[-1].append(index)
    for page in pages:
        grid = table([headings[index] for index in page])
        for row in rows:
            grid.add_row(*(plain(row[index]) for index in page))
        screen.print(grid)


def show_figures(screen: Console, title: str, figures: Figures) -> None:
    names = list(next(iter(figures.values())))
    rows = [[model, *(number(values[name]) for name in names)] for model, values in figures.items()]
    show_table(screen, [title, *names], rows)


def show_experiments(screen: Console, runs: pd.DataFrame, performance: str, gap: str) -> None:
    """With each requirement's value and verdict. Settings that don't fit beside the figures follow the table."""
    names = list(dict.fromkeys([gap, *(name for rules in runs["rules"] for name in rules)]))
    rows = []
    for run in runs.itertuples():
        judged = {gap: (run.gap, "")} | run.rules
        cells = [
            f"{number(value, digits=4)} {verdict}".strip()
            for value, verdict in (judged.get(name, (None, "")) for name in names)
        ]
        rows.append([f"{'*' if run.unbeaten else ' '} {run.name}", f"{run.performance:.4f}", *cells, run.settings])
    show_table(screen, ["experiment", performance, *names, "settings that differ"], rows)
