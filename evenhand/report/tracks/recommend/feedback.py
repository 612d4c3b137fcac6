"""What the raters' feedback held, and what it did to the policy, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evenhand.core.errors import counted
from evenhand.fairness.results import Figure, excludes_zero
from evenhand.messages.numbers import number
from evenhand.report.brief.content import Aside
from evenhand.report.sentences.raters import (
    differing,
    disagreement_headline,
    disagreement_sentences,
    name_of,
    overruled_sentences,
)
from evenhand.report.wording import clipped, in_hundredths, interval, sentence_case, series

if TYPE_CHECKING:
    from evenhand.recommend.results import Agreement, AttributeLean, Lean, RaterLean
    from evenhand.report.tracks.recommend.section import RecommendSection

NO_FEEDBACK = "No rater has given feedback, so the policy is PPO's, passed on as it was."
LONGEST_NAME = 24
COMPARED = ("logged", "ppo", "feedback")
_WHY_CHOSEN = {
    "set": "recommend.advice.policy says so",
    "other_fails": "the other fails a requirement on the validation rows",
    "worse_on_both": "on the validation rows feedback made it worse on both value and parity",
    "loses_value": "on the validation rows feedback surely lowered its value",
    "no_worse": "on the validation rows it is not surely worse than PPO's",
}


def sentences(section: "RecommendSection") -> Iterator[str]:
    if not section.is_tuned:
        yield NO_FEEDBACK
        return
    details = section.details
    source = "simulated feedback" if section.is_simulated else "the raters' feedback"
    before, final = section.policies["ppo"], section.policies["feedback"]
    yield (
        f"Before {source}, the {section.value_title} was {number(before['value']['value'])} and the widest gap "
        f"{number(before['parity_gap']['value'])}. After it, they are {interval(final['value'])} and "
        f"{number(final['parity_gap']['value'])}."
    )
    if effect := effect_in_short(section):
        yield f"{effect} The change in value is {interval(details['feedback_effect']['gain'], signed=True)}."
    if choice := details.get("choice"):
        yield f"The verdict and the advice are on {section.subject_of_advice}, since {_WHY_CHOSEN[choice['reason']]}."
    yield from _on_agreement(section)
    if raters := details["feedback"].get("raters"):
        yield from (disagreement_headline(raters), *disagreement_sentences(raters), *overruled_sentences(raters))
    yield from (_dependence(source, result) for result in details["feedback"]["audit"])


def _on_agreement(section: "RecommendSection") -> Iterator[str]:
    if not (agreement := section.details["feedback"].get("agreement")):
        return
    before, final = (agreement["policies"][name]["overall"] for name in ("ppo", "feedback"))
    if final["value"] is None:
        return
    yield (
        f"PPO's policy agrees with {interval(before)} of {basis(agreement)}, and the tuned one with {interval(final)}: "
        f"a change of {interval(agreement['gain']['overall'], signed=True)}."
    )
    if not agreement["is_by_rater"]:
        yield "So few raters can't stand for others, and those intervals hold for them alone."
    groups = agreement["policies"][section.chosen]["groups"]
    if measured := [one for one in groups if one["agreement"]["value"] is not None]:
        least = min(measured, key=lambda one: one["agreement"]["value"] or 0)
        yield (
            f"{sentence_case(section.subject_of_advice)} agrees least with the raters in the group {name_of(least)}, "
            f"at {interval(least['agreement'])}."
        )


def basis(agreement: "Agreement") -> str:
    if agreement["held_out"] == "raters":
        return f"the preferences of {counted(agreement['raters'], 'held-out rater')}"
    return f"{counted(agreement['comparisons'], 'held-out preference')} of {counted(agreement['raters'], 'rater')}"


def agreement_rows(section: "RecommendSection") -> list[tuple[str, int, list[Figure]]]:
    """All raters and then each group, with how many they are, and their agreement with each of the `COMPARED`."""
    if not (agreement := section.details["feedback"].get("agreement")):
        return []
    policies = [agreement["policies"][name] for name in COMPARED]
    rows = [("all", agreement["raters"], [one["overall"] for one in policies])]
    for index, group in enumerate(policies[0]["groups"]):
        figures = [one["groups"][index]["agreement"] for one in policies]
        rows.append((name_of(group), group["raters"], figures))
    return rows


def gains_agreement(section: "RecommendSection") -> bool:
    agreement = section.details["feedback"].get("agreement")
    return bool(agreement and (agreement["gain"]["overall"]["low"] or 0) > 0)


def in_short(section: "RecommendSection") -> Iterator[str]:
    """For the first screen."""
    record, effect = section.details["feedback"], effect_in_short(section)
    agreed = record["agreement"]["policies"] if "agreement" in record else None
    before, after = (agreed[name]["overall"]["value"] if agreed else None for name in ("ppo", "feedback"))
    if effect:
        yield effect
    if before is not None and after is not None:
        change = f"from {in_hundredths(before)}% to {in_hundredths(after)}%"
        yield Aside(
            f"Agreement with raters went {change}." if effect else f"Feedback took agreement with raters {change}."
        )
    if stereotypes := _stereotypes(record["audit"]):
        yield stereotypes
    if unmeasured := _unmeasured(record["audit"]):
        yield Aside(unmeasured)
    if (raters := record.get("raters")) and differing(raters):
        yield disagreement_headline(raters)


def effect_in_short(section: "RecommendSection") -> str:
    """Empty unless feedback did harm."""
    if not (effect := section.details.get("feedback_effect")):
        return ""
    if effect["is_worse_on_both"]:
        doubt = "" if effect["gain"]["high"] < 0 else ", perhaps by chance"
        return f"Feedback made the policy worse on both value and parity{doubt}."
    return Aside("Feedback surely lowered the value.") if effect["gain"]["high"] < 0 else ""


def by_lean(result: "AttributeLean") -> list["RaterLean"]:
    """Those who surely lean come first."""
    return sorted(result["raters"], key=lambda one: (not one["differs"], -abs(one["difference"]["value"] or 0)))


def _stereotypes(audit: list["AttributeLean"]) -> str:
    """Empty without a finding."""
    found = [result for result in audit if result["differs"] or any(one["differs"] for one in result["raters"])]
    if not found:
        return ""
    names = list(dict.fromkeys(one["rater"] for result in found for one in by_lean(result) if one["differs"]))
    attributes, everyone = series(result["attribute"] for result in found), len(found[0]["raters"])
    who = f"{len(names):,} of {counted(everyone, 'rater')}" if names else "The raters"
    most = f", {clipped(names[0], LONGEST_NAME)}{' most' * (len(names) > 1)}" if names else ""
    return f"{who} may stereotype by {attributes}{most}."


def is_measured(found: "Lean") -> bool:
    """Stored results with a `lean` were tested, though they have no `difference` to show."""
    return "lean" in found or found["differs"] or found["difference"]["value"] is not None


def _unmeasured(audit: list["AttributeLean"]) -> str:
    """Empty if every rater's lean is known by every attribute."""
    lacking = [
        (result["attribute"], one["rater"]) for result in audit for one in result["raters"] if not is_measured(one)
    ]
    if not lacking:
        return ""
    attributes, raters = (dict.fromkeys(names) for names in zip(*lacking, strict=True))
    everyone = counted(len(audit[0]["raters"]), "rater")
    return f"No lean by {series(attributes)} could be measured for {len(raters):,} of {everyone}."


def _dependence(source: str, result: "AttributeLean") -> str:
    raters = [one["rater"] for one in by_lean(result) if one["differs"]]
    dependence = f"depends on the customer's {result['attribute']} beyond what the context explains."
    unmeasured = _unmeasured([result])
    if not (result["differs"] or raters):
        if not any(map(is_measured, [result, *result["raters"]])):
            return f"The answers are too few to tell whether {source} {dependence}"
        if unmeasured:
            return f"{unmeasured} One of them could stereotype unseen, though the answers together show no sure lean."
        return f"There is no sign that {source} {dependence}"
    drivers = f" It shows most in {series(raters)}." if raters else ""
    return f"{sentence_case(source)} {dependence}{_size(result)}{drivers} {unmeasured}".strip()


def _size(found: "Lean") -> str:
    if found["difference"]["value"] is None or not excludes_zero(found["difference"]):
        return ""
    change = interval(found["difference"], signed=True)
    return f" For {found['group']}, the chance of preferring {found['item']} differs by {change}."
