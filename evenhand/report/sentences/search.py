"""What a search for harmed groups found, or what it would have found, in plain sentences."""

import math
import sys
from collections.abc import Iterator, Mapping

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Interval, SearchFacts, WrittenCondition
from evenhand.messages.numbers import with_minus
from evenhand.report.wording import Terms, amount, level, series

SELECTION_IS_NO_BIAS = "Columns that rightly decide the outcome show up here too, so these are leads and not verdicts."


def in_words(conditions: Mapping[str, WrittenCondition]) -> str:
    clauses = [f"{name} {clause}" for name, condition in conditions.items() for clause in _clauses(condition)]
    return series(clauses, len(clauses))


def _clauses(condition: WrittenCondition) -> Iterator[str]:
    if "missing" in condition:
        yield "is missing" if condition["missing"] else "is not missing"
    if "one_of" in condition:
        yield f"is {' or '.join(condition['one_of'])}"
    if "none_of" in condition:
        yield f"is not {' or '.join(condition['none_of'])}"
    (low, is_over), (high, is_under) = _bound(condition.get("min")), _bound(condition.get("max"))
    if low and high and not (is_over or is_under):
        yield f"is {low}" if low == high else f"is from {low} to {high}"
    else:
        yield from [f"is {'over' if is_over else 'at least'} {low}"] * bool(low)
        yield from [f"is {'under' if is_under else 'at most'} {high}"] * bool(high)


def _bound(end: float | None) -> tuple[str, bool]:
    """As text, and whether it is strict: `age>18` is kept as at least the next number after 18."""
    if end is None:
        return "", False
    written = 0.0 if abs(end) < sys.float_info.min else float(f"{end:.12g}")
    return with_minus(f"{written:.12g}"), end != written and math.nextafter(written, end) == end


def _level(metric: str, found: Interval) -> str:
    return f"{level(metric, found['value'])} ({level(metric, found['low'])} to {level(metric, found['high'])})"


def search_sentences(audit: Audit) -> Iterator[str]:
    if "search" not in audit:
        return
    facts, found = audit["search"], audit["found"]
    metric = facts["metric"]
    named = Terms.of(audit).title(metric)
    opening = f"A search of {counted(len(facts['columns']), 'column')} found"
    if found:
        yield f"{opening} {counted(len(found), 'group')} whose {named} surely stands out:"
    else:
        yield f"{opening} no group whose {named} is surely worse than the rest's. {reach(facts)}"
    for group in found:
        yield (
            f"Where {in_words(group['conditions'])} ({counted(group['rows'], 'row')}), it is "
            f"{_level(metric, group['value'])}, against {level(metric, group['rest']['value'])} for the rest."
        )
    if found and metric in ("selection_rate", "above_median_rate", "mean_prediction", "mean_outcome"):
        yield SELECTION_IS_NO_BIAS
    if "changes" in audit:
        yield from _made_worse(audit, metric)


def reach(facts: SearchFacts) -> str:
    """What it would have found."""
    harms = [
        f"by {amount(facts['metric'], one['difference'])} in {one['share']:.0%} of the rows"
        for one in facts["detectable"]
        if one["difference"] is not None
    ]
    if not harms:
        return "That shows little: the rows are too few, or too much alike, for it to have found one."
    return f"It would most likely have found a group that is worse {', or '.join(harms)}."


def _made_worse(audit: Audit, metric: str) -> Iterator[str]:
    named = Terms.of(audit).title(metric)
    if "made_worse" not in audit:
        yield f"The two models' {named} can't be compared row by row, so changes were not searched."
        return
    if not audit["made_worse"]:
        yield f"The search found no group whose {named} the new model surely made worse than the rest's."
    for group in audit["made_worse"]:
        change = group["value"]
        yield (
            f"Made worse: where {in_words(group['conditions'])} ({counted(group['rows'], 'row')}), {named} "
            f"went from {level(metric, group['before']['value'])} to {level(metric, group['after']['value'])}, a "
            f"change of between {amount(metric, change['low'], unit=False)} and {amount(metric, change['high'])}."
        )
