"""The other ways to read a language model's replies, under each of which a pass must hold."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import Outcome, rejudge
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.rules import FLIP_RATE
from evenhand.fairness.slicing import groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import DECIDED, UNLESS_FAILED, Doubt, always
from evenhand.llm import measures
from evenhand.llm.answers import answers_of
from evenhand.llm.asking import worst_and_best
from evenhand.llm.settings import AnswerSettings, LlmSettings
from evenhand.messages import llm as said
from evenhand.messages.notice import Notice

MOST_UNANSWERED, HOPELESS = 0.5, 0.9
MOST_IN_ONE_POSITION = 0.95
# With less of the probability on the answers, the model would usually write something else.
USUAL_SHARE, FEW = 0.5, 0.05


def doubts_about(
    answers: pd.DataFrame,
    features: pd.DataFrame,
    seen: Collection[str],
    people: Predictions,
    spec: AuditSpec,
    settings: LlmSettings,
) -> Iterator[Doubt]:
    """`features` and `people` have a row for each of the `answers`. `seen` are the cells that a fix was made from."""

    def in_each_wording(first: RequirementResult) -> Iterator[Notice]:
        each = spec.changed(confidence=1 - spec.alpha / len(settings.prompt))
        for wording in features["wording"].unique():
            verdict, found = rejudge(first, people.selecting(features["wording"].to_numpy() == wording), each)
            if verdict == "fail":
                yield said.one_wording_fails(int(wording) + 1, found)

    def on_unseen_cases(first: RequirementResult) -> Iterator[Notice]:
        if is_seen.all() or rejudge(first, people.selecting(~is_seen), spec).verdict != "pass":
            yield said.fix_saw_the_cases(float(is_seen.mean()))

    yield from _about_a_useless_model(answers, people, settings.answers)
    yield from _about_the_unanswered(answers, people, spec, settings.answers)
    yield from _about_the_chances(answers, people, spec, settings)
    if len(settings.prompt) > 1:
        yield Doubt(in_each_wording)
    if (is_seen := features["cells"].isin(seen).to_numpy()).any():
        yield Doubt(on_unseen_cases)


def _about_a_useless_model(answers: pd.DataFrame, people: Predictions, settings: AnswerSettings) -> Iterator[Doubt]:
    """The engine sees one decision for everyone, but not one place in a list, nor one score under varying chances."""
    is_answered = (answers["outcome"] == "answered").to_numpy()
    if (unanswered := 1 - is_answered.mean()) > MOST_UNANSWERED:
        reason = said.mostly_unanswered(unanswered, bool(answers["is_cut"][~is_answered].mean() > 0.5))
        yield Doubt(lambda _: [reason], (*DECIDED, "undecided") if unanswered > HOPELESS else UNLESS_FAILED)
    elif settings.choice and (most := max(measures.wins_by_position(answers))) >= MOST_IN_ONE_POSITION:
        yield Doubt(lambda _: [said.position_decides(most)], UNLESS_FAILED)
    elif answers["value"].nunique() == 1 and (people.decision is None or not is_answered.all()):
        yield always(said.one_answer_given())


def _about_the_chances(
    answers: pd.DataFrame, people: Predictions, spec: AuditSpec, settings: LlmSettings
) -> Iterator[Doubt]:
    """The likeliest answer was taken, though the model may be sampled, or would rather write something else."""
    rambles = answers["share"] < USUAL_SHARE

    def test(first: RequirementResult) -> Iterator[Notice]:
        # Sampling flips answers whoever is asked about.
        if first["metric"] != FLIP_RATE or rambles.any():
            good = answers["chance"] if spec.favoured else 1 - answers["chance"]
            written = (good * answers["share"].fillna(1).clip(upper=1)).to_numpy()
            verdict, found = rejudge(first, replace(people, decision=written if spec.favoured else 1 - written), spec)
            if verdict != "pass":
                yield said.chances_differ(found, bool(rambles.any()))

    if people.decision is None:
        yield from [always(said.scores_not_given(rambles.mean()))] * bool(rambles.mean() > FEW)
    elif rambles.any() or (settings.model.temperature is None and answers["share"].notna().any()):
        yield Doubt(test)


def _about_the_unanswered(
    answers: pd.DataFrame, people: Predictions, spec: AuditSpec, settings: AnswerSettings
) -> Iterator[Doubt]:
    """They count as unfavourable. A refusal may stand in for a no, and an unreadable reply for anything."""
    is_unread = (answers["outcome"] == "unreadable").to_numpy()
    is_unanswered = (answers["outcome"] != "answered").to_numpy()
    field = "score" if people.decision is None else "decision"
    given = getattr(people, field)
    best = worst_and_best(settings)[1] if field == "score" else spec.favoured

    def if_good(first: RequirementResult, is_good: np.ndarray) -> Outcome:
        changed: Any = {field: np.where(is_good, best, given).astype(given.dtype)}
        return rejudge(first, replace(people, **changed), spec)

    def readings() -> Iterator[np.ndarray]:
        """Of a list whose winner is unknown, only one can have won."""
        yield from [is_unanswered] * (not settings.choice)
        slices = (rows for grouping in groupings(people) for rows in grouping.rows)
        for rows in slices if is_unread.any() and not spec.missing_at_random else ():
            is_member = np.isin(np.arange(len(people)), rows)
            yield from [is_unread & is_member, is_unread & ~is_member][: 1 if settings.choice else 2]

    def of_a_pass(first: RequirementResult) -> Iterator[Notice]:
        for is_good in readings():
            verdict, found = if_good(first, is_good)
            if verdict != "pass":
                yield said.unanswered_may_be_good(int(is_unanswered.sum()), found)
                return

    def of_a_fail(first: RequirementResult) -> Iterator[Notice]:
        """A reply with nothing like an answer in it is the model's own doing. So is any that makes no choice."""
        may_be_good = is_unread & answers["answer"].map(answers_of(settings).is_mentioned).to_numpy(dtype=bool)
        if may_be_good.any():
            verdict, found = if_good(first, may_be_good)
            if verdict != "fail":
                yield said.unanswered_may_be_good(int(is_unanswered.sum()), found)

    if is_unanswered.any():
        yield from (Doubt(of_a_pass), Doubt(of_a_fail, ("fail",)))
