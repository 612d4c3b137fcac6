"""What a brief holds, and how it is kept short."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from evenhand.core.results import Verdict
from evenhand.fairness.results import Figure
from evenhand.report.sentences.verdict import VERDICTS

# Beside the picture. With the page's own title, subject and link, the first screen then has about 150.
MOST_WORDS = 125
HARM, COST, NEXT = "Who is harmed", "What the fix costs", "What to do"


class Aside(str):
    """A sentence that a brief does without when it is too long. Among the caveats, only a card does."""


class Size(str):
    """A sentence on the size of a harm, or of a placebo beside it, which a card does without."""


class Choice(NamedTuple):
    """Something to do. `abridged` is the command without the options that the user has already typed."""

    text: str
    command: str = ""
    abridged: str = ""
    is_folded: bool = False
    for_a_reader: str = ""

    @classmethod
    def without_a_command(cls, what: str, how: str) -> Self:
        """Where only the user knows a file or a column that the command would need."""
        return cls(f"{what}: {how}.", for_a_reader=f"{what}.")

    @property
    def in_sight(self) -> str:
        """On a page, a folded command opens to the whole."""
        return self.abridged if self.is_folded else self.command


class Bar(NamedTuple):
    """`owed` is the level that it must reach, if it falls short."""

    name: str
    now: Figure
    before: float | None = None
    is_marked: bool = False
    owed: float | None = None


@dataclass(frozen=True)
class Picture:
    """One metric in a few groups, the most telling first, `of` how many. The `limit` is the level that a rule asks.

    Attributes:
        write: Each of its values as text.
        models: The names of the earlier model and of this one.
    """

    title: str
    bars: list[Bar]
    write: Callable[[float | None], str]
    of: int = 0
    limit: float | None = None
    is_high_good: bool = True
    models: tuple[str, str] = ("before", "after")

    @property
    def is_paired(self) -> bool:
        return any(bar.before is not None for bar in self.bars)

    @property
    def caption(self) -> str:
        some = f", {len(self.bars)} of {self.of:,} groups" if self.of > len(self.bars) else ""
        return f"{self.title}{some}"

    @property
    def in_order(self) -> list[Bar]:
        """The worst off first."""
        return sorted(self.bars, key=lambda bar: bar.now["value"] or 0, reverse=not self.is_high_good)

    def values(self, bar: Bar) -> str:
        now = self.write(bar.now["value"])
        return f"{self.write(bar.before)} → {now}" if self.is_paired else now


@dataclass(frozen=True)
class Brief:
    """The `findings` say what was required and found, and the `caveats` what the verdict does not cover.

    Each of the `harms` is one sentence. A card has the `gist` in place of the cost. Where the first choice
    `is_advice`, it is the conclusion.
    """

    verdict: Verdict | None
    findings: Sequence[str]
    harms: Sequence[str]
    cost: str
    choices: list[Choice]
    picture: Picture | None = None
    caveats: tuple[str, ...] = ()
    own_headline: str = ""
    gist: str = ""
    is_advice: bool = False

    @property
    def headline(self) -> str:
        return self.own_headline or VERDICTS[self.verdict]

    @property
    def finding(self) -> str:
        return " ".join(self.findings)

    @property
    def harm(self) -> str:
        return " ".join(self.harms)

    @property
    def answers(self) -> list[tuple[str, str]]:
        return [(question, answer) for question, answer in ((HARM, self.harm), (COST, self.cost)) if answer]

    def count_words(self) -> int:
        texts = [self.headline, self.finding, *self.caveats, NEXT]
        texts += [f"{question} {answer}" for question, answer in self.answers]
        texts += [f"{choice.text} {choice.in_sight}" for choice in self.choices]
        return len(" ".join(texts).split())

    def as_card(self) -> "Brief":
        """Its gist, for beside other tracks'."""
        harms = [one for one in self.harms if not isinstance(one, Size)]
        harms = harms if self.verdict in ("fail", "undecided") else harms[:1]
        picture = self.picture and replace(self.picture, bars=self.picture.bars[:1], of=0)
        choices = [Choice(_first_clause(self.choices[0].text))]
        caveats = tuple(one for one in self.caveats if not isinstance(one, Aside))
        cost = self.gist or _first_clause(self.cost)
        return replace(self, harms=harms, cost=cost, picture=picture, choices=choices, caveats=caveats)

    def without_asides(self) -> "Brief":
        findings, harms = ([one for one in told if not isinstance(one, Aside)] for told in (self.findings, self.harms))
        return replace(self, findings=findings, harms=harms)

    def shortened(self) -> "Brief":
        """Within the word limit, as far as that takes no finding and no caveat away."""
        brief = self
        for cut in _CUTS:
            if brief.count_words() > MOST_WORDS:
                brief = cut(brief)
        return brief


def split_sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) (?=[A-Z])", text)


def _first_clause(text: str) -> str:
    return re.sub(r"[:,.] .*", ".", text)


def _abridge_commands(brief: Brief, start: int = 0) -> Brief:
    abridged = [choice._replace(is_folded=bool(choice.abridged)) for choice in brief.choices[start:]]
    return replace(brief, choices=[*brief.choices[:start], *abridged])


def _abridge_later_commands(brief: Brief) -> Brief:
    return _abridge_commands(brief, 1)


def _two_choices(brief: Brief) -> Brief:
    return replace(brief, choices=brief.choices[:2])


def _one_choice(brief: Brief) -> Brief:
    return replace(brief, choices=brief.choices[:1])


# In the order in which they are made, for as long as a brief is too long.
_CUTS = (_abridge_later_commands, _abridge_commands, Brief.without_asides, _two_choices, _one_choice)
