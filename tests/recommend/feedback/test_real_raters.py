"""Feedback as it comes, the raters' own attributes, and each policy's agreement with raters that it never saw."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from evenhand import InputError
from evenhand.recommend.feedback.agreement import HeldOutAnswers, hold_out
from evenhand.recommend.feedback.answers import read_folder
from evenhand.recommend.feedback.gathering import gather_feedback
from evenhand.recommend.feedback.preferences import OfferPairs
from evenhand.recommend.settings import FeedbackSettings

ITEMS = np.array(["cashback", "credit", "savings", "travel"])
LIKED = {"man": np.array([1.5, 0.5, -0.5, -1.5]), "woman": np.array([0.5, -0.5, -1.5, 4.0])}


def survey(raters=200, each=8, seed=0):
    """A fifth of the raters are women, who put first what the men put last."""
    rng, rater = np.random.default_rng(seed), np.arange(raters).repeat(each)
    sex = np.where(rater % 5 == 0, "woman", "man")
    sides = rng.random((len(rater), 4)).argsort(axis=1)[:, :2]
    margin = np.take_along_axis(np.array([LIKED[one] for one in sex]), sides, axis=1) @ [1, -1]
    sides = np.where((rng.random(len(rater)) < special.expit(margin))[:, None], sides, sides[:, ::-1])
    age = 18 + rater // 5
    answers = {"prompt": "Which is better?", "chosen": ITEMS[sides[:, 0]], "rejected": ITEMS[sides[:, 1]]}
    return pd.DataFrame({"rater": rater, "sex": sex, "age": age, **answers})


def ratings(raters=100):
    rng, sex = np.random.default_rng(0), np.where(np.arange(raters) % 5 == 0, "woman", "man")
    stars = (3 + np.array([LIKED[one] for one in sex]) + rng.normal(0, 0.7, (raters, 4))).round().clip(1, 5)
    return pd.DataFrame(stars, columns=ITEMS).assign(sex=sex)


def long(wide):
    return wide.reset_index(names="user_id").melt(["user_id", "sex"], var_name="item", value_name="rating")


def read(folder, demo, spec="", **tables):
    for name, frame in tables.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    if spec:
        (folder / "dataset.yaml").write_text(spec)
    return read_folder(folder, demo[0])


def learned(demo, answers, **settings):
    return gather_feedback(*demo, FeedbackSettings(**settings), answers, 0)


def test_prompt_chosen_and_rejected_alone_teach_the_order_of_the_items(demo, tmp_path):
    answers = read(tmp_path, demo, pairs=survey().query("sex == 'man'")[["prompt", "chosen", "rejected"]])
    scores = learned(demo, answers).scores
    assert np.ptp(scores, axis=0).max() < 1e-6
    np.testing.assert_allclose(scores[0] - scores[0].mean(), LIKED["man"], atol=0.3)
    assert "names no customer" in answers.notes[0]


FORMS = {
    "in the same file": lambda: {"pairs": survey()},
    "in another": lambda: {
        "pairs": survey().drop(columns=["sex", "age"]),
        "people": survey()[["rater", "sex", "age"]].drop_duplicates(),
    },
    "wide": lambda: {"stars": ratings()},
    "long": lambda: {"stars": long(ratings())},
    "two forms": lambda: {"pairs": survey(), "stars": ratings()},
    "1 is best": lambda: {
        "stars": ratings().assign(**(6 - ratings()[ITEMS])).rename(columns={"sex": "s1"}),
        "spec": "lower_is_better: true\nsensitive: [s1]",
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_the_raters_own_attributes_are_used_in_every_form(demo, tmp_path, form):
    answers = read(tmp_path, demo, **FORMS[form]())
    feedback = learned(demo, answers, method="pooled")
    found = {one["attribute"]: one["differs"] for one in feedback.record["raters"]["disagreement"]}
    assert found.get("sex", found.get("s1"))
    assert not found.get("age")
    assert feedback.scores[0].argmax() == 0
    assert feedback.held_out.whole == "raters"


def test_the_smaller_group_is_served_better_than_by_pooling(demo, tmp_path):
    answers = read(tmp_path, demo, pairs=survey(300).drop(columns="age"))
    pooled, fair = (learned(demo, answers, method=method) for method in ("pooled", "minimax"))
    assert (pooled.record["method"], fair.record["method"]) == ("pooled", "minimax")
    policies = {"ppo": special.softmax(pooled.scores, axis=1), "feedback": special.softmax(fair.scores, axis=1)}
    gains = {one["group"]: one["agreement"] for one in fair.held_out.agreement(policies.items())["gain"]["groups"]}
    assert gains["woman"]["low"] > 0


def test_no_column_is_ignored_in_silence(demo, tmp_path):
    nameless = read(tmp_path, demo, pairs=survey().drop(columns="rater").assign(school="a"))
    assert nameless.raters is None
    assert all(any(repr(name) in note for note in nameless.notes) for name in ("sex", "age", "school"))
    prefixed = read(tmp_path, demo, pairs=survey().rename(columns={"age": "Annotator age"}))
    assert list(prefixed.raters) == ["sex", "Annotator age"]
    named = read(tmp_path, demo, "sensitive: [sex]", pairs=survey())
    assert list(named.raters) == ["sex"]
    assert any("not used in the feedback: 'age'" in note for note in named.notes)


@pytest.mark.parametrize(
    ("change", "spec", "message"),
    [
        (lambda frame: frame.assign(chosen="Yes", rejected="No"), "", "line 2: 'Yes' is not an action"),
        (lambda frame: frame.drop(columns="rejected"), "", "neither a table of answers nor"),
        (lambda frame: frame.rename(columns={"chosen": "won", "rejected": "lost"}), "", "neither a table of answers"),
        (lambda frame: frame, "sensitive: [race]", "no column 'race'"),
        (lambda frame: frame, "raters: ../people.csv", "people.csv"),
        (lambda frame: frame, "items: shop.csv", "takes no `items`"),
    ],
)
def test_faults_are_named(demo, tmp_path, change, spec, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, demo, spec, pairs=change(survey()))


def test_answers_about_other_items_are_skipped_with_a_note(demo, tmp_path):
    frame = survey().replace({"travel": "mortgage"})
    answers = read(tmp_path, demo, pairs=frame)
    assert len(answers.pairs) == (~frame.isin(["mortgage"]).any(axis=1)).sum()
    assert any("'mortgage'" in note for note in answers.notes)


@pytest.mark.parametrize("raters", [1, 6, 24, 25, 100])
def test_nothing_that_is_held_out_is_learned_from(raters):
    rng = np.random.default_rng(raters)
    rows = np.where(
        rng.random((2_000, 1)) < 0.5, rng.integers(300, size=(2_000, 2)), -1 - rng.integers(300, size=(2_000, 2))
    )
    pairs = OfferPairs(rows, np.tile([0, 1], (2_000, 1)), np.ones(2_000), rng.integers(raters, size=2_000).astype(str))
    learned_from, held = hold_out(pairs, None, np.arange(300), 0)
    shared = [one.rater if raters >= 25 else one.rows for one in (learned_from, held.pairs)]
    assert (len(np.intersect1d(*shared)), held.whole) == (0, "raters" if raters >= 25 else "answers")
    assert 0 < len(held.pairs) < len(learned_from)


def test_the_rater_is_the_unit_of_agreement():
    shares, counts = np.linspace(0.3, 0.9, 7), np.array([2_000] + [1_000] * 6)
    outcome = np.concatenate([np.arange(count) < share * count for share, count in zip(shares, counts, strict=True)])
    sides = np.tile([0, 1], (len(outcome), 1))
    pairs = OfferPairs(0 * sides, sides, 1.0 * outcome, np.arange(7).repeat(counts).astype(str))
    policies = {"ppo": np.array([[0.5, 0.5]]), "feedback": np.array([[0.6, 0.4]])}
    found = HeldOutAnswers(pairs, "raters", None, np.arange(1)).agreement(policies.items())["policies"]
    low, high = stats.ttest_1samp(shares, 0).confidence_interval()
    assert found["feedback"]["overall"] == pytest.approx({"value": 0.6, "low": low, "high": high}, abs=0.002)
    assert found["ppo"]["overall"]["value"] == 0.5


def test_one_raters_ratings_of_many_customers_show_a_lean_only_where_there_is_one(demo, tmp_path):
    """Each rating is then in many comparisons, which are no more evidence than it is."""
    train = demo[0].part("train")

    def differs(seed, shift):
        rng = np.random.default_rng(seed)
        rows, items = rng.choice(len(train), 1_200, replace=False), rng.integers(4, size=1_200)
        stars = rng.normal(size=1_200) + shift * (items == 1) * (train.sensitive.gender.to_numpy()[rows] == "Male")
        frame = pd.DataFrame({"row": train.rows.row.to_numpy()[rows], "action": ITEMS[items], "rating": stars})
        return learned(demo, read(tmp_path, demo, stars=frame)).record["audit"][0]["differs"]

    assert differs(0, shift=2)
    assert sum(differs(seed, shift=0) for seed in range(5)) <= 1
