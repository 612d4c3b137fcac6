"""What recruiters' words say of a stage: whether someone got through it, and which stage comes after which."""

import re
from typing import Literal

from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.vocabulary import is_good, is_negated, is_waiting, words

Result = Literal["passed", "stopped", "waiting"]
_PASSED = re.compile(r"(advanc|progress|proceed|select|clear|mov)(e|ed)?( on| forward)?|✓|✔|x")
_STOPPED = re.compile(r"(screened|knocked|sifted) out|regret(ted)?|disqualified|dropped|eliminated|✗|✘")
_MADE = {"made", "extended", "sent", "given", "issued", "received"}
# The usual order of hiring, admission and lending, by the beginnings of words.
_USUAL_ORDER = [
    "appl submit new",
    "screen review sift longlist phone",
    "shortlist",
    "interview onsite",
    "final",
    "offer admit approv",
    "accept",
    "hire appoint enrol fund",
    "start onboard",
]


def result_of(value: str, stage: str) -> Result | None:
    """None if the words don't tell. "Offer declined" does not, since it was not the employer who declined."""
    key, said = value_key(value), words(value)
    if key in TRUTH:
        return "passed" if TRUTH[key] else "stopped"
    if is_waiting(value):
        return "waiting"
    if _STOPPED.fullmatch(key):
        return "stopped"
    stems = {word[:5] for word in words(stage)}
    of_stage = {word for word in said if word[:5] in stems or usual_place(word) is not None}
    is_favourable = is_good(value)
    if is_negated(value):
        denies_passing = of_stage or is_favourable is False or _PASSED.fullmatch(said[-1])
        return "stopped" if denies_passing and not is_favourable else None
    if is_favourable is False:
        return None if of_stage and {"declined", "refused"} & set(said) else "stopped"
    # Under "offer", Interviewed is someone who got no further.
    if (place := usual_place(value)) is not None and place < max(usual_place(stage) or 0, 1):
        return None
    is_plain = bool(of_stage) and set(said) <= of_stage | _MADE
    return "passed" if is_favourable or is_plain or _PASSED.fullmatch(key) else None


def usual_place(text: str) -> int | None:
    said = words(text)
    places = [at for at, stems in enumerate(_USUAL_ORDER) if any(one.startswith(tuple(stems.split())) for one in said)]
    # A phone interview is a screening, and a final interview a final.
    return None if not places else min(places) if "phone" in said else max(places)


def usual_order(values: list[str]) -> list[str] | None:
    """Stages by their numbers, as in "2 - Interview", or else by their words. None if those leave any doubt."""
    numbers = [re.match(r"(?:stage|step|round)? ?(\d+)(?!\d|st|nd|rd|th)", value_key(value)) for value in values]
    places = [int(found[1]) for found in filter(None, numbers)] if all(numbers) else list(map(usual_place, values))
    if any(is_negated(value) or is_good(value) is False for value in values):
        return None
    if None in places or len(set(places)) < len(values):
        return None
    return [value for _, value in sorted(zip(places, values, strict=True))]
