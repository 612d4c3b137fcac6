"""What the search for a fairer tabular model means for a brief and for a memo."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from evenhand.fairness.results import Audit
from evenhand.fairness.rules import parse_rule
from evenhand.messages.figures import number
from evenhand.report.brief.callers import Configured, Remedy
from evenhand.report.brief.content import NOT_TRIED, Brief, Choice
from evenhand.report.brief.making import IS_A_PROXY
from evenhand.report.documents.alternatives import MOST_ALTERNATIVES, Alternatives
from evenhand.report.verdict_sentences import title_of_rule
from evenhand.report.wording import TITLES, sentence_case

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
MOST_LOSS = 0.2
_AIMS = {"fairness_weight": "weight", "target": "aimed at", "margin": "margin"}
_WOULD_PASS = {True: "yes", False: "no", None: "–"}


def delivered_model(search: "SearchRecord") -> str:
    """The name of the model that the track's results hold under "reweighted"."""
    delivered = search.get("delivered", "reweighted" if search["outcome"] == "reweighted" else "baseline")
    return "baseline, kept" if delivered == "baseline" else delivered


def search_caller(
    audit: Audit, search: "SearchRecord | None", model: str, classifier: str, config: str | None = None
) -> Configured:
    """`model` is the delivered one's folder, and `classifier` its kind. Without a search, the remedy is to make one."""
    use = Choice(
        "Decide on new rows.", f"evenhand predict --model {shlex.quote(model)} --csv NEW.csv --out decisions.csv"
    )
    if search is None:
        command = f"evenhand rl-train --config {shlex.quote(str(config))} --out fair"
        others = [Choice("Train a fairer model, with the requirements for its objective.", command)]
        return Configured("tabular", config, uses=[use], other_fixes=others)
    return Configured("tabular", config, list(_remedies(audit, search, classifier)), [use])


def _remedies(audit: Audit, search: "SearchRecord", classifier: str) -> Iterator[Remedy]:
    """None that the settings have already."""
    settings, obstacle = cast(dict[str, Any], search["settings"]), search.get("obstacle")
    further_inside: Remedy = "Aim further inside the limit.", {"reweigh.margin": f"{settings.get('margin', 1) + 1:g}"}
    if settings["objective"] != "requirements":
        aim: Remedy = "Aim the search at the requirements.", {"reweigh.objective": "requirements"}
        yield aim if settings["tolerance"] is None else further_inside
        return
    if not settings.get("repair", True):
        yield "Let the search also correct scores, by guessing the groups.", {"reweigh.repair": "true"}
    can_double = audit["rows"] < search["training_rows"] / 2
    needed = [one.get("rows_needed") or math.inf for one in audit["requirements"] if one["verdict"] != "pass"]
    if can_double and max(needed, default=math.inf) <= 2 * audit["rows"]:
        yield "Hold out more rows for the verdict.", {"split.test": 0.4}
    if obstacle is None:
        yield further_inside
    elif obstacle == "too_costly" and (max_loss := settings.get("max_loss")) is not None and max_loss < MOST_LOSS:
        yield "Give up more accuracy.", {"reweigh.max_loss": f"{min(max(2 * max_loss, 0.05), MOST_LOSS):g}"}
    if obstacle is not None and "boost" not in classifier.lower():
        yield "Try another kind of model, or other features.", {"model.class": "boosting", "model.params": "null"}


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
