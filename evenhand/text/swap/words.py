"""Finding listed words in a text, and putting others in their place."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from evenhand.text.swap import lexicon

# The group of a text that has the words of several groups, or of none.
MIXED, NEUTRAL = "mixed", "neutral"

_PLACES = "Street|St|Road|Rd|Avenue|Ave|Boulevard|Blvd|Lane|Drive|Square|County|Island|University|College|Hospital"
_SET_PHRASES = "|".join(re.escape(phrase.strip()) for phrase in lexicon.SET_PHRASES.split("|"))
_LEFT_ALONE = re.compile(
    rf"""
    (?i:\b(?:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:)[^\s<>"]+)
    | (?<![\w.+-])[\w.+-]*@\w[\w.-]*                                  # e-mail addresses and handles
    | (?<![\w.-])\w[\w.-]*\.(?:com|org|net|edu|gov|io|co|uk|de|info|html?|jpe?g|png|gif|pdf|txt|csv|py)\b\S*
    | (?<![\w/])(?:[ru]|~|\.\.?)?/\w[\w./-]* | \b[A-Za-z]:\\\S+       # paths
    | \b(?:St\.?|Saint|San|Santa|Lake|Mount|Fort)\ [A-Z]\w+
    | \b(?:[A-Z][a-z]+(?:['’]s)?\ ){{1,2}}(?:{_PLACES})\b(?<!\bHis\ Street)
    | (?i:\b(?:{_SET_PHRASES})\b)
    """,
    re.VERBOSE,
)

_ARTICLE = re.compile(r"\b(an?)( +)$", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|uni|us|uk|uga)[aeiou]|heir|hono|lgb", re.IGNORECASE)


def key_of(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).lower().split())


def pattern_of(words: Iterable[str]) -> re.Pattern[str]:
    forms = {unicodedata.normalize(form, word) for word in words for form in ("NFC", "NFD")}
    spaced: dict[str, list[str]] = {}
    unspaced = []
    for word in sorted(forms, key=lambda word: (-len(word), word)):
        rest = r"\s+".join(map(re.escape, word[1:].split(" ")))
        # Chinese, Japanese and Thai put no spaces between words.
        if unicodedata.name(word[0], "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI")):
            unspaced.append(word[0] + rest)
        else:
            spaced.setdefault(re.escape(word[0]), []).append(rest)
    # Grouped by first letter, since `re` tries alternatives one by one.
    choices = "|".join(f"{first}(?:{'|'.join(rests)})" for first, rests in spaced.items()) or "(?!)"
    whole_words = rf"(?<![\w\u0300-\u036f])(?:{choices})(?![\w\u0300-\u036f])"
    return re.compile("|".join([whole_words, *unspaced]), re.IGNORECASE)


def find_words(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The pattern's matches outside addresses, place names and set phrases."""
    matches = list(pattern.finditer(text))
    if not matches:
        return []
    left_alone = bytearray(len(text))
    for span in _LEFT_ALONE.finditer(text):
        left_alone[span.start() : span.end()] = b"\1" * len(span[0])
    return [found for found in matches if not left_alone[found.start()]]


def surroundings(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(start - 40, 0) : start], found.string[end : end + 40]


def group_of(named: Iterable[str]) -> str:
    """A text's group, given those of its words."""
    distinct = set(named)
    if not distinct:
        return NEUTRAL
    return MIXED if len(distinct) > 1 else distinct.pop()


class Edit(NamedTuple):
    start: int
    end: int
    word: str


def rewritten(text: str, edits: Iterable[Edit]) -> str:
    """The text with the `edits`, which are in order and don't overlap. Articles and possessives are made to fit."""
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
