"""Requirements as users write them: `fpr=0.05`, `impact_ratio>=0.8` or `fpr=0.05 vs reference`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from evenhand.core import plugins
from evenhand.core.config import Settings, Texts
from evenhand.core.errors import did_you_mean
from evenhand.core.spelling import in_british_spelling
from evenhand.fairness.metrics.catalogue import CRITERIA, IMPACT_RATIOS, METRICS

_GAPS: dict[str, tuple[str, ...]] = {name: (name,) for name in METRICS} | CRITERIA
_RATIOS: dict[str, tuple[str, ...]] = {name: (metric,) for name, metric in IMPACT_RATIOS.items()}
_RATIOS |= {f"{name}_ratio": metrics for name, metrics in _GAPS.items() if not METRICS[metrics[0]].can_be_negative}
_RULES = _GAPS | _RATIOS
_RULE = re.compile(
    r"\s*([\w.:]+)\s*(<=|>=|=|≤|≥)\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)(\s+vs\.?\s+reference)?\s*", re.IGNORECASE
)


class Rule(NamedTuple):
    name: str
    metrics: tuple[str, ...]
    is_ratio: bool
    bound: float
    against_reference: bool = False


def parse_rule(text: str) -> Rule:
    match = _RULE.fullmatch(text)
    if match is None:
        raise ValueError(
            f"{text!r} is not a rule. Write fpr=0.05 for a gap or 'impact_ratio>=0.8' for a ratio; "
            "either may end in 'vs reference'. In a shell, a rule with > or a space needs its quotes."
        )
    written_name, sign, written_bound, suffix = match.groups()
    name = _known_name(written_name)
    is_ratio = name in _RATIOS
    if is_ratio != (sign in (">=", "≥")):
        right = f"a ratio takes a lower bound: {name}>=" if is_ratio else f"a gap takes an upper bound: {name}="
        raise ValueError(f"{text!r}: {right}{written_bound}.")
    rule = Rule(name, _RULES.get(name, (name,)), is_ratio, float(written_bound), suffix is not None)
    is_in_own_units = not is_ratio and METRICS[rule.metrics[0]].unit == "own"
    if rule.bound > 1 and not is_in_own_units:
        raise ValueError(f"{text!r}: the bound is a share between 0 and 1, so 5% is 0.05.")
    return rule


def _known_name(written: str) -> str:
    name = in_british_spelling(written.lower()).removesuffix("_difference")
    if name in _RULES:
        return name
    if plugins.is_known("metrics", written):
        return written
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
        parse_rule(self.rule)
        return self
