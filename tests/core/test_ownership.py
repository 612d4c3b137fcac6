"""The record of what was written: where it lies, what it survives, and what it keeps out of git."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core import ownership, storage
from evenhand.core.ownership import DECISIONS, EXCERPTS, RECORDS, FolderKind, Output
from evenhand.data.io.export import write_parts
from tests.helpers import ROOT, audit_frame, evenhand, people


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(texts, kind="page", force=False):
    with ownership.together(force=force):
        for path, text in texts.items():
            ownership.write_text(Output(Path(path), kind), text)


def listed(folder="."):
    names = storage.file_names(Path(folder))
    return {name: Path(folder, name).read_text() for name in names if RECORDS not in Path(name).parts}


@given(st.lists(st.tuples(st.sampled_from(["page", DECISIONS, "edit", "force"]), st.sampled_from("ab")), max_size=8))
def test_nothing_is_lost_in_any_order_of_runs_and_edits(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("steps") / "out"
    held = None
    for step, text in steps:
        if step == "edit":
            path.write_text(f"edited {text}")
            held = (step, f"edited {text}")
        elif step == "force" or held is None or held[1] == text or step == held[0] == "page":
            kind = "page" if step == "force" else step
            write({path: text}, kind, force=step == "force")
            held = (kind, text)
        else:
            with pytest.raises(InputError, match="--force"):
                write({path: text}, step)
        assert path.read_text() == held[1]


def test_the_record_moves_with_its_folder_and_holds_no_name(tmp_path):
    write({"first/okafor": "1"})
    shutil.move("first", "second")
    write({"second/okafor": "2"})
    assert listed("second") == {"okafor": "2"}
    [record] = Path("second", RECORDS).glob("*.json")
    assert not any(name in record.name + record.read_text() for name in ("okafor", tmp_path.name))


def test_the_records_are_as_open_to_colleagues_as_their_folder():
    Path("team").mkdir()
    Path("team").chmod(0o775)
    write({"team/a": "1"})
    assert Path("team", RECORDS).stat().st_mode == Path("team").stat().st_mode


def test_runs_that_share_a_folder_keep_each_others_records():
    names = [str(number) for number in range(12)]
    for text in "12":
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, [{name: text} for name in names]))
    assert listed() == dict.fromkeys(names, "2")


def test_a_kill_between_the_record_and_the_file_is_mended_by_running_again():
    write({"a": "old"})
    write({"a": "new"})
    Path("a").write_text("old")
    write({"a": "new"})
    assert listed() == {"a": "new"}


@pytest.mark.parametrize("fault", [PermissionError(13, "The file is open in another program"), KeyboardInterrupt()])
def test_a_file_that_cannot_be_replaced_brings_back_the_others(monkeypatch, fault):
    def replace(source, target):
        if target == Path("largest").resolve():
            raise fault
        return real(source, target)

    real = Path.replace
    write({"small": "1", "largest": "111"})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(type(fault)):
            write({"small": "2", "new": "22", "largest": "222"})
    assert listed() == {"small": "1", "largest": "111"}
    write({"small": "2", "largest": "222"})


def test_a_damaged_record_vouches_for_nothing_and_a_newer_one_is_refused():
    write({"a": "1"})
    [record] = Path(RECORDS).glob("*.json")
    record.write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match="--force"):
        write({"a": "2"})
    write({"a": "2"}, force=True)
    record.write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        write({"a": "3"})


def test_a_stream_has_no_record(capfd):
    for text in "12":
        write({"/dev/stdout": text}, DECISIONS)
    assert (capfd.readouterr().out, list(Path().iterdir())) == ("12", [])


@pytest.mark.parametrize(
    ("name", "form"), [("memo.html", "memo"), ("card.md", None), ("r.json", None), ("s.csv", None)]
)
def test_python_keeps_what_was_signed(name, form):
    report = audit_frame(people())
    report.save(name, form)
    report.save(name, form)
    signed = Path(name).read_text() + "Signed."
    Path(name).write_text(signed)
    with pytest.raises(InputError, match="force=True"):
        report.save(name, form)
    assert Path(name).read_text() == signed
    report.save(name, form, force=True)
    assert Path(name).read_text() != signed


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def added():
    git("add", ".")
    return {name for name in git("ls-files", "-z").split("\0") if name and Path(name).name != ".gitignore"}


@pytest.fixture
def project():
    git("init", "--quiet")
    Path("dvc.yaml").write_text("stages: {}")


@pytest.mark.parametrize("name", ["decisions.csv", "new/deep/d", "[a]*.csv", "#1 !.csv", "end ", "a\\b", "Zoë", ":x"])
def test_decisions_in_a_project_stay_out_of_git_whatever_their_name(project, name):
    Path(".gitignore").write_text("!*.csv")
    Path("a1.csv").write_text("mine")
    write({name: "rows"}, DECISIONS)
    write({name: "rows"}, DECISIONS)
    write({"page.html": "no rows"})
    assert added() == {"dvc.yaml", "a1.csv", "page.html"}


def test_a_folders_rows_and_a_killed_runs_drafts_stay_out_of_git(project):
    with ownership.claim_folder(Path("out"), FolderKind("model", ["*.csv"], rows=["preds.csv"]), []) as folder:
        for name in ("preds.csv", "weights.csv"):
            (folder / name).write_text("written")
        assert "partial" not in git("status", "--porcelain", "--untracked-files=all")
    assert added() == {"dvc.yaml", "out/weights.csv", "out/.evenhand-model.json"}


def test_a_file_that_git_already_tracks_gets_no_rows(project):
    write({"decisions.csv": "old rows"}, EXCERPTS)
    git("add", "--force", "decisions.csv")
    with pytest.raises(InputError, match=r"git rm --cached -- decisions\.csv"):
        write({"decisions.csv": "rows"}, EXCERPTS)
    write({"decisions.csv": "old rows"}, EXCERPTS)
    git("rm", "--cached", "decisions.csv")
    write({"decisions.csv": "rows"}, EXCERPTS)
    assert added() == {"dvc.yaml"}


def test_training_is_not_lost_because_git_tracks_its_predictions(project, capsys):
    for text in "12":
        with ownership.claim_folder(Path("out"), FolderKind("model", ["*.csv"], rows=["preds.csv"]), []) as folder:
            (folder / "preds.csv").write_text(text)
        git("add", "--force", "out/preds.csv")
    assert Path("out/preds.csv").read_text() == "2"
    assert "git rm --cached out/preds.csv" in capsys.readouterr().err


def test_a_folder_of_parts_holds_nothing_else_and_stays_out_of_git(project):
    for _ in range(2):
        write_parts(Path("new/[scored]"), [people(5), people(5)], [], lambda: "one run")
    assert storage.file_names(Path("new/[scored]")) == ["part-00000.parquet", "part-00001.parquet"]
    assert added() == {"dvc.yaml"}


def test_any_repository_gets_neither_rows_nor_the_record():
    git("init", "--quiet")
    write({"decisions.csv": "rows"}, DECISIONS)
    write({"deep/page.html": "no rows"})
    assert added() == {"deep/page.html"}


def test_a_clone_may_write_again_what_was_committed_but_nothing_else(project):
    people().to_csv("p.csv", index=False)
    command = ("eval", "--pred", "p.csv", "--sensitive", "sex", "--report", "r.json", "--html", "r.html")
    assert evenhand(*command) == 0
    added()
    for more, status in ((["--min-size", 5], 2), ([], 0)):
        shutil.rmtree(RECORDS, ignore_errors=True)
        assert evenhand(*command, *more) == status
        assert git("diff") == ""
    assert evenhand(*command, "--min-size", 5) == 0


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("models/tabular/reweighted/decisions.csv", "tabular_reweigh"),
        ("models/simulate/lending/memo.html", "simulate"),
        ("plots/report.html", "report"),
        ("metrics/validation/tabular.json", "tabular_evaluate"),
        ("plots/tabular/memo.html", None),
        ("models/tabular/reweighted_too", None),
    ],
)
def test_nothing_is_put_where_dvc_would_delete_it(name, stage):
    shutil.copy(ROOT / "dvc.yaml", ".")
    if stage:
        with pytest.raises(InputError, match=f"outputs of the stage {stage},"):
            write({name: "mine"})
    write({name: "mine"}, force=bool(stage))


def test_dvc_overlooks_a_record_in_a_folder_that_a_stage_reads():
    shutil.copy(ROOT / "dvc.yaml", ".")
    write({"memo.html": "1"})
    assert not Path(".dvcignore").exists()
    write({"data/feedback/round1.csv": "1"})
    assert Path(".dvcignore").read_text() == ".evenhand/\n"


def test_what_is_written_apart_outlasts_a_later_failure():
    def work():
        with ownership.together(force=True):
            write({"page": "new"})
            with ownership.apart():
                write({"planner": "trained"})
            raise KeyboardInterrupt

    Path("planner").write_text("forced away")
    with pytest.raises(KeyboardInterrupt):
        work()
    assert listed() == {"planner": "trained"}


def test_outside_a_repository_no_rule_is_written():
    write({"decisions.csv": "rows"}, DECISIONS)
    assert listed() == {"decisions.csv": "rows"}
