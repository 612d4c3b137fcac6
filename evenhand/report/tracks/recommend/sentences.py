"""What was found of the recommender's policies, and the advice on deploying one, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evenhand.core.results import Verdict
from evenhand.fairness.results import excludes_zero, figure
from evenhand.messages.doubts import it_is
from evenhand.messages.numbers import decimals, number
from evenhand.report.sentences.findings import analysis_sentences, finding_sentences
from evenhand.report.tracks.recommend import feedback
from evenhand.report.wording import in_hundredths, interval, sentence_case, series

if TYPE_CHECKING:
    from evenhand.recommend.results import Advice, PolicyResult, Reason
    from evenhand.report.tracks.recommend.section import RecommendSection

UNNAMED = "this policy"
_NEXT_OFFERS = "In the next offers, which leave out all that people now have"
_OPENINGS = {"fail": "Fail on parity:", "undecided": "Undecided on parity:"}
_REASONS: "dict[Reason, str]" = {
    "better": "The whole interval of its gain is above 0.",
    "worse": "The new one is surely worse.",
    "no_gain": "The new one looks no better.",
    "nothing_learned": "The training rows show no better one.",
    "too_small": "Showing the gain would take about {people:,} offers.",
    "parity_fails": "The new one breaks a requirement.",
    "parity_undecided": "Parity is not yet shown.",
    "parity_too_close": "Settling parity would take about {people:,} offers.",
    "parity_in_doubt": "The gain is shown, but parity is in doubt, which an experiment may not settle.",
    "unsure": "The gain could be chance.",
    "few_matches": "Too few rows match the new policy.",
    "choices": "Choices don't show what an offer changes.",
    "estimated_propensities": "Without logged propensities, the gain may be an illusion.",
    "wrong_propensities": "The propensities are wrong, or a feature follows the offer.",
    "drawn_by_date": "The log drew one item for each date.",
    "other_list_size": "The log's lists have another length.",
    "copies": "The log has copied rows.",
    "worse_than_ppo": "PPO's did better.",
}
_FURTHER: "dict[Reason, str]" = {
    "estimated_propensities": "If the log's choices depended on nothing outside the table, set "
    "recommend.advice.trust_estimated_propensities.",
    "wrong_propensities": "Each must be the chance of that row's item in that row's place, and no feature may "
    "describe the item, or be known only afterwards.",
    "drawn_by_date": "The experiment must draw for each person.",
    "other_list_size": "Items on one list compete for attention, so a value holds only for lists of the logged length.",
    "worse_than_ppo": "To judge that one, set recommend.advice.policy to ppo.",
    "parity_too_close": "For groups of these sizes, the gap is too near the limit.",
    "parity_in_doubt": "Remove the cause of the doubt, or judge the policy on a log of more people.",
    "copies": "Remove them, or set `person`.",
}
# With one of these, the estimates themselves are in doubt.
SPOILING = ("wrong_propensities", "drawn_by_date", "copies")


def findings(section: "RecommendSection") -> Iterator[str]:
    details, policies = section.details, section.policies
    if "advice" in details:
        yield from _on_caution(section)
    best = section.best_without_parity
    yield f"Without parity, the best policy is {section.policy_title(best['policy'])}, at {interval(best['value'])}."
    yield from _on_gaps(section)
    yield next(finding_sentences(section.audit), "No two groups can be compared.")
    yield from analysis_sentences(section.shown)
    leaves_out = "holdings" in details["dataset"]
    if leaves_out:
        yield "No new policy offers people what they already have, and each is valued and audited without those items."
    otherwise = "or the next best to those who have that" if leaves_out else "which has perfect parity"
    yield (
        f"Offering everyone {details['constant_action']}, {otherwise}, is worth "
        f"{number(policies['constant']['value']['value'])}."
    )
    yield from _against_constant([policies[name] for name in dict.fromkeys(["ppo", section.chosen])])
    if poor := [section.policy_title(name) for name, one in policies.items() if one.get("poor_overlap")]:
        named = series(poor, 8)
        yield f"The log has little evidence on what these policies do, so trust their values less: {named}."
    yield from feedback.sentences(section)
    if "advice" in details:
        yield _in_full(details["advice"], section.is_log, section.subject_of_advice)


def _on_caution(section: "RecommendSection") -> Iterator[str]:
    if section.details["pull"]:
        yield "The training rows show little or no gain from going far from the logged policy, so PPO kept near it."


def _next_gap(section: "RecommendSection") -> Iterator[str]:
    final = section.policies[section.chosen]
    if (gap := final.get("next_gap")) and gap["value"] is not None and interval(gap) != interval(final["parity_gap"]):
        yield f"{_NEXT_OFFERS}, the widest gap is {interval(gap)}."


def on_next_offers(section: "RecommendSection") -> list[str]:
    """Each rule's own figure or, without one, the widest gap. Nothing if that is as in the logged rows."""
    widest, rules = list(_next_gap(section)), section.details.get("next_offers", {})
    own = [
        f"{_NEXT_OFFERS}, {f'for {rule} ' * (len(rules) > 1)}{it_is(found)}." for rule, found in rules.items() if found
    ]
    return widest and (own or widest)


def _on_gaps(section: "RecommendSection") -> Iterator[str]:
    policies = section.policies
    final, free = policies[section.chosen], section.best_without_parity
    yield (
        f"The widest gap between groups is in being offered {next(iter(section.gaps(section.chosen)))}. Over the "
        f"judged groups, the widest is {interval(final['parity_gap'])}, against {interval(free['parity_gap'])} "
        f"without parity and {interval(policies['logged']['parity_gap'])} as logged."
    )
    yield from _next_gap(section)
    if section.is_by_category:
        item, gap = next(iter(section.gaps(section.chosen, of_items=True).items()))
        yield f"Parity is judged by category. Among single items, the widest gap is {number(gap)}, in {item}."
        categories = section.details["dataset"].get("items", {}).get("categories", [])
        if any(isinstance(own, list) and len(own) > 1 for own in categories):
            yield "An item that is in several categories counts in each."
    if (leaning := section.details["leaning"]) and leaning["items"] > 1:
        yield (
            f"Taken together, the {leaning['items']:,} items that lean toward {leaning['slice']} are "
            f"{in_hundredths(leaning['own'])}% of its offers and {in_hundredths(leaning['rest'])}% of the others': "
            f"a gap of {interval(leaning['gap'])}, which no requirement judges."
        )


def _against_constant(policies: list["PolicyResult"]) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {"surely beats": [], "can't be told from": [], "is surely worse than": []}
    for policy in policies:
        gain, how = policy["against_constant"], "can't be told from"
        if gain["value"] is not None and excludes_zero(gain):
            how = "surely beats" if gain["value"] > 0 else "is surely worse than"
        outcomes[how].append("PPO" if policy["policy"] == "ppo" else "feedback")
    for how, names in outcomes.items():
        if names:
            subject = "the policy, before and after feedback," if len(names) > 1 else f"the {names[0]} policy"
            yield f"In value, {subject} {how} the constant one."


# The advice


def _action(advice: "Advice", is_log: bool, policy: str) -> str:
    if advice["action"] == "experiment":
        return f"run an experiment on {advice['experiment']['people']:,} offers"
    if advice["action"] == "deploy":
        return f"deploy {policy}"
    if is_log and advice["reason"] != "worse_than_ppo":
        return "keep the logged policy"
    return f"don't deploy {policy}"


def headline(advice: "Advice", verdict: Verdict | None, is_log: bool, policy: str) -> str:
    action = _action(advice, is_log, policy)
    if verdict is None:
        return f"No requirement was set. On value alone, {action}."
    if verdict == "pass":
        return f"Pass: {action}." if advice["action"] == "deploy" else f"Pass on parity, but {action}."
    return f"{_OPENINGS[verdict]} {action}."


def in_short(advice: "Advice", is_log: bool, policy: str) -> str:
    """What to do, and why."""
    action = _action(advice, is_log, policy)
    if advice["action"] == "experiment" and policy != UNNAMED:
        action += f" with {policy}"
    reason = _REASONS[advice["reason"]].format(**advice.get("experiment", {}))
    return f"{sentence_case(action)}. {reason}".strip()


def _in_full(advice: "Advice", is_log: bool, policy: str) -> str:
    sentences = [in_short(advice, is_log, policy), _FURTHER.get(advice["reason"], "")]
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
