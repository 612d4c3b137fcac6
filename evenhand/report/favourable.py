"""A report as it is shown: where being selected is a harm, its selection rates count the favourable decision instead.

They then point the same way as the impact ratio beside them. The JSON and the exported tables are left as they are.
"""

from typing import Any, TypeVar, cast

from evenhand.fairness.results import Audit, Figure, Interval, find_parity, no_figure

A = TypeVar("A", bound=Audit)
F = TypeVar("F", Figure, Interval)
RATE = "selection_rate"
# Any object in the report.
Node = dict[str, Any]
_NO_RATIO = no_figure("it was measured on the other side")


def is_turned(audit: Audit) -> bool:
    """With several classes there is no one other side."""
    return not audit["favourable"] and "classes" not in audit and audit["task"] != "regression"


def as_shown(audit: A) -> A:
    if not is_turned(audit):
        return audit
    shown = _part(cast(Node, audit))
    shown |= {key: [_found(one, key) for one in shown[key]] for key in ("found", "made_worse") if key in shown}
    return cast(A, shown)


def rest(share: F) -> F:
    """One less a share."""
    return _taken_from(1, share)


def _taken_from(whole: float, found: Any) -> Any:
    if found["value"] is None:
        return found
    return {"value": whole - found["value"], "low": whole - found["high"], "high": whole - found["low"]}


def _with_rate_from(whole: float, metrics: Node) -> Node:
    """A level is taken from 1, and a change or a difference from 0."""
    return metrics | {RATE: _taken_from(whole, metrics[RATE])} if RATE in metrics else metrics


def _part(part: Node) -> Node:
    shown = part | {
        "overall": _with_rate_from(1, part["overall"]),
        "slices": [_slice(entry) for entry in part["slices"]],
        "gaps": [_gap(gap, part) if gap["metric"] == RATE else gap for gap in part["gaps"]],
    }
    shown |= {key: _part(part[key]) for key in ("against", "labelled") if key in part}
    shown |= {key: list(map(_part, part[key])) for key in ("strata", "stages", "periods") if key in part}
    shown |= {key: list(map(_contrast, part[key])) for key in ("pooled", "adjusted") if key in part}
    if "estimates" in part:
        shown["estimates"] = {name: _part(summary) for name, summary in part["estimates"].items()}
    if "changes" in part:
        shown["changes"] = _changes(part["changes"])
    return shown


def _slice(entry: Node) -> Node:
    shown = entry | {"metrics": _with_rate_from(1, entry["metrics"])}
    if test := entry.get("against_reference", {}).get(RATE):
        turned = test | {"difference": _taken_from(0, test["difference"]), "ratio": _NO_RATIO}
        shown["against_reference"] = entry["against_reference"] | {RATE: turned}
    return shown


def _gap(gap: Node, part: Any) -> Node:
    if "lowest" not in gap:
        return gap
    ratio = find_parity(part, gap["by"])["impact_ratio"]
    shown = _with_values_turned(gap) | {"lowest": gap["highest"], "highest": gap["lowest"], "ratio": ratio}
    if pair := gap["clearest"]:
        shown["clearest"] = _with_values_turned(pair) | {"lower": pair["higher"], "higher": pair["lower"]}
    return shown


def _with_values_turned(pair: Node) -> Node:
    return pair | {"values": [1 - value for value in reversed(pair["values"])]} if "values" in pair else pair


def _changes(changes: Node) -> Node:
    return changes | {
        "overall": _with_rate_from(0, changes["overall"]),
        "slices": [one | {"metrics": _with_rate_from(0, one["metrics"])} for one in changes["slices"]],
        "worse": [
            one | {"change": _taken_from(0, one["change"])} if one["metric"] == RATE else one
            for one in changes["worse"]
        ],
    }


def _contrast(gap: Node) -> Node:
    if gap["metric"] != RATE:
        return gap
    shown = gap | {key: _taken_from(0, gap[key]) for key in ("raw", "difference", "change") if key in gap}
    if "explained" in gap:
        shown["explained"] = {name: _taken_from(0, part) for name, part in gap["explained"].items()}
    if "ratio" in gap:
        shown["ratio"] = gap.get("impact_ratio", _NO_RATIO)
    return shown


def _found(group: Node, key: str) -> Node:
    if group["metric"] != RATE:
        return group
    levels, changes = (("value", "rest"), ()) if key == "found" else (("before", "after"), ("value", "rest"))
    return group | {one: rest(group[one]) for one in levels} | {one: _taken_from(0, group[one]) for one in changes}
