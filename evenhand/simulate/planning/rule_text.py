"""A linear rule in words: as a formula in the observation's own units, where that is short enough to read."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.core.errors import counted
from evenhand.messages.numbers import with_minus
from evenhand.simulate.planning.spaces import Actions, Amounts, Features, Options, Switches, indexed

MOST_TERMS, MOST_NAMED = 12, 3
# A chance that would be printed as 0.0%.
RARE = 0.0005
# In deviations. A feature whose mean is further from 0 is written as a difference, or rounding would spoil the sum.
FAR_FROM_ZERO = 10


class LinearRule(NamedTuple):
    """Each score is `at_centre` + `weights` × (features - `centre`). Features usually vary by their `spread`."""

    weights: np.ndarray
    at_centre: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    noise: float


def in_words(rule: LinearRule, seen: Features, actions: Actions, *, is_shared: bool) -> str:
    """It follows "Its rule is". With `is_shared`, every part of the action has the same weights on its own features."""
    names = indexed("action", actions.shape)
    is_alike = is_shared and actions.parts > 1 and len({*actions.low}) == len({*actions.high}) == 1
    names = names[:1] if is_alike else names
    is_short = not rule.weights.any() and _likely_options(rule, actions) <= MOST_TERMS
    scores = len(names) * actions.options
    if np.count_nonzero(rule.weights[:scores]) + (len(names) if is_short else scores) > MOST_TERMS:
        text = _in_outline(rule, seen, actions)
    else:
        if isinstance(actions, Amounts):
            text = _amounts(rule, seen, actions, names)
        elif isinstance(actions, Options):
            text = _options(rule, seen, actions, names)
        else:
            text = _switches(rule, seen, actions, names)
        text += f", and likewise for all {actions.parts:,} parts of the action" * is_alike
    if seen.unread:
        return f"{text}. It can't read {', '.join(seen.unread)}, since it takes only numbers"
    return f"{text}, whatever it observes" if seen.count and not rule.weights.any() else text


def _likely_options(rule: LinearRule, actions: Actions) -> int:
    if not isinstance(actions, Options):
        return actions.parts
    return int((actions.chances(rule.at_centre.reshape(actions.parts, -1), np.array(rule.noise)) >= RARE).sum())


def _figure(value: float, digits: int = 4) -> str:
    return with_minus(f"{value + 0.0:.{digits}g}")


def _formula(rule: LinearRule, seen: Features, score: int, unit: float = 1.0, middle: float = 0.0) -> str:
    constant, terms = middle + unit * rule.at_centre[score], ""
    for feature in np.flatnonzero(rule.weights[score]):
        weight, name, centre = unit * rule.weights[score, feature], seen.names[feature], rule.centre[feature]
        if abs(centre) > FAR_FROM_ZERO * rule.spread[feature]:
            digits = 4 + int(np.log10(abs(centre) / rule.spread[feature]))
            name = f"({name} {'−' if centre > 0 else '+'} {_figure(abs(centre), digits)})"
        else:
            constant -= weight * centre
        terms += f" {'+' if weight > 0 else '−'} {_figure(abs(weight))} × {name}"
    return _figure(constant) + terms


def _amounts(rule: LinearRule, seen: Features, actions: Amounts, names: list[str]) -> str:
    if not rule.weights.any():
        amounts = (_figure(one, 15 if actions.is_whole else 4) for one in actions.amounts(rule.at_centre))
        return "to set " + "; ".join(f"{name} to {one}" for name, one in zip(names, amounts, strict=False))
    text = "; ".join(
        f"{name} to {_formula(rule, seen, part, actions.unit[part], actions.middle[part])}"
        for part, name in enumerate(names)
    )
    return f"to set {text}, {'rounded and ' * actions.is_whole}kept within the action's space"


def _switches(rule: LinearRule, seen: Features, actions: Actions, names: list[str]) -> str:
    clauses = []
    for part, name in enumerate(names):
        low, high, score = actions.low[part], actions.high[part], rule.at_centre[part]
        if not rule.weights[part].any():
            chance = special.expit(score / rule.noise) if rule.noise else float(score > 0)
            clauses.append(f"{name} to {_by_chance({high: chance, low: 1 - chance} if high > low else {low: 1})}")
        elif rule.noise:
            odds = _formula(rule, seen, part, 1 / rule.noise)
            clauses.append(f"{name} to {high:g} with log-odds of {odds}, and otherwise to {low:g}")
        else:
            clauses.append(f"{name} to {high:g} where {_formula(rule, seen, part)} > 0, and otherwise to {low:g}")
    return f"to set {'; '.join(clauses)}"


def _options(rule: LinearRule, seen: Features, actions: Options, names: list[str]) -> str:
    chances = actions.chances(rule.at_centre.reshape(actions.parts, -1), np.array(rule.noise))
    clauses = []
    for part, name in enumerate(names):
        values = np.arange(actions.low[part], actions.high[part] + 1)
        if not rule.weights.any():
            clauses.append(f"{name} to {_by_chance(dict(zip(values, chances[part], strict=False)))}")
            continue
        scores = ", ".join(
            f"{_formula(rule, seen, part * actions.options + option, 1 / (rule.noise or 1))} for {value:g}"
            for option, value in enumerate(values)
        )
        clauses.append(f"{name} by {'a softmax' if rule.noise else 'the highest'} of these scores: {scores}")
    return f"to set {'; '.join(clauses)}"


def _by_chance(chances: dict[float, float]) -> str:
    likely = {value: chance for value, chance in chances.items() if chance >= RARE}
    if len(likely) == 1:
        return f"{next(iter(likely)):g}"
    return " or ".join(f"{value:g} (chance {chance:.1%})" for value, chance in sorted(likely.items()))


def _in_outline(rule: LinearRule, seen: Features, actions: Actions) -> str:
    is_random = bool(rule.noise) and isinstance(actions, Options | Switches)
    if not rule.weights.any():
        return "to draw its action by chances that never change" if is_random else "to repeat one action"
    pull = (abs(rule.weights) * rule.spread).sum(axis=0)
    by_entry = Counter[str]()
    for feature in np.flatnonzero(pull):
        by_entry[seen.entries[feature]] += pull[feature]
    strongest = [name for name, _ in by_entry.most_common(MOST_NAMED)]
    return (
        f"to act{', partly at random,' * is_random} on {counted(len(rule.at_centre), 'weighted sum')} of "
        f"{counted(int(np.count_nonzero(pull)), 'observed number')}, with the most weight on {', '.join(strongest)}"
    )
