"""What was required and what was found, in a sentence or two."""

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Check, Interval, RequirementResult, figure
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.messages.figures import decimals, number
from evenhand.report.brief import phrases
from evenhand.report.brief.content import LIMIT_INSIDE, split_sentences
from evenhand.report.brief.focus import Focus, small_group
from evenhand.report.brief.focusing import is_failed_by_alarm_alone, later_breaches, shown_check
from evenhand.report.verdict_sentences import demand
from evenhand.report.wording import sentence_case

ENOUGH_WORDS = 12
MOST_DECIMALS = 8
_ALSO = {"fail": "failed", "undecided": "undecided"}


def finding(audit: Audit, requirement: RequirementResult, focus: Focus | None) -> str:
    rule, check = parse_rule(requirement["rule"]), shown_check(requirement)
    sentences = [f"{whole_demand(audit, requirement)}."]
    alarm = requirement.get("watch", {}).get("alarm")
    if is_failed_by_alarm_alone(requirement):
        sentences.append(f"The alarm rang in {alarm}: by then it was surely broken, which the total hides.")
    else:
        sentences += [_figure(rule, check), _why_undecided(audit, requirement, check, focus)]
        sentences.append(f"The alarm rang in {alarm}." if alarm else "")
    if later := later_breaches(audit, requirement):
        periods = counted(len(later), f"later {audit['every']}")
        sentences.append(f"It was broken in {periods}, last in {later[-1][0]['period']}.")
    return " ".join(filter(None, [*sentences, _the_others(audit, requirement, check)]))


def whole_demand(audit: Audit, requirement: RequirementResult) -> str:
    """For where no later sentence says who is compared with whom."""
    against = " against the reference" if parse_rule(requirement["rule"]).against_reference else ""
    return demand(audit, requirement) + against


def _figure(rule: Rule, check: Check) -> str:
    if (found := shown_figure(check)) is None:
        return "The figure is withheld." * ("withheld" in check)
    opening = "It is" if found["value"] == check["value"] else "Where the evidence is clearest, it is"
    return f"{opening} {beside_bound(found, rule.bound)}."


def shown_figure(check: Check) -> Interval | None:
    """The check's own, unless that is of another pair than the telling one."""
    if check["value"] is None or check["low"] is None or check["high"] is None:
        return check["telling"]["figure"] if "telling" in check else None
    if "telling" in check and number(check["telling"]["figure"]["value"]) != number(check["value"]):
        return check["telling"]["figure"]
    return figure(check["value"], check["low"], check["high"])


def beside_bound(found: Interval, bound: float) -> str:
    """With so many decimals that no end looks equal to the bound unless it is."""
    ends = found["value"], found["low"], found["high"]
    digits = decimals(*ends)
    while digits < MOST_DECIMALS and any(end != bound and round(end, digits) == bound != 0 for end in ends):
        digits += 1
    if digits == MOST_DECIMALS:
        digits = decimals(*ends)
    value, low, high = (number(end, digits=digits) for end in ends)
    return f"{value} ({low} to {high})"


def _why_undecided(audit: Audit, requirement: RequirementResult, check: Check, focus: Focus | None) -> str:
    if requirement["verdict"] != "undecided":
        return ""
    if doubts := requirement.get("doubts"):
        return opening_of(doubts[0])
    if unmeasured := [one for one in check["left_out"] if not one["by_setting"]]:
        return f"{phrases.opening_name(unmeasured[0]['slice'])} can't be judged: {unmeasured[0]['reason']}."
    if "least_evidence" not in check:
        return f"{sentence_case(check['reason'])}." if "reason" in check else ""
    if (focus and small_group(focus)) or "reason" in check:
        weakest = check["least_evidence"]
        cases = counted(max(round(weakest["size"]), 1), "case")
        return f"With {cases}, {phrases.name(weakest['slice'])} can't be judged."
    return LIMIT_INSIDE


def opening_of(text: str) -> str:
    """Its first sentences, which give the cause. The rest is advice, and stands further down."""
    kept: list[str] = []
    for sentence in split_sentences(text):
        if len(" ".join(kept).split()) < ENOUGH_WORDS:
            kept.append(sentence)
    return " ".join(kept)


def _the_others(audit: Audit, requirement: RequirementResult, shown: Check) -> str:
    """So that one failure is not taken for the only one."""
    verdict = requirement["verdict"]
    others = sum(one["verdict"] == verdict for one in audit["requirements"]) - 1
    if verdict == "pass":
        return f"{counted(others, 'other requirement')} passed too." if others else ""
    places = {(one.get("stratum"), one.get("class")) for one in requirement["checks"] if one["verdict"] == verdict}
    elsewhere = len(places - {(shown.get("stratum"), shown.get("class"))})
    kind = ("stratum", "strata") if "stratum" in shown else ("class", "classes")
    if "class" in shown and phrases.is_of_offers(audit):
        kind = "item", "items"
    also = [f"{elsewhere:,} more {kind[elsewhere > 1]}"] if elsewhere else []
    also += [counted(others, "more requirement")] if others else []
    return f"Also {_ALSO[verdict]}: {' and '.join(also)}." if also else ""
