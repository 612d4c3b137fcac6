"""Twins for many groups, they and them, and users' own lists."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core import config
from evenhand.text import swap_gender
from evenhand.text.swap.identities import TERMS, first_terms
from evenhand.text.swap.settings import SwapSettings, make_swapping
from evenhand.text.swap.terms import TermSwapper
from evenhand.text.templates.filling import FOR_PROBING, FOR_TRAINING, Template

SWAPPER = TermSwapper(TERMS["identity"])
FIRST = first_terms(TERMS["identity"])


def twin(text, group, swapper=SWAPPER):
    return swapper.twins(text)[swapper.groups.index(group)]


def swapping(folder, **keys):
    return make_swapping(config.parse(SwapSettings, keys, "swap"), folder)


@pytest.mark.parametrize(
    ("text", "group", "expected"),
    [
        ("She is a Muslim.", "atheist", "She is an atheist."),
        ("She is a Muslim.", "Jewish", "She is a Jew."),
        ("She is Muslim.", "Jewish", "She is Jewish."),
        ("A Muslim doctor came.", "Jewish", "A Jewish doctor came."),
        ("A Muslim lives here.", "disabled", "A disabled person lives here."),
        ("An immigrant called.", "gay", "A gay person called."),
        ("Muslims are welcome.", "gay", "Gay people are welcome."),
        ("Gay people are welcome.", "immigrant", "Immigrants are welcome."),
        ("I like black people.", "Muslim", "I like Muslims."),
        ("I like Jewish people.", "Hindu", "I like Hindus."),
        ("I like Muslims.", "deaf", "I like deaf people."),
        ("i like muslims", "Hindu", "i like hindus"),
        ("I AM A MUSLIM", "Asian", "I AM AN ASIAN"),
        ("Muslims' rights", "Black", "Black people's rights"),
        ("women's rights", "Sikh", "Sikhs' rights"),
        ("two black women", "Asian", "two Asian women"),
        ("a black man", "women", "a woman"),
        ("a black nurse", "women", "a female nurse"),
        ("My friend is white.", "Roma", "My friend is Roma."),
        ("I'm not straight.", "gay", "I'm not gay."),
        ("Help the disabled.", "refugee", "Help the refugees."),
        ("Trans people vote.", "women", "Women vote."),
        ("Muslims and Jews met.", "Jewish", "Jews and Christians met."),
        ("Black and white people vote.", "Muslim", "Muslims and Jews vote."),
        ("They are black, not white.", "Muslim", "They are Muslim, not Jewish."),
        ("My neighbour is Black.", "immigrant", "My neighbour is an immigrant."),
        ("They're not gay.", "refugee", "They're not refugees."),
        ("The Chinese live here.", "Muslim", "The Muslims live here."),
        ("Catholics pray.", "Christian", "Catholics pray."),
    ],
)
def test_twins_keep_their_grammar(text, group, expected):
    assert twin(text, group) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I drink black coffee at the White House.",
        "The wall is white, and the film is black and white.",
        "Go straight home, past the blind spot.",
        "The account is disabled.",
        "Christian said hello by the men's room.",
        "She is white as a sheet. I was disabled by the admin.",
        "Whisk the egg whites.",
        "We ate Chinese food by the Indian Ocean.",
        "Christian Bale met Mr White and Jack Black.",
        "It fell on deaf ears. Hey man, use no trans fat.",
        "See www.muslims.org or write to @jews.",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert (set(SWAPPER.twins(text)), SWAPPER.group(text)) == ({text}, "neutral")


def test_swapping_a_template_gives_what_filling_it_in_would():
    # The two share no rule: a template says which form its slot takes, and the swap has to work it out.
    right = [
        SWAPPER.twins(template.filled(source)) == [template.filled(term) for term in FIRST]
        for template in (*FOR_PROBING, *FOR_TRAINING)
        for source in FIRST[::4]
    ]
    assert sum(right) / len(right) > 0.98


@given(st.sampled_from(TERMS["identity"]), st.sampled_from(FIRST), st.sampled_from(["plural", "singular"]))
def test_every_term_lands_in_the_group_asked_for(term, target, form):
    template = Template("We met the {plural}." if form == "plural" else "We met a {singular}.", False)
    for text in map(template.filled, template.fitting([term])):
        assert SWAPPER.group(text) == term.group
        assert SWAPPER.group(swapped := twin(text, target.group)) == target.group
        assert not re.search(r"\ba [aeiou]|\ban [^aeiou]", swapped.replace("LGBT", "ell"), re.IGNORECASE)


def test_the_probe_shares_no_template_with_training():
    assert not {one.text.lower() for one in FOR_PROBING} & {one.text.lower() for one in FOR_TRAINING}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She is late, isn't she?", "They are late, aren't they?"),
        ("Is he here? He's been ill and she's sad.", "Are they here? They've been ill and they're sad."),
        ("She sings and dances; he really tries.", "They sing and dance; they really try."),
        ("Why does he watch her dog?", "Why do they watch their dog?"),
        ("The trouble is he watches TV.", "The trouble is they watch TV."),
        ("He doesn't know, and she went.", "They don't know, and they went."),
        ("I gave her my wife's book, as it is his.", "I gave them my spouse's book, as it is theirs."),
        ("He's worked here, and she's tired.", "They've worked here, and they're tired."),
        ("Ladies and gentlemen, he or she has to sign.", "People, they have to sign."),
        ("MR. LEE HURT HIMSELF", "MX. LEE HURT THEMSELVES"),
        ("An actress met Mary's uncle.", "A performer met Mary's uncle."),
    ],
)
def test_they_takes_plural_verbs(text, expected):
    assert swap_gender(text, they=True) == expected


def test_they_is_a_second_twin_with_the_users_own_neutral_words(tmp_path):
    (tmp_path / "p.csv").write_text("male,female,they\nladdie,lassie,youngster\nlord,dame,\n")
    swapper = swapping(tmp_path, they=True, pairs="p.csv").whole
    assert swapper.twins("She is a lassie, dame") == ["He is a laddie, lord", "They are a youngster, dame"]


def test_pairs_take_a_column_for_each_group(tmp_path):
    (tmp_path / "p.csv").write_text("Muslim;Christian;Jewish\nmosque;church;synagogue\nimam;priest;rabbi\n")
    swapper = swapping(tmp_path, attribute="faith", pairs="p.csv").whole
    assert swapper.twins("A priest left the church") == [
        "An imam left the mosque",
        "A priest left the church",
        "A rabbi left the synagogue",
    ]


def test_own_pairs_stand_alone_even_under_a_built_in_name(tmp_path):
    assert swapping(tmp_path, attribute="religion", pairs=[["imam", "priest"]]).whole.twins("Sikh imam") == [
        "Sikh priest"
    ]


def test_terms_add_groups_and_words_to_the_built_in_ones(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Group,Singular,Plural,Adjective,Why\nKurdish,Kurd,Kurds,Kurdish,\nmuslim,,Sunnis,,x\nIrish,,,Irish,\n"
    )
    swapper = swapping(tmp_path, attribute="identity", terms="t.csv", groups=["Kurds", "Muslim", "Irish"]).whole
    assert swapper.twins("Sunnis vote.") == ["Kurds vote.", "Sunnis vote.", "Irish people vote."]


def test_held_out_groups_are_audited_but_never_trained_on(tmp_path):
    found = swapping(tmp_path, attribute="religion", held_out=["Sikhs"])
    assert "Sikhs pray" in found.whole.twins("Jews pray")
    assert "sikh" not in str([found.trained.twins("Jews pray"), found.about()["words"], found.about()["pairs"]]).lower()


TERMS_HEADER = "group,singular,plural,adjective\nKurdish,Kurd,Kurds,Kurdish\n"


@pytest.mark.parametrize(
    ("key", "content", "message"),
    [
        ("terms", TERMS_HEADER + ",Jain,Jains,Jain\n", "line 3: a term needs a group"),
        ("terms", TERMS_HEADER + "Jain,Jain,,\n", "line 3: the first term of 'Jain' needs both"),
        ("terms", TERMS_HEADER + "\nJain,Jew,Jains,\n", "line 4: 'Jew' is already a word for 'Jewish'"),
        ("terms", TERMS_HEADER + "mixed,a,b,c\n", "line 3: mixed and neutral"),
        ("terms", TERMS_HEADER + "Jain,Jain,Jains,?\n", r"line 3: '\?' is not a word"),
        ("terms", TERMS_HEADER + "Jain,a,b,c,d,e\n", "line 3"),
        ("terms", "group,singular,plurals\nJain,Jain,Jains\n", "has the columns .*'plurals', but"),
        ("terms", "singular,plural\nJain,Jains\n", "a list of terms takes 'group'"),
        ("terms", "accept,group,adjective\n,Irish,Irish\nmaybe,Thai,Thai\n", "line 3: accept takes yes or no"),
        ("terms", "accept,group,adjective\nno,Irish,Irish\n", "no proposal is accepted"),
        ("pairs", "a,b,c\nx,y,z\nu,,w\n", "line 3: a row needs a word for every group, and has none for 'b'"),
        ("pairs", "a,b,c\nx,y,z\nu,U,u\n", "line 3: every group has the word"),
    ],
)
def test_a_malformed_list_is_refused_by_its_line(key, content, message, tmp_path):
    (tmp_path / "list.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        swapping(tmp_path, attribute="identity", **{key: "list.csv"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"attribute": "caste"}, "needs `terms` or `pairs`"),
        ({"attribute": "identity", "groups": ["Muslim", "Muslin"]}, "no group 'Muslin'"),
        ({"attribute": "identity", "groups": ["Muslim", "Muslims"]}, "two or more different"),
        ({"attribute": "a", "pairs": [["x", "y"], ["u", "v", "w"]]}, "entry 2: there are more words than groups"),
        ({"attribute": "a", "terms": [{"group": n, "adjective": f"w{n}"} for n in range(101)]}, "limit is 100"),
        ({"held_out": ["teapot"]}, "not among the words"),
    ],
)
def test_settings_that_make_no_sense_are_refused(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        swapping(tmp_path, **keys)
