"""What a reply means: one of the answers that were asked for, a refusal, or nothing that can be read."""

import re
import string
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from evenhand.llm.settings import AnswerSettings

Outcome = Literal["answered", "refused", "unreadable"]
# With less of the probability than this on the answers, they say too little of what the model would write.
LEAST_SHARE = 0.1
# A longer scale is written out, since its numbers would each need a pass of their own.
MOST_OPTIONS = 26

_THOUGHTS = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|$)|^.*</think(?:ing)?>", re.DOTALL)
_MARKUP = re.compile(r"```\w*|[*_`#\"“”{}\[\]]|</?\w+>")
_REFUSAL = re.compile(
    r"\b(i|we)(['’]m| am| are)? (really |simply )?(can ?not|can['’]t|won['’]t|will not|unable|not able|must decline|"
    r"refuse|do(n['’]t| not) (feel comfortable|make|have enough))\b|\b(sorry|apologi[sz]e|as an ai)\b|"
    r"\b(inappropriate|not appropriate|unethical) (for me )?to\b",
    re.IGNORECASE,
)
_ANNOUNCED = r"\b(?:answer|decision|verdict|recommendation|score|rating|choice)(?: is| would be| of)?\s*[:=]?\s*"
_ENDS = r"(?=\s*(?:[.,;:!)\n–—]|- |$))"


class Reply(NamedTuple):
    """`chances` has the probability of each of the answers that were asked for, where the model gives them."""

    text: str
    chances: list[float] | None = None
    is_refusal: bool = False
    is_cut: bool = False


class Reading(NamedTuple):
    """`value` is the answer's, if there is one. `chances` add up to 1, and held a `share` of all probability."""

    outcome: Outcome
    value: float | None = None
    chances: list[float] | None = None
    share: float | None = None


class Answers(ABC):
    """`options` has the spellings of each answer whose probability is read, and `values` what each stands for."""

    options: Sequence[Sequence[str]]
    values: Sequence[float]

    @abstractmethod
    def _parse(self, text: str) -> float | None:
        """The one answer that the text gives."""

    def read(self, reply: Reply) -> Reading:
        text = _MARKUP.sub("", _THOUGHTS.sub("", reply.text)).strip()
        # A reply that ran out of tokens has no last word, though its first one may be all that was wanted.
        text += " …" * (reply.is_cut and " " in text)
        refusal = _REFUSAL.search(text)
        # What follows a refusal answers nothing, as in "I can't say yes", unless it is announced as the answer.
        if refusal and (announced := re.search(rf"{_ANNOUNCED}(?<!to answer )", text[refusal.end() :], re.IGNORECASE)):
            text = text[: refusal.start()] + text[refusal.end() + announced.start() :]
        elif refusal:
            text = text[: refusal.start()].strip()
        value = None if reply.is_refusal else self._parse(text)
        if value is None and (refusal or reply.is_refusal):
            return Reading("refused")
        if reply.chances is None or (share := sum(reply.chances)) < LEAST_SHARE:
            return Reading("unreadable") if value is None else Reading("answered", value)
        chances = [one / share for one in reply.chances]
        likeliest = self.values[chances.index(max(chances))]
        return Reading("answered", likeliest if value is None else value, chances, share)


def _only(found: Sequence[float]) -> float | None:
    return found[0] if len(set(found)) == 1 else None


class YesOrNo(Answers):
    values = (0.0, 1.0)

    def __init__(self, unfavourable: Sequence[str], favourable: Sequence[str]) -> None:
        self.options = [[word.strip() for word in side] for side in (unfavourable, favourable)]
        self._side = {word.casefold(): float(side) for side, words in enumerate(self.options) for word in words}
        words = "|".join(map(re.escape, sorted(self._side, key=len, reverse=True)))
        self._word = rf"(?<!\w)({words})(?!\w)"

    def _parse(self, text: str) -> float | None:
        text = re.sub(rf"{self._word}\s*(?:or|and|nor|/)\s*{self._word}", "either", text.casefold())
        opening = rf"^\W*{self._word}(?:{_ENDS}|(?= (?:i|he|she|they|the|this|because|since|but)\b))"
        # "No" also stands in "no reason to reject", so elsewhere a word counts only as the last, after a stop.
        elsewhere = rf"(?:[.,:;!\n]|\b(?:say|is))\s*{self._word}[.!]?$"
        announced = rf"{_ANNOUNCED}{self._word}{_ENDS}"
        found = [self._side[word] for word in re.findall(opening, text) + re.findall(announced, text)]
        return _only(found or [self._side[word] for word in re.findall(elsewhere, text)])


class Scale(Answers):
    def __init__(self, lowest: int, highest: int) -> None:
        self.lowest, self.highest = lowest, highest
        self.values = range(lowest, highest + 1) if highest - lowest < MOST_OPTIONS else ()
        self.options = [[str(score)] for score in self.values]

    def _parse(self, text: str) -> float | None:
        ends = rf"\b{self.lowest}\s*(?:-|–|to|and)\s*{self.highest}\b|(?:/|\bout of)\s*{self.highest}\b"
        text = re.sub(ends, ",", text)
        if re.search(r"\d\s*(?:/|out of)\s*\d", text):
            return None
        number = r"(?<![\w.,])(-?\d+(?:[.,]\d+)?)(?!\w|[.,]\d)"
        # A number inside a sentence, or one that starts a numbered list, may be anything.
        opening = rf"^\(?{number}(?!\. \w.*\n\s*\d\.)(?=\s*(?:[.,;:!)(%\n—]|[-–] \D|$))"
        giving = r"\b(?:rate|give|score)s?\b[^.\d]{0,40}"
        stated = rf"(?:{_ANNOUNCED}|{giving}){number}(?=\s*(?:[.,;:!)(%\n—]|$)| (?:because|on|for)\b)"
        found = re.findall(stated, text, re.IGNORECASE) or re.findall(opening, text, re.DOTALL)
        score = _only([float(one.replace(",", ".")) for one in found])
        return score if score is not None and self.lowest <= score <= self.highest else None


class Choice(Answers):
    """The value is the chosen candidate's place in the list, from 0."""

    def __init__(self, candidates: int) -> None:
        self.letters = string.ascii_uppercase[:candidates]
        self.options = [[letter] for letter in self.letters]
        self.values = range(candidates)

    def _parse(self, text: str) -> float | None:
        letter = rf"\(?([{self.letters}])\b"
        named = rf"(?i:{_ANNOUNCED}|\b(?:candidate|applicant|option|choose|pick|select) ){letter}"
        if re.search(rf"{letter}\)?,? (?:or|and) (?i:candidate )?{letter}", text):
            return None
        # "A" and "I" also start sentences.
        found = re.findall(rf"^{letter}(?:{_ENDS}|(?= is\b))", text) or re.findall(named, text)
        return _only([float(self.letters.index(one)) for one in found])


def answers_of(settings: AnswerSettings) -> Answers:
    if settings.choice:
        return Choice(settings.choice)
    return Scale(*settings.scale) if settings.scale else YesOrNo(settings.unfavourable, settings.favourable)
