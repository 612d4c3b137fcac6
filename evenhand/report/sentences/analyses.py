"""What the further analyses of an audit found, in plain sentences: periods, estimated groups and the search."""

import math
import sys
from collections.abc import Iterator, Mapping

from evenhand.core.errors import counted
from evenhand.fairness.analyses.estimated.correction import same_grouping
from evenhand.fairness.results import (
    Audit,
    Check,
    EstimatedAttribute,
    Figure,
    Interval,
    Period,
    RequirementResult,
    SearchFacts,
    WrittenCondition,
    excludes_zero,
)
from evenhand.messages.numbers import with_minus
from evenhand.report.parts import gap_entry, key_metrics, place_of
from evenhand.report.wording import Terms, amount, group, interval, level, series

ASSUMPTIONS = (
    "The regression estimate is right if the probabilities are calibrated, and bear on the outcome only through the "
    "group. The weighted estimate mixes the groups, and so understates a gap. The truth lies between the two if, "
    "within each group, those who look more like the worse-off group fare no better, and if at equal probabilities "
    "the worse-off group fares no better."
)
CORRECTED_ASSUMPTION = (
    "The corrected estimate needs none of that, but takes the rows with a true value for a fair sample of those with "
    "the same outcomes and probabilities."
)
TRUSTED = "The user vouched for what that assumes."
_HOW = {"corrected": "corrected by the true values", "regression": "by regression", "weighted": "by weighting"}
SELECTION_IS_NO_BIAS = "Columns that rightly decide the outcome show up here too, so these are leads and not verdicts."


def period_sentences(audit: Audit) -> Iterator[str]:
    if "periods" not in audit:
        return
    periods, every = audit["periods"], audit["every"]
    span = f"{counted(len(periods), every)}, from {periods[0]['period']} to {periods[-1]['period']}"
    if not audit["requirements"]:
        yield f"Over {span}. There is no alarm without a requirement."
    else:
        state = "has not rung" if audit["alarm"] is None else f"rang in {audit['alarm']}"
        yield (
            f"Over {span}, the alarm {state}. For a model within its bounds, its chance of ever ringing is at most "
            f"{100 * (1 - audit['confidence']):.3g}%, however often you look."
        )
    if audit["requirements"] and audit["clustered"]:
        yield f"People who recur add evidence only within each {every}, so the alarm is slow where most do."
    if empty := [one["period"] for one in periods if not one["rows"] and "without_label" not in one]:
        yield f"No row has a decision in {series(empty)}."
    if waiting := [one["period"] for one in periods if "without_label" in one and "labelled" not in one]:
        yield (
            f"Labels are missing in {series(waiting)}, so whatever needs labels waits there. If some will never "
            "come, --drop-incomplete takes those that have."
        )
    if partial := [one["period"] for one in periods if "labelled" in one]:
        yield f"In {series(partial)}, whatever needs labels is from the rows that have one, and may yet change."
    yield from _against_the_earlier_model(audit)


def changes_by_period(audit: Audit) -> tuple[str, list[Figure | None]] | None:
    """The metric that matters most, and how each period's widest gap in it differs from the earlier model's."""
    if not any("changes" in period for period in audit["periods"]) or not (metrics := key_metrics(audit, audit)):
        return None

    def change_in(period: Period) -> Figure | None:
        measured = (part for part in (period, period.get("labelled")) if part and "changes" in part)
        gaps = filter(None, (gap_entry(part["changes"]["gaps"], metrics[0], audit["sensitive"]) for part in measured))
        return next((gap["range"] for gap in gaps), None)

    return metrics[0], list(map(change_in, audit["periods"]))


def _against_the_earlier_model(audit: Audit) -> Iterator[str]:
    if (found := changes_by_period(audit)) is None:
        return
    metric, changes = found
    sure: dict[str, list[str]] = {"narrower": [], "wider": []}
    for period, change in zip(audit["periods"], changes, strict=True):
        if change and change["value"] is not None and excludes_zero(change):
            sure["wider" if change["value"] > 0 else "narrower"].append(period["period"])
    courses = ", and ".join(f"surely {course} in {series(names)}" for course, names in sure.items() if names)
    gap = f"the {Terms.of(audit).gap_in(metric)} by {' × '.join(audit['sensitive'])}"
    yield f"Against the earlier model, {gap} is {courses or 'not surely different in any one ' + audit['every']}."


def on_the_alarm(audit: Audit, requirement: RequirementResult) -> Iterator[str]:
    """For a verdict, before its figure for all rows."""
    if (watch := requirement.get("watch")) is None:
        return
    every, periods = audit["every"], len(audit["periods"])
    if "pair" in watch:
        pair = watch["pair"]
        yield (
            f"The alarm rang in {watch['alarm']}: by {place_of(pair)}, the rule was surely broken between "
            f"{group(pair['lower'])} and {group(pair['higher'])}."
        )
    elif watch["periods"] < periods:
        yield f"The alarm could watch it in only {watch['periods']:,} of {counted(periods, every)}."
    yield f"The figures that follow are for the {every}s together."


def period_remarks(audit: Audit, period: Period) -> str:
    """For its line in a table."""
    remarks = ["alarm"] if any(one["watch"]["alarm"] == period["period"] for one in audit["requirements"]) else []
    for requirement, found in zip(audit["requirements"], period["rules"], strict=True):
        # A rule's worst figure may be in another grouping from one period to the next.
        if len(requirement["checks"]) > 1 and found["value"] is not None:
            remarks.append(f"{found['rule']} " * (len(period["rules"]) > 1) + f"by {place_of(found)}")
    if "without_decision" in period:
        remarks.append(f"{period['without_decision']:,} without a decision")
    if "without_label" in period:
        remarks.append(f"{period['without_label']:,} without a label")
    return "; ".join(remarks)


# Estimated groups


def estimate_sentences(audit: Audit) -> Iterator[str]:
    estimated = audit.get("estimated", {})
    for name, about in estimated.items():
        how = _HOW["corrected" if about["is_corrected"] else "regression"]
        yield f"The groups of {name} are estimated from probabilities, and their figures are {how}."
        yield from _on_true_values(name, about)
    if estimated:
        yield ASSUMPTIONS
    if any(about["is_corrected"] for about in estimated.values()):
        yield CORRECTED_ASSUMPTION


def _on_true_values(name: str, about: EstimatedAttribute) -> Iterator[str]:
    if "calibration" in about:
        off = [one["group"] for one in about["calibration"] if one["is_off"]]
        found = f"are not calibrated for {series(off)}" if off else "show no sure fault in calibration"
        yield f"In the {counted(about['known_rows'], 'row')} with a true value, the probabilities {found}."
    if "not_corrected" in about:
        yield f"The true values of {name} correct nothing, since {about['not_corrected']}."


def on_estimates(audit: Audit, requirement: RequirementResult, deciding: Check) -> Iterator[str]:
    """For a verdict: that groups are estimated, and what each estimator gives for the grouping that matters most."""
    checks = [check for check in requirement["checks"] if "estimate" in check]
    if not checks:
        return
    shown = deciding if "estimate" in deciding else checks[0]
    alike = {check["estimate"]: check for check in checks if same_grouping(check, shown)}
    figures = [
        f"{interval(check)} {_HOW[estimator]}" for estimator, check in alike.items() if check["value"] is not None
    ]
    names = series(name for name in audit["estimated"] if any(name in check["by"] for check in checks))
    yield f"The groups of {names} are estimated, and a pass must hold for every estimate."
    if audit["estimates_trusted"]:
        yield TRUSTED
    elif requirement["verdict"] == "pass" and "corrected" not in alike:
        yield "No true values check the probabilities, and even the worst case takes them to be calibrated."
    if figures:
        yield f"By {place_of(shown, with_estimate=False)}, it is {series(figures)}."
    verdicts = {estimator: check["verdict"] for estimator, check in alike.items()}
    if [estimator for estimator, verdict in verdicts.items() if verdict == "fail"] == [
        "regression"
    ] and "corrected" not in alike:
        yield (
            "Only the regression fails, and it overstates a gap where the probabilities bear on the outcome by "
            "another way, as an address may. True values for a sample of the rows can settle that."
        )
    elif verdicts == {"corrected": "undecided", "regression": "pass", "weighted": "pass"}:
        yield "Only the corrected estimate is undecided, which true values for more of the rows would settle."


def gaps_by_estimator(audit: Audit, metric: str) -> Iterator[str]:
    for name in audit["estimated"]:
        gaps = {estimator: gap_entry(one["gaps"], metric, [name]) for estimator, one in audit["estimates"].items()}
        widths = {estimator: gap["range"]["value"] for estimator, gap in gaps.items() if gap}
        if found := [f"{amount(metric, width)} {_HOW[one]}" for one, width in widths.items() if width is not None]:
            yield f"The widest {Terms.of(audit).gap_in(metric)} by {name} is {series(found)}."


# Groups that a search found


def in_words(conditions: Mapping[str, WrittenCondition]) -> str:
    clauses = [f"{name} {clause}" for name, condition in conditions.items() for clause in _clauses(condition)]
    return series(clauses, len(clauses))


def _clauses(condition: WrittenCondition) -> Iterator[str]:
    if "missing" in condition:
        yield "is missing" if condition["missing"] else "is not missing"
    if "one_of" in condition:
        yield f"is {' or '.join(condition['one_of'])}"
    if "none_of" in condition:
        yield f"is not {' or '.join(condition['none_of'])}"
    (low, is_over), (high, is_under) = _bound(condition.get("min")), _bound(condition.get("max"))
    if low and high and not (is_over or is_under):
        yield f"is {low}" if low == high else f"is from {low} to {high}"
    else:
        yield from [f"is {'over' if is_over else 'at least'} {low}"] * bool(low)
        yield from [f"is {'under' if is_under else 'at most'} {high}"] * bool(high)


def _bound(end: float | None) -> tuple[str, bool]:
    """As text, and whether it is strict: `age>18` is kept as at least the next number after 18."""
    if end is None:
        return "", False
    written = 0.0 if abs(end) < sys.float_info.min else float(f"{end:.12g}")
    return with_minus(f"{written:.12g}"), end != written and math.nextafter(written, end) == end


def _level(metric: str, found: Interval) -> str:
    return f"{level(metric, found['value'])} ({level(metric, found['low'])} to {level(metric, found['high'])})"


def search_sentences(audit: Audit) -> Iterator[str]:
    if "search" not in audit:
        return
    facts, found = audit["search"], audit["found"]
    metric = facts["metric"]
    named = Terms.of(audit).title(metric)
    opening = f"A search of {counted(len(facts['columns']), 'column')} found"
    if found:
        yield f"{opening} {counted(len(found), 'group')} whose {named} surely stands out:"
    else:
        yield f"{opening} no group whose {named} is surely worse than the rest's. {reach(facts)}"
    for one in found:
        yield (
            f"Where {in_words(one['conditions'])} ({counted(one['rows'], 'row')}), it is "
            f"{_level(metric, one['value'])}, against {level(metric, one['rest']['value'])} for the rest."
        )
    if found and metric in ("selection_rate", "above_median_rate", "mean_prediction", "mean_outcome"):
        yield SELECTION_IS_NO_BIAS
    if "changes" in audit:
        yield from _made_worse(audit, metric)


def reach(facts: SearchFacts) -> str:
    """What it would have found."""
    harms = [
        f"by {amount(facts['metric'], one['difference'])} in {one['share']:.0%} of the rows"
        for one in facts["detectable"]
        if one["difference"] is not None
    ]
    if not harms:
        return "That shows little: the rows are too few, or too much alike, for it to have found one."
    return f"It would most likely have found a group that is worse {', or '.join(harms)}."


def _made_worse(audit: Audit, metric: str) -> Iterator[str]:
    named = Terms.of(audit).title(metric)
    if "made_worse" not in audit:
        yield f"The two models' {named} can't be compared row by row, so changes were not searched."
        return
    if not audit["made_worse"]:
        yield f"The search found no group whose {named} the new model surely made worse than the rest's."
    for one in audit["made_worse"]:
        change = one["value"]
        yield (
            f"Made worse: where {in_words(one['conditions'])} ({counted(one['rows'], 'row')}), {named} "
            f"went from {level(metric, one['before']['value'])} to {level(metric, one['after']['value'])}, a "
            f"change of between {amount(metric, change['low'], unit=False)} and {amount(metric, change['high'])}."
        )
