"""The recommender's advice in words."""

from typing import TYPE_CHECKING

from evenhand.core.results import Verdict
from evenhand.fairness.results import figure
from evenhand.messages.figures import decimals, number
from evenhand.report.wording import interval, sentence_case

if TYPE_CHECKING:
    from evenhand.recommend.results import Advice, PolicyResult, Reason

_OPENINGS = {"fail": "Fail on parity:", "undecided": "Undecided on parity:"}
_REASONS: "dict[Reason, str]" = {
    "better": "The whole interval of its gain is above 0.",
    "worse": "The new one is surely worse.",
    "no_gain": "The new one looks no better.",
    "nothing_learned": "The training rows show no better one.",
    "too_small": "Showing the gain would take about {people:,} offers.",
    "parity_fails": "The new one breaks a requirement.",
    "parity_undecided": "Parity is not yet shown.",
    "unsure": "The gain could be chance.",
    "few_matches": "Too few rows match the new policy.",
    "choices": "Choices don't show what an offer changes.",
    "estimated_propensities": "Without logged propensities, the gain may be an illusion.",
    "wrong_propensities": "The propensities are wrong, or a feature follows the offer.",
    "drawn_by_date": "The log drew one item for each date.",
    "other_list_size": "The log's lists have another length.",
    "copies": "The log has copied rows.",
}
_FURTHER: "dict[Reason, str]" = {
    "estimated_propensities": "If the log's choices depended on nothing outside the table, set "
    "recommend.advice.trust_estimated_propensities.",
    "wrong_propensities": "Each must be the chance of that row's item in that row's place, and no feature may "
    "describe the item, or be known only afterwards.",
    "drawn_by_date": "The experiment must draw for each person.",
    "other_list_size": "Items on one list compete for attention, so a value holds only for lists of the logged length.",
    "copies": "Remove them, or set `person`.",
}


# With one of these, the estimates themselves are in doubt.
SPOILING = ("wrong_propensities", "drawn_by_date", "copies")


def _action(advice: "Advice", is_log: bool) -> str:
    if advice["action"] == "experiment":
        return f"run an experiment on {advice['experiment']['people']:,} offers"
    if advice["action"] == "deploy":
        return "deploy this policy"
    return "keep the logged policy" if is_log else "don't deploy this policy"


def headline(advice: "Advice", verdict: Verdict | None, is_log: bool) -> str:
    action = _action(advice, is_log)
    if verdict is None:
        return f"No requirement was set. On value alone, {action}."
    if verdict == "pass":
        return f"Pass: {action}." if advice["action"] == "deploy" else f"Pass on parity, but {action}."
    return f"{_OPENINGS[verdict]} {action}."


def in_short(advice: "Advice", is_log: bool) -> str:
    """What to do, and why."""
    action = _action(advice, is_log)
    reason = _REASONS[advice["reason"]].format(**advice.get("experiment", {}))
    return f"{sentence_case(action)}. {reason}".strip()


def in_full(advice: "Advice", is_log: bool) -> str:
    sentences = [in_short(advice, is_log), _FURTHER.get(advice["reason"], "")]
    if advice["action"] == "experiment":
        experiment = advice["experiment"]
        sentences.append(
            f"Make each offer to a different person: a random half by the new policy, and the rest by the "
            f"{'logged' if is_log else 'constant'} one. If the gain is {number(experiment['detects'])}, that shows it "
            f"with a chance of {experiment['power']:.0%}. Half the gain would take four times the offers."
        )
    return " ".join(filter(None, sentences))


def comparison(advice: "Advice", final: "PolicyResult", other: "PolicyResult", title: str) -> tuple[str, str]:
    """With the logged policy, or else the constant one: the two values, and the gain or loss."""
    values = final["value"]["value"], other["value"]["value"]
    now, before = (number(value, digits=decimals(*values)) for value in values)
    against = "as logged" if other["policy"] == "logged" else "with one offer for all"
    gain = advice["gain"]
    if gain["low"] > 0:
        change = f"a gain of {interval(gain)}"
    elif gain["high"] < 0:
        change = f"a loss of {interval(figure(-gain['value'], -gain['high'], -gain['low']))}"
    else:
        change = f"a change of {interval(gain, signed=True)}"
    return f"{title} {now}, against {before} {against}", change
