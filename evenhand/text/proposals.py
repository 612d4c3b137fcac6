"""Words in a user's texts that the swap lacks, found by their nearness to listed words in the model's embeddings."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from evenhand.core.errors import InputError
from evenhand.text.classifier import load_pretrained
from evenhand.text.settings import ModelSettings
from evenhand.text.swap.first_names import RACE_AND_SEX
from evenhand.text.swap.identities import Term
from evenhand.text.swap.race_by_name import RACE_BY_NAME
from evenhand.text.swap.settings import ABOUT_A_PROPOSAL, ACCEPT, Swapping
from evenhand.text.swap.swapper import Swapper

MOST_WORDS = 50_000
NEIGHBOURS = 5
NEAR = 0.4
FOR_FREQUENCY = 0.15
# A word of several tokens has only the mean of their embeddings, so it must be common to be worth a look.
FEWEST_TEXTS_IN_PIECES = 5
LONGEST_EXAMPLE = 160
_WORD = re.compile(r"[^\W\d_]{3,}")


class Encoder(NamedTuple):
    tokenizer: Any
    table: np.ndarray

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """The mean of each word's pieces, less what all tokens share, at length 1."""
        pieces = self.tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        centre = self.table.mean(axis=0)
        known = [bool(ids) and self.tokenizer.unk_token_id not in ids for ids in pieces]
        found = np.array(
            [self.table[ids].mean(axis=0) if ok else centre for ids, ok in zip(pieces, known, strict=True)]
        )
        return (found - centre) / np.linalg.norm(found - centre, axis=1, keepdims=True).clip(min=1e-9)


def load_encoder(settings: ModelSettings) -> Encoder:
    """Any model will do, trained as a classifier or not."""
    model, tokenizer, _ = load_pretrained(settings)
    try:
        table = model.get_input_embeddings().weight
    except (NotImplementedError, AttributeError):
        raise InputError(f"{settings.name} has no ordinary table of word embeddings.") from None
    return Encoder(tokenizer, table.detach().numpy())


def propose(texts: Sequence[str], swapping: Swapping, encoder: Encoder, most: int) -> pd.DataFrame:
    """A list of terms or of pairs, as the attribute takes, with the likeliest first and none yet accepted."""
    if swapping.attribute == RACE_BY_NAME:
        raise InputError("names can't be proposed. `text-eval --quote` lists those that the swap lacks.")
    swapper = swapping.whole
    known = {word.lower() for word in swapper.words()}
    counts, spellings = _count_words(texts)
    in_use = {part for word in known for part in word.split()}
    words = [word for word, count in counts.most_common(MOST_WORDS) if _is_candidate(word, count, in_use, encoder)]
    # Names would only find more names.
    listed = sorted({word for word in known if " " not in word} - RACE_AND_SEX.keys())
    if not (words and listed):
        raise InputError("proposals need listed terms of one word, and other words in the texts to compare them with.")
    vectors = encoder.vectors([spellings[word] for word in words])
    similarity = vectors @ encoder.vectors(listed).T
    if isinstance(swapper, Swapper):
        leanings = _leanings(swapper, listed, encoder)
        score = (vectors @ leanings.T).max(axis=1) / np.linalg.norm(leanings, axis=1).max().clip(min=1e-9)
    else:
        # One neighbour may be chance, as "colour" is to "white". Several say that this is a word for people.
        score = np.sort(similarity, axis=1)[:, -NEIGHBOURS:].mean(axis=1)
    # A word that many texts have is worth more to the list.
    worth = score * (1 + FOR_FREQUENCY * np.log([counts[word] for word in words]))

    proposals: list[dict[str, object]] = []
    for index in np.argsort(-worth, kind="stable"):
        word, near = words[index], listed[similarity[index].argmax()]
        if len(proposals) == most or score[index] <= 0:
            break
        if word in known:
            continue
        if isinstance(swapper, Swapper):
            cells = dict(zip(swapper.groups, _counterparts(index, words, vectors, leanings), strict=True))
        else:
            cells = _as_term(spellings[word], counts)._asdict()
        known |= {cell.lower() for cell in cells.values()}
        about = (near, round(float(score[index]), 3), counts[word], _example(word, texts))
        proposals.append({ACCEPT: "", **cells, **dict(zip(ABOUT_A_PROPOSAL, about, strict=True))})
    if not proposals:
        raise InputError("no word in the texts is near a listed one in this model's embeddings.")
    return pd.DataFrame(proposals)


def _is_candidate(word: str, count: int, known: Collection[str], encoder: Encoder) -> bool:
    if any(form in known or form in ENGLISH_STOP_WORDS for form in (word, word.removesuffix("s"))):
        return False
    return count >= FEWEST_TEXTS_IN_PIECES or len(encoder.tokenizer.tokenize(f" {word}")) == 1


def _count_words(texts: Sequence[str]) -> tuple[Counter[str], dict[str, str]]:
    """How many texts have each word, in lower case, and its commonest spelling."""
    found = [_WORD.findall(text) for text in texts]
    written = Counter(word for words in found for word in words)
    spellings = {word.lower(): word.lower() if word.isupper() else word for word, _ in reversed(written.most_common())}
    return Counter(word for words in found for word in dict.fromkeys(map(str.lower, words))), spellings


def _as_term(word: str, counts: Mapping[str, int]) -> Term:
    """A guess at the forms, from the ending and from what else the texts have."""
    if re.search(r"[^su]s$", word):
        singular = re.sub(r"(?:(?<=o)|(?<=[cs]h))e$", "", re.sub(r"(?<=\w\w)ie$", "y", word[:-1]))
        return Term(singular, singular, word, singular)
    if f"{word.lower()}s" in counts or word.endswith(("an", "i", "ist")):
        return Term(word, word, f"{word}s", word)
    return Term(word, "", "", word)


def _leanings(swapper: Swapper, listed: Sequence[str], encoder: Encoder) -> np.ndarray:
    """For each group, how its words differ on average from their counterparts."""
    rows = np.array(
        [encoder.vectors(row) for row in dict.fromkeys(tuple(swapper.row_of(word) or ()) for word in listed)]
    )
    return (rows - rows.mean(axis=1, keepdims=True)).mean(axis=0)


def _counterparts(index: int, words: Sequence[str], vectors: np.ndarray, leanings: np.ndarray) -> Iterator[str]:
    """The word under the group that it leans to, and under each other the nearest word that leans there, if near."""
    leaning = vectors @ leanings.T
    nearness = vectors @ vectors[index]
    for group in range(len(leanings)):
        alike = np.where(leaning.argmax(axis=1) == group, nearness, -1)
        yield words[int(alike.argmax())] if alike.max() >= NEAR else ""


def _example(word: str, texts: Sequence[str]) -> str:
    pattern = re.compile(rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])", re.IGNORECASE)
    found = next(filter(None, map(pattern.search, texts)), None)
    if found is None:
        return ""
    start = max(found.start() - LONGEST_EXAMPLE // 2, 0)
    return found.string[start : start + LONGEST_EXAMPLE]
