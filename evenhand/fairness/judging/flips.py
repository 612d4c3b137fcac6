"""The rule on the flip rate of matched cases, which is checked in each stratum."""

from evenhand.core.errors import InputError
from evenhand.core.results import Verdict
from evenhand.fairness.judging.checks import rows_at_which
from evenhand.fairness.measuring.flips import NO_DECISIONS, Flips
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Check, Interval, RequirementResult, figure
from evenhand.fairness.rules import FLIP_RATE, parse_rule
from evenhand.fairness.slicing import NAMED, strata
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import bonferroni_z
from evenhand.fairness.verdict import combine
from evenhand.messages.notice import option


def count_checks(people: Predictions) -> int:
    return 1 if people.stratum is None else len(people.stratum.categories)


def judge_flips(
    text: str, people: Predictions, spec: AuditSpec, fail_alpha: float, *, at_worst: bool = False
) -> RequirementResult:
    """With `at_worst`, a case that lacks a decision is taken to flip."""
    if people.case is None:
        raise InputError(
            f"the requirement {text!r} can't be judged: a flip rate is of matched cases, whose rows differ only in "
            f"identity. Name the column that marks a case with {option('match')}."
        )
    bound, checks = parse_rule(text).bound, []
    for stratum, part in list(strata(people)) or [("", people)]:
        if not (flips := Flips(part, spec, at_worst=at_worst)).decisions:
            raise InputError(f"the requirement {text!r} can't be judged: {NO_DECISIONS}.")
        check = _check(flips, bound, len(part), spec.alpha, fail_alpha)
        checks.append(check if people.stratum is None else Check(**check, stratum=stratum))

    verdict = combine(check["verdict"] for check in checks if check["verdict"])
    needed = [check.get("rows_needed") for check in checks if check["verdict"] == "undecided"]
    return RequirementResult(
        rule=text,
        metric=FLIP_RATE,
        kind="range",
        bound=bound,
        verdict=verdict,
        rows_needed=max(filter(None, needed), default=None) if verdict == "undecided" and all(needed) else None,
        checks=checks,
        attributes_not_judged=[],
        not_compared=[],
        doubts=[],
    )


def _check(flips: Flips, bound: float, rows: int, alpha: float, fail_alpha: float) -> Check:
    by = list(flips.people.attributes) or [NAMED]
    if reason := flips.why_no_rate:
        return Check(by=by, value=None, low=None, high=None, verdict="undecided", left_out=[], reason=reason)
    rate = flips.rate()

    def interval(rate: Estimates) -> Interval:
        (low,), (high,) = rate.tail_limits(bonferroni_z(1, fail_alpha))[0], rate.tail_limits(bonferroni_z(1, alpha))[1]
        return figure(rate.value[0], low, high)

    def verdict(found: Interval) -> Verdict:
        return "pass" if found["high"] <= bound else "fail" if found["low"] > bound else "undecided"

    found = interval(rate)
    check = Check(by=by, **found, verdict=verdict(found), left_out=[])
    if check["verdict"] == "undecided":
        check["rows_needed"] = rows_at_which(
            lambda growth: verdict(interval(rate.with_evidence(growth))) != "undecided", rows
        )
    return check
