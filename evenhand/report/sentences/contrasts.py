"""Pooled and adjusted gaps in plain sentences."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from evenhand.fairness.contrasts.pairs import MAX_CONTRASTED
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import AdjustedGap, Audit, Figure, Part, PooledGap, figure, no_figure
from evenhand.messages.numbers import number, with_minus
from evenhand.report.parts import pooled_parts, slice_entry, slices_by
from evenhand.report.wording import Terms, group, in_hundredths, interval, level, sentence_case, series

MOST_PAIRS, MOST_COLUMNS = 4, 6
HIDDEN_BIAS = (
    "Adjusting for something that is itself biased, such as grade, hides that bias: what it explains is not thereby "
    "fair. Nor is the rest proof of bias, since a cause may be missing."
)
_AMOUNTS = ("mean_outcome", "mean_prediction")
G = TypeVar("G", PooledGap, AdjustedGap)


def contrast_sentences(audit: Audit) -> Iterator[str]:
    places = pooled_parts(audit)
    for place, pooled in _surest([(place, one) for place, part in places for one in part.get("pooled", [])]):
        yield _pooled(Terms.of(audit), place, dict(places)[place], from_below(pooled, audit))
    for place, adjusted in _surest([(place, one) for place, part in places for one in part.get("adjusted", [])]):
        yield _adjusted(audit, place, from_below(adjusted, audit))
    if "adjusted_for" in audit:
        if max(len(slices_by(audit, entry["by"])) for entry in audit["parity"]) > MAX_CONTRASTED:
            yield f"Gaps are not adjusted where more than {MAX_CONTRASTED} slices count."
        yield HIDDEN_BIAS


def from_below(gap: G, audit: Audit) -> G:
    """A gap in an amount, such as pay, from the side of the slice that fares worse. A reference stays the base."""
    found = cast(dict[str, Any], gap)
    lead = found.get("raw", found["difference"])["value"] or 0
    is_reference = gap["against"].items() <= audit["reference"].items()
    if gap["metric"] not in _AMOUNTS or is_reference or lead * (1 if audit["favourable"] else -1) <= 0:
        return gap
    turned = _negated(found) | {"slice": gap["against"], "against": gap["slice"]}
    if "log" in found:
        turned["log"] = _negated(found["log"])
    if "percent" in found:
        turned["percent"] = _turned(found["percent"], lambda end: 100 * (100 / (100 + end) - 1), above=-100)
    if "ratio" in found:
        turned["ratio"] = _turned(found["ratio"], lambda end: 1 / end, above=0)
    return cast(G, turned)


def _negated(gap: dict[str, Any]) -> dict[str, Any]:
    turned = gap | {key: _turned(gap[key], operator.neg) for key in ("raw", "difference", "change") if key in gap}
    if "explained" in gap:
        turned["explained"] = {name: _turned(part, operator.neg) for name, part in gap["explained"].items()}
    return turned


def _turned(found: Figure, falling: Callable[[float], float], above: float = -math.inf) -> Figure:
    if found["value"] is None:
        return found
    if found["low"] <= above:
        return no_figure("its interval has no end")
    return figure(falling(found["value"]), falling(found["high"]), falling(found["low"]))


def explained_together(gap: AdjustedGap) -> tuple[list[str], float] | None:
    """The columns whose parts can't be told apart, and what they explain between them."""
    names = [name for name, part in gap["explained"].items() if part["value"] is None]
    if not names or gap["raw"]["value"] is None or gap["difference"]["value"] is None:
        return None
    alone = sum(part["value"] or 0 for part in gap["explained"].values())
    return names, gap["raw"]["value"] - gap["difference"]["value"] - alone


def _surest(gaps: Sequence[tuple[str, G]]) -> list[tuple[str, G]]:
    """Those of single attributes, with the ones that most surely differ from 0 first. The page has them all."""

    def sureness(found: tuple[str, G]) -> float:
        gap = found[1]["difference"]
        return 0 if gap["value"] is None else abs(gap["value"]) / (gap["high"] - gap["low"] or 1)

    return sorted((one for one in gaps if len(one[1]["slice"]) == 1), key=sureness, reverse=True)[:MOST_PAIRS]


def _pair(terms: Terms, place: str, gap: PooledGap | AdjustedGap) -> str:
    metric = terms.title(gap["metric"], place)
    return f"{sentence_case(metric)}, {group(gap['slice'])} against {group(gap['against'])}"


def _pooled(terms: Terms, place: str, part: Part, gap: PooledGap) -> str:
    difference = gap["difference"]
    if difference["value"] is None:
        return f"{_pair(terms, place, gap)}: {difference['reason']}."
    strata = "1 stratum" if gap["strata"] == 1 else f"{gap['strata']:,} strata"
    text = (
        f"{_pair(terms, place, gap)}, pooled over {strata}: a difference of {_signed_amount(gap['metric'], difference)}"
    )
    if gap["ratio"]["value"] is not None:
        text += f", and a ratio of {interval(gap['ratio'])}"
    own, other = (
        slice_entry(part, values)["metrics"][gap["metric"]]["value"] for values in (gap["slice"], gap["against"])
    )
    unpooled = f"{level(gap['metric'], own)} against {level(gap['metric'], other)}"
    return f"{text}. Regardless of strata, it is {unpooled}.{_change(gap)}"


def _adjusted(audit: Audit, place: str, gap: AdjustedGap) -> str:
    metric, left = gap["metric"], gap["difference"]
    if gap["raw"]["value"] is None:
        return f"{_pair(Terms.of(audit), place, gap)}: {gap['raw']['reason']}."
    text = f"{_pair(Terms.of(audit), place, gap)}: the raw gap is {_signed_amount(metric, gap['raw'])}."
    if left["value"] is None:
        return f"{text} It can't be adjusted: {left['reason']}."
    text += f" Adjusted for {series(audit['adjusted_for'], 6)}, it is {_signed_amount(metric, left)}"
    if "percent" in gap:
        text += f", or on a log scale {percent(gap['percent'])}"
    return f"{text}.{_explained(gap)}{_change(gap)}"


def _explained(gap: AdjustedGap) -> str:
    """The parts add up to the raw gap less the adjusted one."""

    def written(value: float) -> str:
        return _signed_amount(gap["metric"], figure(value, value, value), limits=False)

    parts = {name: part["value"] for name, part in gap["explained"].items() if part["value"] is not None}
    rest, joint = "The rest", " and "
    if together := explained_together(gap):
        names, value = together
        parts[series(names, MOST_COLUMNS) + " together" * (len(names) > 1)] = value
        rest, joint = f"The rest, {written(sum(parts.values()))},", ", and "
    largest = sorted(parts, key=lambda name: -abs(parts[name]))
    explained = [f"{written(parts[name])} by {name}" for name in largest]
    if len(largest) > MOST_COLUMNS:
        others = [parts[name] for name in largest[MOST_COLUMNS - 1 :]]
        explained[MOST_COLUMNS - 1 :] = [f"{written(sum(others))} by {len(others)} more"]
    listed = joint.join(filter(None, [", ".join(explained[:-1]), *explained[-1:]]))
    return f" {rest} is explained: {listed}." if explained else ""


def _change(gap: PooledGap | AdjustedGap) -> str:
    if "change" not in gap or gap["change"]["value"] is None:
        return ""
    return f" That difference has changed by {_signed_amount(gap['metric'], gap['change'])} from the earlier model's."


def _signed_amount(metric: str, found: Figure, *, limits: bool = True) -> str:
    if found["value"] is not None and METRICS[metric].unit == "share":
        ends = found["value"], found["low"], found["high"]
        value, low, high = (in_hundredths(end, signed=True, like=max(map(abs, ends))) for end in ends)
        return f"{value} points ({low} to {high})" if limits else f"{value} points"
    return interval(found, signed=True) if limits else number(found["value"], signed=True)


def percent(found: Figure) -> str:
    if found["value"] is None:
        return interval(found)
    return with_minus(f"{found['value']:+.1f}% ({found['low']:+.1f}% to {found['high']:+.1f}%)")
