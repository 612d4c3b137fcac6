"""Making a text's gendered words neutral, with the verbs that "they" then needs."""

import re
from collections.abc import Iterator

from evenhand.text.swap.grammar import Edit, in_case_of
from evenhand.text.swap.lexicon import NEUTRAL_WORDS, word_set
from evenhand.text.swap.pronouns import following, her_is_determiner, his_is_determiner

_IRREGULAR = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_ADVERBS = word_set("""
    also always never often sometimes still just only even ever already now then perhaps seldom too nevertheless
    himself herself first once almost thus
""")
_NOT_VERBS = word_set("as his its this us yes plus less unless hers always perhaps sometimes thus")
_PARTICIPLES = word_set("been got gotten had done gone seen taken given made said told come become left won written")
_STATES = word_set("""
    tired married divorced engaged worried interested scared excited bored pleased supposed called named used allowed
    annoyed confused disabled retired talented qualified depressed surprised ashamed obsessed concerned unemployed
    educated experienced skilled dressed convinced determined prepared related involved red naked wicked
""")
_TWICE = re.compile(r"\b(they|them|their|people|children|parents|siblings)(?: or | and |/)\1\b", re.IGNORECASE)
_OPENS_A_QUESTION = word_set("why how what where when who and but so or nor neither")
_WORD = re.compile(r" +([A-Za-z]+?)(n['’]t)?\b", re.IGNORECASE)
_AUXILIARY = re.compile(r"(?:(\w+) +|^|[^\w\s] *)(is|was|has|does)(?:n['’]t)? +$", re.IGNORECASE)
_AND = re.compile(r",? +(?:and|but|or)\b", re.IGNORECASE)


def neutral_edits(found: re.Match[str]) -> Iterator[Edit]:
    """For one gendered word. Names, and nouns with no neutral form, stay."""
    word, text = found[0], found.string
    key = word.lower()
    if key in ("she", "he"):
        yield from _as_subject(found)
        return
    if key == "her":
        neutral = "their" if her_is_determiner(text, *found.span()) else "them"
    elif key == "his":
        neutral = "their" if his_is_determiner(text, *found.span()) else "theirs"
    else:
        neutral = NEUTRAL_WORDS.get(key, "")
    if neutral:
        yield Edit(*found.span(), in_case_of(word, neutral))


def said_once(text: str) -> str:
    """ "He or she" has become "they or they"."""
    return _TWICE.sub(r"\1", text)


def _as_subject(found: re.Match[str]) -> Iterator[Edit]:
    text, (start, end) = found.string, found.span()
    they = in_case_of(found[0], "they")
    if re.match(r"['’]s\b", text[end : end + 3], re.IGNORECASE):
        verb = next((word for word in following(text, end + 2) if not _is_adverb(word) and word != "not"), "")
        is_perfect = verb in _PARTICIPLES or (verb.endswith("ed") and verb not in _STATES)
        ending = "ve" if is_perfect else "re"
        yield Edit(start, end + 2, they + text[end] + (ending.upper() if they.isupper() else ending))
        return
    asked = _AUXILIARY.search(text, max(start - 40, 0), start) or _AUXILIARY.match(text, 0, start)
    is_question = asked and (not asked[1] or asked[1].lower() in _OPENS_A_QUESTION)
    if asked and is_question:
        yield Edit(*asked.span(2), in_case_of(asked[2], _IRREGULAR[asked[2].lower()]))
    yield Edit(start, end, they)
    if not is_question:
        yield from _agreeing_verbs(text, end)


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or word.endswith("ly")


def _agreeing_verbs(text: str, position: int) -> Iterator[Edit]:
    """The subject's verb, and any that "and" joins straight to it: "she sings and dances"."""
    while found := _WORD.match(text, position):
        word, position = found[1].lower(), found.end()
        if _is_adverb(word):
            continue
        if not word.endswith("s") or word.endswith("ss") or word in _NOT_VERBS:
            return
        yield Edit(*found.span(1), in_case_of(found[1], _plural_verb(word)))
        if not (joined := _AND.match(text, position)):
            return
        position = joined.end()


def _plural_verb(verb: str) -> str:
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    if verb.endswith("ies") and len(verb) > 4:
        return verb[:-3] + "y"
    return (
        verb[:-2]
        if verb.endswith(("sses", "shes", "ches", "xes", "zzes", "oes", "cuses")) and verb != "accuses"
        else verb[:-1]
    )
