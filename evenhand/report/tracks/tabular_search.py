"""What the search for a fairer tabular model means for a brief and for a memo."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from evenhand.fairness.results import Audit
from evenhand.fairness.rules import parse_rule
from evenhand.report.brief.callers import Configured
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.brief.cost import NOT_TRIED
from evenhand.report.brief.making import IS_A_PROXY
from evenhand.report.documents.alternatives import MOST_ALTERNATIVES, Alternatives
from evenhand.report.verdict_sentences import title_of_rule
from evenhand.report.wording import TITLES, number, sentence_case

if TYPE_CHECKING:
    from evenhand.tabular.results import SearchRecord, Tried

TAGS = {
    "chosen": "chosen",
    "collapsed": "collapsed",
    "too_costly": "too costly",
    "infers_groups": "infers the groups",
    "randomised": "decides at random",
    "uses_attribute": "uses the attribute",
}
_AIMS = {"fairness_weight": "weight", "target": "aimed at", "margin": "margin"}
_WOULD_PASS = {True: "yes", False: "no", None: "–"}


def delivered_model(search: "SearchRecord") -> str:
    """The name of the model that the track's results hold under "reweighted"."""
    delivered = search.get("delivered", "reweighted" if search["outcome"] == "reweighted" else "baseline")
    return "baseline, kept" if delivered == "baseline" else delivered


def search_caller(search: "SearchRecord | None", model: str, config: str | None = None) -> Configured:
    """`model` is the delivered one's folder. Without a search, the remedy is to make one."""
    use = Choice(
        "Decide on new rows.", f"evenhand predict --model {shlex.quote(model)} --csv NEW.csv --out decisions.csv"
    )
    if search is None:
        command = f"evenhand rl-train --config {shlex.quote(str(config))} --out fair"
        others = [Choice("Train a fairer model, with the requirements for its objective.", command)]
        return Configured("tabular", config, uses=[use], other_fixes=others)
    return Configured("tabular", config, list(_remedies(search)), [use])


def _remedies(search: "SearchRecord") -> Iterator[tuple[str, str, object]]:
    settings, obstacle = cast(dict[str, Any], search["settings"]), search.get("obstacle")
    if settings["objective"] != "requirements":
        if settings["tolerance"] is None:
            yield "Aim the search at the requirements.", "reweigh.objective", "requirements"
        else:
            yield "Aim further inside the limit.", "reweigh.margin", f"{settings.get('margin', 1) + 1:g}"
        return
    if not settings.get("repair", True):
        yield "Let the search also correct scores, by guessing the groups.", "reweigh.repair", "true"
    if obstacle == "too_costly" and settings.get("max_loss") is not None:
        yield "Give up more accuracy.", "reweigh.max_loss", f"{min(max(2 * settings['max_loss'], 0.05), 1):g}"
    elif obstacle == "too_few_rows":
        yield "Hold out more rows for the verdict.", "split.test", 0.4
    elif obstacle is None:
        yield "Aim further inside the limit.", "reweigh.margin", f"{settings['margin'] + 1:g}"
    else:
        yield "Try another kind of model, or other features.", "model.class", "boosting"


def with_search(brief: Brief, search: "SearchRecord") -> Brief:
    if search.get("delivered") == "repaired":
        return replace(brief, caveats=(IS_A_PROXY, *brief.caveats))
    if delivered_model(search) != "baseline, kept" or brief.verdict == "pass":
        return brief
    kept = "The search found nothing better, and kept the baseline."
    return replace(brief, cost=f"{brief.cost.removesuffix(NOT_TRIED).strip()} {kept}")


def model_name(one: "Tried") -> str:
    aims = [f"{word} {value:g}" for key, word in _AIMS.items() if (value := cast(Any, one).get(key)) is not None]
    return ", ".join(filter(None, [one["method"], *aims, one.get("setting")]))


def rule_headings(audit: Audit, rules: list[str]) -> list[str]:
    """The search may have had other rules than the audit."""
    bounded = [(title_of_rule(audit, rule), rule) for rule in map(parse_rule, rules)]
    headings = [f"{sentence_case(title)} ({'≥' if rule.is_ratio else '≤'} {rule.bound:g})" for title, rule in bounded]
    return [*headings, "Would pass"] if rules else []


def rule_cells(one: "Tried", rules: list[str]) -> list[str]:
    values = [number(one.get("rules", {}).get(rule)) for rule in rules]
    return [*values, _WOULD_PASS[one.get("would_pass")]] if rules else []


def search_alternatives(audit: Audit, search: "SearchRecord") -> Alternatives:
    """The baseline, the chosen model, and the best of each method."""
    tried = search["alternatives"]
    by_merit = sorted(tried, key=lambda one: (not one.get("would_pass"), one["gap"] or 0, -(one["accuracy"] or 0)))
    best = {one["method"]: one for one in reversed(by_merit)}
    wanted = [tried[0], *(one for one in tried if one.get("chosen")), *best.values(), *by_merit]
    shown = list({id(one): one for one in wanted}.values())[:MOST_ALTERNATIVES]
    rules = list(tried[0].get("rules", {}))[:2]

    rows = []
    for one in shown:
        tags = [text for key, text in TAGS.items() if cast(Any, one).get(key)]
        name = model_name(one) + (f" ({', '.join(tags)})" if tags else "")
        rows.append([name, *(rule_cells(one, rules) or [number(one["gap"])]), number(one["accuracy"])])
    headings = rule_headings(audit, rules) or [f"Gap in {TITLES[search['settings']['objective']]}"]
    note = f"{len(shown)} of the {len(tried)} models that were compared, on the validation rows."
    return Alternatives(note, ["Model", *headings, "Accuracy"], rows)
