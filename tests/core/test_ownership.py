"""The record of what was written: where it lies, what it survives, and what it keeps out of git."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core import ownership, storage
from evenhand.core.ownership import DECISIONS, FILES_RECORD, FolderKind, Output
from tests.helpers import audit_frame, people


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(texts, kind="page", force=False):
    with ownership.together(force=force):
        for path, text in texts.items():
            ownership.write_text(Output(Path(path), kind), text)


def listed(folder="."):
    return {name: Path(folder, name).read_text() for name in storage.file_names(Path(folder)) if name != FILES_RECORD}


@given(st.lists(st.tuples(st.sampled_from(["page", DECISIONS, "edit", "force"]), st.sampled_from("ab")), max_size=8))
def test_nothing_is_lost_in_any_order_of_runs_and_edits(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("steps") / "out"
    held = None
    for step, text in steps:
        if step == "edit":
            path.write_text(f"edited {text}")
            held = (step, f"edited {text}")
        elif step == "force" or held in (None, (step, text)) or step == held[0] == "page":
            kind = "page" if step == "force" else step
            write({path: text}, kind, force=step == "force")
            held = (kind, text)
        else:
            with pytest.raises(InputError, match="--force"):
                write({path: text}, step)
        assert path.read_text() == held[1]


def test_the_record_moves_with_its_folder_and_names_only_what_is_there(tmp_path):
    write({"first/a": "1", "first/gone": "1"})
    Path("first/gone").unlink()
    shutil.move("first", "second")
    write({"second/a": "2"})
    assert listed("second") == {"a": "2"}
    record = Path("second", FILES_RECORD).read_text()
    assert list(json.loads(record)["files"]) == ["a"]
    assert tmp_path.name not in record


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
    Path(FILES_RECORD).write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match="--force"):
        write({"a": "2"})
    write({"a": "2"}, force=True)
    Path(FILES_RECORD).write_text('{"format": 99}')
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
    return {name for name in git("ls-files", "-z").split("\0") if name and not Path(name).name.startswith(".")}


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
        assert added() == {"dvc.yaml"}
    assert added() == {"dvc.yaml", "out/weights.csv"}


def test_a_file_that_git_already_tracks_gets_no_rows(project):
    Path("decisions.csv").write_text("old rows")
    added()
    with pytest.raises(InputError, match=r"git rm --cached -- decisions\.csv"):
        write({"decisions.csv": "rows"}, DECISIONS, force=True)
    git("rm", "--cached", "decisions.csv")
    write({"decisions.csv": "rows"}, DECISIONS, force=True)
    assert added() == {"dvc.yaml"}


def test_outside_a_project_no_rule_is_written():
    write({"decisions.csv": "rows"}, DECISIONS)
    assert listed() == {"decisions.csv": "rows"}
