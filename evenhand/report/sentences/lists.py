"""What a repair did to the quality of ranked lists, in all and for those who receive them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evenhand.core.errors import counted
from evenhand.messages.lists import receivers_lose_more
from evenhand.report.wording import interval, series

if TYPE_CHECKING:
    from evenhand.mitigate.ranking.results import ListsRecord, QualityOfLists

MOST_RECEIVERS, MOST_OFFSETS = 8, 12


def quality_rows(lists: "ListsRecord") -> list[list[str]]:
    """Each figure before and after: of all lists, of the groups that lose more, and then of the largest groups."""
    shown = sorted(lists["receivers"], key=lambda one: (not one["lose_more"], -one["lists"]))[:MOST_RECEIVERS]
    parts: list[tuple[str, QualityOfLists]] = [("", lists)]
    parts += [(f", {lists['receiver']} {one['group']}", one) for one in lists["receivers"] if one in shown]
    return [
        [f"{title} at {lists['at']}{whose}", interval(one["before"]), interval(one["after"])]
        for whose, part in parts
        for title, one in (("NDCG", part.get("ndcg")), ("recall", part.get("recall")))
        if one
    ]


def quality_sentences(lists: "ListsRecord") -> Iterator[str]:
    if "ndcg" in lists:
        which = " with a relevant row" * (lists["relevance"] == "label")
        yield (
            f"Over {counted(lists['lists'], 'held-out list')}{which}, NDCG at {lists['at']} changes by "
            f"{interval(lists['ndcg']['change'])}, and recall by {interval(lists['recall']['change'])}. A random order "
            f"has an NDCG of {lists['ndcg_at_random']:.3f}."
        )
    else:
        yield "Too few held-out lists have a relevant row to give their NDCG and recall."
    if offsets := sorted(lists["offsets"].items(), key=lambda one: -abs(one[1])):
        each = [f"{amount:+.3g}".replace("-", "−") + f" for {name}" for name, amount in offsets]
        yield f"The offsets are {series(each, MOST_OFFSETS)}."
    compared = [one for one in lists["receivers"] if "of_the_rest" in one]
    if compared and not any(one["lose_more"] for one in compared):
        yield f"No group of {lists['receiver']} surely loses more than the others."
    if few := len(lists["receivers"]) - len(compared):
        yield f"For {counted(few, 'group')} of {lists['receiver']}, there are too few lists to compare."


def losing_receivers(lists: "ListsRecord | None") -> list[str]:
    """For the brief, with the group that loses most first."""
    losses = [
        (one["ndcg"]["change"]["value"] or 0.0, f"{lists['receiver']} {one['group']}", one["of_the_rest"])
        for one in (lists["receivers"] if lists else [])
        if lists and one["lose_more"]
    ]
    return [receivers_lose_more(group, change, rest) for change, group, rest in sorted(losses)[:2]]
