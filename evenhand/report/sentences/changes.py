"""What a second model changed: which gaps moved, whose decision flipped, and who lost."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from evenhand.core.errors import counted
from evenhand.fairness.metrics.catalogue import is_felt
from evenhand.fairness.metrics.quantiles import MEDIANS
from evenhand.fairness.results import Audit, Interval, Part, excludes_zero, find_gap, find_parity
from evenhand.messages.numbers import number
from evenhand.report.parts import Placed, finest_grouping, key_metrics, parts, pooled_parts
from evenhand.report.sentences.analyses import in_words
from evenhand.report.wording import TITLES, Terms, amount, group, interval, sentence_case, series

if TYPE_CHECKING:
    from evenhand.mitigate.results import (
        Flipped,
        FlippedGroup,
        Flips,
        LosingGroup,
        RepairRecord,
        RepairReport,
        SearchRecord,
    )


# A gap that grew by less than this is not worth a mention.
WIDER = 0.005
MOST_LOSSES = 12
_MIRRORS = ("tnr", "fnr", "above_median_rate")
# Of each kind of row in a short table.
FEW_SLICES, FEW_FEATURES, FEW_LOSERS = 8, 2, 2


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
            if change["value"] is not None and (gap["by"] == finest_grouping(audit) or excludes_zero(change)):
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
        yield from _losers(places, Terms.of(audit), has_strata="strata" in audit)


def _course(found: _GapChange, terms: Terms) -> str:
    old = find_gap(found.part["against"], found.metric, found.by)["range"]["value"]
    new = find_gap(found.part, found.metric, found.by)["range"]["value"]
    how_sure = "more than chance explains" if found.is_sure else "a change that could be chance"
    return (
        f"{terms.gap_in(found.metric, found.place)} by {' × '.join(found.by)} went from "
        f"{amount(found.metric, old, unit=False)} to {amount(found.metric, new)}, {how_sure}."
    )


def widened(audit: Audit) -> dict[str, float]:
    """The gaps that grew notably, by their titles. Among many strata some grow by chance, so there it must be sure."""
    terms = Terms.of(audit)
    growth: dict[str, float] = {}
    of_all_rows = {place: part for place, part in pooled_parts(audit) if "changes" in part}
    for place, part in of_all_rows.items():
        old = find_parity(part["against"], finest_grouping(audit))["equalised_odds"]["difference"]["value"]
        new = find_parity(part, finest_grouping(audit))["equalised_odds"]["difference"]["value"]
        if old is not None and new is not None:
            growth[terms.title("equalised_odds", place)] = new - old
    for found in _gap_changes(audit):
        if found.metric not in _MIRRORS and (found.is_sure or found.place in of_all_rows):
            name = terms.title(found.metric, found.place)
            growth[name] = max(growth.get(name, 0.0), found.change["value"])
    return {name: value for name, value in growth.items() if value >= WIDER}


def wider_gaps(audit: Audit) -> Iterator[str]:
    if wider := [f"{name} ({number(value, True)})" for name, value in widened(audit).items()]:
        why = "" if audit["task"] == "regression" else " Where base rates differ, not all gaps can close at once."
        yield f"Gaps that got wider: {series(wider, 9)}.{why}"


def _losers(places: list[Placed], terms: Terms, *, has_strata: bool) -> Iterator[str]:
    losses: dict[str, list[str]] = {}
    for place, part in places:
        sure = [loss for loss in part["changes"]["worse"] if loss["sure"]]
        told = {(loss["metric"], group(loss["slice"])) for loss in sure}
        for loss in sure:
            # A median is worth a mention where the mean does not say as much.
            as_mean = loss["metric"].replace("median_", "mean_"), group(loss["slice"])
            if loss["metric"] not in MEDIANS or as_mean not in told:
                losses.setdefault(terms.title(loss["metric"], place), []).append(group(loss["slice"]))
    clauses = [f"in {metric}, {series(names)}" for metric, names in losses.items()]
    if has_strata and len(clauses) > MOST_LOSSES:
        clauses[MOST_LOSSES - 1 :] = [f"and in {len(clauses) - MOST_LOSSES + 1:,} more metrics and strata"]
    by_metric = "; ".join(clauses)
    yield f"Surely worse off than before: {by_metric}." if losses else "No group is surely worse off than before."
    levelled = [
        f"{terms.title(one['metric'], place)} by {' × '.join(one['by'])}"
        for place, part in places
        for one in part["changes"]["levelling_down"]
    ]
    if levelled:
        yield f"Levelling down: the gap in {series(levelled)} narrowed although the worst-off group gained nothing."


# Whose decision a fix changed


class FlipTable(NamedTuple):
    note: str
    headings: list[str]
    rows: list[list[str]]


def flips_of(audit: Audit, search: "SearchRecord | None" = None) -> "Flips | None":
    """A search's, or else those of the repair that the report is about. None where no decision changed."""
    record = search or cast("RepairReport", audit).get("repair")
    flips = record["flips"] if record else None
    return flips if flips and flips["gained"] + flips["lost"] else None


def allowed_harm(record: "RepairRecord | SearchRecord") -> list[str]:
    """The sentence for a harm that the user allowed, if it was done. Any other is a doubt on the verdict."""
    harm = record["harm"]
    return [f"As was allowed, the fix {harm}."] if harm and record["settings"]["allow_harm"] else []


def who_else_lost(audit: Audit, flips: "Flips | None") -> str:
    """One sentence for a brief, which is empty if the search found nobody."""
    if not (flips and flips["others_lost"]):
        return ""
    first, *others = _foremost(flips["others_lost"])
    text = f"With the fix, the share {Terms.of(audit).favourable} {_fall_in_words(first)}"
    text += f" where {in_words(first['conditions'])}"
    for one in others:
        text += f", and {_fall_in_words(one)} where {in_words(one['conditions'])}"
    return f"{text}."


def _foremost(losers: "list[LosingGroup]") -> "list[LosingGroup]":
    """The clearest loser, after a protected one if there is any, and then only if it lost more."""
    first = losers[0]
    other = next((one for one in losers if not one["is_protected"]), first)
    return (
        [first, other] if other is not first and first["is_protected"] and _fall(other) > 2 * _fall(first) else [first]
    )


def _fall(one: "Flipped") -> float:
    return one["before"] - one["after"]


def _fall_in_words(one: "LosingGroup") -> str:
    if _fall(one) >= 0.01:
        return f"fell {_shares(one)}"
    return f"fell behind, at {_percent(one['after'])} against {_percent(one['rest']['after'])},"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def _shares(one: "Flipped") -> str:
    return f"from {_percent(one['before'])} to {_percent(one['after'])}"


def loser_sentences(audit: Audit, flips: "Flips") -> Iterator[str]:
    """Each group that lost, beside the rest."""
    losers, searched = flips["others_lost"], counted(len(flips["searched"]), "other column")
    if flips["searched"] and not losers:
        yield f"A search of {searched} found no further group that surely lost."
    for one in losers:
        rest, ratio = one["rest"], ""
        if one["is_protected"] and rest["before"] and rest["after"]:
            before, after = one["before"] / rest["before"], one["after"] / rest["after"]
            ratio = f" The ratio of the two went from {before:.2f} to {after:.2f}."
        yield (
            f"Where {in_words(one['conditions'])} ({counted(one['rows'], 'row')}), the share "
            f"{Terms.of(audit).favourable} went {_shares(one)}, and for the rest {_shares(rest)}.{ratio}"
        )


def flip_table(audit: Audit, flips: "Flips | None", *, is_short: bool = True) -> FlipTable:
    """By group, by the features that the flips follow, and for others who lost. A short one has the biggest losers."""
    if flips is None:
        return FlipTable("", [], [])
    slices, features, losers = flips["groups"], flips["features"], flips["others_lost"]
    cut = ""
    if is_short:
        alone = [one for one in slices if len(one["slice"]) == 1]
        slices = sorted(alone, key=lambda one: -one["lost"])[:FEW_SLICES]
        if len(alone) > len(slices):
            cut = f" Of {len(alone):,} groups, those that lost most are shown."
        features = features[:FEW_FEATURES]
        losers = _unlisted([*_foremost(losers), *losers], features)[:FEW_LOSERS] if losers else []
    rows = [_row(group(one["slice"]), one) for one in slices]
    rows += [_row(in_words(one["conditions"]), one) for one in (*features, *_unlisted(losers, features))]
    favourable = Terms.of(audit).favourable
    note = (
        f"Of {counted(flips['rows'], 'row')}, {flips['gained']:,} gained the favourable decision and "
        f"{flips['lost']:,} lost it.{cut}"
    )
    return FlipTable(note, ["Group", "Rows", "Gained", "Lost", f"{sentence_case(favourable)} before", "After"], rows)


def _unlisted(losers: "list[LosingGroup]", listed: "list[FlippedGroup]") -> "list[LosingGroup]":
    taken = [one["conditions"] for one in listed]
    return list({str(one["conditions"]): one for one in losers if one["conditions"] not in taken}.values())


def _row(name: str, one: "Flipped") -> list[str]:
    counts = (f"{count:,}" for count in (one["rows"], one["gained"], one["lost"]))
    return [name, *counts, _percent(one["before"]), _percent(one["after"])]
