"""Requirements on raters and on reward models: each one's first answer, and its figures for a pipeline's metrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from evenhand.core.results import DIGITS, Provenance, RuleFigures, Subject, TrackResults, Verdict
from evenhand.core.tracks import RATERS
from evenhand.fairness.results import Figure
from evenhand.fairness.verdict import Doubt, combine, conclude
from evenhand.messages import raters as said
from evenhand.messages.notice import Notice
from evenhand.raters.estimates import Estimate
from evenhand.raters.results import Concluded, RaterAudit, RatersDetails, RuleCheck, RuleResult
from evenhand.raters.settings import Judging, Rule

EVERYONE = "all raters"
# The name under which a track's results have the raters' figures.
AUDITED = "audited"
_Audit = TypeVar("_Audit", bound=Concluded)


class Measured(NamedTuple):
    """What a rule bounds, for a group of this many `raters`, or with None for all."""

    subject: str
    estimate: Estimate
    raters: int | None = None

    def is_judged(self, judging: Judging) -> bool:
        return self.raters is None or self.raters >= judging.min_size


def subject_of(attribute: str, group: str) -> str:
    """A value such as 1 or "30 to <45" means little without its attribute."""
    attributes, values = attribute.split(" × "), group.split(" × ")
    if len(attributes) != len(values):
        return f"{attribute} {group}"
    return " × ".join(f"{name} {value}" for name, value in zip(attributes, values, strict=True))


def answer(rule: Rule, estimate: Estimate, alpha: float, checks: int = 1) -> Verdict:
    """To pass, each check must by itself. To fail, it allows for the others, so that chance fails none of them."""
    if estimate.reason:
        return "undecided"
    lowest = rule.bound if rule.is_floor else -rule.bound if rule.metric == "position" else -float("inf")
    highest = float("inf") if rule.is_floor else rule.bound
    _, low, high = estimate.limits(alpha)
    if lowest <= low and high <= highest:
        return "pass"
    _, low, high = estimate.limits(alpha / checks)
    return "fail" if low > highest or high < lowest else "undecided"


def seems_broken(rule: Rule, measured: Iterable[Measured], judging: Judging) -> bool:
    """Whether a judged group's estimate lies outside the limit, however unsure it is."""
    judged = (one.estimate for one in measured if one.is_judged(judging))
    values = (one.limits(1 - judging.confidence)[0] for one in judged if not one.reason)
    return any(value < rule.bound if rule.is_floor else value > rule.bound for value in values)


def concluded(
    audit: _Audit,
    judging: Judging,
    measured: Mapping[str, Sequence[Measured]],
    objections: Callable[[Rule], Iterable[Notice]],
) -> _Audit:
    """The audit with its verdict. What is `measured` is by metric, and a pass stands only without `objections`."""
    alpha, requirements = 1 - judging.confidence, []
    for rule in judging.rules:
        judged = [one for one in measured[rule.metric] if one.is_judged(judging)]
        checks = len(judged) * len(judging.rules)
        found = [
            RuleCheck(
                subject=one.subject,
                figure=one.estimate.figure(alpha),
                verdict=answer(rule, one.estimate, alpha, checks),
            )
            for one in judged
        ]
        result = RuleResult(
            rule=rule.text,
            metric=rule.metric,
            is_floor=rule.is_floor,
            bound=rule.bound,
            verdict=combine(check["verdict"] for check in found),
            checks=found,
            not_judged=[one.subject for one in measured[rule.metric] if not one.is_judged(judging)],
            doubts=[],
        )
        requirements.append(result)
        result["doubts"] += _why_open(judged) if result["verdict"] == "undecided" else []
    audit["requirements"] = requirements
    rules = {rule.text: rule for rule in judging.rules}
    return conclude(audit, [Doubt(lambda result: objections(rules[result["rule"]]))])


def _why_open(judged: Sequence[Measured]) -> list[Notice]:
    if not judged:
        return [said.no_groups_of_raters()]
    if not (absent := [one for one in judged if one.estimate.reason]):
        return []
    least = max(one.raters or 0 for one in absent) + 1
    would_help = all(one.raters for one in absent) and sum((one.raters or 0) >= least for one in judged) > 1
    return [
        said.not_measured(absent[0].subject, absent[0].estimate.reason, len(absent) - 1, least if would_help else None)
    ]


def worst_check(rule: RuleResult) -> RuleCheck | None:
    """The one that decides the rule: a failure before an open one, and of those the furthest out."""

    def badness(check: RuleCheck) -> tuple[int, float]:
        value = check["figure"]["value"] or 0
        size = -value if rule["is_floor"] else abs(value) if rule["metric"] == "position" else value
        return ("pass", "undecided", "fail").index(check["verdict"]), size

    return max((check for check in rule["checks"] if check["figure"]["value"] is not None), key=badness, default=None)


def rule_figures(audit: Concluded) -> RuleFigures:
    """Each rule's worst figure, under the name that the metrics give it, and its verdict."""
    figures: RuleFigures = {}
    for rule in audit["requirements"]:
        name = {"shortfall": "worst_shortfall", "agreement": "lowest_agreement"}.get(rule["metric"], rule["metric"])
        values = [check["figure"]["value"] for check in rule["checks"] if check["figure"]["value"] is not None]
        worst = (
            min(values, default=None)
            if rule["is_floor"]
            else max(values, default=None, key=abs if name == "position" else None)
        )
        figures |= {name: rounded(worst), f"{name}_verdict": rule["verdict"]}
    return figures


def as_results(audit: RaterAudit, dataset: Subject, origin: Provenance) -> TrackResults[RatersDetails]:
    def largest(figures: Iterable[Figure]) -> float | None:
        return rounded(max((one["value"] for one in figures if one["value"] is not None), default=None))

    tests = filter(None, [*audit["disagreement"], audit["intersection"]])
    figures = {
        "alpha": rounded(audit["alpha"]["value"]),
        "disagreement": largest(group["disagreement"] for group in audit["groups"]),
        "disagreement_p": rounded(
            min((max(one["p_value"], 10**-DIGITS) for one in tests if "reason" not in one), default=None)
        ),
        "overruled": largest(group["overruled_beyond"] for group in audit["groups"]),
    }
    if audit["position"]:
        figures["position"] = rounded(audit["position"]["lean"]["value"])
    rules = {"validation": {AUDITED: rule_figures(audit)}}
    details = RatersDetails(dataset=dataset, audit=audit, rules=rules, provenance=origin)
    return TrackResults(RATERS.name, {AUDITED: figures}, {}, details)


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, DIGITS)
