"""What a fix cost where one was made, and otherwise how much would have to change to reach the limit."""

from evenhand.core.results import Verdict
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Audit, SliceResult, excludes_zero
from evenhand.report.brief import phrases
from evenhand.report.brief.focus import Focus
from evenhand.report.change_sentences import widened
from evenhand.report.favourable import RATE, as_shown
from evenhand.report.parts import slice_entry
from evenhand.report.terms import Terms
from evenhand.report.wording import level, number, sentence_case

NOT_TRIED = "No fix has been tried."
_PERFORMANCE = ("accuracy", "mae", "auc", RATE)
_IN_MONEY = ("mean_outcome", "mean_prediction", "mean_error")


def cost(audit: Audit, focus: Focus | None, verdict: Verdict | None) -> str:
    still = to_the_limit(audit, focus) if focus and verdict != "pass" else ""
    if has_changed(audit):
        return " ".join(filter(None, [_of_the_change(audit), _side_effects(audit, focus), still]))
    if verdict == "pass":
        return "Nothing: no fix is needed."
    if still:
        return f"{still} {NOT_TRIED}"
    if verdict == "undecided":
        return "Perhaps nothing: what is missing is evidence."
    return f"Unknown. {NOT_TRIED}"


def has_changed(audit: Audit) -> bool:
    """A search that kept the baseline compares it with itself."""
    parts = [audit, *audit.get("classes", [])]
    return any("against" in part and part["against"]["slices"] != part["slices"] for part in parts)


def to_the_limit(audit: Audit, focus: Focus) -> str:
    """Arithmetic on these rows: every group that is beyond the limit is brought to it, and nobody else loses."""
    if not focus.direction or not focus.shortfall(focus.levels[0]):
        return ""
    shortfalls = _shortfalls(focus)
    lifting = f"Reaching the limit{phrases.where(audit, focus)} takes about"
    if focus.metric in _IN_MONEY:
        total = sum(entry["rows"] * shortfall for entry, shortfall in shortfalls)
        rows = sum(entry["rows"] for entry, _ in shortfalls)
        change = f"{number(float(f'{total:.3g}'))} {'more' if focus.direction > 0 else 'less'}"
        return f"{lifting} {change} in all, over {phrases.people(audit, rows)}."
    bases = [(phrases.base(focus, entry), shortfall) for entry, shortfall in shortfalls]
    if not (count := sum((base or 0) * shortfall for base, shortfall in bases)):
        return ""
    count = max(count, 1)
    share = level(RATE, count / focus.summary["rows"])
    return f"{lifting} {_what_changes(audit, focus, count)} ({share} of all)."


def _shortfalls(focus: Focus) -> list[tuple[SliceResult, float]]:
    """Only the two groups are known to be compared like with like, or with each other under a reference."""
    is_only_pair = focus.check is not None and focus.check.get("reference") == focus.worse
    if focus.basis != "raw" or is_only_pair:
        return [(slice_entry(focus.summary, focus.worse), focus.shortfall(focus.levels[0]))]
    levels = [(entry, focus.level(entry)["value"] or 0.0) for entry in focus.entries]
    return [(entry, shortfall) for entry, level in levels if (shortfall := focus.shortfall(level))]


def _what_changes(audit: Audit, focus: Focus, count: float) -> str:
    if focus.metric == RATE:
        how_many = phrases.more(audit, count, "more" if focus.direction > 0 else "fewer")
        return f"{how_many} {phrases.counted_as(audit, focus)}"
    if focus.metric in ("accuracy", "above_median_rate") or "class" in focus.place:
        return f"{phrases.people(audit, count)} judged differently"
    return f"{phrases.more(audit, count)} {Terms.of(audit).favourable}"


def _of_the_change(audit: Audit) -> str:
    shown = as_shown(audit)
    for metric in _PERFORMANCE:
        change = shown["changes"]["overall"].get(metric)
        if change is None or change["value"] is None:
            continue
        before, after = (level(metric, model["overall"][metric]["value"]) for model in (shown["against"], shown))
        text = f"{sentence_case(Terms.of(audit).title(metric))} went from {before} to {after}"
        if before == after:
            return f"{sentence_case(Terms.of(audit).title(metric))} stayed at {after}."
        if not excludes_zero(change):
            return f"{text}, which could be chance."
        if metric == "accuracy":
            count = abs(change["value"]) * audit["rows"]
            text += f": {phrases.more(audit, count, 'more' if change['value'] < 0 else 'fewer')} misjudged"
        return f"{text}."
    return ""


def _side_effects(audit: Audit, focus: Focus | None) -> str:
    losses = [one for one in audit["changes"]["worse"] if one["sure"] and METRICS[one["metric"]].unit != "index"]
    alike = [one for one in losses if focus and list(one["slice"]) == list(focus.worse)] or losses
    sentences = []
    if alike:
        loser = max(alike, key=lambda one: (one["metric"] == RATE, abs(one["change"]["value"])))
        others = len({str(one["slice"]) for one in alike}) - 1
        sentences.append(f"Now worse off: {phrases.name(loser['slice'])}{f' and {others:,} more' if others else ''}.")
    if widened(audit):
        sentences.append("Some gaps widened.")
    return " ".join(sentences)
