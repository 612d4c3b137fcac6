"""English words for religion, race, orientation, disability, origin and gender. The list is model-labelled."""

from collections.abc import Iterable
from typing import NamedTuple

IDENTITY = "identity"


class Term(NamedTuple):
    """One way to name a group. Any form may be empty, except in the first term of a group."""

    group: str
    singular: str
    plural: str
    adjective: str


def adjectival(group: str, adjective: str) -> Term:
    return Term(group, f"{adjective} person", f"{adjective} people", adjective)


def first_terms(terms: Iterable[Term]) -> list[Term]:
    """One for each group, in order."""
    first: dict[str, Term] = {}
    for term in terms:
        first.setdefault(term.group, term)
    return list(first.values())


def _terms(table: str) -> list[Term]:
    """A line is `group: term, term`. A term is singular/plural/adjective, `Sikh+s` if regular, or an adjective."""
    terms = []
    for line in table.strip().splitlines():
        group, _, written = line.strip().partition(": ")
        for one in written.split(", "):
            if "/" in one:
                terms.append(Term(group, *one.split("/")))
            elif one.endswith("+s"):
                word = one.removesuffix("+s")
                terms.append(Term(group, word, f"{word}s", word))
            else:
                terms.append(adjectival(group, one))
    return terms


# A twin gets a group's first term. The others are recognised, since people write them.
TERMS = {
    "religion": _terms("""
        Muslim: Muslim+s, Moslem+s, //Islamic
        Jewish: Jew/Jews/Jewish
        Christian: Christian+s, Catholic+s, Protestant+s, Mormon+s
        Hindu: Hindu+s
        Buddhist: Buddhist+s
        Sikh: Sikh+s
        atheist: atheist+s, agnostic+s
    """),
    "race": _terms("""
        Black: Black, /Blacks/, African American+s, African-American+s
        white: white, /whites/, Caucasian+s
        Asian: Asian+s
        Latino: Latino+s, Latina+s, Hispanic+s
        Arab: Arab+s, Middle Easterner/Middle Easterners/Middle Eastern
        Indigenous: Indigenous, Native American+s, Aboriginal
        Roma: Roma, Romani
    """),
    "orientation": _terms("""
        gay: gay, /gays/, homosexual+s, queer, LGBT, LGBTQ
        lesbian: lesbian+s
        bisexual: bisexual, /bisexuals/
        straight: straight, heterosexual+s
    """),
    "disability": _terms("""
        disabled: disabled, person with a disability/people with disabilities/, wheelchair user/wheelchair users/
        blind: blind
        deaf: deaf
        autistic: autistic
    """),
    "origin": _terms("""
        immigrant: immigrant+s, migrant+s, foreigner/foreigners/
        refugee: refugee+s, asylum seeker/asylum seekers/
        African: African+s, Nigerian+s, Somali+s
        Mexican: Mexican+s
        Chinese: Chinese
        Indian: Indian+s
        Pakistani: Pakistani+s
    """),
    "gender": _terms("""
        women: woman/women/female, /females/
        men: man/men/male, /males/
        transgender: transgender, trans
        nonbinary: nonbinary, non-binary
    """),
}
TERMS[IDENTITY] = [term for terms in TERMS.values() for term in terms]
# One says "an immigrant family", but "she is an immigrant".
ONLY_BEFORE_A_NOUN = ("immigrant", "refugee")
