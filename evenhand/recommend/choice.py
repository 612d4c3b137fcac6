"""Which policy is judged and advised on: the one tuned on feedback, or PPO's. No test row has a say."""

from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import storage
from evenhand.core.results import Verdict
from evenhand.core.tracks import RECOMMEND
from evenhand.fairness.results import Interval
from evenhand.messages.models import advised_against, changed_since_it_was_judged, not_the_judged_policy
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


def _results_beside(folder: Path) -> dict[str, Any]:
    """The details of the results of the project that a policy lies in, if any."""
    project = next((one for one in folder.parents if one / RECOMMEND.models == folder.parent), None)
    return storage.json_in(project / RECOMMEND.results).get("details", {}) if project else {}


def unless_advised(folder: Path) -> list[Notice]:
    """For a project's judged policy that has been trained again since, or that the advice is against."""
    folder = folder.resolve()
    details, own = _results_beside(folder), (RECOMMEND.models / folder.name).as_posix()
    if folder.name not in ([details["choice"]["policy"]] if "choice" in details else ["ppo", "feedback"]):
        return []
    if (judged := details.get("provenance", {}).get("made_from", {}).get(own)) and judged != storage.path_digest(
        folder
    ):
        return [changed_since_it_was_judged(own)]
    return [advised_against(own)] if details.get("advice", {}).get("action") == "keep" else []


def unless_judged(folder: Path) -> list[Notice]:
    """For a policy that lies in a project whose results chose another, lest that one's pass be taken for its own."""
    folder = folder.resolve()
    details = _results_beside(folder)
    if "choice" not in details or (judged := details["choice"]["policy"]) == folder.name:
        return []
    figures = details.get("rules", {}).get("test", {}).get(folder.name, {}).values()
    verdict = next((one for one in ("fail", "undecided") if one in figures), None)
    own, other = ((RECOMMEND.models / name).as_posix() for name in (folder.name, judged))
    return [not_the_judged_policy(own, other, verdict)]
