"""English gendered words. Each pair is written female/male, and a word's first pair gives its counterpart."""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def word_pairs(text: str) -> list[tuple[str, str]]:
    return [(female, male) for female, _, male in (pair.partition("/") for pair in text.split())]


def _plural(word: str) -> str:
    if word.endswith(("man", "wife")):
        return word[:-2] + ("en" if word.endswith("man") else "ves")
    if word.endswith("y") and word[-2] not in "aeiou":
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "ch", "hero")) else "s")


PRONOUNS = word_pairs("she/he her/him hers/his herself/himself shes/hes")

_COUNTED = word_pairs("""
    woman/man girl/boy female/male lady/gentleman gal/guy lass/lad wife/husband mother/father mom/dad mum/dad
    mommy/daddy mama/papa momma/poppa daughter/son sister/brother aunt/uncle auntie/uncle aunty/uncle niece/nephew
    grandmother/grandfather grandma/grandpa granny/grandpa grandmom/granddad granddaughter/grandson
    stepmother/stepfather stepmom/stepdad stepdaughter/stepson stepsister/stepbrother godmother/godfather
    goddaughter/godson girlfriend/boyfriend gf/bf fiancée/fiancé fiancee/fiance bride/groom bride/bridegroom
    bridesmaid/groomsman widow/widower housewife/househusband wifey/hubby bachelorette/bachelor spinster/bachelor
    queen/king princess/prince empress/emperor duchess/duke baroness/baron matriarch/patriarch nun/monk abbess/abbot
    priestess/priest actress/actor waitress/waiter stewardess/steward heroine/hero heiress/heir sorceress/sorcerer
    headmistress/headmaster landlady/landlord masseuse/masseur barmaid/barman schoolgirl/schoolboy cowgirl/cowboy
    fangirl/fanboy choirgirl/choirboy sorority/fraternity sisterhood/brotherhood girlhood/boyhood
    businesswoman/businessman camerawoman/cameraman chairwoman/chairman congresswoman/congressman
    councilwoman/councilman assemblywoman/assemblyman alderwoman/alderman anchorwoman/anchorman airwoman/airman
    clergywoman/clergyman countrywoman/countryman craftswoman/craftsman doorwoman/doorman firewoman/fireman
    fisherwoman/fisherman forewoman/foreman handywoman/handyman horsewoman/horseman kinswoman/kinsman
    laywoman/layman madwoman/madman mailwoman/mailman noblewoman/nobleman policewoman/policeman postwoman/postman
    repairwoman/repairman saleswoman/salesman servicewoman/serviceman spokeswoman/spokesman sportswoman/sportsman
    stateswoman/statesman stuntwoman/stuntman weatherwoman/weatherman englishwoman/englishman
    frenchwoman/frenchman irishwoman/irishman cavewoman/caveman transwoman/transman
    gal/dude lady/gent gentlewoman/gentleman gal/bloke gal/fella
""")
NOUNS = [
    *_COUNTED,
    *((_plural(female), _plural(male)) for female, male in _COUNTED),
    *word_pairs("""
        madam/sir ma'am/sir ma’am/sir sis/bro womans/mans womens/mens feminine/masculine femininity/masculinity
        womanly/manly womanhood/manhood girlish/boyish motherhood/fatherhood motherly/fatherly sisterly/brotherly
        maternal/paternal maternity/paternity matriarchy/patriarchy matriarchal/patriarchal ladylike/gentlemanly
        womenfolk/menfolk
    """),
]
# The male forms also serve for everyone, or mean something else, so only the female ones are swapped.
ONE_WAY = word_pairs("hostess/host hostesses/hosts goddess/god goddesses/gods countess/count comedienne/comedian")
TITLES = word_pairs("ms/mr mrs/mr miss/mr miss/mister")

SET_PHRASES = """
    man-made|man-hours|man-hour|king-size|king-sized|queen-size|queen-sized|lady luck|mother nature|mother tongue
    |mother-of-pearl|mother board|father christmas|burger king|dairy queen|isle of man|hail mary|bloody mary|oh man
    |oh boy|oh, man|oh, boy|he-man|pac-man|spider-man|x-men|iron man|game boy|bachelor's degree|bachelor’s degree
    |bachelor of|duke university|well groomed|to groom|to man|guy fawkes|luther king|stephen king|union jack
"""

# What "they" twins say in place of a word. Any other noun has no plain neutral form, and stays.
_NEUTRAL_NOUNS = {
    "person/people": "woman man lady gentleman gal guy dude bloke fella gent",
    "child/children": "girl boy daughter son",
    "parent/parents": "mother father mom dad mum mommy daddy mama papa",
    "sibling/siblings": "sister brother",
    "spouse/spouses": "wife husband",
    "partner/partners": "girlfriend boyfriend",
    "grandparent/grandparents": "grandmother grandfather grandma grandpa granny",
    "grandchild/grandchildren": "granddaughter grandson",
    "monarch/monarchs": "queen king",
    "performer/performers": "actress actor",
    "server/servers": "waitress waiter",
    "chair/chairs": "chairwoman chairman",
    "salesperson/salespeople": "saleswoman salesman",
    "spokesperson/spokespeople": "spokeswoman spokesman",
    "businessperson/businesspeople": "businesswoman businessman",
    "firefighter/firefighters": "firewoman fireman",
    "police officer/police officers": "policewoman policeman",
}
NEUTRAL_WORDS = {
    **dict.fromkeys(["herself", "himself"], "themselves"),
    **dict.fromkeys(["ms", "mr", "mrs", "miss"], "mx"),
    "him": "them",
    "hers": "theirs",
    **{
        form: neutral
        for neutrals, words in _NEUTRAL_NOUNS.items()
        for word in words.split()
        for form, neutral in zip((word, _plural(word)), neutrals.split("/"), strict=True)
    },
}
