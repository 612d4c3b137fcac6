"""The grammar of pronouns: which "her" and "his" are determiners, and the verbs that "they" needs."""

import re
from collections.abc import Iterator

from evenhand.text.swap.lexicon import NEUTRAL_WORDS, word_set
from evenhand.text.swap.words import Edit, in_case_of

_PREPOSITIONS = word_set("""
    about above across after against along among around as at before behind below beneath beside between beyond by
    despite down during except for from in inside into like near of off on onto out outside over since than through
    throughout till to toward towards under unless until up upon via with within without
""")
# None of these can begin a noun phrase after a possessive.
_CLOSED = _PREPOSITIONS | word_set("""
    a an the this that these those some any no another each either neither both all enough such more less much
    i you he she it we they me him us them u ur my your his her its our their myself yourself himself herself
    themselves something anything nothing everything someone anyone everyone nobody somebody
    and or but nor so yet because cause cuz if when whenever while where wherever whether although though once plus
    what whatever who whom whose which why how is are was were be been am has have had does do did would could
    should can cannot shall must may might isnt dont doesnt didnt cant wont im not never too also again already
    always anymore anyway anyways anywhere away aside apart alone here there everywhere somewhere nowhere now then
    today tonight tomorrow yesterday soon later often sometimes twice instead just still even ever well otherwise
    forever together somehow maybe perhaps rather almost regardless upstairs downstairs abroad ahead forward
    goodbye hello lol lmao etc vs asap yes please ok okay said says went came got gets goes knows wants seems
""")
_NOT_ADVERBS = word_set("""
    family belly ally bully lovely lonely only early elderly ugly silly daily weekly monthly yearly friendly curly
    holy lively likely costly deadly reply supply rally assembly folly butterfly jelly smelly womanly manly girly
    motherly fatherly bodily worldly earthly heavenly timely untimely monopoly melancholy oily sickly
""")
_CAUSES = word_set("""
    let lets letting make makes made making help helps helped helping see sees saw seen seeing watch watches watched
    watching hear hears heard hearing
""")
_LEAVES = _CAUSES | word_set("""
    keep keeps kept keeping find finds found leave leaves left leaving get gets got getting have has had want wants
    wanted catch caught consider considers considered call calls called calling drive drives drove driving set prove
    proved
""")
VERBS = word_set("""
    go come know think feel believe understand realize realise see hear say tell speak ask get give take make keep
    stay leave live die eat sit stand pay lose win become seem want need find put bring buy choose decide learn
    suffer try wait write read sing grow meet finish enter carry forget remember explain follow listen wear suck
    happen prove continue begin enjoy marry earn spend quit cry laugh go win run
""")
_VERBS_OR_NOUNS = word_set(
    "look work sleep walk talk play dance smile move drive cook act fall use stop show call rest"
)
_ADJECTIVES = word_set("""
    happy sad angry mad crazy nuts insane upset sick ill safe free busy warm quiet calm proud rich poor famous
    beautiful pretty attractive hot cute ugly fat stupid dumb smart wrong right guilty innocent responsible
    accountable pregnant dead alive awake asleep naked drunk nervous jealous comfortable uncomfortable unhappy good
    bad better worse best hard harder fast first last next late early strong stronger weak special different ready
    aware able unable worthy equal old young dry wet cold straight close closer tight loose enough long longer most
""")
_NOUNS_IN_ING = word_set("""
    thing ring king wing string wedding feeling clothing morning evening building painting writing acting singing
    training upbringing sibling darling offspring earring thinking reasoning understanding calling being wellbeing
    cooking hearing bed shed need seed speed greed creed beloved moped
""")
_GIVES = word_set("""
    give gives gave given giving offer offers offered send sends sent sending buy buys bought buying owe owes owed
    wish wished teach teaches taught lend lent hand handed grant granted deny denied cost pay pays paid paying
    bring brings brought cause caused feed fed ask asks asked asking call calls called calling tell tells told
""")
_GIFTS = word_set("""
    money cash advice attention credit time flowers gifts presents drinks dinner lunch breakfast food coffee tea
    water permission access support hope luck trouble pain space power things stuff questions names lies stories
    respect love pleasure hell shit crap directions instructions information messages lessons compliments alimony
    custody one two three four five ten several many
""")
_ESCORTS = word_set("take takes took taking bring brings brought drive drove walk walked send sent follow followed get")
_BODY_VERBS = word_set("turn turns turned turning hurt hurts broke break injured arch arched rub rubbed scratch watch")
_TIMES = word_set("day night time week month year morning evening weekend summer winter once")
_NEXT = re.compile(r"""[ \t]*(?:\n[ \t]*)?(?:["“‘'(\[*_#$€£]+(?=\w))?(\w+(?:[-'’]\w+)*)""")
_PREVIOUS = re.compile(r"(\w+)\s+$")
_PAIRED = re.compile(r"(?:\s*/\s*|\s+(?:or|and)\s+)(his|her|their|my|your|our)\b", re.IGNORECASE)
_AFTER_PAIR = re.compile(r"\b(his|him)(?:\s*/\s*|\s+or\s+)$", re.IGNORECASE)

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


def her_is_determiner(text: str, start: int, end: int) -> bool:
    """Tells "her book" from "I saw her", by the words around it."""
    before = text[max(start - 40, 0) : start]
    if paired := _AFTER_PAIR.search(before):
        return paired[1].lower() == "his"
    if (paired := _PAIRED.match(text, end)) and paired[1].lower() != "her" and "and" not in paired[0].lower():
        return True
    first, second, third = following(text, end)
    if not _opens_noun_phrase(first, second):
        return False
    previous = found[1].lower() if (found := _PREVIOUS.search(before)) else ""
    return first == "own" or not previous or not _is_object(previous, first, second, third)


def his_is_determiner(text: str, start: int, end: int) -> bool:
    """Tells "his book" from "it is his", by the words around it."""
    if paired := _PAIRED.match(text, end):
        end = paired.end()
    first, second, _ = following(text, end)
    is_verb = first.endswith("ed") and first not in _NOUNS_IN_ING and ends_phrase(second)
    if is_verb and text[max(start - 3, 0) : start].lower() == "of ":
        return False
    return _opens_noun_phrase(first, second) or (first == "every" and bool(second))


def _is_object(previous: str, first: str, second: str, third: str) -> bool:
    """Whether "her" is the object of `previous`, although the word after it could begin a noun phrase."""
    stands_alone = ends_phrase(second)
    if first == "back":
        return previous not in _PREPOSITIONS | _BODY_VERBS and second not in ("is", "was", "hurts")
    if second == "ago" or first == "being":
        return True
    if first == "home":
        return previous in _ESCORTS
    if first in ("last", "next", "one") and second in _TIMES:
        return previous not in _PREPOSITIONS - {"to", "with"} | {"is", "was"} and third not in ("at", "of", "in")
    if first in ("right", "way") and second in ("now", "away", "there", "here", "too", "more"):
        return True
    if first in VERBS or (first in _VERBS_OR_NOUNS and previous in _CAUSES):
        return previous in _CAUSES or first not in ("need", "stay", "win", "run", "laugh", "cry", "stand", "pay")
    if first in _ADJECTIVES and stands_alone:
        if first in ("best", "right", "first", "last", "next"):
            return first == "first" and previous not in _PREPOSITIONS | {"is", "was"}
        return previous in _LEAVES or second not in ("and", "but", "or") or ends_phrase(third)
    if first.endswith(("ing", "ed")) and first not in _NOUNS_IN_ING and "-" not in first:
        return stands_alone and (previous in _LEAVES or first.endswith("ed") or bool(second))
    if previous in _GIVES and (first in _GIFTS or first[0].isdigit()):
        return second != "to" or first in ("time", "permission", "access", "space") or third in VERBS
    return first == "will" and second in VERBS | {"be", "not", "never"}


def _opens_noun_phrase(first: str, second: str) -> bool:
    if first in ("every", "very"):
        return second not in _TIMES | {"much", "well"} and not ends_phrase(second)
    # "Her newly built house", but "treated her badly last year".
    if first.endswith("ly") and ends_phrase(first):
        return second.endswith(("ed", "ful", "ous", "ive")) or first in ("newly", "highly", "overly")
    return not ends_phrase(first) or (first in ("then", "now", "once", "more") and second.endswith(("ed", "ent")))


def following(text: str, position: int) -> list[str]:
    """The next three words of the clause, with "" past its end."""
    words: list[str] = []
    while len(words) < 3 and (found := _NEXT.match(text, position)):
        words.append(found[1].lower().replace("’", "'"))
        position = found.end()
    return [*words, "", "", ""][:3]


def ends_phrase(word: str) -> bool:
    stem = word.partition("'")[0]
    is_adverb = word.endswith("ly") and len(word) > 4 and word not in _NOT_ADVERBS and "-" not in word
    return not word or stem in _CLOSED or word.endswith("n't") or is_adverb


def neutral_edits(found: re.Match[str]) -> Iterator[Edit]:
    """Make one gendered word neutral, with the verbs that "they" then needs.

    Names, and nouns with no neutral form, stay.
    """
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
