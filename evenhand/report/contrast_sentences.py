"""Pooled and adjusted gaps in plain sentences."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from evenhand.fairness.contrasts.pairs import MAX_CONTRASTED
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import AdjustedGap, Audit, Figure, Part, PooledGap
from evenhand.messages.figures import number, with_minus
from evenhand.report.parts import pooled_parts, slice_entry, slices_by
from evenhand.report.terms import Terms
from evenhand.report.wording import group, in_hundredths, interval, level, sentence_case, series

MOST_PAIRS = 4
HIDDEN_BIAS = (
    "Adjusting for something that is itself biased, such as grade, hides that bias: what it explains is not thereby "
    "fair. Nor is the rest proof of bias, since a cause may be missing."
)
G = TypeVar("G", PooledGap, AdjustedGap)


def contrast_sentences(audit: Audit) -> Iterator[str]:
    places = list(pooled_parts(audit))
    for place, pooled in _surest([(place, one) for place, part in places for one in part.get("pooled", [])]):
        yield _pooled(Terms.of(audit), place, dict(places)[place], pooled)
    for place, adjusted in _surest([(place, one) for place, part in places for one in part.get("adjusted", [])]):
        yield _adjusted(audit, place, adjusted)
    if "adjusted_for" in audit:
        if max(len(slices_by(audit, entry["by"])) for entry in audit["parity"]) > MAX_CONTRASTED:
            yield f"Gaps are not adjusted where more than {MAX_CONTRASTED} slices count."
        yield HIDDEN_BIAS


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
        f"{_pair(terms, place, gap)}, pooled over {strata}: a difference of {signed_amount(gap['metric'], difference)}"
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
    text = f"{_pair(Terms.of(audit), place, gap)}: the raw gap is {signed_amount(metric, gap['raw'])}."
    if left["value"] is None:
        return f"{text} It can't be adjusted: {left['reason']}."
    text += f" Adjusted for {series(audit['adjusted_for'], 6)}, it is {signed_amount(metric, left)}"
    if "percent" in gap:
        text += f", or on a log scale {percent(gap['percent'])}"
    parts = {name: part for name, part in gap["explained"].items() if part["value"] is not None}
    largest = sorted(parts, key=lambda name: -abs(parts[name]["value"]))
    explained = [f"{signed_amount(metric, parts[name], limits=False)} by {name}" for name in largest]
    return f"{text}." + (f" The rest is explained: {series(explained, 6)}." if explained else "") + _change(gap)


def _change(gap: PooledGap | AdjustedGap) -> str:
    if "change" not in gap or gap["change"]["value"] is None:
        return ""
    return f" That difference has changed by {signed_amount(gap['metric'], gap['change'])} from the earlier model's."


def signed_amount(metric: str, found: Figure, *, limits: bool = True) -> str:
    if found["value"] is not None and METRICS[metric].unit == "share":
        ends = found["value"], found["low"], found["high"]
        value, low, high = (in_hundredths(end, signed=True, like=max(map(abs, ends))) for end in ends)
        return f"{value} points ({low} to {high})" if limits else f"{value} points"
    return interval(found, signed=True) if limits else number(found["value"], signed=True)


def percent(found: Figure) -> str:
    if found["value"] is None:
        return interval(found)
    return with_minus(f"{found['value']:+.1f}% ({found['low']:+.1f}% to {found['high']:+.1f}%)")
