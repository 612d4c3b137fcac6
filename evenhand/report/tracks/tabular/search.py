"""What the search for a fairer tabular model means for a brief and for a memo."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit
from evenhand.messages.models import model_given, model_takes_columns
from evenhand.messages.numbers import number
from evenhand.report.brief.choices import (
    MOST_LOSS,
    MOST_MARGIN,
    Configured,
    SettingsChange,
    can_be_aimed_at,
    has_adjusted_rule,
)
from evenhand.report.brief.compose import IS_A_PROXY
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.mitigation import FATES, MOST_ALTERNATIVES, Alternatives, on_harm, rule_headings
from evenhand.report.parts import notes_of
from evenhand.report.sentences.changes import allowed_harm
from evenhand.report.wording import TITLES, sentence_case

if TYPE_CHECKING:
    from evenhand.mitigate.results import SearchRecord, Tried

_TAGS = {
    "infers_groups": "infers the groups",
    "randomised": "decides at random",
    "uses_attribute": "uses the attribute",
}
_AIMS = {"fairness_weight": "weight", "target": "aimed at", "margin": "margin"}


def delivered_model(search: "SearchRecord") -> str:
    """The name of the model that the track's results hold under "reweighted"."""
    return "baseline, kept" if search["delivered"] == "baseline" else search["delivered"]


def search_caller(
    audit: Audit, search: "SearchRecord | None", model: str, classifier: str, config: str | None = None
) -> Configured:
    """`model` is the delivered one's folder, and `classifier` its kind. Without a search, the remedy is to make one."""
    use = Choice.without_a_command(
        "Decide on new rows", f"give them to `evenhand predict --model {shlex.quote(model)}`"
    )
    if search is None:
        command = f"evenhand rl-train --config {shlex.quote(str(config))} --out fair"
        others = [Choice("Train a fairer model, with the requirements for its objective.", command)]
        return Configured("tabular", config, uses=[use], other_fixes=[] if has_adjusted_rule(audit) else others)
    return Configured("tabular", config, list(_remedies(audit, search, classifier)), [use], _other_fixes(audit))


def given_model(audit: Audit) -> dict[str, Any] | None:
    """What is known of a model that came fitted, or as its scores. None for one that was trained here."""
    return next((one.fields for one in model_given.among(notes_of(audit))), None)


def _other_fixes(audit: Audit) -> list[Choice]:
    given = given_model(audit)
    if given is None or given["kind"] == "score":
        return []
    return [Choice("Give the model unfitted, as in `model.class: mine:build`, so that it can be reweighted too.")]


def _remedies(audit: Audit, search: "SearchRecord", classifier: str) -> Iterator[SettingsChange]:
    """None that the settings have already."""
    settings, obstacle = cast(dict[str, Any], search["settings"]), search["obstacle"]
    margin = settings["margin"] + 1
    further_inside: list[SettingsChange] = [("Aim further inside the limit.", {"reweigh.margin": f"{margin:g}"})]
    further_inside *= margin <= MOST_MARGIN and can_be_aimed_at(audit)
    if settings["objective"] != "requirements":
        if settings["tolerance"] is not None:
            yield from further_inside
        elif not has_adjusted_rule(audit):
            yield "Aim the search at the requirements.", {"reweigh.objective": "requirements"}
        return
    if not settings["repair"]:
        yield "Let the search also correct scores, by guessing the groups.", {"reweigh.repair": "true"}
    can_double = audit["rows"] < search["training_rows"] / 2
    needed = [one["rows_needed"] or math.inf for one in audit["requirements"] if one["verdict"] != "pass"]
    if can_double and max(needed, default=math.inf) <= 2 * audit["rows"]:
        yield "Hold out more rows for the verdict.", {"split.test": 0.4}
    if obstacle is None:
        yield from further_inside
    elif obstacle == "too_costly" and (max_loss := settings["max_loss"]) is not None and max_loss < MOST_LOSS:
        yield "Give up more accuracy.", {"reweigh.max_loss": f"{min(max(2 * max_loss, 0.05), MOST_LOSS):g}"}
    is_own = given_model(audit) or model_takes_columns.among(notes_of(audit))
    if obstacle not in (None, "too_few_rows") and not is_own and "boost" not in classifier.lower():
        boosting = "sklearn.ensemble.HistGradientBoostingRegressor" if audit["task"] == "regression" else "boosting"
        yield "Try another kind of model, or other features.", {"model.class": boosting, "model.params": "null"}
    if obstacle == "harm" or (search["harm"] and not settings["allow_harm"]):
        yield "Accept the harm, and say so in the memo.", {"reweigh.allow_harm": "true"}


def with_search(brief: Brief, search: "SearchRecord") -> Brief:
    on_the_repair = [IS_A_PROXY] * (search["delivered"] == "repaired")
    return replace(brief, caveats=(*on_the_repair, *allowed_harm(search), *brief.caveats))


def model_name(one: "Tried") -> str:
    aims = [f"{word} {value:g}" for key, word in _AIMS.items() if (value := cast(Any, one).get(key)) is not None]
    return ", ".join(filter(None, [one["method"], *aims, one.get("setting"), "guarded" * one.get("guarded", False)]))


def tags(one: "Tried") -> list[str]:
    return [text for key, text in _TAGS.items() if cast(Any, one).get(key)]


def candidates(search: "SearchRecord") -> "list[Tried]":
    """Those that the search chose among. The rest only trace the trade-off."""
    return [one for one in search["alternatives"] if "chosen" in one] or search["alternatives"]


def outcome_of(one: "Tried", search: "SearchRecord") -> str:
    fate = one.get("fate")
    if fate == "misses" and search["settings"]["tolerance"] is not None:
        return "misses the tolerance"
    return FATES[fate] if fate else "not chosen" if "chosen" in one else "no candidate"


def why_chosen(search: "SearchRecord") -> str:
    settings, outcome, tried = search["settings"], search["outcome"], candidates(search)
    performance = TITLES[search["performance"]]
    goal = "is likely to pass" if settings["tolerance"] is None else "meets the tolerance"
    aim = "pass" if settings["tolerance"] is None else "meet the tolerance"
    if outcome == "already_met":
        why = f"The baseline {goal}, so it is kept."
    elif outcome in ("closest", "not_met") and settings["objective"] == "requirements":
        harmless = " without harm" * (search["obstacle"] == "harm")
        why = (
            f"None {goal}{harmless}, so {'the closest is chosen' if outcome == 'closest' else 'the baseline is kept'}."
        )
    elif outcome not in ("reweighted", "repaired"):
        why = "None narrows the gap enough at an acceptable cost, so the baseline is kept."
    elif settings["objective"] != "requirements" and settings["tolerance"] is None:
        why = f"The chosen one has the best trade of {performance} for the gap."
    else:
        why = f"The chosen one has the best {performance} of those that are acceptable and have room to {aim}."
        if any(one.get("fate") == "proxy" for one in tried):
            why += " A repair did slightly better, but it guesses the groups, and so must win by half a point."
    return why + on_harm((one.get("fate") for one in tried), "reweigh.allow_harm")


def search_alternatives(audit: Audit, search: "SearchRecord") -> Alternatives:
    """The baseline, the chosen model, and then those with the best claim to have won."""
    tried, performance = candidates(search), search["performance"]
    rules = list(tried[0].get("rules", {}))[:2]
    aims_at_rules = search["settings"]["objective"] == "requirements"

    def performance_of(one: "Tried") -> float | None:
        return cast(float | None, cast(Any, one).get(performance))

    by_claim = sorted(tried, key=lambda one: (not one.get("would_pass"), -(performance_of(one) or 0)))
    wanted = [tried[0], *(one for one in tried if one.get("chosen")), *by_claim]
    shown = list({id(one): one for one in wanted}.values())[:MOST_ALTERNATIVES]
    rows = [
        [
            model_name(one),
            *(map(number, map(one.get("rules", {}).get, rules)) if aims_at_rules else [number(one["gap"])]),
            number(performance_of(one)),
            outcome_of(one, search),
        ]
        for one in shown
    ]
    aims = rule_headings(audit, rules) if aims_at_rules else [f"Gap in {TITLES[search['settings']['objective']]}"]
    compared = f"The search compared {counted(len(tried), 'model')} on the validation rows"
    compared += f"; {len(shown)} are shown." if len(shown) < len(tried) else "."
    if aims_at_rules and ("periods" in audit or has_adjusted_rule(audit)):
        compared += " It could not aim at single periods or adjusted gaps."
    if given_model(audit):
        compared += " The model could not be retrained, so only corrections of its scores were tried."
    return Alternatives(
        f"{compared} {why_chosen(search)}", ["Model", *aims, sentence_case(TITLES[performance]), "Outcome"], rows
    )
