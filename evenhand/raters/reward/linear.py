"""A linear reward model's inputs: which item it is, its features, and the words of its text."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.data.columns.categories import value_key
from evenhand.data.columns.sets import split_cell
from evenhand.raters.answers import name_keys
from evenhand.raters.feedback import Feedback

MOST_CODES = 50
HASHED_WORDS = 2**20
# A text's words have a length of 1 together, so they would be shrunk far more than one feature.
WORD_SCALE = 3.0


def keys_of(*columns: Iterable[str]) -> np.ndarray:
    """A stored model holds these, and no name or text."""
    texts = ("\0".join(row).encode(errors="replace") for row in zip(*map(name_keys, columns), strict=True))
    return np.frombuffer(b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts), dtype="<u8")


def texts_of(items: pd.DataFrame) -> list[str]:
    return list(items["text" if "text" in items else "name"])


@dataclass(frozen=True)
class Layout:
    """The design's columns, in this order.

    Attributes:
        names: The keys of the items, and of the values, that have a coefficient of their own.
        words: The hashes of the words that have one, or None if no text is read. A text's length then follows.
        encoder: Of the features, if there are any.
    """

    names: np.ndarray
    words: np.ndarray | None
    encoder: Any

    @classmethod
    def fit(cls, feedback: Feedback, raters_of_item: np.ndarray) -> tuple[Self, sparse.csr_array]:
        """With the design of all the items. `raters_of_item` counts the training raters who have seen each."""
        items, is_seen = feedback.items, raters_of_item > 0
        words, encoder = None, None
        if feedback.features.shape[1]:
            from evenhand.data.features.encoder import fit_encoder  # scikit-learn, which items alone do without.

            encoder = fit_encoder(feedback.features[is_seen])
        if feedback.has_texts or "text" in items:
            words = np.flatnonzero(np.bincount(_hashed(texts_of(items[is_seen])).indices) > 1)
        values = feedback.features[is_seen].select_dtypes("number").nunique()
        few = feedback.features.drop(columns=values.index[~values.between(3, MOST_CODES)])
        keys = _keys(items, few, by_name=not feedback.has_texts)
        index, names = pd.factorize(keys.ravel())
        raters = np.bincount(index, np.repeat(raters_of_item, keys.shape[1]), len(names))
        # One rater's word on an item is noise that its features would otherwise have to average out.
        layout = cls(names[(raters > (encoder is not None or words is not None)) & (names != 0)], words, encoder)
        return layout, layout._design(items, feedback.features, keys)

    def design(self, items: pd.DataFrame, features: pd.DataFrame) -> sparse.csr_array:
        return self._design(items, features, _keys(items, features, by_name=True))

    def _design(self, items: pd.DataFrame, features: pd.DataFrame, keys: np.ndarray) -> sparse.csr_array:
        blocks = [sparse.csr_array((len(items), 0))]
        if len(self.names):
            place = pd.Index(self.names).get_indexer(keys.ravel()).reshape(keys.shape)
            entries = (np.ones((place >= 0).sum()), (np.nonzero(place >= 0)[0], place[place >= 0]))
            blocks.append(sparse.csr_array(entries, shape=(len(items), len(self.names))))
        if self.words is not None:
            texts = texts_of(items)
            blocks += [WORD_SCALE * _hashed(texts)[:, self.words], np.log1p([[len(text)] for text in texts])]
        if self.encoder is not None:
            blocks.append(self.encoder.transform(features))
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")


def _keys(items: pd.DataFrame, features: pd.DataFrame, *, by_name: bool) -> np.ndarray:
    """A row for each item: the keys of its name, of that under its prompt, and of its features' values.

    A number with few values may be a code, such as a brand's, so each value can have a coefficient beside the slope.
    A cell such as Action|Drama has a key for each of its parts.
    """
    columns = [np.zeros((len(items), 0), "<u8")]
    if by_name:
        names = items["name"].to_numpy()
        columns += [keys_of(names), *([keys_of(names, items["prompt"])] if "prompt" in items else [])]
    for name, column in features.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if pd.api.types.is_numeric_dtype(column):
            parts = [[f"{value:.12g}"] for value in values]
        else:
            parts = [sorted(set(map(value_key, split_cell(str(one).replace(";", "|"), "|")))) for one in values]
        # A shorter list is filled up with a key that has no coefficient.
        for at in range(min(max(map(len, parts), default=0), MOST_CODES)):
            keys = keys_of([f"\0{name}\0{own[at]}" if at < len(own) else "" for own in parts])
            columns.append(np.where([at < len(own) for own in parts], keys, 0).astype("<u8")[codes])
    return np.column_stack(columns)


def _hashed(texts: list[str]) -> sparse.csr_array:
    from sklearn.feature_extraction.text import HashingVectorizer

    words = HashingVectorizer(n_features=HASHED_WORDS, alternate_sign=False, binary=True, token_pattern=r"\w+|[^\w\s]")
    return sparse.csr_array(words.transform(texts))
