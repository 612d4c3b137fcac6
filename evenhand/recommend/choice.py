"""Which policy is judged and advised on: the one tuned on feedback, or PPO's. No test row has a say."""

from typing import NamedTuple

from evenhand.core.results import Verdict
from evenhand.fairness.results import Interval
from evenhand.recommend.results import PolicyChoice


class Standing(NamedTuple):
    """A policy's, on the validation rows."""

    gap: float
    verdict: Verdict | None


def is_worse_on_both(gain: Interval, gap: float, gap_before: float) -> bool:
    return gain["value"] < 0 and gap > gap_before


def choose(gain: Interval, tuned: Standing, ppo: Standing) -> PolicyChoice:
    """`gain` is the tuned policy's over PPO's. Only the user can say that the raters' view is worth a loss of value."""
    if (tuned.verdict == "fail") != (ppo.verdict == "fail"):
        return PolicyChoice(policy="ppo" if tuned.verdict == "fail" else "feedback", reason="other_fails")
    if is_worse_on_both(gain, tuned.gap, ppo.gap):
        return PolicyChoice(policy="ppo", reason="worse_on_both")
    if gain["high"] < 0:
        return PolicyChoice(policy="ppo", reason="loses_value")
    return PolicyChoice(policy="feedback", reason="no_worse")
