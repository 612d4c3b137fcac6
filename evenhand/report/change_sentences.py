"""What a second model changed, what that cost, and who lost, in plain sentences."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand.fairness.metrics.catalogue import is_felt
from evenhand.fairness.results import Audit, Interval, Part, excludes_zero, find_gap, find_parity
from evenhand.messages.figures import number
from evenhand.report.parts import Placed, key_metrics, parts
from evenhand.report.terms import Terms
from evenhand.report.wording import TITLES, amount, group, interval, series

# A gap that grew by less than this is not worth a mention.
WIDER = 0.005
_MIRRORS = ("tnr", "fnr", "above_median_rate")


class _GapChange(NamedTuple):
    place: str
    part: Part
    metric: str
    by: list[str]
    change: Interval

    @property
    def is_sure(self) -> bool:
        return excludes_zero(self.change)


def _compared(audit: Audit) -> list[Placed]:
    return [(place, part) for place, part in parts(audit) if "changes" in part]


def _gap_changes(audit: Audit) -> Iterator[_GapChange]:
    """Changes for the full intersection, and for any other grouping where they are sure."""
    for place, part in _compared(audit):
        for gap in part["changes"]["gaps"]:
            change = gap["range"]
            if change["value"] is not None and (gap["by"] == audit["sensitive"] or excludes_zero(change)):
                yield _GapChange(place, part, gap["metric"], gap["by"], change)


def change_sentences(audit: Audit, first: str | None = None, opening: str = "The") -> Iterator[str]:
    """`first` is the metric that the second model aimed at."""
    places = _compared(audit)
    if not places:
        return
    _, last_part = places[-1]
    changed = {gap["metric"] for gap in last_part["changes"]["gaps"]}
    first = first or next((name for name in key_metrics(audit, last_part) if name in changed), None)
    if aimed := [found for found in _gap_changes(audit) if found.metric == first]:
        clearest = max(aimed, key=lambda found: (found.is_sure, abs(found.change["value"])))
        yield f"{opening} {_course(clearest, Terms.of(audit))}"

    overall = audit["changes"]["overall"]
    costs = [
        name for name in ("auc", "accuracy", "mae", "rmse") if name in overall and overall[name]["value"] is not None
    ]
    if costs:
        yield f"Overall, {series(f'{TITLES[name]} changed by {interval(overall[name], True)}' for name in costs)}."
    yield from wider_gaps(audit)
    compared = {gap["metric"] for _, part in places for gap in part["changes"]["gaps"]}
    if any(is_felt(metric, audit["favourable"]) for metric in compared):
        yield from _losers(places, Terms.of(audit))


def _course(found: _GapChange, terms: Terms) -> str:
    old = find_gap(found.part["against"], found.metric, found.by)["range"]["value"]
    new = find_gap(found.part, found.metric, found.by)["range"]["value"]
    how_sure = "more than chance explains" if found.is_sure else "a change that could be chance"
    return (
        f"gap in {terms.title(found.metric, found.place)} by {' × '.join(found.by)} went from "
        f"{amount(found.metric, old, unit=False)} to {amount(found.metric, new)}, {how_sure}."
    )


def widened(audit: Audit) -> dict[str, float]:
    """The gaps that grew notably, by their titles."""
    terms = Terms.of(audit)
    growth: dict[str, float] = {}
    for place, part in _compared(audit):
        old = find_parity(part["against"], audit["sensitive"])["equalised_odds"]["difference"]["value"]
        new = find_parity(part, audit["sensitive"])["equalised_odds"]["difference"]["value"]
        if old is not None and new is not None:
            growth[terms.title("equalised_odds", place)] = new - old
    for found in _gap_changes(audit):
        if found.metric not in _MIRRORS:
            name = terms.title(found.metric, found.place)
            growth[name] = max(growth.get(name, 0.0), found.change["value"])
    return {name: value for name, value in growth.items() if value >= WIDER}


def wider_gaps(audit: Audit) -> Iterator[str]:
    if wider := [f"{name} ({number(value, True)})" for name, value in widened(audit).items()]:
        why = "" if audit.get("task") == "regression" else " Where base rates differ, not all gaps can close at once."
        yield f"Gaps that got wider: {series(wider, 9)}.{why}"


def _losers(places: list[Placed], terms: Terms) -> Iterator[str]:
    losses: dict[str, list[str]] = {}
    for place, part in places:
        for loss in part["changes"]["worse"]:
            if loss["sure"]:
                losses.setdefault(terms.title(loss["metric"], place), []).append(group(loss["slice"]))
    by_metric = "; ".join(f"in {metric}, {series(names)}" for metric, names in losses.items())
    yield f"Surely worse off than before: {by_metric}." if losses else "No group is surely worse off than before."
    levelled = [
        f"{terms.title(one['metric'], place)} by {' × '.join(one['by'])}"
        for place, part in places
        for one in part["changes"]["levelling_down"]
    ]
    if levelled:
        yield f"Levelling down: the gap in {series(levelled)} narrowed although the worst-off group gained nothing."
