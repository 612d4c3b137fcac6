"""Requirements as users write them: `fpr=0.05` or `impact_ratio>=0.8`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from evenhand.core import plugins
from evenhand.core.config import Settings, Texts
from evenhand.core.errors import did_you_mean
from evenhand.fairness.metrics.catalogue import CRITERIA, IMPACT_RATIOS, METRICS

_GAPS: dict[str, tuple[str, ...]] = {name: (name,) for name in METRICS} | CRITERIA
_RATIOS = {name: (metric,) for name, metric in IMPACT_RATIOS.items()} | {
    f"{name}_ratio": metrics for name, metrics in _GAPS.items() if name != "calibration_gap"
}
_RULE = re.compile(r"\s*([\w.:]+)\s*(<=|>=|=|≤|≥)\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*", re.IGNORECASE)


class Rule(NamedTuple):
    name: str
    metrics: tuple[str, ...]
    is_ratio: bool
    bound: float


def parse_rule(text: str) -> Rule:
    match = _RULE.fullmatch(text)
    if match is None:
        raise ValueError(
            f"{text!r} is not a rule. Write fpr=0.05 for a gap or 'impact_ratio>=0.8' for a ratio; "
            "in a shell, a rule with > needs its quotes."
        )
    name, sign, bound = match[1].lower().replace("equalized", "equalised"), match[2], float(match[3])
    name = name.removesuffix("_difference")
    if name not in _GAPS | _RATIOS and plugins.is_known("metrics", match[1]):
        name = match[1]
    elif name not in _GAPS | _RATIOS:
        raise ValueError(f"there is no metric {match[1]!r}. {did_you_mean(name, _GAPS | _RATIOS)}")
    is_ratio = name in _RATIOS
    if is_ratio != (sign in (">=", "≥")):
        right = f"a ratio takes a lower bound: {name}>=" if is_ratio else f"a gap takes an upper bound: {name}="
        raise ValueError(f"{text!r}: {right}{match[3]}.")
    if bound > 1:
        raise ValueError(f"{text!r}: the bound is a share between 0 and 1, so 5% is 0.05.")
    return Rule(name, (_GAPS | _RATIOS).get(name, (name,)), is_ratio, bound)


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
        parse_rule(self.rule)
        return self
