"""The audit of raters, from their feedback to a verdict.

Each kind of finding holds its false ones to 1 - confidence, over all attributes and groups.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from evenhand.fairness.results import figure
from evenhand.fairness.stats.multiplicity import holm
from evenhand.messages import raters as said
from evenhand.messages.notice import Notice
from evenhand.raters.audit import agreement, leans
from evenhand.raters.audit.disagreement import GroupComparison
from evenhand.raters.audit.opinions import Opinions
from evenhand.raters.estimates import FEWEST_RATERS, ByRater, Estimate
from evenhand.raters.feedback import LEFT, Feedback, Grouping
from evenhand.raters.results import (
    Disagreement,
    DisputedItem,
    Finding,
    GroupLean,
    JudgedGroup,
    LeaningRater,
    Named,
    Position,
    RaterAudit,
    RaterGroup,
)
from evenhand.raters.rules import EVERYONE, Measured, answer, concluded, seems_broken, subject_of
from evenhand.raters.settings import RaterJudging, Rule

MOST_LISTED = 10
LONGEST_NAME = 60
NO_QUORUM = f"too few items were judged by {agreement.QUORUM} raters or more"
NO_SIDES = "the feedback does not say which option was shown first"


def audit_raters(
    feedback: Feedback, judging: RaterJudging, seed: int = 0, place: Callable[[int], str] = "row {}".format
) -> RaterAudit:
    """`place` says where a row of the table is, which stands for a text that is not to be quoted."""
    return _Audit(feedback, judging, seed, place).run()


class _Audit:
    def __init__(self, feedback: Feedback, judging: RaterJudging, seed: int, place: Callable[[int], str]) -> None:
        self.feedback, self.judging, self.seed, self.place = feedback, judging, seed, place
        self.alpha = 1 - judging.confidence
        self.opinions = Opinions.of(feedback)
        self.everyone = np.ones(len(feedback.raters), bool)
        self.groupings = [one for one in feedback.groupings if len(one.names) > 1]
        # Each of two groups is the other's rest, so they make one test.
        tests = sum(1 if len(one.names) == 2 else int((one.sizes >= FEWEST_RATERS).sum()) for one in self.groupings)
        self.alpha_each = self.alpha / max(tests, 1)
        self.measured: dict[str, list[Measured]] = {metric: [] for metric in judging.metrics}
        self.outvoted: list[Measured] = []

    def run(self) -> RaterAudit:
        feedback, alpha = self.feedback, self.alpha
        level = alpha / max(len(feedback.groupings), 1)
        comparisons = [GroupComparison(self.opinions, one.codes, level, self.seed) for one in feedback.groupings]
        p_values = np.array([one.p_value for one in comparisons])
        is_tested = np.array([one.is_measured for one in comparisons], bool)
        p_values[is_tested] = holm(p_values[is_tested])
        tests = list(zip(feedback.groupings, comparisons, map(float, p_values), strict=True))
        reliability = agreement.krippendorffs_alpha(feedback, self.seed)
        self.measured["alpha"].append(Measured(EVERYONE, reliability))
        found = [self._disagreement(*test) for test in tests]
        attributes = feedback.raters.shape[1]
        audit = RaterAudit(
            form=feedback.form,
            answers=len(feedback),
            raters=len(feedback.raters),
            items=len(feedback.items),
            shared_items=int((self.opinions.seen_by > 1).sum()),
            ratings=feedback.scale,
            disagreement=found[:attributes],
            intersection=next(iter(found[attributes:]), None),
            position=self._position(),
            groups=[group for test in tests if len(test[0].names) > 1 for group in self._groups(*test)],
            alpha=reliability.figure(alpha),
            overruled=self._if_quorum(self.overruled.among(self.everyone)).figure(alpha),
            judged=self._judged() if "judged" in feedback.items else [],
            verdict=None,
            confidence=self.judging.confidence,
            requirements=[],
            doubts=[],
            notices=[],
        )
        return concluded(audit, self.judging, self.measured, self._objections)

    def _objections(self, rule: Rule) -> Iterator[Notice]:
        if not self.feedback.knows_raters:
            yield said.raters_not_known()
        if rule.metric != "position":
            yield from self._on_which_items(rule)
        # A vote on labels can erase a preference without reversing it.
        for one in self.outvoted if rule.metric == "overruled" else ():
            if one.is_judged(self.judging) and answer(rule, one.estimate, self.alpha) != "pass":
                yield said.labels_outvoted(one.subject)
                return

    def _on_which_items(self, rule: Rule) -> Iterator[Notice]:
        """The items that many raters share may be attention checks, on which everyone agrees."""
        needed = agreement.QUORUM if rule.metric == "overruled" else 2
        compared, items = int((self.opinions.seen_by >= needed).sum()), len(self.feedback.items)
        if compared < items / 2 and not self.judging.random_overlap:
            yield said.few_items_compared(compared, items, needed)
        elif (others := self._without_common_items) and seems_broken(rule, others[rule.metric], self.judging):
            yield said.rests_on_common_items()

    @cached_property
    def _without_common_items(self) -> dict[str, list[Measured]] | None:
        feedback, is_common = self.feedback, self.feedback.is_common
        is_kept = (
            ~is_common[feedback.first] & ~is_common[feedback.first if feedback.second is None else feedback.second]
        )
        if not 0 < is_kept.mean() < LEFT:
            return None
        again = _Audit(feedback.take(is_kept), self.judging.model_copy(update={"require": []}), self.seed, self.place)
        again.run()
        return again.measured

    @cached_property
    def overruled(self) -> ByRater:
        return agreement.overruled(self.feedback, self.opinions)

    @cached_property
    def other_label(self) -> ByRater | None:
        return agreement.other_label(self.feedback, self.opinions)

    @cached_property
    def position(self) -> leans.Lean | None:
        return leans.by_position(self.feedback) if self.feedback.form == "pairs" else None

    def _if_quorum(self, estimate: Estimate) -> Estimate:
        return estimate if self.overruled.counts.any() else Estimate(reason=NO_QUORUM)

    def _each(self, grouping: Grouping) -> Iterator[tuple[Named, np.ndarray]]:
        for code, (name, size) in enumerate(zip(grouping.names, grouping.sizes, strict=True)):
            yield Named(attribute=grouping.title, group=name, raters=int(size)), grouping.codes == code

    # Disagreement

    def _disagreement(self, grouping: Grouping, comparison: GroupComparison, p_value: float) -> Disagreement:
        found = Disagreement(attribute=grouping.title, p_value=p_value, differs=p_value <= self.alpha, items=[])
        if (grouping.sizes >= FEWEST_RATERS).sum() < 2 and not comparison.is_measured:
            found["reason"] = f"it takes two groups of {FEWEST_RATERS} raters or more"
        elif not comparison.is_measured:
            found["reason"] = comparison.gaps(differs=False)[np.argsort(grouping.sizes)[-2]].reason
        if found["differs"]:
            # Of two groups, the smaller one's differences say it all.
            shown = np.argsort(grouping.sizes, kind="stable")[: 1 if len(grouping.names) == 2 else None]
            found["items"] = [
                DisputedItem(
                    group=grouping.names[group], item=self._item_name(item), raters=raters, difference=difference
                )
                for group, item, raters, difference in islice(
                    comparison.disputed(shown, self.alpha / len(self.groupings)), MOST_LISTED
                )
            ]
        return found

    def _item_name(self, at: int) -> str:
        item = self.feedback.items.iloc[at]
        name = f"{item['name']} for {item['prompt']}" if item.get("prompt") else str(item["name"])
        if self.judging.quote:
            return name if len(name) <= 300 else f"{name[:299]}…"
        if not self.feedback.has_texts and len(name) <= LONGEST_NAME:
            return name
        sides = ["the text"] if self.feedback.second is None else ["the first option", "the second option"]
        is_second = self.feedback.first[self.feedback.row == item["row"]][0] != at and len(sides) > 1
        return f"{sides[int(is_second)]} at {self.place(item['row'])}"

    def _groups(self, grouping: Grouping, comparison: GroupComparison, p_value: float) -> Iterator[RaterGroup]:
        alpha, each, differs = self.alpha, self.alpha_each, p_value <= self.alpha
        answers = np.bincount(self.feedback.rater, minlength=len(self.everyone))
        level = self.opinions.level
        levels = ByRater(np.nan_to_num(level), np.isfinite(level) * 1, leans.EVERY_DIFFERENCE)
        gaps = comparison.gaps(differs=differs)
        scores = comparison.scores() if differs else np.zeros(len(gaps))
        for (named, members), gap, score in zip(self._each(grouping), gaps, scores, strict=True):
            beyond = self._if_quorum(self.overruled.beyond_the_rest(members))
            findings: list[Finding] = []
            if differs and (gap.side(each) > 0 or score == scores.max()):
                findings.append("disagrees")
            # A group that is only noisier is overruled more often too, and loses nothing by it.
            if differs and beyond.side(each) > 0:
                findings.append("overruled")
            group = RaterGroup(
                **named,
                answers=int(answers[members].sum()),
                disagreement=gap.figure(alpha),
                overruled=self._if_quorum(self.overruled.among(members)).figure(alpha),
                overruled_beyond=beyond.figure(alpha),
                findings=findings,
            )
            subject = subject_of(named["attribute"], named["group"])
            self.measured["disagreement"].append(Measured(subject, gap, named["raters"]))
            self.measured["overruled"].append(Measured(subject, beyond, named["raters"]))
            if self.feedback.second is None:
                higher = Estimate(reason=gap.reason) if gap.reason else levels.beyond_the_rest(members)
                group["level_beyond"] = higher.figure(alpha)
                if side := higher.side(each):
                    findings.append("milder" if side > 0 else "harsher")
            if self.other_label:
                group["other_label"] = self._if_quorum(self.other_label.among(members)).figure(alpha)
                outvoted = self.other_label.beyond_the_rest(members)
                group["other_label_beyond"] = outvoted.figure(alpha)
                # Only a test that finds no disagreement can put it down to harshness.
                if differs or gap.reason:
                    self.outvoted.append(Measured(subject, outvoted, named["raters"]))
                    findings += ["outvoted"] * (outvoted.side(each) > 0)
            if self.position and self.position.by_rater.counts.any():
                lean = self.position.by_rater.beyond_the_rest(members)
                group["position_beyond"] = lean.figure(alpha)
                # A third of the level each goes to all raters, to the groups, and to single raters.
                if lean.side(each / 3):
                    findings.append("position")
                own = self.position.by_rater.among(members).plus(self.position.overall)
                self.measured["position"].append(Measured(subject, own, named["raters"]))
            yield group

    # Leans

    def _raters(self, found: Sequence[tuple[int, Estimate]]) -> list[LeaningRater]:
        answers = np.bincount(self.feedback.rater)
        return [
            LeaningRater(
                rater=str(self.feedback.raters.index[at])[:LONGEST_NAME],
                answers=int(answers[at]),
                lean=figure(*lean.limits(self.alpha)),
            )
            for at, lean in found[: 2 * MOST_LISTED]
        ]

    def _position(self) -> Position | None:
        lean = self.position
        self.measured["position"].append(Measured(EVERYONE, lean.overall if lean else Estimate(reason=NO_SIDES)))
        if lean is None:
            return None
        raters = lean.raters_who_lean(
            self.alpha / 3, np.nan_to_num(lean.overall.value) * bool(lean.overall.side(self.alpha / 3))
        )
        return Position(
            first=leans.first_side(self.feedback).among(self.everyone).figure(self.alpha),
            lean=lean.overall.figure(self.alpha),
            leans=bool(lean.overall.side(self.alpha / 3)),
            raters_who_lean=len(raters),
            raters=self._raters(raters),
        )

    def _judged(self) -> list[JudgedGroup]:
        found, results = leans.by_judged_group(self.feedback, self.opinions), []
        for name, items, lean in found:
            part, groups = 3 * len(found), []
            for named, members in (one for grouping in self.groupings for one in self._each(grouping)):
                beyond = lean.by_rater.beyond_the_rest(members)
                groups.append(
                    GroupLean(**named, lean=beyond.figure(self.alpha), leans=bool(beyond.side(self.alpha_each / part)))
                )
            raters = lean.raters_who_lean(self.alpha / part)
            results.append(
                JudgedGroup(
                    judged=name,
                    items=items,
                    advantage=lean.overall.figure(self.alpha),
                    differs=bool(lean.overall.side(self.alpha / part)),
                    groups=groups,
                    raters_who_lean=len(raters),
                    raters=self._raters(raters),
                )
            )
        return results
