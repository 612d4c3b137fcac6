"""What a fix cost where one was made, and otherwise how much would have to change to reach the limit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from evenhand.core.errors import counted
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Audit, SliceResult, excludes_zero
from evenhand.messages.numbers import number
from evenhand.report.brief import phrases
from evenhand.report.brief.diagnosis import IN_MONEY, Diagnosis, looks_broken
from evenhand.report.brief.focus import Focus
from evenhand.report.brief.harm import is_against_those_paid_less
from evenhand.report.favourable import RATE
from evenhand.report.sentences.changes import widened
from evenhand.report.wording import Terms, level, sentence_case

if TYPE_CHECKING:
    from evenhand.mitigate.results import Effects, RepairRecord, SearchRecord

NOTABLE = 0.01
_PERFORMANCE = ("accuracy", "mae", "auc", RATE)


def cost(diagnosis: Diagnosis, fix: "RepairRecord | SearchRecord | None", why_unchanged: str) -> str:
    """An audit of a file can't know what was tried before, and so claims nothing about it."""
    return " ".join(filter(None, [_known_cost(diagnosis, fix), why_unchanged])) or "These rows don't show it."


def _known_cost(diagnosis: Diagnosis, fix: "RepairRecord | SearchRecord | None") -> str:
    audit, focus = diagnosis.audit, diagnosis.focus
    verdict, effects = audit["verdict"], fix.get("effects") if fix else None
    # A figure that may rest on a misreading is no basis for a price.
    is_doubted = verdict == "undecided" and bool(audit["doubts"])
    still = to_the_limit(diagnosis) if verdict != "pass" and not is_doubted else ""
    if has_changed(audit):
        spent = [_first_figure(fix) or _at_the_errors_costs(audit, effects) or _of_the_change(diagnosis.shown)]
        spent += [_approvals(audit, effects) if effects else "", _losers(audit, focus), _widened(audit)]
    elif effects and effects["before"] != effects["after"]:
        spent = [_at_the_errors_costs(audit, effects) or _went("accuracy", effects), _approvals(audit, effects)]
    elif "repaired" in audit:
        spent = ["What the repair cost is in its own report."]
    else:
        spent = []
    if spent or still:
        return " ".join(filter(None, [*spent, still]))
    if verdict == "pass":
        return f"Nothing more{', for the groups that were judged' * bool(diagnosis.unjudged)}: the limit is met."
    # A pooled figure can be undecided although strata are surely unfair, in opposite directions.
    lacks_only_evidence = verdict == "undecided" and focus and focus.rule and focus.basis == "raw" and not is_doubted
    return "Perhaps nothing: what is missing is evidence." if lacks_only_evidence else ""


def has_changed(audit: Audit) -> bool:
    """A search that kept the baseline compares it with itself."""
    parts = [audit, *audit.get("classes", [])]
    return any("against" in part and part["against"]["slices"] != part["slices"] for part in parts)


def to_the_limit(diagnosis: Diagnosis) -> str:
    """Arithmetic on these rows: every group that is beyond the limit is brought to it, and nobody else loses.

    A rule holds in each grouping. One that is finer brings the wider ones along, so the dearest is the cost of all.
    """
    audit, focus = diagnosis.audit, diagnosis.focus
    if not (focus and focus.direction and looks_broken(focus)) or is_against_those_paid_less(focus):
        return ""
    if focus.rule and focus.rule.is_ratio and any(_is_negative(entry, focus.metric) for entry in focus.entries):
        return ""
    by, owed = max(diagnosis.owed.items(), key=lambda one: sum(each.amount for each in one[1]), default=((), []))
    if not (total := sum(one.amount for one in owed)):
        return ""
    strata = len({one.focus.place.get("stratum") for one in owed})
    where = phrases.where(audit, owed[0].focus) if strata == 1 else f" in {strata:,} strata"
    if by != tuple(focus.worse):
        where = f" in every grouping{where}"
    limit = "this limit" if sum(one["verdict"] != "pass" for one in audit["requirements"]) > 1 else "the limit"
    lifting = f"Reaching {limit}{where} takes about"
    if focus.metric in IN_MONEY:
        change = f"{number(float(f'{total:.3g}'))} {'more' if focus.direction > 0 else 'less'}"
        return f"{lifting} {change} in all, over {phrases.people(audit, sum(one.entry['rows'] for one in owed))}."
    count = max(total, 1)
    is_of_all = focus.summary["rows"] == audit["rows"]
    share = f" ({level(RATE, count / audit['rows'])} of all)" if is_of_all else ""
    return f"{lifting} {_what_changes(audit, focus, count)}{share}."


def _is_negative(entry: SliceResult, metric: str) -> bool:
    return (entry["metrics"][metric]["value"] or 0) < 0


def _what_changes(audit: Audit, focus: Focus, count: float) -> str:
    if phrases.is_told_by_its_harm(audit, focus):
        return f"{phrases.more(audit, count, 'fewer')} {Terms.of(audit).unfavourable}"
    if focus.metric == RATE:
        how_many = phrases.more(audit, count, "more" if focus.direction > 0 else "fewer")
        return f"{how_many} {phrases.counted_as(audit, focus)}"
    if focus.metric in ("accuracy", "above_median_rate") or "class" in focus.place:
        return f"{phrases.people(audit, count)} judged differently"
    return f"{phrases.more(audit, count)} {Terms.of(audit).favourable}"


def _first_figure(fix: "RepairRecord | SearchRecord | None") -> str:
    """The performance of a model of numbers or lists."""
    if not fix or not (figures := fix.get("figures")):
        return ""
    title, before, after = figures[0]["title"], number(figures[0]["before"]), number(figures[0]["after"])
    return f"{sentence_case(title)} {f'stayed at {after}' if before == after else f'went from {before} to {after}'}."


def _at_the_errors_costs(audit: Audit, effects: "Mapping[str, Effects] | None") -> str:
    """Where one error costs more than the other, plain accuracy can rise while the model gets worse."""
    accuracy = audit["overall"]["accuracy"]["value"] if effects else None
    if not effects or accuracy is None or abs(effects["after"]["cost_weighted_accuracy"] - accuracy) < 0.001:
        return ""
    return _went("cost-weighted accuracy", effects)


def _went(title: str, effects: "Mapping[str, Effects]") -> str:
    before, after = (level("accuracy", effects[when]["cost_weighted_accuracy"]) for when in ("before", "after"))
    return f"{sentence_case(title)} {f'stayed at {after}' if before == after else f'went from {before} to {after}'}."


def _approvals(audit: Audit, effects: "Mapping[str, Effects]") -> str:
    """Where either moved by a point or more."""
    before, after = effects["before"], effects["after"]
    moves = [(before["approval_rate"], after["approval_rate"])]
    moves.append((before["bad_among_approved"] or 0.0, after["bad_among_approved"] or 0.0))
    if all(abs(now - was) < NOTABLE for was, now in moves):
        return ""
    share, bad = (f"from {level(RATE, was)} to {level(RATE, now)}" for was, now in moves)
    return f"The share {Terms.of(audit).favourable} went {share}, and bad outcomes among them {bad}."


def _of_the_change(audit: Audit) -> str:
    for metric in _PERFORMANCE:
        change = audit["changes"]["overall"].get(metric)
        if change is None or change["value"] is None:
            continue
        before, after = (level(metric, model["overall"][metric]["value"]) for model in (audit["against"], audit))
        title = sentence_case(Terms.of(audit).title(metric))
        if before == after:
            return f"{title} stayed at {after}."
        text = f"{title} went from {before} to {after}"
        if not excludes_zero(change):
            return f"{text}, which could be chance."
        if metric == "accuracy":
            count = abs(change["value"]) * audit["rows"]
            text += f": {phrases.more(audit, count, 'more' if change['value'] < 0 else 'fewer')} misjudged"
        return f"{text}."
    return ""


def _widened(audit: Audit) -> str:
    """Who is selected matters most, and then the gap that grew most."""
    if not (growth := widened(audit)):
        return ""
    selection = Terms.of(audit).title(RATE)
    first, *others = sorted(growth, key=lambda title: (title != selection, -growth[title]))
    more = f", and {counted(len(others), 'other gap')} too" if others else ""
    return f"The gap in {first.removesuffix(' gap')} widened by {number(growth[first])}{more}."


def _losers(audit: Audit, focus: Focus | None) -> str:
    """In one metric: who is selected if anyone lost there, since a group can gain in that and lose in another."""
    losses = [one for one in audit["changes"]["worse"] if one["sure"] and METRICS[one["metric"]].unit != "index"]
    losses = [one for one in losses if focus and list(one["slice"]) == list(focus.worse)] or losses
    if not losses:
        return ""
    worst = max(losses, key=lambda one: (one["metric"] == RATE, abs(one["change"]["value"])))
    others = sum(one["metric"] == worst["metric"] for one in losses) - 1
    names = phrases.name(audit, worst["slice"]) + (f" and {others:,} more" if others else "")
    if worst["metric"] == RATE:
        return f"Now worse off: {names}."
    return f"{sentence_case(Terms.of(audit).title(worst['metric']))} worsened for {names}."
