"""Requirements as users write them: `fpr=0.05`, `impact_ratio>=0.8` or `fpr=0.05 vs reference`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import model_validator

from evenhand.core import plugins
from evenhand.core.config import Settings, Texts
from evenhand.core.errors import did_you_mean
from evenhand.core.results import DIGITS, RuleFigures
from evenhand.core.spelling import in_british_spelling
from evenhand.fairness.metrics.catalogue import CRITERIA, IMPACT_RATIOS, METRICS
from evenhand.fairness.results import Audit, RequirementResult

_GAPS: dict[str, tuple[str, ...]] = {name: (name,) for name in METRICS} | CRITERIA
_RATIOS: dict[str, tuple[str, ...]] = {name: (metric,) for name, metric in IMPACT_RATIOS.items()}
_RATIOS |= {f"{name}_ratio": metrics for name, metrics in _GAPS.items() if not METRICS[metrics[0]].why_no_ratio}
# The share of matched cases whose decisions differ. It needs what a selection rate needs.
FLIP_RATE = "flip_rate"
_RULES = _GAPS | _RATIOS | {FLIP_RATE: ("selection_rate",)}
_RULE = re.compile(
    r"\s*([\w.:]+)\s*(<=|>=|=|≤|≥)\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)((?:\s+(?:vs\.?\s+reference|pooled|adjusted))*)\s*",
    re.IGNORECASE,
)
BOUND_IS_A_SHARE = "the bound is a share between 0 and 1, so 5% is 0.05."
Basis = Literal["raw", "pooled", "adjusted"]
_BASES: tuple[Basis, ...] = ("pooled", "adjusted")


class Rule(NamedTuple):
    name: str
    metrics: tuple[str, ...]
    is_ratio: bool
    bound: float
    against_reference: bool = False
    basis: Basis = "raw"

    @property
    def is_flip_rate(self) -> bool:
        return self.name == FLIP_RATE

    @property
    def is_of_pairs(self) -> bool:
        """Whether it bounds a distance between two slices, and no difference of their values."""
        return METRICS[self.metrics[0]].is_of_pairs

    @property
    def title(self) -> str:
        """What it bounds, in words. A report puts the user's own in their place."""
        if self.is_flip_rate:
            return "flip rate"
        name = self.name.removesuffix("_ratio") if self.is_ratio else self.name
        spoken = METRICS[name].title if name in METRICS else plugins.short_name(name).replace("_", " ")
        if self.is_of_pairs:
            return spoken
        return f"{spoken} ratio" if self.is_ratio else f"gap in {spoken}"


def parse_rule(text: str) -> Rule:
    """A name that is not built in is taken for a plug-in's, which a stored report may name without having it."""
    written_name, sign, written_bound, suffixes = _parts_of(text)
    is_floor = sign in (">=", "≥")
    name, metrics, is_ratio = _meaning(written_name, is_floor)
    if is_ratio != is_floor:
        right = f"a ratio takes a lower bound: {name}>=" if is_ratio else f"a gap takes an upper bound: {name}="
        raise ValueError(f"{text!r}: {right}{written_bound}.")
    bases = [basis for basis in _BASES if basis in suffixes.lower()]
    if len(bases) > 1:
        raise ValueError(f"{text!r}: write pooled or adjusted. An adjusted gap allows for the strata as well.")
    rule = Rule(name, metrics, is_ratio, float(written_bound), "reference" in suffixes.lower(), *bases)
    if rule.is_flip_rate and suffixes:
        raise ValueError(f"{text!r}: a flip rate is of whole cases, so it can't end in {suffixes.strip()!r}.")
    is_share = metrics[0] in METRICS and METRICS[metrics[0]].unit != "own"
    if rule.bound > 1 and (is_ratio or is_share):
        raise ValueError(f"{text!r}: {BOUND_IS_A_SHARE}")
    return rule


def is_built_in(name: str) -> bool:
    return _meaning(name, is_floor=False)[0] in _RULES


def _parts_of(text: str) -> tuple[str, ...]:
    match = _RULE.fullmatch(text)
    if match is None:
        raise ValueError(
            f"{text!r} is not a rule. Write fpr=0.05 for a gap or 'impact_ratio>=0.8' for a ratio; either may end in "
            "'vs reference', 'pooled' or 'adjusted'. In a shell, a rule with > or a space needs its quotes."
        )
    return match.groups()


def _meaning(written: str, is_floor: bool) -> tuple[str, tuple[str, ...], bool]:
    """The rule's name, its metrics, and whether it is a ratio."""
    name = in_british_spelling(written.lower()).removesuffix("_difference")
    if name in _RULES:
        return name, _RULES[name], name in _RATIOS
    is_ratio = is_floor and written.endswith("_ratio")
    return written, (written.removesuffix("_ratio") if is_ratio else written,), is_ratio


def _refuse_unknown(text: str) -> None:
    written, sign, *_ = _parts_of(text)
    name, (metric, *_), _ = _meaning(written, sign in (">=", "≥"))
    if name not in _RULES and not plugins.is_known("metrics", metric):
        raise ValueError(f"there is no metric {written!r}. {did_you_mean(name, _RULES)}")


class Requirement(Settings):
    """A rule, for the named attributes and their intersections, or else for all."""

    rule: str
    attributes: Texts = []

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | Requirement) else {"rule": data}

    @model_validator(mode="after")
    def _is_a_rule(self) -> Self:
        _refuse_unknown(self.rule)
        if parse_rule(self.rule).is_flip_rate and self.attributes:
            raise ValueError("a flip rate is of whole cases, so it takes no `attributes`.")
        return self


# Each requirement's value and verdict, under the names that a pipeline's metrics give them.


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
        says_what_it_is = rule.is_ratio or rule.is_flip_rate or rule.is_of_pairs
        keys.append(RuleKeys(f"{name}{kind}{'' if says_what_it_is else '_gap'}", f"{name}{kind}_verdict"))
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


def alarm_figures(audit: Audit) -> RuleFigures:
    """For an audit with periods: whether the alarm has rung and in which, and each rule's figure in the latest.

    DVC drops a null from its tables, so `alarm` is false while it is silent.
    """
    if not audit.get("periods"):
        return {}
    latest = audit["periods"][-1]
    figures: RuleFigures = {"alarm": audit["alarm"] is not None, "alarm_period": audit["alarm"]}
    figures["latest_period"] = latest["period"]
    for keys, found in zip(rule_keys(one["rule"] for one in latest["rules"]), latest["rules"], strict=True):
        figures[f"{keys.value}_latest"] = None if found["value"] is None else round(found["value"], DIGITS)
    return figures
