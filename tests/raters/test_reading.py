"""Feedback gives the same answers in every form, and what is unclear is refused with its cause."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulated_raters import Panel, feedback_of
from evenhand import InputError
from evenhand.raters.feedback import compare_ratings
from evenhand.raters.reading import load_feedback
from evenhand.raters.settings import FeedbackSpec

RATINGS = Panel(raters=12, items=5, each=9).draw(0)[0].drop(columns="other")
PAIRS = Panel("pairs", raters=12, items=5, each=6).draw(0)[0].drop(columns="other")
PAIRS[["option_a", "option_b"]] = np.array(list("VWXYZ"))[PAIRS[["option_a", "option_b"]]]


def answers(feedback):
    """Each answer by names, with the winner first."""
    names, who = feedback.items["name"].to_numpy(), feedback.raters.index.to_numpy()[feedback.rater]
    groups = feedback.raters["group"].to_numpy()[feedback.rater]
    if feedback.second is None:
        return sorted(zip(who, groups, names[feedback.first], feedback.answer, strict=True))
    sides = np.where(feedback.answer == 0, [feedback.second, feedback.first], [feedback.first, feedback.second])
    return sorted(zip(who, groups, *names[sides], feedback.answer == 0.5, strict=True))


def load(folder, frame, raters=None, items=None, **keys):
    for name, table in {"answers": frame, "raters": raters, "items": items}.items():
        if table is not None:
            table.to_csv(folder / f"{name}.csv", index=False)
            keys["path" if name == "answers" else name] = f"{name}.csv"
    return load_feedback(FeedbackSpec.model_validate({"sensitive": "group"} | keys), folder)


def test_ratings_are_the_same_long_and_wide_either_way(tmp_path):
    expected = answers(load(tmp_path, RATINGS).feedback)
    assert len(expected) == len(RATINGS)
    by_item = RATINGS.pivot(index=["rater", "group"], columns="item", values="rating").add_prefix("q").reset_index()
    for written in ("q0..q4", "q*", ["q3", "q0..q2", "q4"]):
        found = answers(load(tmp_path, by_item, rating=written).feedback)
        assert [(*one[:2], one[2][1:], one[3]) for one in found] == expected
    by_rater = RATINGS.pivot(index="item", columns="rater", values="rating").add_prefix("r").reset_index()
    people = RATINGS[["rater", "group"]].drop_duplicates().assign(rater=lambda rows: "r" + rows.rater.astype(str))
    found = answers(load(tmp_path, by_rater, people, item="item", rating="r*", rater="rater").feedback)
    assert [(one[0][1:], *one[1:]) for one in found] == expected


@pytest.mark.parametrize(
    ("a", "b", "keys"),
    [
        ("A", " b ", {}),
        ("option_a", "Option B", {}),
        ("model_a", "model_b", {}),
        ("left", "right", {}),
        (1, 2, {}),
        (1.0, 2.0, {}),
        (0, 1, {"choices": [0, 1]}),
        (1, 0, {"choices": [1, 0]}),
        (PAIRS.option_a, PAIRS.option_b.str.lower(), {}),
    ],
)
def test_a_choice_can_be_written_in_many_ways(tmp_path, a, b, keys):
    written = PAIRS.assign(choice=np.where(PAIRS.choice == "a", a, b))
    assert answers(load(tmp_path, written, **keys).feedback) == answers(feedback_of(PAIRS))


def test_chosen_and_rejected_are_pairs_without_sides(tmp_path):
    sides = np.where(PAIRS.choice == "a", [PAIRS.option_a, PAIRS.option_b], [PAIRS.option_b, PAIRS.option_a])
    found = load(tmp_path, PAIRS[["rater", "group"]].assign(chosen=sides[0], rejected=sides[1])).feedback
    assert (found.form, answers(found)) == ("chosen", answers(feedback_of(PAIRS)))


def test_options_that_are_numbered_are_not_taken_for_sides(tmp_path):
    numbered = PAIRS.replace(dict(zip("VWXYZ", "12345", strict=True)))
    expected = answers(feedback_of(numbered))
    by_name = numbered.assign(choice=np.where(numbered.choice == "a", numbered.option_a, numbered.option_b))
    by_side = numbered.assign(choice=numbered.choice.map({"a": 1, "b": 2}))
    assert answers(load(tmp_path, by_name).feedback) == answers(load(tmp_path, by_side).feedback) == expected


def test_a_name_is_one_in_any_spelling_but_an_identifier_or_a_text_is_not(tmp_path):
    cities = {"V": "Zürich", "W": "New York", "X": "dQw4", "Y": "DqW4", "Z": "Rome"}
    clean = PAIRS.replace({"option_a": cities, "option_b": cities})
    untidy = clean.copy()
    untidy.loc[:9] = clean[:10].replace({"Zürich": "Zu\u0308rich", "New York": "new  york", "Rome": "ROME."})
    data = load(tmp_path, untidy)
    assert (answers(data.feedback), len(data.feedback.items)) == (answers(feedback_of(clean)), 5)
    replies = pd.DataFrame({"chosen": ["It is not so, I think."] * 2, "rejected": ["it is not so, i think", ""]})
    assert len(load(tmp_path, replies, sensitive=[]).feedback.items) == 3


def test_models_are_compared_across_prompts_that_are_asked_once(tmp_path):
    assert len(load(tmp_path, PAIRS.assign(prompt=PAIRS.index)).feedback.items) == 5
    assert len(load(tmp_path, PAIRS.assign(prompt=PAIRS.index % 2)).feedback.items) == 10
    short = PAIRS.assign(prompt=PAIRS.index, option_a=PAIRS.index.astype(str) + " km", option_b="No idea")
    assert "prompt" in load(tmp_path, short).feedback.items


def test_ties_count_and_blanks_do_not(tmp_path):
    written = PAIRS.assign(choice=["tie", "", "tie (bothbad)", "NA", *PAIRS.choice[4:]])
    data = load(tmp_path, written)
    assert (len(data.feedback), (data.feedback.answer == 0.5).sum()) == (len(PAIRS) - 2, 2)
    assert "skipped 2 blank answers." in data.about["notes"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_conversation_is_read_as_its_contents(tmp_path, suffix):
    def spoken(reply):
        return [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": reply}]

    rows = [{"chosen": spoken("Good day"), "rejected": spoken("What?")}] * 2
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    feedback = load_feedback(FeedbackSpec(path=[f"a.{suffix}"]), tmp_path).feedback
    assert list(feedback.items["name"]) == ["Hi\nGood day", "Hi\nWhat?"]
    assert not feedback.knows_raters


def test_attributes_may_be_in_another_file_or_on_one_row(tmp_path):
    expected, people = answers(feedback_of(PAIRS)), PAIRS[["rater", "group"]].drop_duplicates()
    assert answers(load(tmp_path, PAIRS.drop(columns="group"), people[::-1]).feedback) == expected
    once = PAIRS.assign(group=PAIRS.group.mask(PAIRS.rater.duplicated(keep="last")))
    assert answers(load(tmp_path, once).feedback) == expected
    data = load(tmp_path, PAIRS.drop(columns="group"), people[2:])
    assert (data.feedback.raters["group"] == "(missing)").sum() == 2
    assert any("2 of the 12 raters" in note for note in data.about["notes"])


def test_an_attribute_is_never_ignored_in_silence_and_an_age_is_banded(tmp_path):
    rows = PAIRS.assign(age=20 + 4 * PAIRS.rater, sex=np.where(PAIRS.rater % 2, "F", "M"))
    data = load(tmp_path, rows, sensitive="age")
    assert len(data.feedback.raters["age"].cat.categories) == 3
    assert "does not name them: 'sex'" in " ".join(data.about["notes"])


def test_a_scale_in_words_or_reversed_keeps_its_order(tmp_path):
    words, expected = ["awful", "poor", "fair", "good", "fine"], answers(feedback_of(RATINGS))
    worded = RATINGS.assign(rating=np.array(words)[RATINGS.rating.astype(int) - 1])
    assert answers(load(tmp_path, worded, scale=words).feedback) == expected
    turned = load(tmp_path, RATINGS.assign(rating=6 - RATINGS.rating), lower_is_better=True).feedback
    assert [(*one[:3], one[3] + 6) for one in answers(turned)] == expected


def with_cell(frame, column, value):
    return frame.astype({column: object}).assign(**{column: lambda rows: rows[column].mask(rows.index == 3, value)})


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (with_cell(RATINGS, "rating", 9), {}, "line 5: the rating 9 .* --missing 9"),
        (with_cell(RATINGS, "rating", -1), {}, "the rating -1 .* lies apart"),
        (with_cell(RATINGS, "rating", "dunno"), {}, "line 5: the rating 'dunno'"),
        (with_cell(RATINGS, "rater", ""), {}, "line 5: the rater in 'rater' is empty"),
        (with_cell(RATINGS, "rater", "#N/A"), {}, "line 5: the rater in 'rater' is empty"),
        (with_cell(RATINGS, "item", ""), {}, "line 5: an option or an item is empty"),
        (with_cell(PAIRS, "group", "C"), {}, "line 5: the rater '0' has 'C' .* --judged"),
        (with_cell(PAIRS, "choice", "maybe"), {}, "line 5: the choice 'maybe' is not clear"),
        (PAIRS.assign(choice=(PAIRS.choice == "a") * 1), {}, "is not clear .* --choices"),
        (PAIRS.rename(columns={"rater": "worker_id"}), {}, "--rater, such as 'worker_id'"),
        (PAIRS.drop(columns="choice"), {}, "say where the answers are"),
        (PAIRS.drop(columns="choice"), {"option_a": "option_a"}, "--option-a needs --choice"),
        (PAIRS, {"lower_is_better": True}, "--lower-is-better is for --rating"),
        (PAIRS, {"sensitive": "rater"}, "named for two things"),
        (PAIRS, {"bins": {"rater": [3]}}, "--bins names 'rater'"),
        (PAIRS.assign(age=(20 + PAIRS.rater).mask(PAIRS.rater == 3, 999)), {"sensitive": "age"}, "--missing 999"),
        (PAIRS, {"judged": "sex"}, "'sex_a' and 'sex_b'"),
        (PAIRS, {"raters": pd.DataFrame({"rater": ["x", "y"], "group": "A"})}, "lists none of the raters"),
        (PAIRS, {"items": pd.DataFrame({"id": list("VWXY"), "price": 1})}, "lacks 1 item: 'Z'"),
        (PAIRS, {"items": pd.DataFrame({"id": list("VWXYZZ"), "price": 1})}, "line 7: the item 'Z' is listed twice"),
        (RATINGS.assign(price=RATINGS.index), {"features": ["price"]}, "'price' is not the same"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, frame, keys, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, frame, **keys)


def test_a_stated_code_is_no_answer_or_a_rating(tmp_path):
    coded = with_cell(RATINGS, "rating", 9)
    assert len(load(tmp_path, coded, missing=["9"]).feedback) == len(RATINGS) - 1
    assert load(tmp_path, coded, scale=[1, 2, 3, 4, 5, 9]).feedback.answer.max() == 9


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 99))
def test_ratings_make_each_pair_within_a_rater_once(sizes, seed):
    rater = np.repeat(np.arange(len(sizes)), sizes)
    item, rating = np.arange(len(rater)), np.random.default_rng(seed).integers(3, size=len(rater))
    pairs = compare_ratings(rater, item, rating, 0 * item)
    assert len({frozenset(one) for one in zip(pairs.first, pairs.second, strict=True)}) == len(pairs)
    assert len(pairs) == sum(size * (size - 1) // 2 for size in sizes)
    assert (rater[pairs.first] == rater[pairs.second]).all()
    assert (np.sign(pairs.outcome - 0.5) == np.sign(pairs.margins(rating))).all()
