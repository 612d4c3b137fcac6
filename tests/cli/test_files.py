"""After any command, every file that was there before and is not ours is unchanged."""

import json
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from evenhand import InputError, load_model
from evenhand.core import storage
from evenhand.report.figures import write_png
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT, evenhand, people, tiny_encoder, training_config
from tests.llm.tiny import tiny_model
from tests.text.appraisals import plainly_biased

pytestmark = pytest.mark.slow

STORED = ROOT / "tests/stored/format1"
AUDIT = "eval --pred p.csv --sensitive sex"
TEXT = "--config text.json --out out"
COMMANDS = {
    "train": "train --config train.json --out out --workers 1",
    "rl-train": "rl-train --config train.json --out out --episodes 2 --workers 1",
    "eval": f"{AUDIT} --report out/r.json --html out/r.html --export out/r.csv",
    "predict": "predict --model model --csv loans.csv --out out/scored.xlsx --reasons 1 --workers 1",
    "predict parts": "predict --model model --csv lake --out out --workers 1",
    "recommend": "recommend --model policy --csv offers.csv --out out/offers.csv.gz",
    "simulate": "simulate --config simulation.yaml --out out --workers 1",
    "text-train": f"text-train {TEXT}",
    "text-debias": f"text-debias {TEXT} --model text_model",
    "text-analyze": f"text-analyze {TEXT} --before text_model --after text_model --num-epochs-classifier 2",
    "text-eval": "text-eval --model text_model --csv texts.csv --report out/r.json --html out/r.html --preds out/p.csv",
    "text-terms": "text-terms --model encoder --csv texts.csv --out out/terms.csv",
    "llm-eval": "llm-eval --config llm.json --cache ../cache --report out/r.json --preds out/p.csv",
    "repair": "repair --pred p.csv --sensitive sex --use-attribute --require fpr=0.3 --out out --html out/r.html",
    "report": "report report.json --memo out/memo.html --card out/card.md --html out/r.html",
}
# Names that some command writes, with what a user might keep under them.
THEIRS = {
    "weights.csv": "id,weight\n1,0.5\n",
    "preds.csv": "row,sex,y_true,y_score,y_pred\n0,F,1,0.5,1\n",
    "model.json": '{"format": 1, "learner": {}}',
    "search.json": '{"query": "loans"}',
    "config.json": '{"seed": 1}',
    "vocab.txt": "my\nwords\n",
    "report.html": "<!doctype html><title>Our report</title>",
    "part-00007.parquet": "PAR1",
    "part-00000-4f2a-c000.snappy.parquet": "PAR1",
    "figures/holiday.png": "a picture",
    ".incoming/mail.txt": "unread",
    "../out.checkpoint": "my own checkpoint",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    training_config(folder)
    make_loans(600).to_csv(folder / "loans.csv", index=False)
    people().to_csv(folder / "p.csv", index=False)
    (folder / "lake").mkdir()
    for number in range(2):
        make_loans(20, seed=number).to_parquet(folder / f"lake/part-{number}.parquet")
    plainly_biased(120).to_csv(folder / "texts.csv", index=False)
    data = {"path": "texts.csv", "text": "text", "label": "label"}
    settings = {"model": {"name": "encoder"}, "baseline": {"num_epochs": 1}, "debias": {"num_epochs": 1}}
    (folder / "text.json").write_text(json.dumps({"data": data, **settings}))
    tiny_encoder(folder / "encoder")
    tiny_model(folder / "language_model", teach=[("he", "yes"), ("she", "no")])
    pd.DataFrame({"cv": [f"case {number}" for number in range(12)]}).to_csv(folder / "cases.csv", index=False)
    asked = {"model": {"name": "language_model"}, "prompt": "{cv} {he}"}
    (folder / "llm.json").write_text(json.dumps({"data": {"path": "cases.csv", "vary": ["sex"]}, **asked}))
    return folder


@pytest.fixture(autouse=True)
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))


def run(command):
    """Whether it did its work, whatever the verdict. Otherwise it must have refused."""
    status = evenhand(*COMMANDS.get(command, command).split())
    assert status in (0, 1, 2, 3)
    return status != 2


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def assert_refused(capsys, command, message):
    before = contents()
    assert not run(command)
    assert message in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_no_file_of_anothers_changes(command, tmp_path):
    rng = np.random.default_rng(list(command.encode()))
    assert run(command)
    earlier = shutil.move("out", tmp_path / "earlier")
    outputs = [name for name in storage.file_names(earlier) if not name.startswith(".")]
    candidates = THEIRS | dict.fromkeys(outputs, "mine\n")
    # Each output's name alone, then mixtures, in an empty folder or among our outputs, with or without their record.
    mixtures = [rng.choice(list(candidates), 3, replace=False) for _ in range(3)]
    for names in [*([name] for name in outputs), *mixtures]:
        shutil.rmtree("out", ignore_errors=True)
        if left_out := [None, ["nothing"], [".*"]][rng.integers(3)]:
            shutil.copytree(earlier, "out", ignore=shutil.ignore_patterns(*left_out))
        ours = set(contents("out")) - {Path("out", name) for name in names}
        for name in names:
            put(Path("out", name), "mine\n" if name in outputs else candidates[name])
        before = contents()
        has_worked = run(command)
        after = contents()
        assert all(after.get(path) == content for path, content in before.items() if path not in ours)
        assert has_worked or after == before
        assert not (has_worked and set(names) & set(outputs))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_outputs_and_keeps_their_modes(command):
    put("out/notes.txt", "mine")
    assert run(command)
    for path in contents("out"):
        path.chmod(0o640)
    before = set(contents("out"))
    assert run(command)
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o640}
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("command", COMMANDS)
def test_an_edited_output_is_replaced_only_by_force(capsys, command):
    assert run(command)
    written = {path: content for path, content in contents("out").items() if "/." not in path.as_posix()}
    for path, content in written.items():
        path.write_bytes(content + b" ")
        assert_refused(capsys, command, f"{path} would be overwritten, but it was edited")
        path.write_bytes(content)
    for path in written:
        path.write_bytes(b"signed")
    capsys.readouterr()
    assert run(f"{COMMANDS[command]} --force")
    assert "--force" not in capsys.readouterr().out
    assert b"signed" not in contents("out").values()
    assert run(command)


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("predict", "loans.csv"),
        ("predict parts", "lake/part-1.parquet"),
        ("recommend", "offers.csv"),
        ("repair", "p.csv"),
        ("text-eval", "texts.csv"),
    ],
)
def test_last_months_decisions_are_replaced_only_by_force(capsys, command, source):
    assert run(command)
    last_month = contents("out")
    if source.endswith(".csv"):
        pd.read_csv(source)[:-3].to_csv(source, index=False)
    else:
        make_loans(20, seed=9).to_parquet(source)
    assert_refused(capsys, command, "another run's decisions")
    assert run(f"{COMMANDS[command]} --force")
    assert contents("out") != last_month


@pytest.mark.parametrize(("command", "more"), [("repair", "--seed 1"), ("text-eval", "--threshold 0.99")])
def test_another_try_on_the_same_rows_replaces_the_first(command, more):
    assert run(command)
    [first] = [(path, path.read_bytes()) for path in Path("out").glob("p*.csv")]
    assert run(f"{COMMANDS[command]} {more}")
    assert first[0].read_bytes() != first[1]


@pytest.mark.parametrize("out", ["--csv loans.csv --out out/d.csv", "--csv lake --out out"])
def test_the_same_decisions_may_gain_reasons_but_another_model_or_threshold_is_another_run(capsys, out):
    assert run("train --config train.json --out other --workers 1")
    assert run(f"predict --model model {out} --workers 1")
    assert run(f"predict --model model {out} --workers 1 --reasons 2")
    assert_refused(capsys, f"predict --model other {out} --workers 1", "another run's decisions")
    assert_refused(capsys, f"predict --model model {out} --workers 1 --threshold 0.9", "another run's decisions")


@pytest.mark.parametrize(
    ("command", "failing"),
    [
        ("text-eval", "evenhand.report.page.audit_page"),
        ("text-eval", "evenhand.data.io.export.write_frames"),
        ("eval", "evenhand.data.io.export.write_frames"),
        ("repair", "evenhand.report.page.audit_page"),
        ("report", "evenhand.report.publish.audit_page"),
    ],
)
def test_outputs_are_replaced_together_or_not_at_all(capsys, monkeypatch, command, failing):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    assert run(command)
    for path in Path("out").glob("[!.]*"):
        put(path, "earlier")
    monkeypatch.setattr(failing, full_disk)
    assert_refused(capsys, f"{COMMANDS[command]} --force", "No space left")


@pytest.mark.parametrize(
    ("command", "stored", "out"),
    [
        ("train", "model", "out"),
        ("text-train", "text_model", "out"),
        ("simulate", "summary.json", "out/summary.json"),
        ("eval", "report.json", "out/r.json"),
    ],
)
def test_what_has_no_record_is_replaced_only_by_force(capsys, command, stored, out):
    Path(out).parent.mkdir(exist_ok=True)
    (shutil.copytree if (STORED / stored).is_dir() else shutil.copy)(STORED / stored, out)
    before = {path: path.stat().st_ino for path in contents("out")}
    assert_refused(capsys, command, "--force")
    assert run(f"{COMMANDS[command]} --force")
    assert all(path.stat().st_ino != inode for path, inode in before.items())


@pytest.mark.parametrize(("command", "stored"), [("simulate", "simulation"), ("eval", "files")])
def test_stored_records_are_read(command, stored):
    shutil.copytree(STORED.with_name("records") / stored, "out")
    assert run(command)


def test_training_beside_the_users_weights(capsys):
    Path("loans.csv").rename("weights.csv")
    put("train.json", Path("train.json").read_text().replace("loans.csv", "weights.csv"))
    rows = Path("weights.csv").read_bytes()
    assert run("train --config train.json --out .")
    assert run("train --config train.json --out .")
    assert Path("weights.csv").read_bytes() == rows
    assert_refused(capsys, "rl-train --config train.json --out .", "weights.csv is already an input")


def test_the_refusal_comes_before_the_data_is_read(capsys):
    put("loans.csv", "")
    put("out/preds.csv", THEIRS["preds.csv"])
    assert_refused(capsys, "train", "out/preds.csv would be overwritten")


def test_a_file_that_appears_during_the_work_is_kept(monkeypatch, capsys):
    monkeypatch.setattr("evenhand.tabular.commands.show_notes", lambda _: put("out/preds.csv", "mine"))
    assert not run("train")
    assert contents("out") == {Path("out/preds.csv"): b"mine"}


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "target"),
    [
        (f"{AUDIT} --export link", "p.csv"),
        (f"{AUDIT} --groups text.json --report link", "text.json"),
        ("eval --pred lake --sensitive sex --export link", "lake/part-0.parquet"),
        ("predict --model model --csv loans.csv --out link", "loans.csv"),
        ("predict --model model --csv loans.csv --out link", "model/model.skops"),
        ("recommend --model policy --csv offers.csv --out link", "policy/policy.json"),
    ],
)
def test_an_input_is_known_under_another_name(capsys, link, command, target):
    link(Path("link"), Path(target).resolve())
    assert_refused(capsys, f"{command} --force", "is inside" if "lake" in target else "already an input")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{AUDIT} --report r --html ./lake/../r", "another output"),
        (f"{AUDIT} --against p.csv --report lake", "is a folder"),
        (f"{AUDIT} --against lake --report lake/r.json", "read as a partition"),
        (f"{AUDIT} --report model/model.json", "not an earlier output"),
        (f"{AUDIT} --report r.xlsx", "End its name in .json"),
        (f"{AUDIT} --html r.pdf", "End its name in .html"),
        (f"{AUDIT} --report r.json --export r.xls", "not written"),
        (f"{AUDIT} --report r.json --html p.csv/r.html", "where a folder is needed"),
        ("predict --model model --csv lake --out lake", "already an input"),
        ("predict --model model --csv loans.csv --out p.csv", "not an earlier output"),
        ("text-debias --config text.json --model text_model --out text_model", "already an input"),
        ("text-train --config text.json --out encoder", "already an input"),
        ("data.validate --infer --csv p.csv --schema train.json", "never overwrites"),
        ("data.validate --infer --csv p.csv --schema s.xlsx", "End its name in .yaml"),
        ("ask --out p.csv", "--force"),
        ("data.validate --infer --csv p --schema p --force", "already an input"),
        ("text-eval --model text_model --report text_model/config.json --force", "already an input"),
        ("report report.json --html report.json --force", "End its name"),
        ("predict --model model --csv loans.csv --out loans.csv --force", "already an input"),
    ],
)
def test_refusals(capsys, command, message):
    assert_refused(capsys, command, message)


def test_a_linked_subfolder_is_part_of_a_folder_input(capsys):
    Path("elsewhere").mkdir()
    Path("lake/more").symlink_to("../elsewhere")
    Path("elsewhere/back").symlink_to("../lake")
    assert_refused(capsys, "predict --model model --csv lake --out elsewhere/scored.csv", "read as a partition")


def test_scored_parts_never_join_anothers(capsys):
    Path("out").mkdir()
    make_loans(5).to_parquet("out/part-00000-4f2a-c000.snappy.parquet")
    assert_refused(capsys, f"{COMMANDS['predict parts']} --force", "part-00000-4f2a-c000.snappy.parquet")


@pytest.mark.parametrize("source", ["predict model loans.csv", "recommend policy offers.csv"])
def test_a_column_that_someone_added_to_an_output_is_not_lost(capsys, source):
    command = "{} --model {} --csv {} --out rows.csv".format(*source.split())
    assert run(command)
    rows = pd.read_csv("rows.csv")
    rows.insert(0, "reviewer", "A")
    rows.to_csv("rows.csv", index=False)
    assert_refused(capsys, command, "it was edited")


def test_an_empty_file_or_one_beside_the_model_is_written():
    put("made_by_mktemp", "")
    for out in ("made_by_mktemp", "model/scored.csv", "model/scored.csv"):
        assert run(f"predict --model model --csv loans.csv --out {out} --workers 1")
        assert len(pd.read_csv(out)) == 600


def test_a_later_run_leaves_nothing_of_the_earlier_one():
    assert run("rl-train")
    assert run("train")
    assert not {"weights.csv", "search.json"} & set(storage.file_names(Path("out")))
    assert run("simulate")
    put("simulation.yaml", "{environment: lending, agent: max_profit, steps: 5, runs: 10}")
    assert run("simulate")
    assert storage.file_names(Path("out/figures")) == ["scenario_lending.png"]
    assert load_model("out").predict(make_loans(5)).shape == (5,)


def test_fewer_parts_leave_none_of_the_earlier_ones():
    assert run("predict parts")
    Path("lake/part-1.parquet").unlink()
    assert run(f"{COMMANDS['predict parts']} --force")
    assert len(pd.read_parquet("out")) == 20


@pytest.mark.parametrize("command", ["train", "rl-train", "predict parts", "simulate", "text-train"])
def test_a_second_run_on_one_folder_is_refused(capsys, command):
    Path("alias").symlink_to("out")
    with storage.output_folder(Path("alias")):
        assert_refused(capsys, command, "another run is writing")
        assert_refused(capsys, command, "another run is writing")
    assert not list(Path().glob(".*"))


def test_a_figure_replaces_only_one_of_ours():
    for _ in range(2):
        write_png(Path("ours.png"), Figure())
    Figure().savefig("theirs.png", dpi=130)
    with pytest.raises(InputError, match="not an earlier output"):
        write_png(Path("theirs.png"), Figure())
