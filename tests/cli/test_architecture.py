"""docs/architecture.md's four changes, made in a copy of the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_docs import compare, enter_checkout, read
from tests.helpers import ROOT, tiny_encoder
from tests.manual import BLOCK, run_page

pytestmark = pytest.mark.slow
PAGE = "docs/architecture.md"
LOANS = "data/demo_loans/loans.csv"


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8")
    print(done.stderr + done.stdout)
    return done


def changed_evenhand(*arguments):
    return python("-m", "evenhand", *arguments).returncode


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder in which the page was followed, and its examples."""
    folder = tmp_path_factory.mktemp("architecture")
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter_checkout(folder, monkeypatch)
        for name in ("evenhand", "stages"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("dvc.yaml", "params.yaml"):
            shutil.copy(ROOT / name, folder)
        monkeypatch.setenv("PYTHONPATH", str(folder))
        monkeypatch.setattr("tests.manual.evenhand", changed_evenhand)
        yield folder, list(run_page(PAGE))


def test_each_change_is_one_module_and_one_declaration(followed):
    folder, examples = followed
    compare(examples)
    changed = [marks for language, marks, _ in BLOCK.findall(read(PAGE)) if "evenhand/" in marks]
    assert len(changed) == 2 * 4
    assert "The group&#39;s mean score." in (folder / "pay.html").read_text()


def test_the_new_track_joins_the_report_and_the_gate(followed, monkeypatch):
    monkeypatch.chdir(followed[0] / "past")
    assert "Past decisions" in Path("plots/report.html").read_text()
    assert "history.json" in Path("dvc.lock").read_text()
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("gate: false", "gate: true"))
    assert changed_evenhand("stage", "gate") == 1


def left_out_in_turn(path):
    stored = json.loads(Path(path).read_text())
    return (stored["details"]["audit"] if "details" in stored else stored)["left_out_in_turn"]


def test_the_new_option_works_in_python_and_the_groups_file(followed, monkeypatch):
    monkeypatch.chdir(followed[0])
    call = "evenhand.audit(y_pred=rows.approved, sensitive_features=rows.sex, leave_out=rows.occupation, **keys)"
    keys = {"favourable": 1, "require": "selection_rate=0.245"}
    program = f"import evenhand, pandas; rows = pandas.read_csv({LOANS!r}); keys = {keys}; print({call}['doubts'])"
    assert "is building, it does not pass" in python("-c", program).stdout
    keys |= {"sensitive": "sex", "decision": "approved"}
    for more, status in (({}, 0), ({"leave_out": "occupation"}, 3)):
        Path("groups.json").write_text(json.dumps(keys | more))
        assert changed_evenhand("eval", "--pred", LOANS, "--groups", "groups.json") == status


def test_the_new_option_works_in_repair(followed, monkeypatch):
    monkeypatch.chdir(followed[0])
    given = ["--pred", "scored.csv", "--label", "approved", "--sensitive", "sex", "--features", "income"]
    assert (
        changed_evenhand("repair", *given, "--require", "fpr=0.5", "--leave-out", "occupation", "--out", "fixed") != 2
    )
    assert left_out_in_turn("fixed/report.json") == "occupation"


def test_the_new_option_works_in_text_eval(followed, monkeypatch):
    transformers = pytest.importorskip("transformers")
    from evenhand.text.synthetic import make_appraisals

    monkeypatch.chdir(followed[0])
    make_appraisals().head(60).assign(team=["a", "b"] * 30).to_csv("texts.csv", index=False)
    transformers.BertForSequenceClassification.from_pretrained(tiny_encoder(Path("tiny"))).save_pretrained("tiny")
    given = ["--model", "tiny", "--csv", "texts.csv", "--leave-out", "team", "--report", "texts.json"]
    assert changed_evenhand("text-eval", *given) != 2
    assert left_out_in_turn("texts.json") == "team"


def test_the_new_option_works_in_params_yaml(followed, monkeypatch):
    monkeypatch.chdir(followed[0])
    params = Path("params.yaml")
    quick = params.read_text().replace("episodes: 40", "episodes: 1").replace("weights: null", "weights: [1]")
    params.write_text(quick.replace("  audit:\n", "  audit:\n    leave_out: occupation\n", 1))
    stages = [f"tabular_{name}" for name in ("prepare", "baseline", "reweigh", "frontier", "evaluate")]
    program = f"import importlib; [importlib.import_module(f'stages.{{name}}').main() for name in {stages}]"
    assert python("-c", program).returncode == 0
    assert left_out_in_turn("plots/tabular/results.json") == "occupation"
