"""Putting new words into a text, so that articles, possessives and capitals still fit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_ARTICLE = re.compile(r"\b(an?)( +)$", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|uni|us|uk|uga)[aeiou]|heir|hono|lgb", re.IGNORECASE)


class Edit(NamedTuple):
    start: int
    end: int
    word: str


def rewritten(text: str, edits: Iterable[Edit]) -> str:
    """The `edits` are in order, and don't overlap."""
    pieces, done = [], 0
    for edit in edits:
        pieces += [_with_article(text[done : edit.start], text[edit.start : edit.end], edit.word), edit.word]
        apostrophe, used = _possessive(text, edit)
        pieces.append(apostrophe)
        done = edit.end + used
    return "".join([*pieces, text[done:]])


def in_case_of(original: str, word: str) -> str:
    if original.isupper() and len(original) > 1:
        return word.upper()
    if original.istitle() and " " in original:
        return word.title()
    return capitalised(word) if original[0].isupper() else word.lower()


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def opens_sentence(before: str) -> bool:
    return not re.search(r"[\w,;&]\s*$", before)


def _with_article(before: str, old: str, new: str) -> str:
    """ "A Christian" becomes "an atheist"."""
    was, now = (bool(_VOWEL_SOUND.match(word)) for word in (old, new))
    if was == now or not (article := _ARTICLE.search(before[-40:])):
        return before
    ending = ("N" if new.isupper() and article[1].isupper() else "n") * now
    return before[: -len(article[0])] + article[1][0] + ending + article[2]


def _possessive(text: str, edit: Edit) -> tuple[str, int]:
    """ "Ladies' room" and "gentlemen's room": the new ending, and how many characters of the old it replaces."""
    old, new = text[edit.start : edit.end].lower(), edit.word.lower()
    before, after = text[max(edit.start - 40, 0) : edit.start], text[edit.end : edit.end + 3]
    if old.endswith(("men", "people")) and new.endswith("s") and re.match(r"['’][sS]\b", after):
        return after[0], 2
    is_quoted = re.search(r"(^|\s)['‘]\w", before + old)
    if old.endswith("s") and not new.endswith("s") and re.match(r"['’] \w", after) and not is_quoted:
        return after[0] + ("S" if edit.word.isupper() else "s"), 1
    return "", 0
