"""Which policy is judged and advised on: the one tuned on feedback, or PPO's. No test row has a say."""

from pathlib import Path
from typing import NamedTuple

from evenhand.core import storage
from evenhand.core.results import Verdict
from evenhand.core.tracks import RECOMMEND
from evenhand.fairness.results import Interval
from evenhand.messages.models import not_the_judged_policy
from evenhand.messages.notice import Notice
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


def unless_judged(folder: Path) -> list[Notice]:
    """For a policy that lies in a project whose results chose another, lest that one's pass be taken for its own."""
    folder = folder.resolve()
    project = next((one for one in folder.parents if one / RECOMMEND.models == folder.parent), None)
    details = storage.json_in(project / RECOMMEND.results).get("details", {}) if project else {}
    if "choice" not in details or (judged := details["choice"]["policy"]) == folder.name:
        return []
    figures = details.get("rules", {}).get("test", {}).get(folder.name, {}).values()
    verdict = next((one for one in ("fail", "undecided") if one in figures), None)
    own, other = ((RECOMMEND.models / name).as_posix() for name in (folder.name, judged))
    return [not_the_judged_policy(own, other, verdict)]
