"""Who is harmed and by how much, in people as well as points, and as a picture."""

from collections import defaultdict
from functools import partial

from evenhand.core.results import Verdict
from evenhand.fairness.metrics.catalogue import METRICS, OF_ROWS
from evenhand.fairness.results import Audit, Slice, SliceResult
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Aside, Bar, Picture, Size
from evenhand.report.brief.diagnosis import IN_MONEY, Diagnosis, Unjudged, limit_for, looks_broken, shortfall
from evenhand.report.brief.focus import Focus, exactly, small_group
from evenhand.report.favourable import RATE
from evenhand.report.parts import gap_entry
from evenhand.report.sentences.analyses import in_words
from evenhand.report.sentences.distances import shares_above
from evenhand.report.sentences.findings import shows_withheld
from evenhand.report.wording import Terms, amount, in_hundredths, level, sentence_case, series

# A policy that draws its offers leaves gaps this small even where it gives everyone the same.
DUST = 1e-4
MOST_BARS = 12


def harms(diagnosis: Diagnosis) -> list[str]:
    audit, focus = diagnosis.audit, diagnosis.focus
    verdict = diagnosis.requirement["verdict"] if diagnosis.requirement else None
    sentences = []
    if verdict == "undecided" and audit["doubts"] and not looks_broken(focus):
        # Under the other reading it may be another group altogether.
        sentences = ["Not known until the doubt is settled."]
    elif focus:
        others = _others_short(diagnosis, focus, verdict) if verdict in ("fail", "undecided") else ""
        sentences = [*_between(audit, focus, verdict), others, _paid_less(audit, focus), _worst_stage(diagnosis, focus)]
    if verdict == "pass" and diagnosis.unjudged:
        sentences.insert(0, _left_out(audit, diagnosis.unjudged))
    return list(filter(None, [*sentences, found_by_search(diagnosis)])) or [_unknown(audit)]


def _unknown(audit: Audit) -> str:
    if shows_withheld(audit):
        return "Not shown, since the figures would give away a few people's values."
    return "Unknown: no two groups can be compared."


def may_name_someone(focus: Focus | None) -> bool:
    """Without a rule, whether `harms` points to a group, and not to nobody."""
    if focus is None or not focus.difference:
        return False
    small = small_group(focus)
    return not focus.direction or (focus.is_sure and not (small and shortfall(focus, small)))


def _left_out(audit: Audit, unjudged: Unjudged) -> str:
    focus, entry, is_behind = unjudged
    found = f"{phrases.metric_title(audit, focus)} {level(focus.metric, focus.level(entry)['value'])}"
    how = "beyond the limit" if is_behind else "further ahead than the limit allows"
    name = phrases.opening_name(audit, entry["slice"])
    return f"{name} was left out, and is {how} ({found}{phrases.where(audit, focus)})."


def _between(audit: Audit, focus: Focus, verdict: Verdict | None) -> list[str]:
    worse, levels = phrases.name(audit, focus.worse), _levels(audit, focus)
    is_dust = phrases.is_of_offers(audit) and verdict == "pass" and focus.difference < DUST
    if focus.is_distance and not focus.difference:
        return ["The judged groups are spread exactly alike."]
    if is_dust or not focus.difference:
        return [f"No judged group is behind another in {phrases.metric_title(audit, focus)}."]
    size = f"That is {_size(audit, focus)}"
    if not focus.direction:
        unsure = "" if focus.is_sure else ", which could be chance"
        return ["Neither end is known to be the good one.", f"Lowest is {worse}: {levels}.", Size(f"{size}{unsure}.")]
    if verdict == "pass":
        is_partial = any(check["left_out"] for one in audit["requirements"] for check in one["checks"])
        nobody = "No group that was judged" if is_partial else "No audited group"
        return [f"{nobody} is beyond the limit.", f"Furthest behind is {worse}: {levels}.", Size(f"{size}.")]
    if (small := small_group(focus)) and shortfall(focus, small):
        own = focus.level(small)["value"] or 0.0
        found = level(focus.metric, 1 - own if phrases.is_told_by_its_harm(audit, focus) else own)
        name, people = phrases.opening_name(audit, small["slice"]), phrases.people(audit, small["rows"])
        return [
            "Nobody for certain.",
            f"{name} stands at {found}, but has only {people}.",
            f"Of the rest, furthest behind is {worse}: {levels}.",
        ]
    name = phrases.opening_name(audit, focus.worse)
    if not focus.is_sure:
        return ["Nobody for certain.", f"{name} may be: {levels}.", Size(f"{size}, but could be chance.")]
    return [f"{name}: {levels}.", Size(f"{size}.")]


def _levels(audit: Audit, focus: Focus) -> str:
    is_harm = phrases.is_told_by_its_harm(audit, focus)
    low, high = (level(focus.metric, 1 - value if is_harm else value) for value in focus.levels)
    place = phrases.where(audit, focus) + ("" if focus.basis == "raw" else ", like for like")
    better = phrases.name(audit, focus.better)
    if focus.is_distance:
        return shares_above(audit, focus.summary, focus.levels, better, place)
    if focus.metric == RATE:
        decision = f"were {Terms.of(audit).unfavourable}" if is_harm else phrases.counted_as(audit, focus)
        return f"{low} {decision}{place}, against {high} for {better}"
    return f"{phrases.metric_title(audit, focus)} {low}{place}, against {high} for {better}"


def _size(audit: Audit, focus: Focus) -> str:
    entry = focus.entry(focus.worse)
    gap = amount(focus.metric, focus.difference)
    if focus.is_distance:
        gap = f"{in_hundredths(focus.difference)} points"
    if (base := phrases.base(focus, entry)) is None:
        is_a_mean = METRICS[focus.metric].task == "regression" and focus.metric not in OF_ROWS
        among = " each, for" if is_a_mean else ", in a group of"
        return f"{gap}{among} {phrases.people(audit, entry['rows'])}"
    count = base * focus.difference
    if round(count) == 0:
        return f"{gap}, or under {phrases.people(audit, 1)}"
    return f"{gap}, or about {_what_befell(audit, focus, count)}"


def _what_befell(audit: Audit, focus: Focus, count: float) -> str:
    if phrases.is_told_by_its_harm(audit, focus):
        return phrases.more(audit, count)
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


def _others_short(diagnosis: Diagnosis, focus: Focus, verdict: Verdict | None) -> str:
    """The group that is furthest behind is often a small one, and most of those affected are in another."""
    audit = diagnosis.audit
    affected: defaultdict[str, float] = defaultdict(float)
    for one in diagnosis.owed.get(tuple(focus.worse), []):
        is_in_people = one.focus.metric not in IN_MONEY and one.amount
        affected[phrases.name(audit, one.entry["slice"])] += one.amount if is_in_people else one.entry["rows"]
    everyone, own = phrases.people(audit, sum(affected.values())), affected.pop(phrases.name(audit, focus.worse), 0)
    if not affected or ((small := small_group(focus)) and shortfall(focus, small)):
        return ""
    largest, *rest = sorted(affected, key=lambda name: -affected[name])
    also = "Also beyond the limit" if verdict == "fail" else "Perhaps also"
    if affected[largest] <= max(own, 1):
        return f"{also}: {series([largest, *rest])}."
    further = f", and {series(rest, 3)}" if rest else ""
    return f"{also}: {largest}, with {affected[largest]:,.0f} of the {everyone} affected{further}."


def is_against_those_paid_less(focus: Focus) -> bool:
    """A model that makes up for low pay errs in favour of those who get it, and so seems to wrong the others."""
    if focus.metric not in ("mean_error", "median_error") or "mean_outcome" not in focus.entry(focus.worse)["metrics"]:
        return False
    worse, better = _outcomes(focus)
    return worse is not None and better is not None and focus.sign * (worse - better) > 0


def _outcomes(focus: Focus) -> list[float | None]:
    return [focus.entry(values)["metrics"]["mean_outcome"]["value"] for values in (focus.worse, focus.better)]


def _paid_less(audit: Audit, focus: Focus) -> str:
    if not is_against_those_paid_less(focus):
        return ""
    more, less = (level("mean_outcome", value) for value in _outcomes(focus))
    title, name = Terms.of(audit).title("mean_outcome"), phrases.name(audit, focus.better)
    return f"But it is {name} who fare worse in fact: {title} {less}, against {more}."


def worst_stage(diagnosis: Diagnosis, focus: Focus) -> str | None:
    """In a funnel, the stage at which the worse-off group falls furthest behind."""
    if "stage" in focus.place:
        return focus.place["stage"]
    ratios = {}
    for stage in diagnosis.shown.get("stages", []):
        rates = {str(entry["slice"]): entry["metrics"][RATE]["value"] for entry in stage["slices"]}
        worse, better = rates.get(str(focus.worse)), rates.get(str(focus.better))
        if worse is not None and better:
            ratios[stage["stage"]] = worse / better
    return min(ratios, key=lambda name: ratios[name], default=None)


def _worst_stage(diagnosis: Diagnosis, focus: Focus) -> str:
    stage = worst_stage(diagnosis, focus) if focus.is_sure and "stage" not in focus.place else None
    return f"They fall furthest behind {phrases.at_stage(diagnosis.audit, stage)}." if stage else ""


def found_by_search(diagnosis: Diagnosis) -> str:
    """The first group that a search found."""
    audit = diagnosis.shown
    if "search" not in audit:
        return ""
    if not (found := audit["found"]):
        return Aside("A search found no other group.") if audit["slices"] else "A search found no harmed group."
    first = found[0]
    metric, others = first["metric"], f", and {len(found) - 1} more" if len(found) > 1 else ""
    own, rest = (level(metric, first[key]["value"]) for key in ("value", "rest"))
    return (
        f"A search found {phrases.people(audit, first['rows'])} where {in_words(first['conditions'])} "
        f"({Terms.of(audit).title(metric)} {own}, against {rest}){others}."
    )


# The picture


def picture(diagnosis: Diagnosis) -> Picture | None:
    """Each group's level, before and after, or beside the limit."""
    audit, focus = diagnosis.audit, diagnosis.focus
    if focus is None:
        return _of_found_group(diagnosis.shown)
    title = sentence_case(phrases.metric_title(audit, focus)) + phrases.where(audit, focus)
    if focus.is_distance:
        return _of_distance(audit, focus, title)
    worse, better = (focus.entry(values) for values in (focus.worse, focus.better))
    telling = [worse, better, small_group(focus), focus.benchmark]
    entries = [entry for entry in focus.entries if focus.judged_level(entry) is not None]
    entries.sort(key=lambda entry: _interest(focus, telling, entry))
    bars = [_bar(audit, focus, entry) for entry in entries[:MOST_BARS]]
    title += ", like for like" * (focus.basis != "raw")
    limit = limit_for(focus, worse)
    if limit is not None and limit <= 0 <= min(focus.levels):
        limit = None
    return Picture(title, bars, partial(level, focus.metric), len(entries), limit, focus.direction >= 0)


def _of_distance(audit: Audit, focus: Focus, title: str) -> Picture:
    """One bar, for the pair. An earlier model's figure is known to be of the same two only if there are no others."""
    earlier = gap_entry(focus.earlier["gaps"], focus.metric, list(focus.worse)) if focus.earlier else None
    before = earlier["range"]["value"] if earlier and len(focus.entries) == 2 else None
    names = " and ".join(phrases.name(audit, values) for values in (focus.worse, focus.better))
    bar = Bar(names, focus.bounded or exactly(focus.difference), before, is_marked=True)
    limit = focus.rule.bound if focus.rule else None
    return Picture(title, [bar], partial(level, focus.metric), limit=limit, is_high_good=False)


def _interest(focus: Focus, telling: list[SliceResult | None], entry: SliceResult) -> tuple[int, float]:
    """The telling groups first, and then those that are most surely behind."""
    found = focus.level(entry)
    best_end = (found["high"] or 0.0) if focus.direction >= 0 else -(found["low"] or 0.0)
    return next((place for place, one in enumerate(telling) if one is entry), len(telling)), best_end


def _bar(audit: Audit, focus: Focus, entry: SliceResult) -> Bar:
    values = entry["slice"]
    # Like for like, only the difference between two groups has an interval.
    now = focus.level(entry) if focus.basis == "raw" else exactly(focus.judged_level(entry) or 0.0)
    owed = limit_for(focus, entry) if shortfall(focus, entry) else None
    return Bar(phrases.name(audit, values), now, _earlier_level(focus, values), values == focus.worse, owed)


def _earlier_level(focus: Focus, values: Slice) -> float | None:
    earlier = [] if focus.earlier is None else focus.earlier["slices"]
    entries = (entry for entry in earlier if entry["slice"] == values and focus.metric in entry["metrics"])
    return next((focus.level(entry)["value"] for entry in entries), None)


def _of_found_group(audit: Audit) -> Picture | None:
    if not (found := audit.get("found")):
        return None
    first = found[0]
    bars = [Bar("That group", first["value"], is_marked=True), Bar("Everyone else", first["rest"])]
    title, is_lower = Terms.of(audit).title(first["metric"]), first["value"]["value"] < first["rest"]["value"]
    return Picture(sentence_case(title), bars, partial(level, first["metric"]), is_high_good=is_lower)
