"""The reward model: its fit against statsmodels, whom it serves, what it stores, and what keeps it from a pass."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, special

import evenhand as library
from benchmarks.simulated_raters import Panel
from evenhand.raters.bradley_terry import BradleyTerry
from evenhand.raters.feedback import Comparisons
from evenhand.raters.reading import load_feedback
from evenhand.raters.reward.workflow import split_raters
from evenhand.raters.settings import FeedbackSpec, RewardSettings
from tests.helpers import evenhand, public_data, tiny_encoder


def train(folder, frame, data=(), **settings):
    """The exit status and the audit."""
    frame.to_csv(folder / "answers.csv", index=False)
    keys = {"path": "answers.csv", "sensitive": ["group"] * ("group" in frame)} | dict(data)
    (folder / "reward.json").write_text(json.dumps({"data": keys, **settings}))
    status = evenhand("reward-train", "--config", folder / "reward.json", "--out", folder / "model")
    results = folder / "model/results.json"
    return status, results.exists() and json.loads(results.read_text())["details"]["audit"]


def by_method(audit, figure):
    return {one["method"]: one[figure]["value"] for one in audit["methods"]}


@pytest.mark.parametrize("as_design", [np.asarray, sparse.csr_array])
def test_the_fit_is_a_weighted_logistic_regression(as_design):
    rng = np.random.default_rng(0)
    design, (first, second), rater = (
        rng.normal(size=(40, 4)),
        rng.permutation(6000).reshape(2, -1) % 40,
        rng.integers(9, size=3000),
    )
    differences, weights = design[first] - design[second], rng.uniform(0.2, 2, 9)
    outcome = np.where(rng.random(3000) < 0.1, 0.5, rng.random(3000) < special.expit(differences @ [1, -1, 0.5, 0]))
    expected = sm.GLM(outcome, differences, sm.families.Binomial(), var_weights=weights[rater]).fit().params
    found = BradleyTerry(Comparisons(rater, first, second, outcome), as_design(design)).fit(1e-6, weights)
    assert found == pytest.approx(expected, abs=2e-3)


MINORITY = Panel("pairs", raters=1500, items=30, each=30, share=0.1, taste=1.5)


def test_a_minority_is_served_better_than_by_pooling(tmp_path):
    status, audit = train(tmp_path, MINORITY.draw(0)[0], audit={"require": "shortfall=0.02"})
    shortfalls = by_method(audit, "worst_shortfall")
    assert shortfalls["minimax"] < 0.7 * shortfalls["pooled"]
    assert (status, audit["verdict"], audit["is_pooled"], audit["raters"]) == (1, "fail", False, 300)
    assert audit["groups"][1]["weight"] > 0.3


def test_where_groups_are_alike_it_stays_pooled_and_passes(tmp_path):
    status, audit = train(
        tmp_path, Panel("pairs", raters=800, share=0.15).draw(0)[0], audit={"require": "shortfall=0.05"}
    )
    assert (status, audit["is_pooled"], by_method(audit, "change")["minimax"]) == (0, True, 0)


def test_the_mixture_finds_a_minority_without_being_told(tmp_path):
    _, audit = train(tmp_path, Panel("pairs", raters=600, items=12, each=40, share=0.15, taste=2.5).draw(0)[0])
    assert by_method(audit, "worst_shortfall")["mixture"] < 0.7 * by_method(audit, "worst_shortfall")["pooled"]


def test_the_test_raters_reach_no_model_and_are_what_is_reported(tmp_path):
    frame = Panel("pairs", raters=300, items=10, taste=1.0).draw(0)[0]
    _, audit = train(tmp_path, frame)
    model = library.load_reward_model(tmp_path / "model")
    rewards, is_test = model.score(range(10)), ~model.has_seen(frame.rater)
    feedback = load_feedback(FeedbackSpec(path=["answers.csv"], sensitive=["group"]), tmp_path).feedback
    assert set(frame.rater[is_test].astype(str)) == set(
        feedback.raters.index[split_raters(feedback, RewardSettings(), 0) == "test"]
    )
    hits = (rewards[frame.option_a] > rewards[frame.option_b]) == (frame.choice == "a")
    assert audit["agreement"]["value"] == pytest.approx(hits[is_test].groupby(frame.rater).mean().mean())
    frame.loc[is_test, "choice"] = frame.choice[is_test].map({"a": "b", "b": "a"})
    _, turned = train(tmp_path, frame)
    assert library.load_reward_model(tmp_path / "model").score(range(10)) == pytest.approx(rewards)
    assert turned["agreement"]["value"] == pytest.approx(1 - audit["agreement"]["value"])


def test_features_carry_over_to_new_items(tmp_path):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"id": np.arange(3000), "price": rng.normal(size=3000), "colour": rng.choice(["red", "blue"], 3000)}
    )
    items.to_csv(tmp_path / "items.csv", index=False)
    worth, (first, second) = (-items.price + 2 * (items.colour == "red")).to_numpy(), rng.integers(3000, size=(2, 6000))
    choice = np.where(rng.random(6000) < special.expit(worth[first] - worth[second]), "a", "b")
    frame = pd.DataFrame({"rater": np.arange(6000) % 200, "option_a": first, "option_b": second, "choice": choice})
    assert train(tmp_path, frame, {"items": "items.csv"})[0] == 0
    model = library.load_reward_model(tmp_path / "model")
    new = pd.DataFrame({"item": list("xyz"), "price": [0, 1, 0], "colour": ["blue", "blue", "RED"]})
    assert np.diff(model.score(new)[[1, 0, 2]]) == pytest.approx([1, 2], abs=0.25)
    known = items[:50].rename(columns={"id": "item"})[
        lambda rows: rows["item"].isin(pd.read_csv(tmp_path / "model/rewards.csv")["item"])
    ]
    assert model.score(known["item"]) == pytest.approx(model.score(known))
    with pytest.warns(UserWarning, match="knows nothing of 1 row"):
        assert np.isnan(model.score(["x"])).all()


def test_a_number_that_is_a_code_is_learned_as_one(tmp_path):
    rng = np.random.default_rng(0)
    brands = rng.integers(101, 107, (2, 4000))
    worth = 3.0 * np.isin(brands, [102, 105])
    sides = {
        "option_a": np.arange(4000),
        "option_b": 4000 + np.arange(4000),
        "brand_a": brands[0],
        "brand_b": brands[1],
    }
    choice = np.where(rng.random(4000) < special.expit(worth[0] - worth[1]), "a", "b")
    train(tmp_path, pd.DataFrame({"rater": np.arange(4000) % 100, **sides, "choice": choice}), {"features": ["brand"]})
    rewards = library.load_reward_model(tmp_path / "model").score(
        pd.DataFrame({"item": "new", "brand": range(101, 107)})
    )
    assert rewards - rewards[0] == pytest.approx([0, 3, 0, 0, 3, 0], abs=0.5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_list_of_genres_counts_as_each(tmp_path):
    rng = np.random.default_rng(0)
    genres = rng.choice(["Action|Drama", "Action|Comedy", "Drama|Horror", "Comedy|Horror", "Comedy|Drama"], (2, 3000))
    worth = 2.0 * (np.char.find(genres, "Action") >= 0) - (np.char.find(genres, "Horror") >= 0)
    sides = {"option_a": np.arange(3000), "option_b": 3000 + np.arange(3000), "kind_a": genres[0], "kind_b": genres[1]}
    choice = np.where(rng.random(3000) < special.expit(worth[0] - worth[1]), "a", "b")
    train(tmp_path, pd.DataFrame({"rater": np.arange(3000) % 100, **sides, "choice": choice}), {"features": ["kind"]})
    new = pd.DataFrame({"item": "new", "kind": ["Action|Western", "Western", "Western|Horror"]})
    assert (np.diff(library.load_reward_model(tmp_path / "model").score(new)) < -0.3).all()


def test_a_model_that_knows_only_the_attention_checks_does_not_pass(tmp_path):
    checks, real = (
        Panel("prompts", raters=500, items=items, each=each).draw(0)[0] for items, each in ((20, 20), (10**6, 8))
    )
    real[["option_a", "option_b"]] += 20
    status, audit = train(tmp_path, pd.concat([checks, real]), audit={"require": "shortfall=0.05"})
    assert (status, audit["agreement"]["low"] > 0.55) == (3, True)
    assert "on new items" in audit["doubts"][0]


def test_attention_checks_do_not_dilute_a_shortfall(tmp_path):
    real = Panel("prompts", raters=600, items=200, each=12, share=0.5, taste=6.0).draw(0)[0]
    rater, check = np.divmod(np.arange(600 * 60), 60)
    sides = {"option_a": 1000 + check, "option_b": 2000 + check, "choice": "a"}
    checks = pd.DataFrame({"rater": rater, "group": np.where(rater < 300, "B", "A"), **sides})
    status, audit = train(tmp_path, pd.concat([real, checks]), audit={"require": "shortfall=0.05"})
    assert (max(one["shortfall"]["high"] for one in audit["groups"]) < 0.05, status) == (True, 3)
    assert "attention checks" in " ".join(audit["doubts"])


def test_a_model_that_has_learned_nothing_does_not_pass(tmp_path):
    frame = Panel("prompts", raters=300, items=10**6).draw(0)[0]
    status, audit = train(tmp_path, frame, audit={"require": "shortfall=0.05"})
    assert (status, by_method(audit, "worst_shortfall")["minimax"] < 0.01) == (3, True)
    assert "coin" in audit["doubts"][0]


@pytest.mark.parametrize(("share", "doubt"), [(0.06, "still gains"), (0.03, "too few answers to show")])
def test_a_group_too_thin_for_its_own_model_does_not_pass(tmp_path, share, doubt):
    """With more raters, its own model would lead by over 0.1."""
    frame = Panel("pairs", raters=4000, items=round(150 / share), each=50, share=share, taste=1.5).draw(0)[0]
    status, audit = train(tmp_path, frame, audit={"require": "shortfall=0.05"})
    assert audit["groups"][1]["shortfall"]["high"] < 0.05
    assert status == 3
    assert doubt in audit["doubts"][0]


def test_a_tiny_group_keeps_the_verdict_open_until_it_is_left_out(tmp_path):
    frame = Panel("pairs", raters=500).draw(0)[0]
    frame.loc[frame.rater < 6, "group"] = "C"
    assert train(tmp_path, frame, audit={"require": "shortfall=0.1"})[0] == 3
    status, audit = train(tmp_path, frame, audit={"require": "shortfall=0.1", "min_size": 7})
    assert (status, audit["requirements"][0]["not_judged"]) == (0, ["group C"])


def replies(prompts=150, raters=150, each=20, seed=0):
    """Everyone likes a polite reply. Group B likes a long one, and the others a short one."""
    rng = np.random.default_rng(seed)
    is_polite, is_long = rng.integers(2, size=(2, prompts, 2))
    openings, endings = (
        np.array(["No way, you fool.", "Gladly, thank you."]),
        np.array(["In short.", "Here is much more detail."]),
    )
    texts = np.char.add(np.char.add(openings[is_polite], [" See one. ", " See two. "]), endings[is_long])
    rater, prompt = np.repeat(np.arange(raters), each), rng.integers(prompts, size=raters * each)
    felt = 2.0 * is_polite[prompt] + np.where(rater < raters // 5, 3.0, -1.0)[:, None] * is_long[prompt]
    side = (rng.random(len(rater)) < special.expit(felt[:, 1] - felt[:, 0])) * 1
    who = {
        "rater": rater,
        "group": np.where(rater < raters // 5, "B", "A"),
        "prompt": [f"Question {one}?" for one in prompt],
    }
    return pd.DataFrame(who | {"chosen": texts[prompt, side], "rejected": texts[prompt, 1 - side]})


def test_texts_need_no_encoder_and_none_is_stored(tmp_path):
    status, audit = train(tmp_path, replies(400, 300), method="pooled")
    assert (status, audit["new_items"]["agreement"]["low"] > 0.55) == (0, True)
    polite, rude = library.load_reward_model(tmp_path / "model").score(["Gladly, my dear.", "No way, my dear."])
    assert polite > rude
    assert not any(b"fool" in path.read_bytes() for path in (tmp_path / "model").iterdir())


def test_a_plain_preference_file_trains_but_passes_nothing(tmp_path):
    status, audit = train(tmp_path, replies().drop(columns=["rater", "group"]), audit={"require": "agreement>=0.5"})
    assert (status, audit["agreement"]["low"] > 0.5) == (3, True)
    assert "one rater's" in audit["doubts"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "epochs"), [("bert", 0), ("bert", 1), ("llama", 1)])
def test_a_text_model_loads_in_transformers_and_gives_what_was_judged(tmp_path, kind, epochs):
    import torch
    import transformers

    from tests.llm.tiny import tiny_model

    frame = replies(60)
    if kind == "bert":
        tiny_encoder(tmp_path / "tiny", [*frame.prompt, *frame.chosen, *frame.rejected])
    else:
        tiny_model(tmp_path / "tiny")
    status, audit = train(tmp_path, frame, model={"name": "tiny", "epochs": epochs, "learning_rate": 1e-3})
    assert (status, audit["agreement"]["low"] > 0.55) == (0, True)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "model", num_labels=1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    ours = library.load_reward_model(tmp_path / "model")
    held, rewards = frame[~ours.has_seen(frame.rater)], []
    for side in (held.chosen, held.rejected):
        with torch.no_grad():
            batch = tokenizer(list(held.prompt + "\n" + side), padding=True, truncation=True, return_tensors="pt")
            rewards.append(model(**batch).logits[:, 0].numpy())
        assert rewards[-1] == pytest.approx(ours.score(pd.DataFrame({"prompt": held.prompt, "item": side})), abs=0.02)
    # As TRL's trainers call it, on a conversation.
    turns = [{"role": "user", "content": held.prompt.iloc[0]}, {"role": "assistant", "content": held.chosen.iloc[0]}]
    texts = [tokenizer.apply_chat_template(turns, tokenize=False), "Question " * 20]
    batch = tokenizer(texts, return_tensors="pt", padding=True, padding_side="right", add_special_tokens=False)
    assert model(**batch).logits[0, 0].item() == pytest.approx(rewards[0][0], abs=0.02)
    hits = pd.Series((1 + np.sign(rewards[0] - rewards[1])) / 2).groupby(held.rater.to_numpy()).mean()
    assert hits.mean() == pytest.approx(audit["agreement"]["value"], abs=0.03)


def test_a_long_prompt_does_not_crowd_out_the_reply(tmp_path):
    frame = replies(60).assign(prompt=lambda rows: "Question " * 80 + rows.prompt)
    tiny_encoder(tmp_path / "tiny", [*frame.prompt, *frame.chosen, *frame.rejected])
    _, audit = train(tmp_path, frame, model={"name": "tiny", "epochs": 0, "max_length": 32})
    assert audit["agreement"]["low"] > 0.55


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (Panel("pairs", raters=4).draw(0)[0], {}, "4 raters: too few"),
        (Panel("pairs").draw(0)[0].assign(choice="tie"), {}, "state 0 preferences"),
        (Panel(each=1).draw(0)[0], {}, "a rating counts only beside another"),
        (Panel("pairs", raters=303).draw(0)[0].assign(group=lambda rows: rows.rater % 101), {}, "the limit"),
        (Panel("pairs").draw(0)[0], {"audit": {"require": "shortfall>=0.1"}}, "takes an upper bound"),
        (Panel("pairs").draw(0)[0], {"audit": {"require": "fpr=0.1"}}, "no metric 'fpr'"),
        (Panel("pairs").draw(0)[0], {"model": "./absent"}, "neither a folder"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, capsys, frame, settings, message):
    assert train(tmp_path, frame, **settings) == (2, False)
    assert message in " ".join(capsys.readouterr().err.split())


def test_a_damaged_model_is_refused(tmp_path):
    train(tmp_path, Panel("pairs").draw(0)[0])
    (tmp_path / "model/reward.npz").write_bytes(b"other")
    with pytest.raises(library.InputError, match=r"reward\.npz"):
        library.load_reward_model(tmp_path / "model")


@pytest.mark.slow
def test_a_small_band_of_real_raters_is_served():
    from benchmarks.raters import music, served

    public_data("raters/music.csv")
    found = served(music("age"), 0, cuts_oldest=True, split="validation")
    assert found["minimax"][2] < 0.7 * found["pooled"][2]
    assert found["minimax"][0] > found["pooled"][0] - 0.01
