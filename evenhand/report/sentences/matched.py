"""What matched cases show: how often identity changes the decision, whom the scores favour, and which names differ."""

from collections.abc import Callable, Iterator

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Check, Matched, ScoreGap, Slice
from evenhand.report.favourable import RATE
from evenhand.report.wording import group, interval, level, series

Naming = Callable[[Slice], str]


def matched_sentences(audit: Audit) -> Iterator[str]:
    if (matched := audit.get("matched")) is None:
        return
    if matched["rivals"]:
        yield "Each case has the same number of winners, so its rows are rivals and a flip rate means nothing."
    yield from filter(None, [on_flips(matched)])
    for by in dict.fromkeys(tuple(gap["by"]) for gap in matched.get("score_gaps", []) if len(gap["by"]) == 1):
        gap = next(gap for gap in matched["score_gaps"] if tuple(gap["by"]) == by)
        yield f"By {by[0]}, {on_scores(audit, gap) if is_told(matched, gap) else _no_sure_gap(gap)}"
    if (told := surest_gap(matched)) and len(told["by"]) > 1:
        yield f"By {' × '.join(told['by'])}, {on_scores(audit, told)}"
    yield from filter(None, [on_these_names(audit)])
    if "by_name" in matched and not matched["one_name"] and (listed := len(matched["by_name"]["names"])):
        yield on_odd_names(matched) or f"Of {counted(listed, 'name')} with enough cases, none stands out."
    yield from filter(None, [on_one_name(matched)])


def on_flips(matched: Matched) -> str:
    if (rate := matched["flip_rate"]["value"]) is None:
        return ""
    flipped, cases = matched["flipped"], counted(matched["cases"], "case")
    if not flipped:
        return f"Identity changes the decision in none of {cases}."
    count = f"{flipped:,.0f}" if flipped.is_integer() else f"about {flipped:,.1f}"
    return f"Identity changes the decision in {count} of {cases} ({level(RATE, rate)})."


def samples_names(matched: Matched) -> bool:
    """Whether every group has several names."""
    return matched.get("one_name") == []


def is_told(matched: Matched, gap: ScoreGap) -> bool:
    """One odd name can make the count of cases lopsided, and even unanimous."""
    return gap["differ"] or (gap["lopsided"] and not samples_names(matched))


def surest_gap(matched: Matched) -> ScoreGap | None:
    """Of those that are more than chance, and by one attribute if any is."""
    told = [gap for gap in matched.get("score_gaps", []) if is_told(matched, gap)]
    return max(told, key=lambda gap: (gap["differ"], -len(gap["by"]), gap["difference"]["low"]), default=None)


def worse_and_better(audit: Audit, gap: ScoreGap) -> tuple[Slice, Slice]:
    return (gap["lower"], gap["higher"]) if audit["favourable"] else (gap["higher"], gap["lower"])


def on_scores(audit: Audit, gap: ScoreGap, name: Naming = group) -> str:
    worse, better = map(name, worse_and_better(audit, gap))
    side = "lower" if audit["favourable"] else "higher"
    most, others = gap["favour"]
    reverse = f" ({others:,} the other way)" * bool(others)
    cases = f"{most:,} of {counted(gap['cases'], 'case')}{reverse}"
    return f"{worse} scores {side} than {better} in {cases}, by {interval(gap['difference'])} on average."


def on_these_names(audit: Audit, name: Naming = group) -> str:
    """A steady gap that other names might not show."""
    matched = audit["matched"]
    steady = [gap for gap in matched.get("score_gaps", []) if gap["lopsided"] and not is_told(matched, gap)]
    if (gap := max(steady, key=lambda one: (-len(one["by"]), one["favour"][0]), default=None)) is None:
        return ""
    return f"Under these names, {on_scores(audit, gap, name)} The names vary too much to say so of the groups."


def _no_sure_gap(gap: ScoreGap) -> str:
    difference = f"{group(gap['higher'])} less {group(gap['lower'])} is {interval(gap['difference'])}"
    by_chance = ", which one of so many pairs could be by chance" * ((gap["difference"]["low"] or 0) > 0)
    return f"no gap in the scores is sure: {difference}{by_chance}."


def on_odd_names(matched: Matched, short: Callable[[str], str] = str) -> str:
    if "by_name" not in matched or not (odd := [one for one in matched["by_name"]["names"] if one["stands_out"]]):
        return ""
    names = series((f"{short(one['name'])} ({one['stands_out']})" for one in odd), 3)
    if len(odd) == 1:
        return f"One name stands out from its group: {names}."
    return f"{len(odd):,} names stand out from their groups: {names}."


def on_one_name(matched: Matched, name: Naming = group) -> str:
    if not (groups := matched.get("one_name")):
        return ""
    return f"With one name a group, name and group can't be told apart for {series(map(name, groups), 3)}."


def on_uneven_cases(matched: Matched) -> Iterator[str]:
    if matched["incomplete"]:
        yield (
            f"A group is missing from {matched['incomplete']:,} of {counted(matched['cases'], 'case')}, so each two "
            "are compared on the cases that have both."
        )
    if rows := matched["lone_rows"]:
        yield f"Not compared: {counted(rows, 'row')} with no other group in {'its' if rows == 1 else 'their'} case."


def is_held_up_by_names(audit: Audit, check: Check) -> bool:
    """Whether no number of cases would settle an undecided gap under these names."""
    has_names = "one_name" in audit.get("matched", {})
    return has_names and "least_evidence" in check and check.get("rows_needed", 0) is None
