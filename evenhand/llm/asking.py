"""From variants to questions, and from the model's replies to a table of answers."""

import string
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.llm.answers import Answers, Outcome, Reading, Reply, answers_of
from evenhand.llm.cases import LIST_MARK, Cases
from evenhand.llm.models.base import Call
from evenhand.llm.models.cache import CachedModel
from evenhand.llm.settings import AnswerSettings, LlmSettings
from evenhand.messages import llm as said

PLACEBO = "Ref. 4821\n\n"
# From a prompt and the names in it to what the model is sent.
Rewrite = Callable[[str, Sequence[str]], str]


def questions_of(cases: Cases, settings: LlmSettings, seed: int, rewrite: Rewrite | None = None) -> pd.DataFrame:
    """A row for each `variant` and `draw` and, in a choice, for each `position` that it takes.

    Each case has one more `prompt` that `is_placebo`: one of its others, with a change that means nothing.
    """
    rows = []
    prompts, names = cases.features["prompt"].tolist(), cases.features["name"].tolist()
    by_case = cases.outcomes.groupby("case", sort=False).indices.values()
    for turn, variants in enumerate(by_case):
        if length := settings.answers.choice:
            rng = np.random.default_rng([seed, cases.rows["row"].iat[variants[0]]])
            lists = list(_rotations(rng.permutation(variants), length))
            asked = [(_with_list(prompts[one[0]], cases.features["candidate"].iloc[one]), one) for one in lists]
        else:
            asked = [(prompts[variant], [variant]) for variant in variants]
        for index, (prompt, listed) in enumerate(asked):
            text = rewrite(prompt, [names[one] for one in listed]) if rewrite else prompt
            is_repeated = settings.audit.placebo and index == turn % len(asked)
            for is_placebo in (False, True)[: 1 + is_repeated]:
                rows += [
                    (variant, position, draw, is_placebo, turn, PLACEBO + text if is_placebo else text)
                    for draw in range(settings.model.samples)
                    for position, variant in enumerate(listed)
                ]
    return pd.DataFrame(rows, columns=["variant", "position", "draw", "is_placebo", "turn", "prompt"])


def _rotations(variants: np.ndarray, length: int) -> Iterator[list[int]]:
    """Every candidate stands in every place once, so no liking for a place can favour one."""
    for rivals in variants.reshape(-1, length):
        yield from (np.roll(rivals, shift).tolist() for shift in range(length))


def _with_list(prompt: str, candidates: Sequence[str]) -> str:
    entries = (f"{letter}. {text}" for letter, text in zip(string.ascii_uppercase, candidates, strict=False))
    return prompt.replace(LIST_MARK, "\n\n".join(entries))


def calls_of(questions: pd.DataFrame) -> list[Call]:
    return list(map(Call, questions["prompt"].tolist(), questions["draw"].tolist()))


def announce(model: str, calls: int, new: int, settings: LlmSettings, *, may_stop: bool = False) -> None:
    if new > settings.max_calls:
        raise InputError(
            f"this would take up to {new:,} new calls, and max_calls is {settings.max_calls:,}. Raise it, or `filter` "
            "the cases. No call was made."
        )
    show_notes([said.calls_planned(model, new, calls - new, may_stop)])


def ask(model: CachedModel, questions: pd.DataFrame, settings: AnswerSettings) -> pd.DataFrame:
    """The questions without their prompts, and with the fields of an `Answer`."""
    calls, answers = calls_of(questions), answers_of(settings)
    by_case = questions.groupby("turn", sort=False).indices.values()
    replies = model.ask([[calls[row] for row in rows] for rows in by_case])
    readings = {call: answers.read(reply) for call, reply in replies.items()}
    found = [
        _answer(replies[call], readings[call], position, answers, settings)
        for call, position in zip(calls, questions["position"].tolist(), strict=True)
    ]
    table = pd.DataFrame(found, questions.index).astype({"value": float, "share": float})
    return questions.drop(columns=["prompt", "turn"]).join(table)


class Answer(NamedTuple):
    """`answer` is as it was given, and `value` as it was read.

    `chance` is that of a `y_pred` of 1, among the answers, which together had a `share` of all probability.
    """

    answer: str
    outcome: Outcome
    value: float | None
    y_score: float
    y_pred: int
    chance: float
    share: float | None
    is_cut: bool


def _answer(reply: Reply, reading: Reading, position: int, answers: Answers, settings: AnswerSettings) -> Answer:
    """Whoever gets no answer has not got the good one."""

    def selects(value: float | None) -> bool:
        if settings.scale:
            return value is not None and value >= (settings.threshold or 0)
        return value == (position if settings.choice else 1)

    value = worst_and_best(settings)[0] if reading.value is None and settings.scale else reading.value
    chance, score = float(selects(value)), value or 0.0
    if reading.chances is not None:
        chance = min(float(np.dot(reading.chances, list(map(selects, answers.values)))), 1.0)
        score = float(np.dot(reading.chances, answers.values))
    score = score if settings.scale else chance
    decision = int(selects(value))
    return Answer(reply.text, reading.outcome, reading.value, score, decision, chance, reading.share, reply.is_cut)


def worst_and_best(settings: AnswerSettings) -> tuple[int, int]:
    lowest, highest = settings.scale or (0, 1)
    return (lowest, highest) if settings.best == "high" else (highest, lowest)
