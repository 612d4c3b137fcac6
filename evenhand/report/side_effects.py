"""Whose decision a fix changed, and who else lost by it, in sentences and as a table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit
from evenhand.report.search_sentences import in_words
from evenhand.report.terms import Terms
from evenhand.report.wording import group, sentence_case

if TYPE_CHECKING:
    from evenhand.tabular.results import (
        Flipped,
        FlippedGroup,
        Flips,
        LosingGroup,
        RepairRecord,
        RepairReport,
        SearchRecord,
    )

# Of each kind of row in a short table.
FEW_SLICES, FEW_FEATURES, FEW_LOSERS = 8, 2, 2


class FlipTable(NamedTuple):
    note: str
    headings: list[str]
    rows: list[list[str]]


def flips_of(audit: Audit, search: "SearchRecord | None" = None) -> "Flips | None":
    """A search's, or else those of the repair that the report is about. None where no decision changed."""
    record = search or cast("RepairReport", audit).get("repair")
    flips = record.get("flips") if record else None
    return flips if flips and flips["gained"] + flips["lost"] else None


def allowed_harm(record: "RepairRecord | SearchRecord") -> list[str]:
    """The sentence for a harm that the user allowed, if it was done. Any other is a doubt on the verdict."""
    harm = record.get("harm")
    return [f"As was allowed, the fix {harm}."] if harm and record["settings"].get("allow_harm") else []


def who_else_lost(audit: Audit, flips: "Flips | None") -> str:
    """One sentence for a brief, which is empty if the search found nobody."""
    if not (flips and flips["others_lost"]):
        return ""
    first, *others = _foremost(flips["others_lost"])
    text = f"With the fix, the share {Terms.of(audit).favourable} {_course(first)}"
    text += f" where {in_words(first['conditions'])}"
    for one in others:
        text += f", and {_course(one)} where {in_words(one['conditions'])}"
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


def _course(one: "LosingGroup") -> str:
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
