"""The other ways to read a table: which column decides, what it counts, and what a quota counts among."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from evenhand.core.errors import InputError
from evenhand.data.columns import vocabulary
from evenhand.data.columns.categories import read_categories, value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.columns.sentinels import unstated_sentinels
from evenhand.data.table import Table
from evenhand.fairness.analyses.ranked_lists import is_named_like_a_rank
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.inputs.counts import other_counts, waiting_counts, with_waiting
from evenhand.fairness.inputs.reading import quota_places, read_predictions
from evenhand.fairness.inputs.repaired import written_by_predict
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.assumptions import if_other_side_is_good, is_side_open
from evenhand.fairness.readings.in_full import rejudge_in_full
from evenhand.fairness.readings.rejudging import PASSED, Outcome, needs_of, overturns
from evenhand.fairness.results import Audit, RequirementResult, no_figure
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.verdict import DECIDED, Doubt
from evenhand.messages import audits as notices
from evenhand.messages import audits as on_columns
from evenhand.messages import audits as on_totals
from evenhand.messages import doubts
from evenhand.messages.audits import Withheld, counts_from_rates, counts_suppressed
from evenhand.messages.notice import Notice

# A column of decisions has few values, or up to the most if its words say which of them are good.
FEW_DECISIONS, MOST_DECISIONS = 4, 12
# A column that follows the scores this closely may have been decided from them.
LEAST_CORRELATION = 0.6
SAMPLED_ROWS = 5_000
_LIKE_A_DECISION = re.compile(r"decision|decided|verdict|disposition|action|pred|predict(ed|ion)|selected|recommend.*")
_LIKE_AN_OUTCOME = frozenset({"outcome", "result", "status", "offer", "flag", "shortlist"})


@dataclass(frozen=True)
class AsRead:
    """A table with the `people` that were read from it.

    Attributes:
        asked: The spec as the user gave it, and `found` with the default columns.
        read: Reads all the rows again, of which the table may hold only the first.
    """

    table: Table
    asked: AuditSpec
    found: AuditSpec
    people: Predictions
    read: Callable[[AuditSpec], Predictions]

    @property
    def is_cut(self) -> bool:
        """Whether the decisions are scores that were cut where nobody said."""
        is_given = self.found.decision or self.found.stages or self.asked.decision_rules
        return self.people.decision is not None and not is_given

    def judged(self, first: RequirementResult, **changes: Any) -> Outcome:
        """With these changes to the spec. A reading that the table's values rule out breaks nothing."""
        spec = self.asked.changed(**changes)
        try:
            people = self.read(spec)
        except InputError:
            return PASSED
        outcome = rejudge_in_full(first, people, spec)
        if outcome.verdict == "pass" and "decision" in changes and is_side_open(people, spec):
            return rejudge_in_full(first, people, spec.changed(favourable=0))
        return outcome

    def needs(self, first: RequirementResult, role: str) -> bool:
        return role in needs_of(parse_rule(first["rule"]), self.people, self.asked)


def doubts_about_table(read: AsRead, audit: Audit) -> list[Doubt]:
    def test(first: RequirementResult) -> Iterator[Notice]:
        if read.needs(first, "decision"):
            yield from _other_decisions(read, first)
            yield from _other_quotas(read, first)
        if read.needs(first, "label") and read.asked.positive is None and worse_than_chance(audit):
            yield from _reversed_labels(read, first)
        for reading in (_unused_weights, _ranks, _totals):
            yield from reading(read, first)

    of_fails_too = [Doubt(partial(reading, read), DECIDED) for reading in (_other_side_of_a_quota, _waiting)]
    return [Doubt(test), *of_fails_too, Doubt(partial(_codes, read), (*DECIDED, "undecided"))]


def _other_side_of_a_quota(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    """An approval rate is the share that gets the good decision, so it decides otherwise if high scores are bad."""
    spec = read.asked
    if spec.approval_rate and read.needs(first, "decision") and is_side_open(read.people, spec):
        yield from if_other_side_is_good(first, read.judged(first, favourable=0), read.people, spec)


def _other_decisions(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    asked, found, table = read.asked, read.found, read.table
    if asked.decision or asked.selected or asked.stages or read.asked.decision_rules:
        return
    has_other_scores = found.score != table.find(DEFAULT_COLUMNS["score"]) and read.people.has_probabilities
    if found.decision and found.score and has_other_scores:
        verdict, figure = read.judged(first, threshold=DEFAULT_THRESHOLD)
        if verdict != "pass":
            yield doubts.scores_may_decide(found.score, found.decision, figure)
    # What was said of the model's decisions need not hold for another column.
    unstated: dict[str, Any] = {"favourable": None, "decision_names": [], "drop_incomplete": True}
    for name, positives in _columns_like_decisions(read):
        for positive in positives:
            verdict, figure = read.judged(first, decision=name, positive_decision=positive, **unstated)
            if verdict != "pass":
                yield doubts.other_decisions(name, found.decision, figure)
                return


def _columns_like_decisions(read: AsRead) -> Iterator[tuple[str, list[str]]]:
    """Each unused one, with the values that may be its positive one. Beside `y_pred`, only a name counts."""
    rows = np.unique(np.linspace(0, len(read.table) - 1, SAMPLED_ROWS).astype(int))
    sample, used = read.table.take(rows), {*read.found.used(read.table), *written_by_predict(read.table)}
    score = np.nan_to_num(read_numbers(replace(sample, notes=[]), read.found.score)) if read.found.score else None
    for name in (name for name in sample.cells if name not in used):
        said = vocabulary.words(name)
        is_named = any(map(_LIKE_A_DECISION.fullmatch, said))
        if read.found.decision and not (is_named and not any(word.startswith("pred") for word in said)):
            continue
        try:
            values = read_categories(replace(sample, notes=[]), name, outcome=True)
        except InputError:
            continue
        if not 2 <= len(texts := list(values.categories)) <= MOST_DECISIONS:
            continue
        has_words = any(vocabulary.is_good(text) is not None for text in (name, *texts))
        if is_named or has_words or not _LIKE_AN_OUTCOME.isdisjoint(said) or _follows(values.codes, score):
            telling = [text for text in texts if TRUTH.get(value_key(text)) or vocabulary.is_good(text)]
            if telling or is_named or len(texts) <= FEW_DECISIONS:
                yield name, telling or texts


def _follows(codes: np.ndarray, score: np.ndarray | None) -> bool:
    """By the correlation ratio: the root of the share of the scores' variance that lies between the values."""
    if score is None or not score.var():
        return False
    means = np.bincount(codes + 1, score) / np.bincount(codes + 1).clip(min=1)
    return bool(means[codes + 1].var() >= LEAST_CORRELATION**2 * score.var())


def _other_quotas(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    """A reading in which there are places for everyone is not what was meant."""
    used, *others = quota_places(read.people, read.asked) or ["all"]
    for other in [] if read.asked.quota_per else others:
        try:
            people = read.read(read.asked.changed(quota_per=other))
        except InputError:
            continue
        if people.decision is not None and people.decision.all():
            continue
        verdict, figure = rejudge_in_full(first, people, read.asked)
        if verdict != "pass":
            yield doubts.quota_among(used, other, figure)
            return


def _reversed_labels(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    if (label := read.people.label) is not None and read.found.label:
        verdict, figure = rejudge_in_full(first, replace(read.people, label=~label), read.asked)
        if verdict != "pass":
            yield doubts.labels_may_be_reversed(read.found.label, figure)


def _waiting(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    """Beside a named positive value, every other counts as a no, and so would "Pending"."""
    found, spec = read.found, read.asked
    if found.positive is None and found.positive_decision is None and not spec.favourable_classes:
        return
    names = [found.label] * read.needs(first, "label") + [found.decision, *found.stages] * read.needs(first, "decision")
    stated = {value_key(found.positive), value_key(found.positive_decision), *map(value_key, spec.favourable_classes)}
    for name in filter(None, names):
        values = spec.categories(replace(read.table, notes=[]), name, outcome=True).categories
        if waiting := [one for one in values if vocabulary.is_waiting(one) and value_key(one) not in stated]:
            at_random = spec.missing_at_random or first["verdict"] == "fail"
            blank = {"missing": [*spec.missing, *waiting], "drop_incomplete": True, "missing_at_random": at_random}
            verdict, figure = read.judged(first, **blank)
            if overturns(first, verdict) and (figure or first["verdict"] == "pass"):
                yield doubts.may_be_waiting(name, waiting[0], figure)
                return


def _codes(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    """Tiny amounts lift no fail: they are as likely to be what one group is not paid."""
    spec, people = read.asked, read.people
    for role in ("label", "score") if spec.task == "regression" else ():
        if (name := getattr(read.found, role)) is None or not read.needs(first, role):
            continue
        # A folder's amounts are only there as sums.
        amounts = read_numbers(replace(read.table, notes=[]), name) if people.moments else getattr(people, role)
        amounts = amounts if people.moments else amounts[~lacking(people, [role])]
        found = unstated_sentinels(amounts, read.table, name, spec.filter)
        if found := [one for one in found if not one.is_tiny or first["verdict"] == "pass"]:
            codes = [one.text for one in found]
            blank = {"missing": [*spec.missing, *codes], "drop_incomplete": True, "missing_at_random": True}
            verdict, figure = read.judged(first, **blank)
            if figure and (verdict != first["verdict"] or verdict == "undecided"):
                yield doubts.may_be_a_code(name, codes, found[0].is_high, figure)


def _unused_weights(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    for notice in on_columns.unused_weights.among(read.table.notes):
        for name in notice.fields["columns"]:
            verdict, figure = read.judged(first, weight=name)
            if verdict != "pass":
                yield doubts.may_be_weights(name, figure)


def _ranks(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    if (name := read.asked.score) and read.asked.query and is_named_like_a_rank(name):
        verdict, figure = read.judged(first, score=None, rank=name)
        if verdict != "pass":
            yield doubts.may_be_ranks(name, figure)


def _totals(read: AsRead, first: RequirementResult) -> Iterator[Notice]:
    for notice in [] if read.asked.totals else on_totals.totals_left_out.among(read.table.notes):
        if not notice.fields.get("are_sure"):
            verdict, figure = read.judged(first, totals="keep")
            if verdict != "pass":
                yield doubts.may_be_no_totals(notice.fields["rows"], figure)
    for notice in on_totals.may_be_totals.among(read.table.notes):
        verdict, figure = read.judged(first, totals="drop")
        if verdict != "pass":
            yield doubts.kept_rows_may_be_totals(notice.fields["rows"], figure)


# The other ways to read a table of counts: its rates rounded otherwise, and withheld or open counts at their ends.


def doubts_about_counts(read: AsRead, rows: Table) -> list[Doubt]:
    """`rows` are those of the table before their counts were read."""
    return [Doubt(lambda first: _waiting_counts(read, rows, first), DECIDED), *_doubts_about_inexact(read, rows)]


def _judged(read: AsRead, table: Table, first: RequirementResult) -> Outcome:
    return rejudge_in_full(first, read_predictions(table, read.found)[0], read.asked)


def _waiting_counts(read: AsRead, rows: Table, first: RequirementResult) -> Iterator[Notice]:
    """A pass must hold however they fare, and a fail without them."""
    if read.asked.missing_at_random or not (waiting := waiting_counts(rows, read.asked)):
        return
    readings = with_waiting(rows, read.asked, waiting) if first["verdict"] == "pass" else ()
    without = read.judged(first, missing_at_random=True)
    for verdict, found in chain((_judged(read, table, first) for table in readings), [without]):
        if overturns(first, verdict):
            yield doubts.counts_may_be_waiting(waiting.columns, found)
            return


def _doubts_about_inexact(read: AsRead, rows: Table) -> list[Doubt]:
    withheld = [one for notice in counts_suppressed.among(rows.notes) for one in notice.fields["groups"]]
    if not (withheld or counts_from_rates.among(rows.notes)):
        return []
    withheld = [one for one in withheld if not one["is_unknown"]]
    is_withheld = bool(withheld) and not read.asked.missing_at_random

    def at_the_ends(first: RequirementResult) -> Iterator[Notice]:
        # An alarm's fail is not one of the checks that are judged again.
        if first["verdict"] not in (check["verdict"] for check in first["checks"]):
            return
        for table in other_counts(rows, read.asked):
            verdict, found = _judged(read, table, first)
            if verdict != first["verdict"]:
                yield doubts.withheld_counts(found) if is_withheld else doubts.rounded_rates(found)
                return

    return [Doubt(lambda first: _never_judged(read, withheld, first)), Doubt(at_the_ends, DECIDED)]


def _never_judged(read: AsRead, withheld: list[Withheld], first: RequirementResult) -> Iterator[Notice]:
    people, judged = read.people.size(), {name for check in first["checks"] for name in check["by"]}
    spec = in_the_datas_spelling(read.asked, read.people.groups)
    counting = [
        one
        for one in withheld
        if not exclusion(one["slice"], one["judged"] + (people if one["most"] is None else one["most"]), people, spec)
    ]
    if whole := [one for one in counting if not one["judged"] and one["slice"].keys() <= judged]:
        sizes = [one["most"] for one in whole]
        name, value = list(whole[0]["slice"].items())[-1]
        is_one_group = len(whole) == len(whole[0]["slice"]) == 1
        largest = None if None in sizes or is_one_group else max(filter(None, sizes), default=0)
        example = f'{name}="{value}"' if "," in value else f"{name}={value}"
        yield doubts.groups_withheld([slice_name(one["slice"]) for one in whole], example, largest)
    elif not spec.missing_at_random and not all(one["is_bounded"] for one in counting):
        yield doubts.withheld_counts(doubts.Finding())


# Signs in a finished audit that the columns or the threshold were misunderstood.

_NOT_MEASURED = no_figure("it is not in this audit")


def harm_taken_for_good(report: Audit) -> str | None:
    """The decision's name, if that is so. An impact ratio of rejections can pass where that of offers fails."""
    name = report.get("words", {}).get("favourable")
    return name if name and report["favourable_assumed"] and vocabulary.is_good(name) is False else None


def worse_than_chance(report: Audit) -> Notice | None:
    auc, tpr, fpr = (report["overall"].get(name, _NOT_MEASURED) for name in ("auc", "tpr", "fpr"))
    if auc["value"] is not None and auc["high"] < 0.5:
        return notices.auc_below_chance(auc["value"])
    if tpr["value"] is not None and fpr["value"] is not None and tpr["high"] < fpr["low"]:
        return notices.negatives_selected_more()
    return None


def warning_signs(report: Audit) -> Iterator[Notice]:
    if sign := worse_than_chance(report):
        yield sign
    if harm := harm_taken_for_good(report):
        yield notices.harm_taken_for_good(harm)
    if (selected := report["overall"].get("selection_rate", _NOT_MEASURED)["value"]) in (0, 1):
        yield notices.all_one_answer(bool(selected))
