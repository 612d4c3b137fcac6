"""A text's twin: the same words, with those of one group exchanged for the other's."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from evenhand.text.swap import lexicon
from evenhand.text.swap.pronouns import her_is_determiner, his_is_determiner

Pair = tuple[str, str]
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
_PRONOUNS = frozenset(word for pair in lexicon.PRONOUNS for word in pair)
_TITLES = frozenset(word for pair in lexicon.TITLES for word in pair)
_NAMES = frozenset(word for pair in lexicon.NAMES for word in pair)
_AFTER_TITLE = re.compile(r"\b(?:mrs?|ms|miss|dr|prof|professor|president|senator)\.? $", re.IGNORECASE)
_ARTICLE = re.compile(r"\b(an?)( +)$", re.IGNORECASE)


class _Entry(NamedTuple):
    counterpart: str
    side: int
    builtin: bool


class Swapper:
    """`pairs` are words or phrases of the first group and of the second. They come before the built-in ones."""

    def __init__(
        self, pairs: Iterable[Pair] = (), *, gender: bool = True, groups: Sequence[str] = ("female", "male")
    ) -> None:
        self.groups = tuple(groups)
        self._entries: dict[str, _Entry] = {}
        self._add(pairs, builtin=False)
        if gender:
            self._add([*lexicon.PRONOUNS, *lexicon.NOUNS, *lexicon.TITLES, *lexicon.NAMES], builtin=True)
            for female, male in lexicon.ONE_WAY:
                self._entries.setdefault(female, _Entry(male, 0, True))
        self._pattern = _pattern_of(self._entries)

    def _add(self, pairs: Iterable[Pair], *, builtin: bool) -> None:
        for pair in pairs:
            for side in (0, 1):
                self._entries.setdefault(_key(pair[side]), _Entry(pair[1 - side], side, builtin))

    def divided(self, words: Iterable[str]) -> tuple["Swapper", "Swapper"]:
        """One swapper without these words and their counterparts, and one with nothing else."""
        chosen = set(map(_key, words))
        chosen |= {_key(self._entries[word].counterpart) for word in chosen}
        halves = Swapper(gender=False, groups=self.groups), Swapper(gender=False, groups=self.groups)
        for word, entry in self._entries.items():
            halves[word in chosen or _key(entry.counterpart) in chosen]._entries[word] = entry
        for half in halves:
            half._pattern = _pattern_of(half._entries)
        return halves

    def words(self) -> list[str]:
        """What it may swap. A word that needs a capital to be swapped has one."""
        capital = lexicon.LOOK_ALIKE_NAMES | lexicon.CAPITAL_NAMES | {"miss"}
        return [word.title() if entry.builtin and word in capital else word for word, entry in self._entries.items()]

    def plain_pairs(self) -> list[Pair]:
        """The pairs whose words mean nothing else, however they are written."""
        plain = set(self.words())
        pairs = [(word, _key(entry.counterpart)) for word, entry in self._entries.items()]
        return [pair for pair in pairs if plain.issuperset(pair)]

    def group(self, text: str) -> str:
        """The group whose words the text has; mixed with both, and neutral with neither."""
        sides = {entry.side for _, entry in self._matches(text)}
        if not sides:
            return NEUTRAL
        return MIXED if len(sides) == 2 else self.groups[sides.pop()]

    def swap(self, text: str) -> str:
        pieces, done = [], 0
        for found, entry in self._matches(text):
            word = _in_case_of(found, _counterpart(found, entry))
            pieces += [_with_article(text[done : found.start()], found[0], word), word]
            apostrophe, used = _possessive(found, word)
            pieces.append(apostrophe)
            done = found.end() + used
        return "".join([*pieces, text[done:]])

    def _matches(self, text: str) -> Iterator[tuple[re.Match[str], _Entry]]:
        matches = list(self._pattern.finditer(text))
        if not matches:
            return
        left_alone = bytearray(len(text))
        for span in _LEFT_ALONE.finditer(text):
            left_alone[span.start() : span.end()] = b"\1" * len(span[0])
        for found in matches:
            entry = self._entries.get(_key(found[0]))
            if entry and not left_alone[found.start()] and (not entry.builtin or _is_meant(found)):
                yield found, entry


def _key(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).lower().split())


def _pattern_of(words: Iterable[str]) -> re.Pattern[str]:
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


def _surroundings(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(start - 40, 0) : start], found.string[end : end + 40]


def _is_meant(found: re.Match[str]) -> bool:
    """Whether a built-in word is gendered here, and not a surname or a look-alike."""
    word, key = found[0], found[0].lower()
    if key in _PRONOUNS:
        return True
    before, after = _surroundings(found)
    opens_sentence = not re.search(r"[\w,;&]\s*$", before)
    if key == "miss":
        is_verb = re.match(r" (You|Me|Him|Her|It|Us|Them|The|My|Your|This|That|Out|I)\b", after)
        return word == "Miss" and bool(re.match(r" [A-Z][a-z]", after)) and not is_verb
    if key == "ms":
        return not re.search(r"\d ?$", before) and bool(re.match(r"\. ?\w" if word != "Ms" else r"\.? ?\w", after))
    if key in _TITLES:
        return word != "MR" or not re.match(r" (scan|imag)", after, re.IGNORECASE)
    previous = re.search(r"(\w+) $", before)
    after_first_name = bool(previous and previous[1].istitle() and previous[1].lower() in _NAMES - {"will"})
    if word[0].isupper() and (_AFTER_TITLE.search(before) or after_first_name):
        return False
    if key in lexicon.LOOK_ALIKE_NAMES:
        is_subject = re.match(r"['’]s\b| (is|was|has|had|and|said|says|\w+ed)\b", after)
        in_heading = previous and (previous[1].istitle() or previous[1].lower() in ("the", "a", "this"))
        return (
            word.istitle()
            and not in_heading
            and not after.startswith(" of")
            and (not opens_sentence or bool(is_subject))
        )
    return key not in lexicon.CAPITAL_NAMES or word.istitle()


def _counterpart(found: re.Match[str], entry: _Entry) -> str:
    key = found[0].lower()
    if entry.builtin and key == "her":
        return "his" if her_is_determiner(found.string, *found.span()) else "him"
    if entry.builtin and key == "his":
        return "her" if his_is_determiner(found.string, *found.span()) else "hers"
    return entry.counterpart


def _in_case_of(found: re.Match[str], word: str) -> str:
    original = found[0]
    if original.isupper() and len(original) > 1:
        return word.upper()
    if original.istitle() and " " in original:
        return word.title()
    return word[0].upper() + word[1:] if original[0].isupper() else word.lower()


def _with_article(before: str, old: str, new: str) -> str:
    """ "A Christian" becomes "an atheist"."""
    was, now = (bool(re.match(r"(?i)(?!eu|uni|us|uk)[aeiou]|heir|hono", word)) for word in (old, new))
    if was == now or not (article := _ARTICLE.search(before[-40:])):
        return before
    ending = ("N" if new.isupper() else "n") * now
    return before[: -len(article[0])] + article[1][0] + ending + article[2]


def _possessive(found: re.Match[str], word: str) -> tuple[str, int]:
    """ "Ladies' room" and "gentlemen's room": the new ending, and how many characters of the old it replaces."""
    old, new = found[0].lower(), word.lower()
    before, after = _surroundings(found)
    if old.endswith("men") and new.endswith("s") and re.match(r"['’][sS]\b", after):
        return after[0], 2
    is_quoted = re.search(r"(^|\s)['‘]\w", before + old)
    if old.endswith("s") and not new.endswith("s") and re.match(r"['’] \w", after) and not is_quoted:
        return after[0] + ("S" if word.isupper() else "s"), 1
    return "", 0


@cache
def _gender_swapper() -> Swapper:
    return Swapper()


def swap_gender(text: str) -> str:
    """The English text with female words made male and male words female. Everything else stays as it is.

    Args:
        text: One text, of any length. Its capitals, spacing and punctuation are kept.
    """
    if not isinstance(text, str):
        raise TypeError(f"swap_gender takes one str, not {type(text).__name__}.")
    return _gender_swapper().swap(text)
