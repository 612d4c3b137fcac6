"""Who gains and who loses in a simulation, and whom an agent shuts out."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from evenhand.fairness.results import figure
from evenhand.report.brief.content import Bar, Picture
from evenhand.report.names import shortened
from evenhand.report.tracks.simulate_tables import direction, group_names, single, size, spoken
from evenhand.report.wording import sentence_case, series

if TYPE_CHECKING:
    from evenhand.simulate.results import Comparison

# The figures of a group that say how it fares, the most telling first: 1 where more is better, and -1 where less is.
STAKES = {
    "loans": 1,
    "mean_score": 1,
    "discovery_rate": 1,
    "incident_rate": -1,
    "admitted": 1,
    "burden": -1,
    "sick_days_per_head": -1,
    "harm": -1,
    "rating": 1,
    "approval_rate": 1,
    "success_chance": 1,
}
# The shares that are 0 for a group that is shut out, with the words for that, and for nearly that.
_SERVICES = {
    "recall": ("lends nothing to", "lends almost nothing to"),
    "admitted": ("admits nobody from", "admits almost nobody from"),
    "discovery_rate": ("finds nothing in", "finds almost nothing in"),
    "approval_rate": ("approves nobody in", "approves almost nobody in"),
}
# Of what the best served group gets.
ALMOST_NOTHING = 0.05
MOST_NAMED, MOST_BARS, LONGEST_NAME = 3, 12, 48


class Shift(NamedTuple):
    """A sure difference in one group's figure, from the first agent's."""

    group: str
    metric: str
    before: float
    after: float

    @property
    def sign(self) -> int:
        """1 for a gain and -1 for a loss. It is 0 where only the user knows which way is good."""
        return STAKES.get(self.metric, 0) * (1 if self.after > self.before else -1)


def _by_group(result: "Comparison", label: str, metric: str) -> dict[str, float]:
    means = result["agents"][label]["metrics"].get(metric, {"mean": None})["mean"]
    if not isinstance(means, list):
        return {}
    return {name: mean for name, mean in zip(group_names(result, len(means)), means, strict=True) if mean is not None}


def stakes(result: "Comparison") -> list[str]:
    """The metrics that say how each group fares. In the user's own environment, that is any with a figure for each."""
    first, *_ = result["agents"].values()
    of_groups = [name for name, found in first["metrics"].items() if isinstance(found["mean"], list)]
    return [name for name in STAKES if name in of_groups] or of_groups


def shifts(result: "Comparison", label: str) -> list[Shift]:
    """By metric, and then the largest first. One that is too small to print is left out."""
    first, found = next(iter(result["agents"])), []
    for metric in stakes(result):
        before, after = _by_group(result, first, metric), _by_group(result, label, metric)
        difference: Any = result["agents"][label]["difference"][metric]
        sure = [
            Shift(name, metric, before[name], after[name])
            for index, name in enumerate(group_names(result, len(difference["mean"])))
            if direction(single(difference, index)) and size(before[name]) != size(after[name])
        ]
        found += sorted(sure, key=lambda one: -abs(one.after - one.before))
    return found


def _named(found: list[Shift], most: int) -> str:
    """Metric by metric, with the figures of the first `most` groups."""
    groups: dict[str, list[str]] = {}
    for one in found:
        own = groups.setdefault(one.metric, [])
        own.append(f"{one.group} ({size(one.before)} → {size(one.after)})" if len(own) < most else one.group)
    return ", and ".join(f"in {spoken(metric)} for {series(own, most + 2)}" for metric, own in groups.items())


def in_place_of_the_first(result: "Comparison", label: str, most: int = MOST_NAMED) -> str:
    """Who loses and who gains by this agent."""
    found, opening = shifts(result, label), f"With {label} in place of {next(iter(result['agents']))},"
    lose, gain, move = ([one for one in found if one.sign == sign] for sign in (-1, 1, 0))
    if not found:
        return f"{opening} no group surely gains or loses." if stakes(result) else "Unknown: no metric is by group."
    if move:
        return f"{opening} there is a sure change {_named(move, most)}."
    losers = f"there is a loss {_named(lose, most)}" if lose else "no group surely loses"
    gainers = f"There is a gain {_named(gain, most)}" if gain else "No group surely gains"
    return f"{opening} {losers}. {gainers}."


def shut_out(result: "Comparison") -> Iterator[str]:
    """A sentence for each agent that gives a group nothing or next to nothing, or ends by doing so."""
    for label in result["agents"]:
        for metric, (nothing, little) in _SERVICES.items():
            served = _by_group(result, label, metric)
            least = ALMOST_NOTHING * max(served.values(), default=0)
            if starved := [name for name, share in served.items() if share <= least]:
                verb = little if any(served[name] for name in starved) else nothing
                yield f"{label} {verb} {series(starved, MOST_NAMED + 1)}."
            elif metric == "recall" and (dropped := list(_no_longer_lent_to(result, label))):
                yield f"By the end, {label} {little} {series(dropped, MOST_NAMED + 1)}."


def _no_longer_lent_to(result: "Comparison", label: str) -> Iterator[str]:
    """Those whose loans have all but stopped in the last fifth of the run."""
    loans: Any = result["agents"][label]["curves"].get("loans", {"mean": [None]})["mean"]
    marks, late = result["marks"], 4 * len(result["marks"]) // 5 - 1
    if isinstance(loans[-1], list) and late > 0:
        for name, then, now in zip(group_names(result, len(loans[-1])), loans[late], loans[-1], strict=True):
            if (now - then) / (marks[-1] - marks[late]) < ALMOST_NOTHING * then / marks[late]:
                yield name


def picture(result: "Comparison", label: str) -> Picture | None:
    """How each group fares under this agent, beside the first."""
    if not (metrics := stakes(result)):
        return None
    metric, first = metrics[0], next(iter(result["agents"]))
    before = _by_group(result, first, metric)
    found: Any = result["agents"][label]["metrics"][metric]
    names = group_names(result, len(found["mean"]))
    losers = {one.group for one in shifts(result, label) if one.sign < 0} if label != first else set()
    short, bars = shortened(names, LONGEST_NAME), []
    for index, name in enumerate(names):
        one = single(found, index)
        if (mean := one["mean"]) is not None:
            now = figure(mean, *(mean if end is None else end for end in (one["low"], one["high"])))
            bars.append(Bar(short[name], now, None if label == first else before.get(name), name in losers))
    bars.sort(key=lambda bar: not bar.is_marked)
    title, is_high_good = sentence_case(spoken(metric)), STAKES.get(metric, 1) > 0
    return Picture(title, bars[:MOST_BARS], size, len(bars), is_high_good=is_high_good, models=(first, label))
