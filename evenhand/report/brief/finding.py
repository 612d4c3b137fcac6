"""What was required and what was found, in a few sentences."""

from collections.abc import Iterator

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Check, Interval, RequirementResult
from evenhand.fairness.rules import parse_rule
from evenhand.messages.doubts import cause_of
from evenhand.messages.numbers import decimals, number
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Aside, split_sentences
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.brief.focus import Focus, is_failed_by_alarm_alone, later_breaches, small_group
from evenhand.report.sentences.verdict import demand, title_of_rule
from evenhand.report.weakest import PairFigure, Weakest
from evenhand.report.wording import sentence_case, series

ENOUGH_WORDS = 12
MOST_DECIMALS = 8
_ALSO = {"fail": "failed", "undecided": "undecided"}


def findings(diagnosis: Diagnosis) -> list[str]:
    if (requirement := diagnosis.requirement) is None:
        return []
    audit, places = diagnosis.audit, diagnosis.weakest
    sentences = [f"{whole_demand(audit, requirement)}."]
    alarm = requirement.get("watch", {}).get("alarm")
    if is_failed_by_alarm_alone(requirement):
        sentences.append(f"The alarm rang in {alarm}: by then it was surely broken, which the total hides.")
    else:
        sentences += _figures(audit, requirement, places, diagnosis.focus)
        sentences.append(f"The alarm rang in {alarm}." if alarm else "")
    if later := later_breaches(audit, requirement):
        periods = counted(len(later), f"later {audit['every']}")
        sentences.append(f"It was broken in {periods}, last in {later[-1][0]['period']}.")
    return list(filter(None, [*sentences, _the_others(audit, requirement, places.lead)]))


def whole_demand(audit: Audit, requirement: RequirementResult) -> str:
    """For where no later sentence says who is compared with whom."""
    against = " against the reference" if parse_rule(requirement["rule"]).against_reference else ""
    return demand(audit, requirement) + against


def _figures(audit: Audit, requirement: RequirementResult, places: Weakest, focus: Focus | None) -> Iterator[str]:
    if found := places.found:
        where = f" by {phrases.place(audit, found.check)}" * (len(requirement["checks"]) > 1)
        yield f"It is {beside_bound(found.figure, requirement['bound'])}{where}."
    elif "withheld" in places.lead:
        yield "The figure is withheld."
    yield _why_undecided(audit, requirement, places.lead, focus)
    if places.surest:
        names = " and ".join(phrases.name(audit, entry["slice"]) for entry in places.surest.groups)
        figure = beside_bound(places.surest.figure, requirement["bound"])
        yield f"The surest figure is {figure}, between {names}{phrases.within(audit, places.surest.check)}."
    if worst := places.worst:
        yield f"The {'lowest' if requirement['kind'] == 'ratio' else 'widest'} is {_less_sure(audit, worst)}."
    if focus and focus.rule and focus.basis != "raw":
        yield _raw(focus, is_ratio=requirement["kind"] == "ratio")


def _less_sure(audit: Audit, found: PairFigure) -> str:
    value = number(found.figure["value"])
    if not found.groups:
        return f"{value} by {phrases.place(audit, found.check)}, on less evidence"
    smaller = min(found.groups, key=lambda entry: entry["rows"])
    name, rows = phrases.name(audit, smaller["slice"]), counted(smaller["rows"], "row")
    return f"{value}, but rests on {rows} of {name}{phrases.within(audit, found.check)}"


def _raw(focus: Focus, *, is_ratio: bool) -> str:
    """The same two groups' plain figure, beside a pooled or an adjusted one."""
    worse, better = (focus.level(focus.entry(values))["value"] for values in (focus.worse, focus.better))
    if worse is None or better is None or (is_ratio and max(worse, better) <= 0):
        return ""
    value = min(worse, better) / max(worse, better) if is_ratio else abs(worse - better)
    turned = ", the other way round" * (focus.difference > 0 and focus.sign * (worse - better) > 0)
    ignored = "cases" if focus.is_uneven else "strata"
    opening = "Before adjusting" if focus.basis == "adjusted" else f"Regardless of {ignored}"
    return f"{opening}, it is {number(value)}{turned}."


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
    if doubts := requirement["doubts"]:
        return cause_of(doubts[0], audit["notices"])
    if unmeasured := [one for one in check["left_out"] if not one["by_setting"]]:
        return f"{phrases.opening_name(audit, unmeasured[0]['slice'])} can't be judged: {unmeasured[0]['reason']}."
    if "least_evidence" not in check:
        return f"{sentence_case(check['reason'])}." if "reason" in check else ""
    if (focus and small_group(focus)) or "reason" in check:
        weakest = check["least_evidence"]
        cases = counted(max(round(weakest["size"]), 1), "case")
        return f"With {cases}, {phrases.name(audit, weakest['slice'])} can't be judged."
    return Aside("The limit lies inside that range.")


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
    others = [one for one in audit["requirements"] if one["verdict"] == verdict and one is not requirement]
    if verdict == "pass":
        return f"{counted(len(others), 'other requirement')} passed too." if others else ""
    places = {(one.get("stratum"), one.get("class")) for one in requirement["checks"] if one["verdict"] == verdict}
    elsewhere = len(places - {(shown.get("stratum"), shown.get("class"))})
    kind = ("stratum", "strata") if "stratum" in shown else ("class", "classes")
    if "class" in shown and phrases.is_of_offers(audit):
        kind = phrases.offered(audit)
    also = [f"{elsewhere:,} more {kind[elsewhere > 1]}"] if elsewhere else []
    apart = [
        one["by"] for one in requirement["checks"] if one["verdict"] == verdict and not {*one["by"]} & {*shown["by"]}
    ]
    also += [f"by {' × '.join(phrases.short(audit, name) for name in by)}" for by in apart]
    also += [f"the {title_of_rule(audit, parse_rule(one['rule']))}" for one in others]
    return f"Also {_ALSO[verdict]}: {series(also)}." if also else ""
