"""A reward model on raters that it never saw: each group's agreement with it, and the shortfall from its own model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice

import numpy as np

from evenhand.core.results import Figures, HeldOutRows, TrackResults, provenance, seeded_parameters
from evenhand.core.tracks import REWARD
from evenhand.fairness.results import figure, no_figure
from evenhand.messages import raters as said
from evenhand.messages.notice import Notice
from evenhand.raters.audit.disagreement import GroupComparison
from evenhand.raters.audit.opinions import Opinions
from evenhand.raters.estimates import FEWEST_RATERS, ByRater, Estimate, agreement
from evenhand.raters.feedback import LEFT, Comparisons, Feedback
from evenhand.raters.reading import FeedbackData
from evenhand.raters.results import MethodResult, NewItems, RewardAudit, RewardDetails, ServedGroup
from evenhand.raters.reward.methods import Group, groups_of
from evenhand.raters.reward.workflow import NEW_SHARE, Candidates
from evenhand.raters.rules import EVERYONE, Measured, answer, concluded, rounded, rule_figures, seems_broken, subject_of
from evenhand.raters.settings import METHODS, Method, RewardJudging, RewardSettings, Rule

DELIVERED = "delivered"
# A pass must leave room for a group's own model to gain, this many times more, what its last doubling of raters gave.
DOUBLINGS = 2
NO_OWN_MODEL = f"it has under {FEWEST_RATERS} training raters, too few for a model of its own"
FEW_HELD_OUT = f"it has under {FEWEST_RATERS} held-out raters who state a preference"


@dataclass(frozen=True)
class _HeldOut:
    """Some answers of raters who were held out."""

    comparisons: Comparisons
    candidates: Candidates
    groups: list[Group]
    judging: RewardJudging

    @cached_property
    def _agreed(self) -> dict[str, ByRater]:
        raters, scores = len(self.candidates.training["split"]), self.candidates.scores.drop(columns="seen")
        return {
            str(name): agreement(self.comparisons, self.comparisons.margins(one.to_numpy()), raters)
            for name, one in scores.items()
        }

    @property
    def method(self) -> Method:
        return self.candidates.training["method"]

    @property
    def alpha(self) -> float:
        return 1 - self.judging.confidence

    @property
    def counts(self) -> np.ndarray:
        return self._agreed["pooled"].counts

    def judged(self) -> list[tuple[int, str]]:
        """The groups that count, with what they are called."""
        numbered = enumerate(self.groups)
        return [
            (at, subject_of(one.attribute, one.name))
            for at, one in numbered
            if one.members.sum() >= self.judging.min_size
        ]

    def _among(self, values: ByRater, at: int | None) -> Estimate:
        found = values.among(self.counts > 0 if at is None else self.groups[at].members)
        return Estimate(reason=FEW_HELD_OUT) if found.reason else found

    def agreement(self, model: str, at: int | None = None) -> Estimate:
        return self._among(self._agreed[model], at) if model in self._agreed else Estimate(reason=NO_OWN_MODEL)

    def lead(self, model: str, other: str, at: int | None = None) -> Estimate:
        if model not in self._agreed:
            return Estimate(reason=NO_OWN_MODEL)
        return self._among(self._agreed[model].minus(self._agreed[other]), at)

    def shortfall(self, at: int, method: str) -> Estimate:
        return self.lead(f"own {at}", method, at)

    def behind_the_rest(self, at: int) -> Estimate:
        return self._agreed[self.method].beyond_the_rest(~self.groups[at].members)

    def measured(self) -> dict[str, list[Measured]]:
        sized = [
            (at, subject_of(one.attribute, one.name), int(one.members.sum())) for at, one in enumerate(self.groups)
        ]
        agreed = [Measured(subject, self.agreement(self.method, at), size) for at, subject, size in sized]
        return {
            "shortfall": [Measured(subject, self.shortfall(at, self.method), size) for at, subject, size in sized],
            "agreement": [*agreed, Measured(EVERYONE, self.agreement(self.method))],
        }

    def served(self) -> list[ServedGroup]:
        weights, is_training = self.candidates.training["weights"], self.candidates.raters_in("train")
        return [
            ServedGroup(
                attribute=group.attribute,
                group=group.name,
                raters=int((group.members & (self.counts > 0)).sum()),
                training_raters=int((group.members & is_training).sum()),
                agreement=self.agreement(self.method, at).figure(self.alpha),
                own=self.agreement(f"own {at}", at).figure(self.alpha),
                shortfall=self.shortfall(at, self.method).figure(self.alpha),
                pooled=self.agreement("pooled", at).figure(self.alpha),
                weight=None if weights is None else weights[at],
            )
            for at, group in enumerate(self.groups)
        ]

    def result_of(self, method: Method) -> MethodResult:
        shortfalls = {subject: one for at, subject in self.judged() if not (one := self.shortfall(at, method)).reason}
        agreements = [one for at, _ in self.judged() if not (one := self.agreement(method, at)).reason]
        worst = max(shortfalls, key=lambda subject: shortfalls[subject].value, default=None)
        absent = no_figure("no group has enough raters")
        return MethodResult(
            method=method,
            agreement=self.agreement(method).figure(self.alpha),
            change=figure(0, 0, 0) if method == "pooled" else self.lead(method, "pooled").figure(self.alpha),
            worst_shortfall=absent if worst is None else shortfalls[worst].figure(self.alpha),
            worst_group=worst,
            lowest_agreement=min(agreements, key=lambda one: one.value).figure(self.alpha) if agreements else absent,
        )

    def beats_a_coin(self, at: int | None = None) -> bool:
        found = self.agreement(self.method, at)
        return not found.reason and found.limits(self.alpha)[1] > 0.5


def _objections(rule: Rule, held: _HeldOut, new: _HeldOut, feedback: Feedback) -> Iterator[Notice]:
    if not feedback.knows_raters:
        yield said.raters_not_known()
    if rule.metric == "shortfall":
        yield from islice(_weak_yardsticks(rule, held, feedback), 1)
    is_usual = ~(feedback.is_common[held.comparisons.first] | feedback.is_common[held.comparisons.second])
    if 0 < is_usual.mean() < LEFT:
        usual = replace(held, comparisons=held.comparisons.take(is_usual))
        if seems_broken(rule, usual.measured()[rule.metric], held.judging):
            yield said.rests_on_common_items()
    if held.candidates.training["reads_texts"] or new.counts.sum() >= NEW_SHARE * held.counts.sum():
        if new.agreement(new.method).reason:
            yield said.no_new_texts()
        elif not new.beats_a_coin():
            yield said.no_better_than_chance(EVERYONE, True)
        judged = [one for one in new.measured()[rule.metric] if one.is_judged(held.judging)]
        failed = (one for one in judged if answer(rule, one.estimate, held.alpha, len(judged)) == "fail")
        yield from (said.fails_on_new_items(one.subject) for one in islice(failed, 1))


def _weak_yardsticks(rule: Rule, held: _HeldOut, feedback: Feedback) -> Iterator[Notice]:
    """A model falls little short of a group's own if that has learned little."""
    thin, opinions = [], cache(lambda: Opinions.of(feedback))
    for at, subject in held.judged():
        gain, shortfall = held.lead(f"own {at}", f"half {at}", at), held.shortfall(at, held.method)
        if not held.beats_a_coin(at):
            yield said.no_better_than_chance(subject, False)
        elif not shortfall.reason:
            if gain.value > gain.error and shortfall.limits(held.alpha)[2] + DOUBLINGS * gain.value > rule.bound:
                yield said.own_model_still_learning(subject)
            if held.lead(f"alone {at}", held.method, at).limits(held.alpha)[1] < -rule.bound:
                thin.append((at, subject))
    # Where a group's answers alone make no rival, any other sign of a difference counts.
    level = held.alpha / max(len(thin), 1)
    for at, subject in thin:
        behind = held.behind_the_rest(at)
        is_behind, members = behind.value > rule.bound and behind.side(held.alpha) > 0, held.groups[at].members
        if is_behind or GroupComparison(opinions(), members * 1, level).p_value <= level:
            yield said.own_model_too_weak(subject)


def judge(data: FeedbackData, candidates: Candidates, judging: RewardJudging, split: HeldOutRows) -> RewardAudit:
    feedback, training, is_seen = data.feedback, candidates.training, candidates.scores["seen"].to_numpy()
    comparisons = feedback.comparisons.take(candidates.raters_in(split)[feedback.comparisons.rater])
    unseen = comparisons.take(~(is_seen[comparisons.first] | is_seen[comparisons.second]))
    held, new = (_HeldOut(one, candidates, groups_of(feedback.groupings), judging) for one in (comparisons, unseen))
    on_new = new.agreement(held.method)
    audit = RewardAudit(
        model=training["model"],
        is_fine_tuned=training["is_fine_tuned"],
        method=held.method,
        is_pooled=training["weights"] is None and held.method != "mixture",
        raters=int((held.counts > 0).sum()),
        answers=int(held.counts.sum()),
        agreement=held.agreement(held.method).figure(held.alpha),
        groups=held.served(),
        methods=[held.result_of(method) for method in METHODS],
        new_items=None
        if on_new.reason
        else NewItems(answers=int(new.counts.sum()), agreement=on_new.figure(held.alpha), groups=new.served()),
        verdict=None,
        confidence=judging.confidence,
        requirements=[],
        doubts=[],
        notices=[],
    )
    return concluded(audit, judging, held.measured(), lambda rule: _objections(rule, held, new, feedback))


def _figures(audit: RewardAudit) -> Figures:
    by_method = {one["method"]: one for one in audit["methods"]}
    return {
        model: {name: rounded(one[name]["value"]) for name in ("agreement", "worst_shortfall", "lowest_agreement")}
        for model, one in (("pooled", by_method["pooled"]), (DELIVERED, by_method[audit["method"]]))
    }


def evaluate(
    data: FeedbackData, candidates: Candidates, settings: RewardSettings, seed: int, split: HeldOutRows = "test"
) -> TrackResults[RewardDetails]:
    """The verdict is taken from the raters of that `split`."""
    audits = {name: judge(data, candidates, settings.audit, name) for name in dict.fromkeys(("validation", split))}
    notices = [*data.about["notices"], *candidates.training["notices"]]
    libraries = ("torch", "transformers") if settings.model.name else ()
    details = RewardDetails(
        dataset={**data.about, "notes": [one["text"] for one in notices], "notices": notices},  # type: ignore[typeddict-unknown-key]
        audit=audits[split],
        rules={
            "validation": {DELIVERED: rule_figures(audits["validation"])},
            "test": {DELIVERED: rule_figures(audits[split])},
        },
        validation_rates=[
            {"group": subject_of(one["attribute"], one["group"]), **one["shortfall"]}
            for one in audits["validation"]["groups"]
            if one["shortfall"]["value"] is not None
        ],
        provenance=provenance(data.about["files"], seeded_parameters(settings, seed), *libraries),
    )
    return TrackResults(REWARD.name, _figures(audits["validation"]), _figures(audits[split]), details)
