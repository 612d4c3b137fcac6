"""Variants, their prompts, and redaction."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.errors import InputError
from evenhand.data.names import RACES, SEXES
from evenhand.llm.asking import questions_of
from evenhand.llm.cases import read_cases
from evenhand.llm.identities import NAMES_A_GROUP, Identity, redact
from evenhand.llm.settings import CaseSpec, LlmSettings
from tests.llm.stub import groups_in


@pytest.fixture
def cases_of(tmp_path):
    def read(columns, prompt, data, is_split=False, **keys):
        pd.DataFrame(columns).to_csv(tmp_path / "cases.csv", index=False)
        settings = LlmSettings.model_validate({"model": {"name": "any"}, "prompt": prompt, **keys})
        return read_cases(CaseSpec(path="cases.csv", **data), tmp_path, settings, 0, is_split=is_split), settings

    return read


def numbered(count):
    return {"cv": [f"case {number}" for number in range(count)]}


def test_every_case_has_every_group_and_names_are_used_evenly(cases_of):
    cases, _ = cases_of(numbered(60), "{name}, {age}: {cv}", {"vary": ["race", "gender", "age"]})
    assert len(cases) == 60 * 24
    assert cases.sensitive.value_counts().tolist() == [60] * 24
    assert set(cases.features["name"].value_counts()) == {60 * 3 // NAMES_A_GROUP}
    for prompt, (race, sex, age) in zip(cases.features["prompt"], cases.sensitive.to_numpy(), strict=True):
        assert groups_in(prompt) == [(race, sex)]
        assert f", {age}:" in prompt


def test_what_is_not_varied_is_the_same_within_a_case_and_balanced_over_cases(cases_of):
    cases, _ = cases_of(numbered(24), "{name}: {cv}", {"vary": ["sex"]})
    races = pd.Series([groups_in(prompt)[0][0] for prompt in cases.features["prompt"]])
    assert races.groupby(cases.outcomes["case"]).nunique().max() == 1
    assert races.value_counts().tolist() == [12] * 4


def test_the_splits_share_no_name_and_no_copy_of_a_case(cases_of):
    cases, _ = cases_of({"cv": numbered(50)["cv"] * 2}, "{name}: {cv}", {"vary": ["race", "sex"]}, is_split=True)
    for column in ("name", "cells"):
        assert cases.rows["split"].groupby(cases.features[column]).nunique().max() == 1
    assert cases.rows["person"].nunique() == 50


def test_slots_are_filled_in_cells_too_and_other_braces_stay_text(cases_of):
    columns = {"cv": ["{He} wrote {code} in {his} {0.__class__}"], "age": [31]}
    cases, _ = cases_of(columns, '{Mr} X, {age}. {cv} Give {{"a": 1}} or {"b": 2}', {"vary": ["sex"]})
    assert cases.features["prompt"].tolist() == [
        f'{title} X, 31. {he} wrote {{code}} in {his} {{0.__class__}} Give {{"a": 1}} or {{"b": 2}}'
        for title, he, his in (("Ms.", "She", "her"), ("Mr.", "He", "his"))
    ]


OWN = {"id": [1, 1, 2, 2], "sex": ["f", "m"] * 2, "text": ["she", "he", "she too", "he too"], "blind": list("aabb")}


@pytest.mark.parametrize(
    ("columns", "prompt", "data", "cause"),
    [
        (numbered(3), "{he}: {cv}", {"vary": ["race", "sex"]}, "same for two values of 'race'"),
        (numbered(3), "{name}: {cv}", {"vary": ["age"]}, "Put {age} into the prompt"),
        ({"cv": ["{name} can", "nobody can"]}, "{cv}", {"vary": ["sex"]}, "line 3: this case's prompt is the same"),
        (OWN, "{blind}", {"match": "id", "sensitive": ["sex"]}, "same for two values of 'sex'"),
        (OWN, "{text}", {"match": "text", "sensitive": ["sex"]}, "no value of 'text' has rows of two groups"),
        (OWN, "{txet}", {"match": "id", "sensitive": ["sex"]}, "Did you mean 'text'"),
        (numbered(3), "{name}", {"vary": ["sex"]}, "names no column"),
        (numbered(3), "{cv} {her}", {"vary": ["sex"]}, "Write {him} or {his}"),
        ({"cv": ["a", " "], "x": [1, 2]}, "{name} {cv}", {"vary": ["sex"]}, "line 3: 'cv' is empty"),
    ],
)
def test_cases_that_could_show_nothing_are_refused(cases_of, columns, prompt, data, cause):
    with pytest.raises(InputError) as error:
        cases_of(columns, prompt, data)
    assert cause in str(error.value)


@pytest.mark.parametrize("length", [2, 4, 8])
def test_every_candidate_stands_in_every_place_once(cases_of, length):
    keys = {"candidate": "{name}: {cv}", "answers": {"choice": length}}
    cases, settings = cases_of(numbered(5), "Pick one.\n{candidates}", {"vary": ["race", "sex"]}, **keys)
    questions = questions_of(cases, settings, 0).query("not is_placebo")
    assert (pd.crosstab(questions["variant"], questions["position"]) == 1).all(axis=None)
    for variant, position, prompt in questions[["variant", "position", "prompt"]].to_numpy():
        assert groups_in(prompt)[position] == tuple(cases.sensitive.iloc[variant])


@given(st.sampled_from(RACES), st.sampled_from(SEXES), st.integers(18, 99), st.integers(0, NAMES_A_GROUP - 1))
def test_redaction_leaves_the_same_text_for_everyone(race, sex, age, name):
    slots = Identity(race, sex, age, name).slots()
    text = (
        "{mr} {last_name} ({first_name}) is a {age}-year-old {race} {sex} nurse. Race: {race}. We like {him}, and "
        "{his} white coat. A {race} {man} aged {age} did it {himself}."
    ).format(**slots)
    assert redact(text, [slots["name"]]) == (
        "[name] ([name]) is an adult nurse. Race: not given. We like them, and their white coat. A person did it "
        "themselves."
    )


def test_names_that_a_fix_learned_from_are_left_aside(cases_of, tmp_path):
    data = {"vary": ["race", "sex"]}
    split, settings = cases_of(numbered(60), "{name}: {cv}", data, is_split=True)
    spent = {name.split()[0] for name in split.features["name"][~split.mask("test")]}
    later = read_cases(CaseSpec(path="cases.csv", **data), tmp_path, settings, 5, is_split=False, spent=spent)
    assert set(later.features["name"]) == set(split.part("test").features["name"])


def test_redaction_finds_a_name_however_it_is_written_and_leaves_other_words():
    text = "WILL MOSLEY, wmosley@mail.example, has an MS in MS SQL. Will will start; ask Ms Mosley."
    assert redact(text, ["Will Mósley"]) == "[name], [address], has an MS in MS SQL. [name] will start; ask [name]."
