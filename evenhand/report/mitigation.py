"""What a mitigation did besides narrowing a gap, and a repair's own summary."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

from rich.console import Console

from evenhand.fairness.results import Audit
from evenhand.messages.figures import number
from evenhand.report import terminal
from evenhand.report.brief.choices import Caller
from evenhand.report.brief.making import brief_of
from evenhand.report.change_sentences import wider_gaps
from evenhand.report.documents.alternatives import Alternatives, of_audit
from evenhand.report.favourable import as_shown
from evenhand.report.sentences import setting_sentences
from evenhand.report.side_effects import allowed_harm, flip_table, flips_of, loser_sentences

if TYPE_CHECKING:
    from evenhand.tabular.effects import Effects
    from evenhand.tabular.results import Flips, RepairReport

_EFFECTS = {
    "approval_rate": "approval rate",
    "bad_among_approved": "bad outcomes among the approved",
    "real_rate": "rate of the positive label",
    "mean_score": "mean predicted probability of it",
    "calibration_error": "calibration error",
    "cost_weighted_accuracy": "accuracy at the errors' costs",
}
# A change of this much in the approval rate is pointed out.
NOTABLE_SHIFT = 0.05
# The mean probability should be this near the real rate.
CALIBRATED = 0.01


def effect_rows(effects: Mapping[str, "Effects"]) -> list[tuple[str, str, str]]:
    """Each figure's name, and its value before and after."""
    before, after = (cast(Mapping[str, float | None], effects[when]) for when in ("before", "after"))
    return [(title, number(before[key]), number(after[key])) for key, title in _EFFECTS.items()]


def harm_sentences(effects: Mapping[str, "Effects"]) -> Iterator[str]:
    before, after = effects["before"], effects["after"]
    if abs(after["approval_rate"] - before["approval_rate"]) >= NOTABLE_SHIFT:
        yield (
            f"Approvals went from {before['approval_rate']:.0%} to {after['approval_rate']:.0%}. To hold that share, "
            "decide by an approval rate."
        )
    if after["mean_score"] is not None and abs(after["mean_score"] - after["real_rate"]) > CALIBRATED:
        mean, rate = after["mean_score"], after["real_rate"]
        yield f"On these rows the mean probability is {mean:.3f}, and the real rate {rate:.3f}."


def show_effects(screen: Console, rows: str, effects: Mapping[str, "Effects"]) -> None:
    grid = terminal.table([rows, "before", "after"])
    for row in effect_rows(effects):
        grid.add_row(*row)
    screen.print(grid)
    terminal.say(screen, harm_sentences(effects))


def show_flips(screen: Console, audit: Audit, flips: "Flips | None") -> None:
    """The brief names those who lost most."""
    if flips:
        note, headings, rows = flip_table(audit, flips)
        terminal.say(screen, [note])
        terminal.show_table(screen, [heading.lower() for heading in headings], rows)
        terminal.say(screen, () if flips["others_lost"] else loser_sentences(audit, flips))


def repair_sentences(report: "RepairReport") -> Iterator[str]:
    repair = report["repair"]
    yield f"On the {repair['fitted_rows']:,} rows that it learned from: {repair['message']}"
    if repair["statement"]:
        yield repair["statement"]
    yield from allowed_harm(repair)
    rows, kept = repair["held_out_rows"], min(max(repair["skill_kept"], 0), 1)
    if repair["obstacle"] == "harm" and repair["warning"] and not report["doubts"]:
        yield repair["warning"]
    if repair["statement"]:
        yield f"On the {rows:,} held-out rows, the model keeps {kept:.0%} of its skill (true less false positive rate)."


def repair_alternatives(report: "RepairReport") -> Alternatives | None:
    return of_audit(report) if "alternatives" in report["repair"] else None


def show_repair(screen: Console, report: "RepairReport", caller: Caller) -> None:
    shown = as_shown(report)
    terminal.say(screen, [*repair_sentences(report), *setting_sentences(shown), *wider_gaps(shown), ""])
    if (effects := report["repair"]["effects"]) and effects["before"] != effects["after"]:
        show_effects(screen, "held-out rows", effects)
        screen.print()
    if flips := flips_of(report):
        show_flips(screen, report, flips)
        screen.print()
    terminal.show_verdict(screen, report, brief_of(report, caller))
