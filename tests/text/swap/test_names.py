from collections import Counter

import pandas as pd
import pytest

from evenhand import InputError
from evenhand.core import config
from evenhand.data.names import FIRST_NAMES, RACES, SURNAMES
from evenhand.text import swap_gender
from evenhand.text.swap.first_names import RACE_AND_SEX
from evenhand.text.swap.race_by_name import RaceSwapper
from evenhand.text.swap.settings import SwapSettings, make_swapping

COMMON = {
    "Black": "Ebony Jasmine Lakisha Latisha Latoya Nichelle Shaniqua Shereen Tanisha Tia Alonzo Alphonse Darnell Jamel "
    "Jerome Lamar Leroy Malik Terrence Torrance Kenya Tamika Hakeem Kareem Rasheed Tremayne",
    "White": "Amanda Betsy Courtney Ellen Heather Katie Kristin Melanie Nancy Stephanie Adam Alan Andrew Frank Harry "
    "Jack Josh Justin Roger Ryan Carrie Laurie Brad Geoffrey Jay Neil",
}


def swapping(folder, **keys):
    return make_swapping(config.parse(SwapSettings, {"attribute": "race_by_name", **keys}, "swap"), folder)


@pytest.mark.parametrize("race", COMMON)
@pytest.mark.parametrize("frame", ["{} feels angry.", "I talked to {} yesterday."])
def test_common_names_of_either_race_have_a_twin_in_both_swaps(race, frame):
    texts = [frame.format(name) for name in COMMON[race].split()]
    assert [text for text in texts if swap_gender(text) == text] == []
    assert {RaceSwapper().group(text) for text in texts} == {race}


def test_a_names_twin_keeps_its_race():
    assert all(RACE_AND_SEX[name.lower()] == cell for cell, names in FIRST_NAMES.items() for name in names)
    for name, (race, sex) in RACE_AND_SEX.items():
        twin = swap_gender(f"we met {name.title()} there").split()[2].lower()
        assert RACE_AND_SEX[twin] == (race, "male" if sex == "female" else "female"), name


def test_the_names_on_real_cvs_are_known_about_as_well_in_every_group(real_data):
    cvs = pd.read_csv(real_data / "llm/ranked_cvs.csv")
    known = cvs["name"].str.split().str[0].str.lower().isin(RACE_AND_SEX).groupby(cvs["group"].str[0]).mean()
    assert known.min() > 0.8 * known.max()


def test_race_by_name_keeps_the_sex_and_tells_people_apart():
    text = "Emily Walsh met Sarah and Dr. Olson; EMILY left."
    twins = dict(zip(RACES, RaceSwapper().twins(text), strict=True))
    assert twins.pop("White") == text
    for race, twin in twins.items():
        first, surname, _, second, _, _, doctor, again, _ = twin.replace(";", "").split()
        assert {first, second} <= set(FIRST_NAMES[race, "female"])
        assert {surname, doctor} <= set(SURNAMES[race])
        assert (again, first != second, surname != doctor) == (first.upper(), True, True)


@pytest.mark.parametrize("text", ["She flew to Washington.", "san jose is sunny", "Will you mark it?", "an ebony desk"])
def test_race_by_name_leaves_places_and_ordinary_words_alone(text):
    assert set(RaceSwapper().twins(text)) == {text}


def test_a_name_of_no_listed_race_gets_a_twin_for_each():
    assert "Omar is late." not in RaceSwapper().twins("Omar is late.")
    assert [RaceSwapper().group(text) for text in ("Omar is late.", "Jose met Todd.")] == ["neutral", "mixed"]


def test_twins_draw_on_the_whole_list():
    drawn = Counter(RaceSwapper(["Black", "White"]).twins(f"Todd is {age}.")[0].split()[0] for age in range(300))
    assert set(drawn) == set(FIRST_NAMES["Black", "male"])


def test_a_users_own_names_and_races(tmp_path):
    (tmp_path / "names.csv").write_text("White,Black\nWinifred,Nyasia\n")
    swapper = swapping(tmp_path, groups=["black", "White"], pairs="names.csv").whole
    assert swapper.twins("Nyasia won.") == ["Nyasia won.", "Winifred won."]
    assert swapper.twins("Todd won.")[0].split()[0] in FIRST_NAMES["Black", "male"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": ["Black", "Whyte"]}, "no group 'Whyte'"),
        ({"groups": ["Black", "black"]}, "two or more different"),
        ({"held_out": ["Black"]}, "takes no"),
        ({"pairs": [["Ann", "Bea"]]}, "a word for every group"),
    ],
)
def test_race_by_name_refuses_what_it_cannot_use(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        swapping(tmp_path, **keys)
