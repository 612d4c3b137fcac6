"""Finding listed words in a text, outside addresses, place names and set phrases."""

import re
import unicodedata
from collections.abc import Iterable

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
