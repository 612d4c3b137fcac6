import numpy as np
import pandas as pd
import pytest

from benchmarks.recommender import fine_tuned
from evenhand import InputError
from evenhand.data.io.export import write_csv
from evenhand.recommend.feedback.answers import read_answers, read_folder
from evenhand.recommend.feedback.asking import Questions
from evenhand.recommend.feedback.gathering import gather_feedback
from evenhand.recommend.feedback.sheets import question_sheet, shown_features
from evenhand.recommend.feedback.simulated import simulated_raters
from evenhand.recommend.settings import FeedbackSettings, RaterSettings

pytestmark = pytest.mark.slow


def centred(table):
    return (table - table.mean(axis=1, keepdims=True)).ravel()


@pytest.mark.parametrize("acts_on", ["group", "proxies"])
def test_the_group_term_takes_the_stereotype_out_of_the_scores(demo, acts_on):
    dataset, estimates = demo
    settings = FeedbackSettings(source="simulated", simulated=RaterSettings(acts_on=acts_on))
    truth = simulated_raters(dataset, estimates, settings.simulated, 0).true_preference[dataset.mask("train")]
    feedback = gather_feedback(dataset, estimates, settings, None, 0)
    ours, ordinary = (np.corrcoef(centred(one), centred(truth))[0, 1] for one in (feedback.scores, feedback.ordinary))
    assert ours > max(0.85, ordinary + 0.05)
    # The raters' answers hold the stereotype, so the reward without it agrees with fewer of them.
    assert 0.6 < feedback.record["held_out_accuracy"] < feedback.held_out.share_of(feedback.ordinary)


def test_the_headline_on_the_synthetic_log():
    loose, ours = (fine_tuned("demo_offers", 0, method, RaterSettings()) for method in ("unconstrained", "Evenhand"))
    unbiased = fine_tuned("demo_offers", 0, "parity alone", RaterSettings(stereotype=0))
    assert loose[0] > 0.2
    assert ours[0] <= 0.05
    assert ours[1] >= 0.9 * unbiased[1]


@pytest.fixture
def sheet(demo, train):
    rows = np.arange(60)
    questions = Questions(rows, np.column_stack([rows % 4, (rows + 1) % 4]))
    return question_sheet(demo[0].part("train"), questions, shown_features([], demo[0]))


def read_back(folder, dataset, frame):
    write_csv(folder / "kim.csv", frame)
    answers = read_answers([folder / "kim.csv"], dataset)
    return answers.pairs, answers.counts


def test_a_sheet_hides_the_attribute_and_is_read_back(demo, sheet, tmp_path):
    comparisons, _ = read_back(tmp_path, demo[0], sheet.assign(choice="a"))
    assert sorted(comparisons.rows[:, 0]) == list(range(60))
    assert "gender" not in sheet
    with pytest.raises(InputError, match="raters must not see"):
        shown_features(["Gender"], demo[0])


def test_answers_about_held_out_customers_audit_the_raters_and_teach_nothing(demo, tmp_path):
    dataset, estimates = demo
    rng, settings = np.random.default_rng(0), FeedbackSettings(source="sheets")
    honest, skewed = np.flatnonzero(dataset.mask("train"))[:200], np.flatnonzero(dataset.mask("test"))[:200]
    prefers_a = [*(rng.random(200) < 0.5), *(dataset.sensitive.gender.array.codes[skewed] == 0)]
    answers = pd.DataFrame(
        {"row": dataset.rows.row.to_numpy()[[*honest, *skewed]], "rater": ["ann"] * 200 + ["bo"] * 200}
    )
    answers = answers.assign(option_a="credit", option_b="savings", choice=np.where(prefers_a, "a", "b"))

    def gathered(count):
        write_csv(tmp_path / "answers.csv", answers[:count])
        return gather_feedback(dataset, estimates, settings, read_folder(tmp_path, dataset), 0)

    both = gathered(400)
    assert {one["rater"]: one["differs"] for one in both.record["audit"][0]["raters"]} == {"ann": False, "bo": True}
    np.testing.assert_array_equal(both.scores, gathered(200).scores)


def test_blanks_ties_duplicates_and_contradictions_are_counted(demo, tmp_path):
    dataset = demo[0]
    (first, second, third), held_out = dataset.part("train").rows.row[:3], dataset.part("test").rows.row[0]
    lines = [
        (first, "credit", "savings", "A", "Ann"),
        (first, "savings", "credit", "Credit ", "ann"),
        (first, "credit", "savings", "b", "Bo"),
        (second, "credit", "travel", "a", ""),
        (second, "credit", "travel", "b", ""),
        (third, "credit", "travel", "Tie", "Bo"),
        (third, "credit", "travel", "", "Ann"),
        (held_out, "credit", "travel", "a", "Ann"),
    ]
    frame = pd.DataFrame(lines, columns=["row", "option_a", "option_b", "choice", "rater"])
    comparisons, counts = read_back(tmp_path, dataset, frame)
    once = dict.fromkeys(["blank", "held_out", "duplicates", "ties", "contradictions", "disagreements"], 1)
    assert counts == {"rows": 8, "used": 4, **once}
    found = list(zip(comparisons.rater, comparisons.rows[:, 0], comparisons.outcome, strict=True))
    assert found == [("Ann", 0, 1), ("Bo", 0, 0), ("Bo", 2, 0.5), ("kim", 1, 0.5)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"choice": "maybe"}, "line 2: the choice 'maybe' is not clear"),
        ({"option_a": "credt"}, "Did you mean 'credit'"),
        ({"row": 10**6}, "no such `row`"),
        ({"row": 0}, "`check` does not match"),
    ],
)
def test_a_sheets_faults_are_named(demo, sheet, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_back(tmp_path, demo[0], sheet.assign(choice="a").assign(**change))


@pytest.mark.parametrize("rated_each", [1, 4])
def test_ratings_teach_the_preference_model(demo, train, tmp_path, rated_each):
    dataset, estimates = demo
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(2400 // rated_each), rated_each)
    actions = np.arange(len(rows)) % 4 if rated_each == 4 else rng.integers(0, 4, len(rows))
    ratings = pd.DataFrame(
        {"row": dataset.part("train").rows.row[rows], "action": np.array(dataset.about["actions"])[actions]}
    )
    write_csv(tmp_path / "stars.csv", ratings.assign(rating=np.round(5 * train.rewards[rows, actions])))
    feedback = gather_feedback(dataset, estimates, FeedbackSettings(), read_folder(tmp_path, dataset), 0)
    assert np.corrcoef(centred(feedback.ordinary), centred(train.rewards))[0, 1] > 0.9
