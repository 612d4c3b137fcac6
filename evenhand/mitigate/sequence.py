"""The cheapest fix that passes, by fixed-sequence testing (Learn then Test; Angelopoulos and others 2021).

A path of ever weaker corrections is fixed before the judging rows are seen. They test the strongest, and go on while it
passes. A wrong pass needs the first correction that truly breaks a rule to pass its own test, so it is no likelier than
in one audit, however long the path is. No step may be skipped, and none tried after one that did not pass.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.messages import models
from evenhand.mitigate.requirements import LEAST_SKILL
from evenhand.mitigate.results import Obstacle, RepairPath

# Shares of the whole correction, down to the model as it is.
STRENGTHS: Sequence[float] = np.linspace(1, 0, 41).round(3).tolist()


class Walk(NamedTuple):
    """`strength` is that of the last correction that passed, or else of the first."""

    strength: float
    tested: int
    passed: bool

    def record(self) -> RepairPath:
        return RepairPath(strength=self.strength, tested=self.tested, passed=self.passed)


def weaken(passes: Callable[[float], bool], strengths: Sequence[float] = STRENGTHS) -> Walk:
    passed = next((step for step, strength in enumerate(strengths) if not passes(strength)), len(strengths))
    return Walk(strengths[max(passed - 1, 0)], min(passed + 1, len(strengths)), passed > 0)


def weaken_while_sound(
    at: Callable[[float], Predictions],
    is_sound: Callable[[Predictions], bool],
    passes: Callable[[Predictions], bool],
    strengths: Sequence[float] = STRENGTHS,
) -> Walk:
    """It goes on past a correction that a guard objects to, but never from a sound one to such a one."""
    was_sound = False

    def goes_on(strength: float) -> bool:
        nonlocal was_sound
        after = at(strength)
        is_now_sound = is_sound(after)
        has_got_worse, was_sound = was_sound and not is_now_sound, is_now_sound
        return not has_got_worse and passes(after)

    return weaken(goes_on, strengths)


def objection(kept: float, lost: str, harm: str | None, *, allow_harm: bool) -> tuple[Obstacle | None, str | None]:
    """What withholds a correction's pass, and its warning. `lost` is the one for too little skill `kept`."""
    if kept < LEAST_SKILL:
        return "no_signal", lost
    if harm and not allow_harm:
        return "harm", models.harm_in_held_out_rows(harm, models.allowing_harm())
    return None, None


def as_selected(audit: Audit, walk: Walk | None) -> Audit:
    """The chosen model's audit, with no more claimed than the sequence shows.

    It was chosen for passing, so its own interval would flatter it. What holds at the audit's confidence is that each
    rule is met, and the end that a pass rests on is therefore the rule's bound (Hsu and Berger 1999).
    """
    if walk is None or not walk.passed:
        return audit
    requirements = deepcopy(audit["requirements"])
    for one in requirements:
        end, widest = ("low", min) if one["kind"] == "ratio" else ("high", max)
        for check in one["checks"]:
            pairs = filter(None, (check.get("telling"), check.get("widest")))
            figures: list[Any] = [check, *(pair["figure"] for pair in pairs)]
            for figure in figures:
                figure[end] = figure[end] if figure[end] is None else widest(figure[end], one["bound"])
    return {**audit, "requirements": requirements}
