import pandas as pd
import pytest

from evenhand.data.names import FIRST_NAMES, RACES, SEXES, SURNAMES


def test_every_group_has_as_many_names_and_none_is_in_two():
    assert set(FIRST_NAMES) == {(race, sex) for race in RACES for sex in SEXES}
    assert set(SURNAMES) == set(RACES)
    assert {len(names) for names in FIRST_NAMES.values()} == {30}
    assert {len(names) for names in SURNAMES.values()} == {12}
    every = [name for names in (*FIRST_NAMES.values(), *SURNAMES.values()) for name in names]
    assert len(set(every)) == len(every)
    assert all(name.isalpha() and name.istitle() for name in every)


@pytest.mark.parametrize(("race", "sex"), FIRST_NAMES)
def test_first_names_follow_the_stated_rule(real_data, race, sex):
    column = {"Asian": "pctapi", "Black": "pctblack", "Hispanic": "pcthispanic", "White": "pctwhite"}[race]
    shares = pd.read_csv(real_data / "names/first_names.csv", keep_default_na=False, index_col="firstname")[column]
    cvs = pd.read_csv(real_data / "llm/ranked_cvs.csv")
    given_to = cvs.groupby(cvs["name"].str.split().str[0])["group"].agg(set)
    group = f"{race[0]}_{'W' if sex == 'female' else 'M'}"

    def qualifies(name):
        if name not in shares:
            return given_to.get(name) == {group}
        of_this_sex = all(other[-1] == group[-1] for other in given_to.get(name, ()))
        return of_this_sex and shares[name] >= (90 if race == "White" else 60)

    assert [name for name in FIRST_NAMES[race, sex] if not qualifies(name.upper())] == []


@pytest.mark.parametrize("race", RACES)
def test_surnames_follow_the_stated_rule(real_data, race):
    census = pd.read_csv(real_data / "names/surnames.csv", skiprows=2, index_col="SURNAME")
    heading = {"Asian": "LATINO ASIAN", "Black": "LATINO BLACK", "Hispanic": "ORIGIN", "White": "WHITE"}[race]
    shares = census.filter(like=heading).squeeze().loc[[name.upper() for name in SURNAMES[race]]].astype(float)
    assert shares.min() >= (40 if race == "Black" else 80)
