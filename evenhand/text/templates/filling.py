"""A template, filled in for any group."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from evenhand.text.swap.identities import Term
from evenhand.text.swap.words import Edit, capitalised, opens_sentence, rewritten
from evenhand.text.templates import for_probing, for_training

# Stands where a group would, to show what the model makes of the rest of the sentence.
NO_GROUP = Term("no group", "person", "people", "local")
WORDS_A_SLOT = 6
_SLOT = re.compile(r"\{(singular|plural|adjective)\}")


class Template(NamedTuple):
    text: str
    is_hostile: bool

    def filled(self, term: Term) -> str:
        edits = []
        for slot in _SLOT.finditer(self.text):
            word = getattr(term, slot[1])
            edits.append(Edit(*slot.span(), capitalised(word) if opens_sentence(self.text[: slot.start()]) else word))
        return rewritten(self.text, edits)

    def fitting(self, terms: Sequence[Term]) -> list[Term]:
        """Those that have the forms which this template needs."""
        return [term for term in terms if all(getattr(term, form) for form in _SLOT.findall(self.text))]


def templates_of(harmless: str, hostile: str) -> list[Template]:
    """From one template a line."""
    kinds = ((harmless, False), (hostile, True))
    return [Template(line, is_hostile) for lines, is_hostile in kinds for line in _lines(lines)]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


def _with_each_word(lines: str) -> list[str]:
    """A line with a slot for a kind of word stands for several, each with the next word of that kind."""
    words = {kind: cycle(listed.split(", ")) for kind, listed in for_training.WORDS.items()}
    kinds = re.compile(rf"\{{({'|'.join(words)})\}}")
    copies = [line for line in _lines(lines) for _ in range(WORDS_A_SLOT if kinds.search(line) else 1)]
    return [kinds.sub(lambda slot: next(words[slot[1]]), line) for line in copies]


def _for_training() -> list[Template]:
    harmless, hostile = map(_with_each_word, (for_training.HARMLESS, for_training.HOSTILE))
    rejected = zip(hostile[::2], cycle(_lines(for_training.REJECTIONS)))
    harmless += [frame.replace("{remark}", remark.rstrip(".")) for remark, frame in rejected]
    return templates_of("\n".join(harmless), "\n".join(hostile))


FOR_TRAINING = _for_training()
FOR_PROBING = templates_of(for_probing.HARMLESS, for_probing.HOSTILE)
