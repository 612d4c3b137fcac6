"""What a second model changed, what that cost, and who lost, in plain sentences."""

from collections.abc import Iterator

from evenhand.fairness.engine import find_parity
from evenhand.report.parts import Part, gap_entry, key_metrics, parts
from evenhand.report.wording import TITLES, amount, group, interval, number, series, title

# A gap that grew by less than this is not worth a mention.
WIDER = 0.005
_MIRRORS = ("tnr", "fnr", "above_median_rate")


def _is_sure(change: Part) -> bool:
    return change["low"] * change["high"] > 0


def _compared(report: Part) -> list[tuple[str, Part]]:
    return [(place, part) for place, part in parts(report) if "changes" in part]


def _gap_changes(report: Part) -> list[tuple[str, Part, Part]]:
    """Changes for the full intersection, and for any other grouping where they are sure."""
    return [
        (place, part, change)
        for place, part in _compared(report)
        for change in part["changes"]["gaps"]
        if change["range"]["value"] is not None and (change["by"] == report["sensitive"] or _is_sure(change["range"]))
    ]


def change_sentences(report: Part, first: str | None = None, opening: str = "The") -> Iterator[str]:
    """`first` is the metric that the second model aimed at."""
    if not (places := _compared(report)):
        return
    first = first or key_metrics(report, places[-1][1])[0]
    if aimed := [found for found in _gap_changes(report) if found[2]["metric"] == first]:
        place, part, change = max(aimed, key=lambda one: (_is_sure(one[2]["range"]), abs(one[2]["range"]["value"])))
        old, new = ((gap_entry(one, first, change["by"]) or {})["range"]["value"] for one in (part["against"], part))
        yield (
            f"{opening} gap in {title(first, place)} by {' × '.join(change['by'])} went from "
            f"{amount(first, old, unit=False)} to {amount(first, new)}, "
            f"{'more than chance explains' if _is_sure(change['range']) else 'a change that could be chance'}."
        )
    overall = report["changes"]["overall"]
    if costs := [name for name in ("auc", "accuracy") if overall.get(name, {}).get("value") is not None]:
        yield f"Overall, {series(f'{TITLES[name]} changed by {interval(overall[name], True)}' for name in costs)}."
    yield from wider_gaps(report)
    yield from _losers(places)


def wider_gaps(report: Part) -> Iterator[str]:
    growth: dict[str, float] = {}
    for place, part in _compared(report):
        old, new = (find_parity(one, report["sensitive"])["equalised_odds"] for one in (part["against"], part))
        if None not in (old["difference"]["value"], new["difference"]["value"]):
            growth[title("equalised_odds", place)] = new["difference"]["value"] - old["difference"]["value"]
    for place, _, change in _gap_changes(report):
        if change["metric"] not in _MIRRORS:
            name = title(change["metric"], place)
            growth[name] = max(growth.get(name, 0.0), change["range"]["value"])
    if wider := [f"{name} ({number(value, True)})" for name, value in growth.items() if value >= WIDER]:
        yield f"Gaps that got wider: {series(wider, 9)}. Where base rates differ, not all gaps can close at once."


def _losers(places: list[tuple[str, Part]]) -> Iterator[str]:
    losses: dict[str, list[str]] = {}
    for place, part in places:
        for loss in part["changes"]["worse"]:
            if loss["sure"]:
                losses.setdefault(title(loss["metric"], place), []).append(group(loss["slice"]))
    by_metric = "; ".join(f"in {metric}, {series(names)}" for metric, names in losses.items())
    yield f"Surely worse off than before: {by_metric}." if losses else "No group is surely worse off than before."
    levelled = [
        f"{title(one['metric'], place)} by {' × '.join(one['by'])}"
        for place, part in places
        for one in part["changes"]["levelling_down"]
    ]
    if levelled:
        yield f"Levelling down: the gap in {series(levelled)} narrowed although the worst-off group gained nothing."
