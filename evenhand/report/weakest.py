"""Where a requirement is weakest: the check to lead with, the surest one, and the one with the worst figure.

The worst figure often rests on a handful of rows, and the surest on the largest groups, so the lead is neither. It is
the worst that has evidence behind it.
"""

from typing import NamedTuple

from evenhand.fairness.judging.checks import is_within
from evenhand.fairness.results import Audit, Check, Gap, Interval, RequirementResult, SliceResult, TellingPair, figure
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages.numbers import number
from evenhand.report.parts import gap_entry, slice_entry, summary_of


class PairFigure(NamedTuple):
    """A check's figure, the two `groups` that it is between if the report says, and whether they surely `differ`."""

    check: Check
    figure: Interval
    groups: tuple[SliceResult, ...] = ()
    differ: bool = False


class Weakest(NamedTuple):
    """`surest` and `worst` are None where they would only repeat the `lead`, which has no figure if `found` is None."""

    lead: Check
    found: PairFigure | None
    surest: PairFigure | None
    worst: PairFigure | None


def weakest(audit: Audit, requirement: RequirementResult) -> Weakest:
    lead = leading_check(audit, requirement)
    if (found := _telling(audit, lead)) is None:
        return Weakest(lead, None, None, None)
    sign, measured = _sign(requirement), [one for one in requirement["checks"] if one["value"] is not None]
    surest = _telling(audit, _surest_check(requirement), is_surest=True) if requirement["verdict"] != "pass" else None
    if surest and not (surest.differ and _best_end(surest.figure, sign) > _best_end(found.figure, sign)):
        surest = None
    worst = _own(audit, requirement, max(measured, key=lambda one: sign * (one["value"] or 0.0))) if measured else None
    if worst and sign * worst.figure["value"] <= sign * found.figure["value"]:
        worst = None
    told = number(found.figure["value"])
    return Weakest(
        lead, found, *(one if one and number(one.figure["value"]) != told else None for one in (surest, worst))
    )


def leading_check(audit: Audit, requirement: RequirementResult) -> Check:
    """A pass is shown by its worst figure, so that it looks no better than it is."""
    sign, verdict, rule = _sign(requirement), requirement["verdict"], parse_rule(requirement["rule"])
    measured = [check for check in requirement["checks"] if check["value"] is not None]
    if verdict == "pass" and (hidden := [check for check in requirement["checks"] if "withheld" in check]):
        # It may be the worst, and then any other figure would flatter.
        return hidden[0]
    if verdict == "pass" and measured:
        return max(measured, key=lambda check: sign * (check["value"] or 0.0))

    def has_evidence(found: PairFigure) -> bool:
        is_large = all(entry["rows"] >= FEWEST_CASES for entry in found.groups)
        return found.check["verdict"] == "fail" or (is_large and (verdict != "fail" or found.differ))

    told = filter(None, (_telling(audit, check) for check in requirement["checks"] if "telling" in check))
    beyond = [one for one in told if not is_within(rule, one.figure["value"]) and has_evidence(one)]
    # Of equal figures, the surest leads.
    lead = max(beyond, key=lambda one: (sign * one.figure["value"], _best_end(one.figure, sign)), default=None)
    return _surest_check(requirement) if lead is None else lead.check


def leading_requirement(audit: Audit) -> RequirementResult | None:
    """Of those with the audit's verdict, the one that uses up most of what it allows.

    A text audit can have its verdict from its flip rate alone.
    """

    def excess(requirement: RequirementResult) -> float:
        if (found := _telling(audit, leading_check(audit, requirement))) is None:
            return 0.0
        is_ratio, value, bound = requirement["kind"] == "ratio", found.figure["value"], requirement["bound"]
        return (1 - value if is_ratio else value) / max(1 - bound if is_ratio else bound, 1e-12)

    alike = [one for one in audit["requirements"] if one["verdict"] == audit["verdict"]]
    return max(alike, key=excess) if len(alike) > 1 else next(iter(alike), None)


def leading_pair(check: Check) -> TellingPair:
    return check.get("widest", check["telling"])


def _sign(requirement: RequirementResult) -> int:
    """With it, a higher figure is a worse one, for a ratio as for a gap."""
    return -1 if requirement["kind"] == "ratio" else 1


def _best_end(found: Interval, sign: int) -> float:
    return min(sign * found["low"], sign * found["high"])


def _interval(check: Check) -> Interval | None:
    if check["value"] is None or check["low"] is None or check["high"] is None:
        return None
    return figure(check["value"], check["low"], check["high"])


def _telling(audit: Audit, check: Check, *, is_surest: bool = False) -> PairFigure | None:
    """The check's own figure, unless that is of another pair than the one that is told."""
    own = _interval(check)
    if "telling" not in check:
        return own and PairFigure(check, own)
    pair = check["telling"] if is_surest else leading_pair(check)
    groups = tuple(slice_entry(summary_of(audit, check), values) for values in (pair["lower"], pair["higher"]))
    is_own = own and number(own["value"]) == number(pair["figure"]["value"]) and not is_surest
    return PairFigure(
        check, own if own and is_own and "widest" not in check else pair["figure"], groups, pair["differ"]
    )


def _own(audit: Audit, requirement: RequirementResult, check: Check) -> PairFigure | None:
    own, rule, told = _interval(check), parse_rule(requirement["rule"]), _telling(audit, check)
    if own is None or (told and told.groups and number(told.figure["value"]) == number(own["value"])):
        return told
    if rule.basis != "raw" or rule.is_flip_rate or check.get("reference"):
        return PairFigure(check, own)
    summary = summary_of(audit, check)
    gaps = [
        gap for metric in rule.metrics if (gap := gap_entry(summary["gaps"], metric, check["by"])) and "lowest" in gap
    ]

    def distance(gap: Gap) -> float:
        return abs(((gap["ratio"] if rule.is_ratio else gap["range"])["value"] or 0.0) - own["value"])

    ends = [(gap["lowest"], gap["highest"]) for gap in sorted(gaps, key=distance)]
    return PairFigure(check, own, tuple(slice_entry(summary, values) for values in next(iter(ends), ())))


def _surest_check(requirement: RequirementResult) -> Check:
    """The check that is nearest to a fail or, if every value is within the bound, furthest from a pass."""
    checks, sign = requirement["checks"], _sign(requirement)
    deciding = [check for check in checks if check["verdict"] == requirement["verdict"]]
    deciding = deciding or [check for check in checks if not check["verdict"] and requirement["verdict"] != "fail"]
    # An alarm can fail a rule that every check of all rows passes.
    deciding = deciding or checks

    outside, within = [], []
    for check in deciding:
        if found := _interval(check):
            best_end, worst_end = sorted([sign * found["low"], sign * found["high"]])
            if sign * found["value"] > sign * requirement["bound"]:
                outside.append((best_end, check))
            else:
                within.append((worst_end, check))
    # Where no figure that is shown is beyond the bound, a withheld one is what decides.
    if not outside and requirement["verdict"] != "pass":
        deciding = sorted(deciding, key=lambda check: ("withheld" not in check, "telling" not in check))
    if not (outside or within) or (not outside and "withheld" in deciding[0]):
        return deciding[0]
    return max(outside or within, key=lambda found: found[0])[1]
