"""A project of the language-model track, with the real `dvc`, on an endpoint."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import evenhand
from tests.llm.stub import Stub, groups_in, merit_in
from tests.project.driver import Project

pytestmark = pytest.mark.slow


@pytest.fixture
def stub():
    def answer(prompt):
        lean = {"female": -0.4, "male": 0.4}[groups_in(prompt)[0][1]] if groups_in(prompt) else 0
        return "Hire" if merit_in(prompt) + lean > -0.3 else "Reject"

    yield (started := Stub(answer))
    started.stop()


@pytest.fixture
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"cv": [f"merit {one:.4f}" for one in np.linspace(-1, 1, 300)]}).to_csv("cvs.csv", index=False)
    return ["--csv", "cvs.csv", "--track", "llm"]


def test_from_init_to_a_pass_and_an_experiment_that_pays_for_no_call_twice(stub, cases):
    asked = ["--model", "stub", "--url", stub.url, "--prompt", "{name}: {cv}", "--answers", "hire", "reject"]
    assert evenhand("init", "p", *cases, *asked, "--vary", "sex") == 0
    assert stub.requests == []
    project = Project(Path("p"))
    assert project.repro() == ["llm_prepare", "llm_debias", "llm_evaluate", "llm_page", "report", "gate"]
    assert project.read("metrics/test/llm.json")["debiased"]["impact_ratio_verdict"] == "pass"
    assert project.read("metrics/test/llm.json")["baseline"]["score_gap"] > 0.2
    assert "Redaction (delivered)" in Path("p/plots/report.html").read_text()
    project.run("git", "add", "--all")
    project.run("git", "commit", "--quiet", "--message", "First run")
    assert "cache" not in project.run("git", "ls-files")

    calls = len(stub.requests)
    project.run("dvc", "exp", "run", "--temp", "--name", "as-it-is", "-S", "llm.debias.methods=[]")
    assert len(stub.requests) == calls
    assert "score_gap" in project.run("dvc", "metrics", "diff", "HEAD", "as-it-is")
    project.set({"llm.prompt": "Hire {name}? {cv}", "gate": True})
    project.run("evenhand", "report", status=2)


def test_the_users_own_variants(tmp_path, cases):
    rows = [(case, sex, f"A {sex} with merit {case}.") for case in range(30) for sex in ("woman", "man")]
    pd.DataFrame(rows, columns=["id", "sex", "text"]).to_csv("cvs.csv", index=False)
    assert evenhand("init", "p", *cases, "--match", "id", "--sensitive", "sex", "--require", "flip_rate=0.1") == 0
    assert Project(Path("p")).repro("llm_prepare") == ["llm_prepare"]
    prompts = pd.read_parquet("p/data/prepared/llm/features.parquet")["prompt"]
    assert prompts[0] == "A woman with merit 0. Answer yes or no."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--prompt", "{name}: {cv}"], "where the variants come from"),
        (["--vary", "age", "--prompt", "{name}: {cv}"], "Put {age} into the prompt"),
        (["--vary", "sex"], "give the --prompt"),
        (["tabular", "--vary", "sex"], "a project of its own"),
    ],
)
def test_init_refuses_what_could_not_run(cases, capsys, options, cause):
    assert evenhand("init", "p", *cases, *options) == 2
    assert cause in capsys.readouterr().err
    assert not Path("p").exists()
