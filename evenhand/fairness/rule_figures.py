"""Each requirement's value and verdict, under the names that a pipeline's metrics give them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from evenhand.core.results import DIGITS, RuleFigures
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.rules import parse_rule


class RuleKeys(NamedTuple):
    value: str
    verdict: str


def rule_keys(rules: Iterable[str]) -> list[RuleKeys]:
    """They leave out the bound, so that runs with different bounds share a column."""
    seen: Counter[str] = Counter()
    keys = []
    for rule in map(parse_rule, rules):
        # DVC takes a dot for nesting.
        name = rule.name.replace(".", "_").replace(":", "_")
        kind = "" if rule.basis == "raw" else f"_{rule.basis}"
        kind += "_vs_reference" * rule.against_reference
        seen[name + kind] += 1
        kind += f"_{seen[name + kind]}" if seen[name + kind] > 1 else ""
        keys.append(RuleKeys(f"{name}{kind}{'' if rule.is_ratio else '_gap'}", f"{name}{kind}_verdict"))
    return keys


def rule_figures(requirements: list[RequirementResult]) -> RuleFigures:
    """A value is the worst of the rule's checks."""
    figures: RuleFigures = {}
    for keys, one in zip(rule_keys(one["rule"] for one in requirements), requirements, strict=True):
        values = [round(check["value"], DIGITS) for check in one["checks"] if check["value"] is not None]
        figures[keys.value] = (min if one["kind"] == "ratio" else max)(values, default=None)
        if any("withheld" in check for check in one["checks"]):
            figures[keys.value] = None
        figures[keys.verdict] = one["verdict"]
    return figures
