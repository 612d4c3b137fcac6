"""What a mitigation did besides narrowing a gap, and which other models were tried."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, cast

from rich.console import Console

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Summary
from evenhand.fairness.rules import parse_rule
from evenhand.messages.numbers import number
from evenhand.report import terminal
from evenhand.report.brief.choices import Caller
from evenhand.report.brief.compose import compose
from evenhand.report.brief.cost import has_changed
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.parts import gap_entry, key_metrics, overall_figures
from evenhand.report.sentences.changes import allowed_harm, flip_table, flips_of, loser_sentences, wider_gaps
from evenhand.report.sentences.findings import setting_sentences
from evenhand.report.sentences.lists import quality_rows, quality_sentences
from evenhand.report.sentences.verdict import title_of_rule
from evenhand.report.wording import Terms, interval, sentence_case

if TYPE_CHECKING:
    from evenhand.mitigate.results import Effects, Fate, Flips, RepairRecord, RepairReport

MOST_ALTERNATIVES = 6
FATES: "dict[Fate, str]" = {
    "chosen": "chosen",
    "takes_from_the_least": "takes from the group that gets least",
    "past_parity": "goes past parity",
    "levels_down": "only makes other groups' errors larger",
    "collapsed": "loses too much skill",
    "too_costly": "costs more than max_loss",
    "misses": "not likely to pass",
    "little_room": "too near the limit to rely on",
    "proxy": "guesses the groups, for little gain",
    "performs_worse": "performs worse",
    "worse_trade": "a worse trade at this weight",
    "yardstick": "only for comparison",
}
_EFFECTS = {
    "approval_rate": "approval rate",
    "bad_among_approved": "bad outcomes among the approved",
    "real_rate": "rate of the positive label",
    "mean_score": "mean predicted probability of it",
    "calibration_error": "calibration error",
    "cost_weighted_accuracy": "accuracy at the errors' costs",
}
# By a record's `performance`: its heading, and what skill means beside it.
_PERFORMANCE = {
    "accuracy": ("Accuracy", "true less false positive rate"),
    "cost_weighted_accuracy": ("Cost-weighted accuracy", "true less false positive rate"),
    "r2": ("R²", "R²"),
    "ndcg": ("NDCG", "NDCG above that of a random order"),
}
# A change of this much in the approval rate is pointed out.
NOTABLE_SHIFT = 0.05
# The mean probability should be this near the real rate.
CALIBRATED = 0.01


class Alternatives(NamedTuple):
    note: str
    headings: list[str]
    rows: list[list[str]]


def rule_headings(audit: Audit, rules: list[str]) -> list[str]:
    """The search may have had other rules than the audit."""
    bounded = [(title_of_rule(audit, rule), rule) for rule in map(parse_rule, rules)]
    return [f"{sentence_case(title)} ({'≥' if rule.is_ratio else '≤'} {rule.bound:g})" for title, rule in bounded]


def on_harm(fates: "Iterable[Fate | None]", setting: str) -> str:
    is_any = {"takes_from_the_least", "past_parity"} & set(fates)
    return f" Taking from the group that gets least, or going past parity, needs {setting}." if is_any else ""


def path_sentences(repair: "RepairRecord") -> Iterator[str]:
    if not (path := repair.get("path")) or not path["passed"]:
        return
    tested = f"The held-out rows tested {counted(path['tested'], 'correction')}, each weaker than the last"
    if not path["strength"]:
        yield f"{tested}. They pass the model as it is, so it is not corrected."
    else:
        yield f"{tested}. The weakest that passed is delivered, at {path['strength']:.0%} of the first one's strength."


def figure_rows(repair: "RepairRecord") -> list[list[str]]:
    """For numbers and lists: each figure's name, and its value before and after."""
    if "lists" in repair:
        return quality_rows(repair["lists"])
    return [[one["title"], number(one["before"]), number(one["after"])] for one in repair.get("figures", [])]


def _of_repair(audit: Audit, repair: "RepairRecord") -> Alternatives:
    tried = repair["alternatives"]
    rules = list(tried[0]["rules"])[:2]
    rows = [
        [
            one["method"],
            *(number(one["rules"].get(rule)) for rule in rules),
            number(one["accuracy"]),
            FATES[one["fate"]],
        ]
        for one in tried
    ]
    chosen = next(one for one in tried if one["fate"] == "chosen")
    if len(tried) == 1:
        why = "The model is left as it is" + (", since it was likely to pass" if chosen["would_pass"] else "")
    elif repair.get("path", {}).get("passed"):
        why = "The choice was made on the held-out rows"
    elif chosen["would_pass"]:
        why = "The chosen one is the best that was found with room to pass"
    elif chosen is tried[0]:
        harmless = " without harm" * (repair["obstacle"] == "harm")
        why = f"No repair was likely to pass{harmless}, so the model is left as it is"
    else:
        why = "The chosen one came closest to a likely pass"
    measured = f"{counted(len(tried), 'model')}, on the {repair['fitted_rows']:,} rows that the repair learned from."
    note = f"{measured} {why}.{on_harm((one['fate'] for one in tried), '--allow-harm')}"
    note, (performance, _) = " ".join([note, *path_sentences(repair)]), _PERFORMANCE[repair["performance"]]
    return Alternatives(note, ["Model", *rule_headings(audit, rules), performance, "Outcome"], rows)


def of_audit(audit: Audit) -> Alternatives:
    """A repair lists what it tried. Any other audit knows of one other model at most."""
    if (repair := cast("RepairReport", audit).get("repair")) and repair["alternatives"]:
        return _of_repair(audit, repair)
    if not has_changed(audit):
        return Alternatives("None were compared here. This is an audit of one model as it stands.", [], [])
    shown, terms = as_shown(audit), Terms.of(audit)
    overall = [name for name in ("accuracy", "mae", RATE) if name in overall_figures(shown)]
    compared = key_metrics(shown, shown)[:2]

    def row(name: str, model: Summary) -> list[str]:
        gaps = [gap_entry(model["gaps"], metric, audit["sensitive"]) for metric in compared]
        cells = [*(gap["range"] if gap else None for gap in gaps), *map(model["overall"].get, overall[:1])]
        return [name, *map(interval, cells)]

    headings = [terms.gap_in(name) for name in compared] + [terms.title(name) for name in overall[:1]]
    rows = [row("The earlier model", shown["against"]), row("This model", shown)]
    return Alternatives("Two models, on the same rows.", ["Model", *map(sentence_case, headings)], rows)


# What else a fix did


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
    yield from path_sentences(repair)
    if repair["statement"]:
        yield repair["statement"]
    yield from allowed_harm(repair)
    rows, kept = repair["held_out_rows"], min(max(repair["skill_kept"], 0), 1)
    if repair["obstacle"] == "harm" and repair["warning"] and not report["doubts"]:
        yield repair["warning"]
    if repair["statement"]:
        _, skill = _PERFORMANCE[repair["performance"]]
        yield f"On the {rows:,} held-out rows, the model keeps {kept:.0%} of its skill ({skill})."
    yield from quality_sentences(repair["lists"]) if "lists" in repair and repair["skill_kept"] != 1 else ()


def repair_alternatives(report: "RepairReport") -> Alternatives | None:
    return of_audit(report) if report["repair"]["alternatives"] else None


def show_repair(screen: Console, report: "RepairReport", caller: Caller) -> None:
    diagnosis = Diagnosis(report)
    shown = diagnosis.shown
    terminal.say(screen, [*repair_sentences(report), *setting_sentences(shown), *wider_gaps(shown), ""])
    if (effects := report["repair"]["effects"]) and effects["before"] != effects["after"]:
        show_effects(screen, "held-out rows", effects)
        screen.print()
    if figures := figure_rows(report["repair"]):
        terminal.show_table(screen, ["held-out rows", "before", "after"], figures)
        screen.print()
    if flips := flips_of(report):
        show_flips(screen, report, flips)
        screen.print()
    terminal.show_analyses(screen, shown)
    terminal.show_verdict(screen, report, compose(diagnosis, caller))
