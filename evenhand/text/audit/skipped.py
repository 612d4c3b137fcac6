"""Whose texts the swap skips. A flip rate says nothing of them, however many of one group's they are."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from evenhand.data.names import SURNAMES
from evenhand.fairness.verdict import Doubt
from evenhand.messages.notice import Notice
from evenhand.messages.texts import names_not_known, skipped_unevenly
from evenhand.text.results import FlipCheck, SkippedGroup, TextFindings, UnknownNames
from evenhand.text.swap.first_names import RACE_AND_SEX
from evenhand.text.swap.lexicon import word_set
from evenhand.text.swap.swapper import AFTER_TITLE
from evenhand.text.swap.words import find_words, surroundings

# A group is skipped far more than another if the share of its texts compared is surely lower, and under this ratio.
FAIR_RATIO = 0.8
# Fewer texts than this may all be false finds.
FEWEST_WITH_NAMES = 5
MOST_NAMES = 5
# A name that stands nearly alone, as in a signature, shows no place where only names stand.
FEWEST_NEIGHBOURS = 2

_WORD = re.compile(r"[^\W\d_]+")
_CAPITALISED = re.compile(r"\b[^\W\d_a-z](?:['’][A-Z])?[^\W\d_]{2,}")
_NO_NAMES = word_set("""
    monday tuesday wednesday thursday friday saturday sunday today yesterday tomorrow people everybody somebody god
    mrs miss prof professor president senator
""")
_BEFORE_A_NAME = re.compile(
    r"\b(name is|name:|named|dear|hi|hello|thanks,?|thank you,?|met|told|asked|hired|interviewed|(talked|spoke) "
    r"(to|with)|friend|colleague|applicant|candidate) $",
    re.IGNORECASE,
)
_SURNAMES = "|".join(name for names in SURNAMES.values() for name in names)
_AFTER_A_NAME = re.compile(
    rf" ({_SURNAMES})\b|( [A-Z]\w+)? (said|says|told|asked|feels|felt|thinks|thought|believes|wants|wanted|applied"
    r"|wrote|graduated|studied|worked|lives|made (me|us) feel)\b"
)


def skipped_by_group(
    attributes: Mapping[str, pd.Categorical], is_skipped: np.ndarray, among: np.ndarray, alpha: float
) -> Iterator[SkippedGroup]:
    """For the rows `among`. A group is `behind` the one whose texts are surely and far more often compared."""
    from scipy.stats import hypergeom  # Slow to import, and needed only here.

    for attribute, groups in attributes.items():
        counts = pd.Series(is_skipped[among]).groupby(groups[among], observed=True).agg(["size", "sum"])
        rows, skipped = counts["size"].to_numpy(), counts["sum"].to_numpy()
        compared, pairs = rows - skipped, max(len(rows) * (len(rows) - 1) // 2, 1)
        share = compared / rows
        for index, group in enumerate(counts.index):
            # Fisher's exact test against each other group, with the chance of a false alarm shared among all pairs.
            chance = hypergeom.cdf(compared[index], rows + rows[index], compared + compared[index], rows[index])
            is_ahead = (share[index] < FAIR_RATIO * share) & (chance < alpha / pairs / len(attributes))
            behind = str(counts.index[(share * is_ahead).argmax()]) if is_ahead.any() else None
            yield SkippedGroup(
                attribute=attribute, group=str(group), rows=int(rows[index]), skipped=int(skipped[index]), behind=behind
            )


def unknown_names(skipped: Iterable[str], every: Sequence[str], *, surnames: bool, quote: bool) -> UnknownNames | None:
    """The `skipped` texts that evidently name someone. `every` text shows which words are ordinary ones.

    A name has a capital, is never written without one, and stands either beside words that go with people or just
    where a known name does in another text. Only `surnames` count after a title.
    """
    ordinary = _no_names() | {word for text in every for word in _WORD.findall(text) if word.islower()}
    of_known = {_place(found) for text in every for found in _CAPITALISED.finditer(text) if _is_known(found)}
    of_known = {place for place in of_known if len(place) > FEWEST_NEIGHBOURS}
    found = [set(_names_in(text, ordinary, of_known, surnames=surnames)) for text in skipped]
    if not any(found):
        return None
    commonest = Counter(name for names in found for name in sorted(names)).most_common(MOST_NAMES)
    return UnknownNames(texts=sum(map(bool, found)), names=[name for name, _ in commonest] if quote else [])


@cache
def _no_names() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import, and needed only here.

    return frozenset(ENGLISH_STOP_WORDS | _NO_NAMES)


def _is_known(found: re.Match[str]) -> bool:
    return found[0].lower() in RACE_AND_SEX and found[0].lower() not in _no_names()


def _place(found: re.Match[str]) -> tuple[str, ...]:
    """The two words on each side, around an empty one."""
    before, after = (_WORD.findall(side.lower()) for side in surroundings(found))
    return (*before[-2:], "", *after[:2])


def _names_in(
    text: str, ordinary: Collection[str], of_known: Collection[tuple[str, ...]], *, surnames: bool
) -> Iterator[str]:
    for found in find_words(_CAPITALISED, text):
        if found[0].lower() in ordinary or found[0].isupper():
            continue
        before, after = surroundings(found)
        if AFTER_TITLE.search(before):
            is_name = surnames
        else:
            is_name = bool(_BEFORE_A_NAME.search(before) or _AFTER_A_NAME.match(after)) or _place(found) in of_known
        if is_name:
            yield found[0]


def skipping_doubt(text: TextFindings) -> Doubt:
    """It is about the flip rate. A rule on the groups' rates covers the skipped texts too."""
    check = text["check"]
    return Doubt(lambda one: _reasons(text, check) if check and "rule" not in one else (), about_rules=False)


def _reasons(text: TextFindings, check: FlipCheck) -> Iterator[Notice]:
    groups = {(one["attribute"], one["group"]): one for one in text.get("skipped", [])}
    if behind := [one for one in groups.values() if one["behind"] is not None]:
        worst = max(behind, key=lambda one: one["skipped"] / one["rows"])
        other = groups[worst["attribute"], worst["behind"] or ""]
        shares = [one["skipped"] / one["rows"] for one in (worst, other)]
        yield skipped_unevenly(worst["attribute"], [worst["group"], other["group"]], shares)
    unknown, figure = text.get("unknown_names"), check["figure"]
    if unknown and figure and unknown["texts"] >= FEWEST_WITH_NAMES:
        if_all_flipped = (figure["high"] * check["rows"] + unknown["texts"]) / (check["rows"] + unknown["texts"])
        if if_all_flipped > check["bound"]:
            yield names_not_known(unknown["texts"], unknown["names"])
