"""The verdict in words: what was required, what was found, and what was not compared."""

from collections.abc import Iterator

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Check, RequirementResult, TellingPair
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.fairness.slicing import NAMED
from evenhand.messages.numbers import number
from evenhand.report.favourable import RATE, is_turned
from evenhand.report.parts import left_out_groups, place_of, slices_by
from evenhand.report.sentences.analyses import on_estimates, on_the_alarm
from evenhand.report.sentences.matched import is_held_up_by_names
from evenhand.report.sentences.swaps import check_sentences, text_findings
from evenhand.report.weakest import leading_check, leading_requirement
from evenhand.report.wording import Terms, group, interval, level, sentence_case, series

VERDICTS = {
    "pass": "Pass: every requirement is met.",
    "fail": "Fail: a requirement is not met.",
    "undecided": "Undecided: these rows can't show whether the requirements are met.",
    None: "No verdict: no requirement was set.",
}
POOR_OVERLAP = 0.5
_SELECTION_RATES = {"selection_rate", "tpr", "fpr", "tnr", "fnr"}


def requirement_sentences(audit: Audit, *, beside_brief: bool = False) -> Iterator[str]:
    """One paragraph for each requirement, without what the brief says if they stand `beside_brief`."""
    if text := text_findings(audit):
        yield from check_sentences(text)
    told = leading_requirement(audit) if beside_brief else None
    for requirement in audit["requirements"]:
        is_told = requirement is told
        check = leading_check(audit, requirement)
        sentences = [f"{requirement['rule']}: {requirement['verdict']}."]
        if not is_told:
            sentences += [f"{demand(audit, requirement)}.", *on_the_alarm(audit, requirement), *_figure(check)]
        elif "pair" in requirement.get("watch", {}) and check["verdict"] != "fail":
            sentences += [f"The {audit['every']}s together give {interval(check)}, by {place_of(check)}."]
        sentences += _about_the_evidence(audit, requirement, check, is_told=is_told)
        sentences += [*requirement["doubts"][is_told:], *_too_loose(audit, requirement), *_references(requirement)]
        sentences += _not_compared(audit, requirement, beside_brief=beside_brief)
        yield " ".join(sentences)
    if audit["requirements"] and "incomplete" in audit:
        yield incomplete_sentence(audit)


def incomplete_sentence(audit: Audit) -> str:
    incomplete = audit["incomplete"]
    singles = [one for one in incomplete["slices"] if len(one["slice"]) == 1 and one["rows"]]
    singles.sort(key=lambda one: -one["rows"] / one["of"])
    shares = [f"{one['rows']:,} of {one['of']:,} for {group(one['slice'])}" for one in singles]
    by_group = f": {series(shares, 6)}" if shares else ""
    return (
        f"{incomplete['rows']:,} of {incomplete['of']:,} rows were left out as incomplete, with no "
        f"{' or '.join(incomplete['lacking'])}{by_group}."
    )


def title_of_rule(audit: Audit, rule: Rule) -> str:
    """The rule's own title, with its basis and in the user's words, such as "adjusted gap in mean salary"."""
    terms, bounded = Terms.of(audit), rule.title
    if rule.name == f"{RATE}_ratio" and is_turned(audit):
        bounded = f"ratio of the shares {terms.unfavourable}"
    elif own := terms.own_titles.get(rule.name.removesuffix("_ratio")):
        bounded = f"{'ratio' if rule.is_ratio else 'gap'} in {own}"
    return bounded if rule.basis == "raw" else f"{rule.basis} {bounded}"


def demand(audit: Audit, requirement: RequirementResult) -> str:
    rule = parse_rule(requirement["rule"])
    return f"The {title_of_rule(audit, rule)} must be at {'least' if rule.is_ratio else 'most'} {rule.bound:,.12g}"


def _figure(check: Check) -> Iterator[str]:
    if check["value"] is not None and "estimate" not in check:
        yield f"By {place_of(check)}, it is {interval(check)}."
    if "withheld" in check:
        yield f"By {place_of(check)}, the figure is {check['withheld']}."
    if check["verdict"] != "pass" and "telling" in check:
        yield from _between(check["telling"], check)


def _about_the_evidence(audit: Audit, requirement: RequirementResult, check: Check, *, is_told: bool) -> Iterator[str]:
    yield from on_estimates(audit, requirement, check)
    if "reason" in check:
        yield f"{sentence_case(check['reason'])}."
    if "extremes" in check:
        yield _observed(requirement, check)
    if "least_evidence" in check and requirement["verdict"] == "undecided" and not requirement["doubts"]:
        yield from _why_undecided(audit, check, requirement["rows_needed"], is_told=is_told)


def _between(pair: TellingPair, check: Check) -> Iterator[str]:
    """Whom the figure is about or, if it rests on a few rows, whom the verdict is about."""
    names = f"{group(pair['lower'])} and {group(pair['higher'])}"
    if number(pair["figure"]["value"]) != number(check["value"]):
        yield f"The figure with more evidence behind it is {interval(pair['figure'])}, between {names}."
    elif check["pairs"] > 1 and "extremes" not in check:
        yield f"That is between {names}."


def _observed(requirement: RequirementResult, check: Check) -> str:
    """Regulators often go by the observed figure and a test of significance, so an undecided rule gives both."""
    extremes = check["extremes"]
    name, side = ("ratio", "under") if requirement["kind"] == "ratio" else ("gap", "over")
    p_value = "p < 0.0001" if extremes["p_value"] < 1e-4 else f"p = {extremes['p_value']:.2g}"
    if extremes["pairs"] > 1:
        p_value += f", allowing for {extremes['pairs']:,} pairs"
    if extremes["significant"] and len(requirement["checks"]) > 1:
        p_value += f", but not for {len(requirement['checks']):,} checks"
    return (
        f"The observed {name}, {number(check['value'])}, is {side} {requirement['bound']:,.12g}, and the difference "
        f"between {group(extremes['lowest'])} and {group(extremes['highest'])} is "
        f"{'significant' if extremes['significant'] else 'not significant'} ({p_value})."
    )


def _why_undecided(audit: Audit, check: Check, needed: int | None, *, is_told: bool) -> Iterator[str]:
    if check["fails_alone"]:
        yield "Alone this would fail, but the interval is widened because one of several checks can fail by chance."
    elif "reason" not in check and not is_told:
        yield "The interval reaches both sides of the limit."
    weakest = check["least_evidence"]
    if not is_told:
        cases = counted(round(weakest["size"]), "independent case")
        yield f"The least evidence is for {group(weakest['slice'])}, worth about {cases}."
    if is_held_up_by_names(audit, check):
        yield "The names differ too much among themselves for more cases alone to settle it."
    elif needed is None and "reason" not in check and "withheld" not in check:
        yield "The figure sits on the limit, so more rows alone may not settle it."
    elif needed is not None:
        rows = "rows a stratum" if "stratum" in check else "rows"
        yield f"If the figures held, about {needed:,} {rows} would settle it."


def is_too_loose(audit: Audit, requirement: RequirementResult) -> bool:
    """A bound on a gap says little where the rate itself is smaller than the bound."""
    rule = parse_rule(requirement["rule"])
    metrics = rule.metrics
    if (
        rule.is_flip_rate
        or requirement["verdict"] != "pass"
        or requirement["kind"] != "range"
        or not set(metrics) <= _SELECTION_RATES
    ):
        return False
    rates = [audit["overall"][metric]["value"] for metric in metrics]
    return all(rate is not None and min(rate, 1 - rate) < requirement["bound"] for rate in rates)


def _too_loose(audit: Audit, requirement: RequirementResult) -> Iterator[str]:
    if is_too_loose(audit, requirement):
        metric = parse_rule(requirement["rule"]).metrics[0]
        yield (
            f"The {Terms.of(audit).title(metric)} is {level(metric, audit['overall'][metric]['value'])} overall, so "
            "groups could differ many times over within this bound. A rule on the ratio would show that."
        )


def _references(requirement: RequirementResult) -> Iterator[str]:
    """Who was compared with whom, if the rule is against the reference."""
    checks = [check for check in requirement["checks"] if "reference" in check and check["value"] is not None]
    references = dict.fromkeys(group(check["reference"]) for check in checks if check["reference"])
    without = dict.fromkeys(place_of(check, with_estimate=False) for check in checks if not check["reference"])
    if references:
        yield (
            f"Each group is compared with the reference ({series(references, 6)}), whether above or below it. "
            "Other groups are not compared with each other."
        )
    if without:
        opening = "But by" if references else "By"
        yield f"{opening} {series(without, 6)}, no reference group is counted, so all pairs are compared."


def _basis(audit: Audit, requirement: RequirementResult) -> Iterator[str]:
    """Which gap was judged, where there is more than one kind."""
    rule = parse_rule(requirement["rule"])
    if "strata" in audit:
        yield "Groups in different strata are not compared with each other."
    if rule.basis == "adjusted":
        yield f"It says nothing of bias that acts through {series(audit['adjusted_for'], 6)}."
        if (overlap := min(check["overlap"] for check in requirement["checks"])) < POOR_OVERLAP:
            yield f"Few of the groups' rows are alike in those, so a gap rests on {overlap:.0%} of the evidence."
    elif rule.basis == "raw" and "adjusted_for" in audit:
        yield "This is the raw gap. A rule that ends in 'adjusted' is about the part that is left unexplained."
    elif (
        not rule.is_flip_rate
        and (rule.basis, requirement["verdict"]) == ("raw", "undecided")
        and any(gap["metric"] in rule.metrics for gap in audit.get("pooled", []))
    ):
        yield f"To judge all strata together, write '{requirement['rule']} pooled'."


def _not_compared(audit: Audit, requirement: RequirementResult, *, beside_brief: bool) -> Iterator[str]:
    unjudged = list(requirement["attributes_not_judged"])
    if slices_by(audit, [NAMED]) and not any(check["by"] == [NAMED] for check in requirement["checks"]):
        unjudged.append("the named groups")
    if unjudged:
        yield f"This rule is not applied to {series(unjudged, 6)}."
    if entries := requirement["not_compared"]:
        entry = max(entries, key=lambda one: one["rows"])
        text = f"By {' × '.join(entry['by'])}, {entry['rows']:,} of {audit['rows']:,} rows were not compared"
        if "stage" in entry:
            text = f"By {' × '.join(entry['by'])}, {entry['rows']:,} rows were not compared at {entry['stage']}"
        if alone := entry["strata_with_one_group"]:
            text += f": there is only one group within {series(alone, 6)}"
        yield from [f"{text}."] * bool(alone or "stage" in entry or not beside_brief)
    if parse_rule(requirement["rule"]).basis == "pooled":
        rows = min(check["rows_compared"] for check in requirement["checks"] if "stage" not in check)
        if rows < audit["rows"]:
            yield f"Only {rows:,} of {audit['rows']:,} rows count and share a stratum with another group."
    if not beside_brief:
        yield from _basis(audit, requirement)
        yield from _left_out(audit, requirement)


def _left_out(audit: Audit, requirement: RequirementResult) -> Iterator[str]:
    """By the reason, and the largest first."""
    by_reason: dict[str, dict[str, int]] = {}
    for check, one, rows in left_out_groups(audit, requirement):
        reason = "you excluded them" if one["by_setting"] else one["reason"]
        name = group(one["slice"]) + (f" within {check['stratum']}" if "stratum" in check else "")
        by_reason.setdefault(reason, {}).setdefault(name, rows)
    for reason, sizes in by_reason.items():
        names = [f"{name} ({counted(sizes[name], 'row')})" for name in sorted(sizes, key=lambda name: -sizes[name])]
        yield f"Not compared, because {reason}: {series(names, 6)}."
