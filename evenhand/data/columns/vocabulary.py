"""What the words in a column's name, or in a value, say about it. Words that cut both ways are in no list."""

import re
from typing import Literal

ColumnKind = Literal["code", "quantity"]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GOOD = _set(
    "accept acceptance accepted admission admit admitted alive approval approve approved awarded benign callback "
    "creditworthy eligible favorable favourable genuine good graduated granted healthy hire hired invited legit "
    "legitimate offered originated paid pass passed promoted promotion qualified repaid retained shortlisted "
    "success successful survived"
)
_HARMFUL = _set(
    "abusive arrest arrested attrition bad bankrupt bankruptcy churn churned complained complaint convicted dead "
    "death decline declined default defaulted defaulter defaults delinquency delinquent denial denied deny detained "
    "died dismissed dropout evicted fail failed failure fired flagged fraud fraudulent frisked hate hateful "
    "ineligible malignant offensive overdue readmitted rearrest rearrested recid recidivated recidivism recidivist "
    "refusal refused reject rejected rejection reoffend reoffended risky searched sexist spam suspended suspicious "
    "terminated toxic unfavorable unfavourable unpaid unqualified unsubscribed unsuccessful"
)
# Beside these a good word stays good. Beside others it may not, as in admitted_to_prison.
_HARMLESS = _set(
    "applicant application benefit candidate card class credit customer decision final flag for got grade has "
    "indicator interview is job label loan mortgage offer outcome rating result risk status target to was y"
)
_DONE_TO_SOMEONE = _set("accepted approved arrested declined frisked hired invited rejected searched shortlisted")
_NEGATIONS = _set("no non not never without")
# Beside one of these a word may mean its opposite, as in fraud_check, paid_late or default_free.
_TURNS = _set("appeal avoided check cleared free late less overturned prevented reversed revoked test withdrawn")
_WAITING = re.compile(
    r"\b(pending|await\w*|waiting|undecided|deferred|scheduled|wait ?list\w*|(in|under) (progress|review|process)|"
    r"on hold|not yet|tbd|withdr\w+)\b|^(still |currently )?open( applications?| cases?)?$"
)

_LIKE_A_WEIGHT = re.compile(
    r"(.*[\W_]|sample|sampling|survey|person|case|final|fnl|per)?(p?weights?|wt|wgt)|weights?[\W_].*"
    r"|\w*(wgt|wgtp|erwt)|n|count|freq(uency)?",
    re.IGNORECASE,
)

_CODE_MARKS = _set("band cat category cd cod code coded codigo group grp id key type")
_CODED = _set(
    "ancestry birthplace branch caste channel citizenship city country county denomination department disability "
    "district ethnic ethnicity fips gender industry language marital marriage naics nationality occupation origin "
    "postcode precinct province purpose race region religion sector sex state status tract tribe zip zipcode"
)
_MEASURED = _set(
    "age alter amount amt balance bmi cost count days debt distance duration earnings edad experience height hours "
    "income leeftijd length limit minutes months n num pay pct percent population price rate ratio salary score size "
    "spend tenure total wage weeks weight year years yrs"
)
PEOPLE = _set(
    "applicant borrower candidate client contact customer driver employee member patient person staff student "
    "user worker"
)
_PREPOSITIONS = _set("at by for in of per")


def words(text: str) -> list[str]:
    """`loanStatus_2` gives loan and status."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def is_negated(text: str) -> bool:
    return not _NEGATIONS.isdisjoint(words(text))


def is_good(text: str) -> bool | None:
    """Whether it names something good for the person, or a harm. None if its words don't tell."""
    said = words(text)
    verdicts = {word in _GOOD for word in said if word in _GOOD | _HARMFUL}
    if len(verdicts) != 1 or not _TURNS.isdisjoint(said):
        return None
    if not is_negated(text):
        return verdicts.pop()
    # Only a negation right before the word is sure to be about it: not_approved, but not approved_no_cosigner.
    is_plainly_negated = len(said) > 1 and said[-2] in _NEGATIONS and said[-1] in _GOOD | _HARMFUL
    return not verdicts.pop() if is_plainly_negated else None


def is_waiting(text: str) -> bool:
    """Whether it says that there is no result, or none yet."""
    return bool(_WAITING.search(" ".join(words(text))))


def is_named_like_a_weight(name: str) -> bool:
    """Or like a count of people."""
    return bool(_LIKE_A_WEIGHT.fullmatch(name))


def as_participle(name: str) -> str | None:
    """What befell someone whose `personSearch` or `hire` is yes: searched, or hired."""
    *before, last = words(name) or [""]
    if not set(before) <= PEOPLE:
        return None
    return next((word for word in (f"{last}ed", f"{last}d") if word in _DONE_TO_SOMEONE), None)


def could_make_a_harm(name: str) -> bool:
    """Whether a column's name has an unknown word, which may be what is approved or granted: an eviction, say."""
    return not set(words(name)) <= _GOOD | _HARMFUL | _HARMLESS | _NEGATIONS


def kind_of_name(name: str) -> ColumnKind | None:
    """The last word is what the column holds: age_group is a code, and region_population a quantity."""
    said = words(name)
    if not said:
        return None
    is_measured = not _MEASURED.isdisjoint(said)
    if said[-1] in _CODE_MARKS or (said[-1].endswith("code") and len(said[-1]) > len("decode")):
        return "code" if not is_measured or _PREPOSITIONS.isdisjoint(said) else None
    if said[-1] in _CODED or said[0] in ("cod", "code", "codigo"):
        return None if is_measured else "code"
    return "quantity" if is_measured and (_CODED | _CODE_MARKS).isdisjoint(said) else None
