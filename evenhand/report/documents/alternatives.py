"""The other models that were tried, as a memo lists them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Summary
from evenhand.fairness.rules import parse_rule
from evenhand.messages.figures import number
from evenhand.report.brief.cost import has_changed
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.parts import gap_entry, key_metrics, overall_figures
from evenhand.report.terms import Terms
from evenhand.report.verdict_sentences import title_of_rule
from evenhand.report.wording import interval, sentence_case

if TYPE_CHECKING:
    from evenhand.tabular.results import Fate, RepairRecord, RepairReport

MOST_ALTERNATIVES = 6
FATES: "dict[Fate, str]" = {
    "chosen": "chosen",
    "takes_from_the_least": "takes from the group that gets least",
    "past_parity": "goes past parity",
    "collapsed": "loses too much skill",
    "too_costly": "costs more than max_loss",
    "misses": "not likely to pass",
    "little_room": "too near the limit to rely on",
    "proxy": "guesses the groups, for little gain",
    "performs_worse": "performs worse",
    "worse_trade": "a worse trade at this weight",
    "yardstick": "only for comparison",
}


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
    elif chosen["would_pass"]:
        why = "The chosen one is the most accurate that was found with room to pass"
    elif chosen is tried[0]:
        why = "No repair was likely to pass without harm, so the model is left as it is"
    else:
        why = "The chosen one came closest to a likely pass"
    measured = f"{counted(len(tried), 'model')}, on the {repair['fitted_rows']:,} rows that the repair learned from."
    note = f"{measured} {why}.{on_harm((one['fate'] for one in tried), '--allow-harm')}"
    performance = "Cost-weighted accuracy" if repair.get("performance") == "cost_weighted_accuracy" else "Accuracy"
    return Alternatives(note, ["Model", *rule_headings(audit, rules), performance, "Outcome"], rows)


def of_audit(audit: Audit) -> Alternatives:
    """A repair lists what it tried. Any other audit knows of one other model at most."""
    if (repair := cast("RepairReport", audit).get("repair")) and "alternatives" in repair:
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

    headings = [f"Gap in {terms.title(name)}" for name in compared] + [terms.title(name) for name in overall[:1]]
    rows = [row("The earlier model", shown["against"]), row("This model", shown)]
    return Alternatives("Two models, on the same rows.", ["Model", *map(sentence_case, headings)], rows)
