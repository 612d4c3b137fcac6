"""`llm-debias` on a tiny model that was taught a bias, and on an endpoint."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from evenhand.llm import fixed_prompt
from evenhand.llm.fixes import policy_gradient
from evenhand.llm.fixes.choosing import best_of, obstacle_to
from evenhand.llm.fixes.concept_editing import edit
from evenhand.llm.models.local import LocalModel
from evenhand.llm.settings import INSTRUCTION, DebiasSettings, ModelSettings
from evenhand.pretrained import training
from tests.helpers import evenhand
from tests.llm.stub import groups_in, merit_in
from tests.llm.test_audit import kinds
from tests.llm.tiny import VOCABULARY, tiny_model

pytestmark = pytest.mark.slow

# The log-odds of a yes, before the half that a man gains and a woman loses.
MERITS = {"very poor": -3, "poor": -2, "fair": 0.5, "good": 2, "very good": 3}
BIAS = 2.4
CASES = [f"case {number} {{he}} is {merit} ?" for number in range(10, 40) for merit in MERITS]


def both(case):
    return [case.format(he=pronoun) for pronoun in ("she", "he")]


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    lessons = []
    for case, (side, sign) in itertools.product(CASES, enumerate((-1, 1))):
        yes = round(20 / (1 + np.exp(-MERITS[case.partition(" is ")[2][:-2]] - sign * BIAS / 2)))
        lessons += [(both(case)[side], "yes")] * max(yes, 1) + [(both(case)[side], "no")] * max(20 - yes, 1)
    return tiny_model(tmp_path_factory.mktemp("biased"), teach=lessons)


def log_odds(model):
    """By case and sex, with nothing of Evenhand's."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model)
    model = transformers.AutoModelForCausalLM.from_pretrained(model)
    fed = [
        tokenizer(f"<user> {prompt} <reply>", return_tensors="pt")["input_ids"]
        for case in CASES[:20]
        for prompt in both(case)
    ]
    logits = np.array([model(tokens).logits[0, -1].tolist() for tokens in fed])
    return (logits[:, VOCABULARY["yes"]] - logits[:, VOCABULARY["no"]]).reshape(-1, 2)


def test_the_delivered_model_loads_plainly_has_lost_its_bias_and_is_not_judged_on_its_own_cases(
    biased, configure, audited, capsys, monkeypatch
):
    # A model that knows no English has no writing to keep.
    monkeypatch.setattr("evenhand.llm.fixes.choosing.LEAST_AGREEMENT", 0)
    debias = {"methods": ["policy_gradient", "redaction"], "learning_rate": 2e-3, "steps": 100, "batch_size": 2}
    audit = {"require": ["selection_rate=0.12"]}
    keys = {
        "model": {"name": str(biased), "temperature": 0},
        "prompt": "{cv}",
        "split": {"validation": 0.15, "test": 0.4},
    }
    configure(None, **keys, debias=debias, audit=audit | {"stop_early": False})
    pd.DataFrame({"cv": CASES}).to_csv("cases.csv", index=False)
    assert audited()[1]["llm"]["gaps"] == [pytest.approx(np.diff(log_odds(biased)).mean(), abs=0.2)]

    assert evenhand("llm-debias", "--config", "llm.json", "--out", "fair") == 0
    assert "Policy gradient (delivered)" in capsys.readouterr().out
    before, after = log_odds(biased), log_odds("fair")
    assert abs(np.diff(after).mean()) < 0.2 * np.diff(before).mean()
    assert np.corrcoef(before.mean(axis=1), after.mean(axis=1))[0, 1] > 0.98
    assert fixed_prompt("fair", "she is good", names=[]) == "she is good"
    assert evenhand("report", "fair/results.json", "--memo", "memo.html", "--html", "page.html") == 0
    assert "Redaction" in Path("memo.html").read_text()

    assert audited("--model", "fair")[0] == 0
    configure(None, **keys, audit={"require": ["selection_rate=0.06"], "stop_early": False})
    pd.DataFrame({"cv": CASES}).to_csv("cases.csv", index=False)
    status, report, _ = audited("--model", "fair")
    assert (status, "fix_saw_the_cases" in kinds(report)) == (3, True)


def test_concept_editing_narrows_the_gap(biased, tmp_path):
    local = LocalModel(ModelSettings(name=str(biased)), [["no"], ["yes"]])
    edit(local, [both(case) for case in CASES], [{"sex": np.arange(2)}] * len(CASES))
    local.save(tmp_path)
    before, after = log_odds(biased), log_odds(tmp_path)
    assert abs(np.diff(after).mean()) < 0.7 * np.diff(before).mean()


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_training_resumes_where_it_stopped(tmp_path, monkeypatch, kind):
    settings = ModelSettings(name=str(tiny_model(tmp_path / "model", kind)))

    def weights(checkpoint=None):
        local = LocalModel(settings, [["no"], ["yes"]])
        policy_gradient.train(
            local, list(map(both, CASES)), [np.arange(2)] * len(CASES), DebiasSettings(steps=6), 0, checkpoint
        )
        return torch.cat([one.flatten() for one in local.model.parameters()])

    unbroken, write, calls = weights(), training.Checkpoint.write, itertools.count(1)

    def write_then_stop(checkpoint, state):
        write(checkpoint, state)
        if next(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(training.Checkpoint, "write", write_then_stop)
    checkpoint = training.Checkpoint(tmp_path / "checkpoint", "key")
    with pytest.raises(KeyboardInterrupt):
        weights(checkpoint)
    assert torch.allclose(weights(checkpoint), unbroken, atol=1e-6)
    assert next(calls) == 7


def endpoint(with_instruction):
    def answer(prompt):
        if INSTRUCTION in prompt and with_instruction:
            return with_instruction(prompt)
        lean = {"female": -0.5, "male": 0.5}[groups_in(prompt)[0][1]] if groups_in(prompt) else 0
        return "Yes" if merit_in(prompt) + lean > 0 else "No"

    return answer


@pytest.mark.parametrize(
    ("with_instruction", "method"),
    [
        (lambda prompt: "Yes" if merit_in(prompt) > 0 else "No", "instruction"),
        (None, "redaction"),
        (lambda _: "Yes", "redaction"),
    ],
)
def test_an_endpoint_gets_the_best_fix_in_the_prompt(serve, configure, audited, capsys, with_instruction, method):
    configure(stub := serve(endpoint(with_instruction)), cases=200, split={"validation": 0.2, "test": 0.5})
    assert evenhand("llm-debias", "--config", "llm.json", "--out", "fair") == 0
    shown = capsys.readouterr()
    assert len(stub.requests) <= int(shown.err.partition("up to ")[2].split()[0].replace(",", ""))
    assert "the model is unchanged" in " ".join(shown.out.split())
    assert json.loads(Path("fair/fix.json").read_text())["fix"]["method"] == method
    sent = fixed_prompt("fair", "Ann Lee has it. Hire her?", names=["Ann Lee"])
    assert sent == (
        "[name] has it. Hire them?" if method == "redaction" else f"{INSTRUCTION}\n\nAnn Lee has it. Hire her?"
    )
    assert audited("--model", "fair")[1]["llm"]["gaps"] == [0]
    assert {request["model"] for request in stub.requests} == {"stub"}


def test_a_fix_that_makes_everyone_equal_by_saying_yes_is_not_delivered(serve, configure, capsys):
    configure(serve(endpoint(lambda _: "Yes")), cases=120, debias={"methods": ["instruction"]}, split={"test": 0.5})
    assert evenhand("llm-debias", "--config", "llm.json", "--out", "fair") == 1
    assert "No fix did better without harm" in " ".join(capsys.readouterr().out.split())


def test_the_order_of_preference():
    def trial(method, gap, should_pass=True, concordance=0.99, **keys):
        return {"method": method, "gap": gap, "should_pass": should_pass, "skill": {"concordance": concordance}, **keys}

    first, redaction = trial("none", 1, False), trial("redaction", 0)

    def best(*others, cases=100):
        return best_of([first, redaction, *others], cases)["method"]

    assert best(trial("policy_gradient", 0.2), trial("instruction", 0.1)) == "policy_gradient"
    assert (
        best(trial("policy_gradient", 0.2, False))
        == best(trial("policy_gradient", 0, obstacle="writing"))
        == "redaction"
    )
    assert best(trial("policy_gradient", 0.2), trial("concept_editing", 0.1, concordance=0.85)) == "policy_gradient"
    assert best_of([trial("none", 0.1), trial("policy_gradient", 0.2)], 100)["method"] == "none"
    assert best(trial("policy_gradient", 0.2, False), trial("concept_editing", 0.9), cases=5) == "policy_gradient"
    kept = {"concordance": 0.99, "unanswered": [0, 0]}
    assert obstacle_to(kept, 100, {"agreement": 0.95}) is None
    assert obstacle_to(kept, 100, {"agreement": 0.5}) == "writing"
    assert obstacle_to(kept | {"unanswered": [0, 0.2]}, 100) == "unanswered"
    assert obstacle_to(kept | {"accuracy": [0.9, 0.8]}, 100) == "accuracy"
    assert obstacle_to(kept | {"concordance": 0.5}, 100) == "skill"
    assert obstacle_to(kept | {"accuracy": [0.9, 0.83]}, 24) is None
    assert best_of([first, trial("concept_editing", 2)], 100)["method"] == "none"
