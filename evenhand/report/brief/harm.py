"""Who is harmed and by how much, in people as well as points."""

from evenhand.core.results import Verdict
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Audit
from evenhand.report.brief import phrases
from evenhand.report.brief.content import NO_OTHER_GROUP
from evenhand.report.brief.focus import Focus, small_group
from evenhand.report.brief.limit import Unjudged, shortfall, unjudged_beyond
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.search_sentences import in_words
from evenhand.report.terms import Terms
from evenhand.report.withheld import shows_withheld
from evenhand.report.wording import amount, level

# A policy that draws its offers leaves gaps this small even where it gives everyone the same.
DUST = 1e-4


def harm(audit: Audit, focus: Focus | None, verdict: Verdict | None) -> str:
    """`verdict` is that of the rule that the focus is on, if it is on one."""
    sentences = [_between(audit, focus, verdict), _worst_stage(audit, focus)] if focus else []
    if verdict == "pass" and (unjudged := unjudged_beyond(audit)):
        sentences.insert(0, _left_out(audit, unjudged))
    return " ".join(filter(None, [*sentences, _found(audit)])) or _unknown(audit)


def _unknown(audit: Audit) -> str:
    if shows_withheld(audit):
        return "Not shown, since the figures would give away a few people's values."
    return "Unknown: no two groups can be compared."


def may_name_someone(focus: Focus | None) -> bool:
    """Without a rule, whether `harm` points to a group, and not to nobody."""
    if focus is None or not focus.difference:
        return False
    small = small_group(focus)
    return not focus.direction or (focus.is_sure and not (small and shortfall(focus, small)))


def _left_out(audit: Audit, unjudged: Unjudged) -> str:
    focus, entry, is_behind = unjudged
    found = f"{phrases.metric_title(audit, focus)} {level(focus.metric, focus.level(entry)['value'])}"
    how = "beyond the limit" if is_behind else "further ahead than the limit allows"
    return f"{phrases.opening_name(entry['slice'])} was left out, and is {how} ({found}{phrases.where(audit, focus)})."


def _between(audit: Audit, focus: Focus, verdict: Verdict | None) -> str:
    worse, levels = phrases.name(focus.worse), _levels(audit, focus)
    is_dust = phrases.is_of_offers(audit) and verdict == "pass" and focus.difference < DUST
    if is_dust or not focus.difference:
        return f"No judged group is behind another in {phrases.metric_title(audit, focus)}."
    size = f"That is {_size(audit, focus)}"
    if not focus.direction:
        unsure = "" if focus.is_sure else ", which could be chance"
        return f"Neither end is known to be the good one. Lowest is {worse}: {levels}. {size}{unsure}."
    if verdict == "pass":
        is_partial = any(check["left_out"] for one in audit["requirements"] for check in one["checks"])
        nobody = "Nobody who was judged is" if is_partial else "Nobody"
        return f"{nobody} beyond the limit. Furthest behind is {worse}: {levels}. {size}."
    if (small := small_group(focus)) and shortfall(focus, small):
        found = level(focus.metric, focus.level(small)["value"])
        return (
            f"Nobody for certain. {phrases.opening_name(small['slice'])} stands at {found}, but has only "
            f"{phrases.people(audit, small['rows'])}. Of the rest, furthest behind is {worse}: {levels}."
        )
    if not focus.is_sure:
        return f"Nobody for certain. {phrases.opening_name(focus.worse)} may be: {levels}. {size}, but could be chance."
    return f"{phrases.opening_name(focus.worse)}: {levels}. {size}."


def _levels(audit: Audit, focus: Focus) -> str:
    low, high = (level(focus.metric, value) for value in focus.levels)
    place = phrases.where(audit, focus) + ("" if focus.basis == "raw" else ", like for like")
    better = phrases.name(focus.better)
    if focus.metric == RATE:
        return f"{low} {phrases.counted_as(audit, focus)}{place}, against {high} for {better}"
    return f"{phrases.metric_title(audit, focus)} {low}{place}, against {high} for {better}"


def _size(audit: Audit, focus: Focus) -> str:
    entry = focus.entry(focus.worse)
    gap = amount(focus.metric, focus.difference)
    if (base := phrases.base(focus, entry)) is None:
        among = " each, for" if METRICS[focus.metric].task == "regression" else ", in a group of"
        return f"{gap}{among} {phrases.people(audit, entry['rows'])}"
    count = base * focus.difference
    if round(count) == 0:
        return f"{gap}, or under {phrases.people(audit, 1)}"
    return f"{gap}, or about {_what_befell(audit, focus, count)}"


def _what_befell(audit: Audit, focus: Focus, count: float) -> str:
    if focus.metric == RATE:
        how_many, decision = (
            phrases.more(audit, count, "more" if focus.direction < 0 else "fewer"),
            phrases.counted_as(audit, focus),
        )
        # A long name has just been said.
        return how_many if " " in decision else f"{how_many} {decision}"
    if focus.metric == "accuracy":
        return f"{phrases.more(audit, count)} misjudged"
    if "class" in focus.place or focus.metric == "above_median_rate":
        return phrases.people(audit, count)
    wrongly = "wrongly " * phrases.is_wrongly_turned_down(audit, focus)
    return f"{phrases.more(audit, count)} {wrongly}{Terms.of(audit).unfavourable}"


def worst_stage(audit: Audit, focus: Focus) -> str | None:
    """In a funnel, the stage at which the worse-off group falls furthest behind."""
    if "stage" in focus.place:
        return focus.place["stage"]
    ratios = {}
    for stage in as_shown(audit).get("stages", []):
        rates = {str(entry["slice"]): entry["metrics"][RATE]["value"] for entry in stage["slices"]}
        worse, better = rates.get(str(focus.worse)), rates.get(str(focus.better))
        if worse is not None and better:
            ratios[stage["stage"]] = worse / better
    return min(ratios, key=lambda name: ratios[name], default=None)


def _worst_stage(audit: Audit, focus: Focus) -> str:
    stage = worst_stage(audit, focus) if focus.is_sure and "stage" not in focus.place else None
    return f"They fall furthest behind {phrases.at_stage(stage)}." if stage else ""


def _found(audit: Audit) -> str:
    """The first group that a search found."""
    if "search" not in audit:
        return ""
    if not (found := as_shown(audit)["found"]):
        return NO_OTHER_GROUP if audit["slices"] else "A search found no harmed group."
    first = found[0]
    metric, others = first["metric"], f", and {len(found) - 1} more" if len(found) > 1 else ""
    own, rest = (level(metric, first[key]["value"]) for key in ("value", "rest"))
    return (
        f"A search found {phrases.people(audit, first['rows'])} where {in_words(first['conditions'])} "
        f"({Terms.of(audit).title(metric)} {own}, against {rest}){others}."
    )
