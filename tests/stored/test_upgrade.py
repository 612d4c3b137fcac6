"""Projects of earlier releases, brought up to date. The samples must never be made again.

project_format1.zip is the first release's. project_with_experiment.zip is the second's, with its git history, dvc.lock,
an experiment, a stage of the user's and comments. Its rows are synthetic, and its cache lacks the pages and figures.
project_format2.zip has dates, and is from before a deployed model was kept. It has no git history and no pages.
"""

import shutil
from pathlib import Path

import pytest
import yaml

from evenhand.core import storage
from evenhand.core.tracks import RECOMMEND, SIMULATE, TABULAR, TEXT, TRACKS
from evenhand.core.version_control import paths_in, stages_in
from evenhand.project import plots
from evenhand.project.definition import keep_outputs_ignored, params_for, pipeline_for
from evenhand.project.upgrade import PROJECT_FORMAT
from tests.helpers import evenhand
from tests.manual import run_command
from tests.project.driver import ENVIRONMENT, Project

FIRST, SECOND = "project_format1.zip", "project_with_experiment.zip"
EDITED = {"dvc.yaml", "dvc.lock", "params.yaml"}
PASS = "Pass: every requirement is met."


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (ENVIRONMENT | {"DVC_TEST": "1"}).items():
        monkeypatch.setenv(name, value)

    def unpacked(sample):
        shutil.unpack_archive(Path(__file__).with_name(sample), tmp_path)
        return Project(tmp_path)

    return unpacked


def load(name="dvc.yaml"):
    return yaml.safe_load(Path(name).read_text())


def edit(old, new, name="dvc.yaml"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def hashes():
    return {name: storage.file_digest(Path(name)) for name in storage.file_names(Path())}


def entries(pipeline):
    """By stage, all that it reads and writes, with their options."""
    keys = ("deps", "params", "outs", "metrics")
    return {name: {str(one) for key in keys for one in own.get(key, [])} for name, _, own in stages_in(pipeline)}


def todays(*tracks, monitors=False):
    return entries(yaml.safe_load(pipeline_for(tracks, monitors=monitors).text()))


@pytest.mark.parametrize(
    ("sample", "tracks", "further"),
    [
        (FIRST, [TABULAR, RECOMMEND, TEXT, SIMULATE], {"text_baseline": {"encoder"}, "text_analyze": {"encoder"}}),
        (SECOND, [TABULAR, SIMULATE], {"tabular_prepare": {"policy.txt"}, "gate": {"policy.txt"}}),
    ],
)
def test_the_stages_become_todays_and_only_the_repeated_metrics_go(unpack, sample, tracks, further, capsys):
    project = unpack(sample)
    before, figures = hashes(), {track.name: project.read(f"metrics/{track.name}.json") for track in tracks}
    assert evenhand("upgrade") == 0
    printed, after = capsys.readouterr().out, hashes()

    upgraded = entries(load())
    for name, listed in todays(*tracks).items():
        assert upgraded[name] == listed | further.get(name, set()), name
    assert before.keys() - after.keys() == {f"metrics/{name}.json" for name in figures}
    assert {name: project.figures(name) for name in figures} == figures
    assert all(track.validation_metrics.exists() for track in tracks)
    assert {name for name in before.keys() & after.keys() if before[name] != after[name]} <= EDITED
    assert all(name in printed for name in before | after if before.get(name) != after.get(name))

    assert evenhand("upgrade") == 0
    assert (capsys.readouterr().out, hashes()) == ("The project is up to date.\n", after)


def test_a_project_with_dates_gains_the_new_stages_and_plots_and_monitors_when_asked(unpack, capsys):
    project = unpack("project_format2.zip")
    project.run("git", "init", "--quiet")
    assert (evenhand("report"), PASS in capsys.readouterr().out) == (0, True)
    edit("\n  - plots/tabular/frontier.png\n", "\n")
    assert (evenhand("upgrade"), "run `evenhand promote --all-rows`" in capsys.readouterr().err) == (0, True)
    drawn = yaml.safe_load(pipeline_for([TABULAR]).text())["plots"]
    assert entries(load()) == todays(TABULAR)
    assert {*map(str, load()["plots"])} == {*map(str, drawn)} - {"plots/tabular/frontier.png"}

    assert evenhand("promote", "--all-rows") == 0
    assert list(entries(load()).items()) == list(todays(TABULAR, monitors=True).items())
    assert load("params.yaml")["tabular"]["deployed"] == {"date": "day", "until": "2024-03-28", "rows": 1200}


def test_the_requirements_name_this_evenhand_and_keep_the_users_lines(unpack):
    unpack(SECOND)
    assert evenhand("upgrade") == 0
    heading, own, *pins = Path("requirements.txt").read_text().splitlines()
    Path("requirements.txt").write_text("\n".join([heading, "evenhand==0.0.1", "evenhand-mine", *pins]))
    assert evenhand("upgrade") == 0
    assert Path("requirements.txt").read_text().splitlines() == [heading, own, "evenhand-mine", *pins]
    Path("requirements.txt").write_text("evenhand==0.0.1\n")
    assert (evenhand("upgrade"), Path("requirements.txt").read_text()) == (0, "evenhand==0.0.1\n")


@pytest.mark.parametrize(("tracks", "mitigates"), [([TABULAR, SIMULATE], False), ([SIMULATE], True)])
def test_a_new_project_needs_nothing(unpack, tracks, mitigates, capsys):
    Path("dvc.yaml").write_text(pipeline_for(tracks, mitigates=mitigates).text())
    Path("params.yaml").write_text(params_for(tracks, {}).text())
    keep_outputs_ignored(tracks)
    for place, template in plots.templates_for(Path("dvc.yaml").read_text()).items():
        storage.write_text(place, template)
    assert (evenhand("upgrade"), capsys.readouterr().out) == (0, "The project is up to date.\n")


def test_a_change_in_what_the_stages_list_needs_a_new_format():
    listed = sorted((name, sorted(one)) for name, one in todays(*TRACKS.values(), monitors=True).items())
    stated = yaml.safe_load(pipeline_for([TABULAR]).text())["vars"]
    assert stated == [{"evenhand_format": PROJECT_FORMAT}]
    # Without a new number, no stage would bring the projects of the last release up to date.
    assert (PROJECT_FORMAT, storage.sha256(str(listed).encode())[:12]) == (3, "6b2e0556724b")


def test_settings_keep_their_values_and_gain_those_that_dvc_now_needs(unpack):
    unpack(FIRST)
    params = load("params.yaml")
    del params["tabular"]["audit"]
    Path("params.yaml").write_text(f"# Ours.\n{yaml.safe_dump(params)}")
    assert evenhand("upgrade") == 0
    params["tabular"]["audit"], params["recommend"]["list_size"] = {}, 1
    assert (load("params.yaml"), Path("params.yaml").read_text()[:8]) == (params, "# Ours.\n")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_the_users_stages_options_and_comments_stay(unpack, newline, encoding):
    unpack(SECOND)
    edit("stages:\n", "vars: [{panel: north}]\nstages:\n  again: {cmd: evenhand stage report, deps: [policy.txt]}\n")
    edit("outs:\n      - plots/report.html\n", "outs:\n      - plots/report.html: {push: false}  # café\n")
    text, before = Path("dvc.yaml").read_text(), load()
    Path("dvc.yaml").write_text(text, encoding=encoding, newline=newline)
    assert evenhand("upgrade") == 0
    after, upgraded = load(), Path("dvc.yaml").read_text()
    assert all(after["stages"][name] == before["stages"][name] for name in ("archive", "again", "tabular_prepare"))
    assert after["stages"]["report"]["outs"] == [{"plots/report.html": {"push": False, "persist": True}}]
    assert {"panel": "north"} in after["vars"]
    assert all(line[line.index("#") :] in upgraded for line in text.splitlines() if "#" in line)
    assert "# goes to the panel\n\n  # Our own: the panel's copy.\n  archive:" in upgraded


def test_a_stage_that_was_taken_out_stays_out_and_nothing_waits_for_it(unpack):
    unpack(FIRST)
    pipeline = load()
    stages = pipeline["stages"]
    del stages["gate"], stages["text_analyze"], stages["simulate"]
    stages["text_page"]["deps"].remove("plots/text/analysis.json")
    stages["lending"] = {"cmd": "evenhand stage simulate lending", "outs": ["plots/simulate/scenarios/lending.json"]}
    Path("dvc.yaml").write_text(yaml.safe_dump(pipeline, default_flow_style=None))
    assert evenhand("upgrade") == 0
    assert load()["stages"].keys() == {*stages, "tabular_aim"}
    assert not any(text in Path("dvc.yaml").read_text() for text in ("analysis.json", "${key}"))
    assert "plots/text/results.json" in paths_in(load()["stages"]["report"], "deps")


@pytest.mark.parametrize("is_pulled", [True, False])
def test_metrics_that_the_results_do_not_repeat_are_kept_under_another_name(unpack, is_pulled):
    unpack(SECOND)
    if is_pulled:
        edit("{", '{"note": "mine",', "metrics/tabular.json")
    else:
        TABULAR.results.unlink()
    content = Path("metrics/tabular.json").read_text()
    assert evenhand("upgrade") == 0
    assert [path.read_text() for path in Path("metrics").glob("tabular.old-*.json")] == [content]
    assert not Path("metrics/tabular.json").exists()


def test_it_warns_of_what_only_the_user_can_settle(unpack, capsys):
    unpack(SECOND)
    edit("[plots/tabular/slices.csv]", "[metrics/tabular.json]")
    edit("  tabular_baseline:\n", "  tabular_baseline:\n    frozen: true\n")
    assert evenhand("upgrade") == 0
    warned = capsys.readouterr().err
    assert ("Unfreeze 'tabular_baseline'" in warned, "In 'archive', read metrics/validation" in warned) == (True, True)


@pytest.mark.parametrize(
    ("opening", "message"),
    [
        ("vars: [{evenhand_format: 99}]\nstages:\n", "has format 99"),
        ("stages:\n  broken: 3\n", "can't be read"),
        ("<<<<<<< HEAD\nstages:\n", "dvc.yaml, line"),
    ],
)
def test_a_later_or_damaged_project_is_refused_untouched(unpack, opening, message, capsys):
    unpack(SECOND)
    edit("stages:\n", opening)
    before = hashes()
    for command in (["upgrade"], ["stage", "gate"]):
        assert (evenhand(*command), message in capsys.readouterr().err) == (2, True)
    assert hashes() == before


def test_outside_a_project_it_is_refused(unpack, capsys):
    assert (evenhand("upgrade"), "Run this in a project's folder" in capsys.readouterr().err) == (2, True)


def test_looking_at_an_old_project_changes_nothing_and_after_an_upgrade_its_pass_is_earned_again(unpack):
    unpack(SECOND)
    for command in ("evenhand report", "evenhand stage summary"):
        printed, status = run_command(command)
        assert (status, PASS in printed, "vars" in load()) == (0, True, False), printed
    assert evenhand("upgrade") == 0
    printed, status = run_command("evenhand report")
    assert (status != 0, PASS in printed, "dvc repro" in printed) == (True, False, True), printed
    assert "Running stage 'tabular_evaluate'" in run_command("dvc repro tabular_evaluate")[0]
    assert PASS in run_command("evenhand report")[0]


def test_an_old_experiment_is_still_compared_by_any_figure(unpack):
    unpack(SECOND)
    assert evenhand("upgrade") == 0
    printed, status = run_command("evenhand compare --gap equalised_odds --performance auc")
    assert (status, "penalty 0.8077 0.0926 0.9624 pass" in " ".join(printed.split())) == (0, True), printed
    shutil.rmtree(".dvc/cache")
    assert "penalty is left out: its results" in run_command("evenhand compare --gap equalised_odds")[0]
    assert "0.9624 pass" in run_command("evenhand compare")[0]


@pytest.mark.slow
def test_dvc_stops_once_in_an_old_project_and_the_advised_command_then_passes(unpack):
    project = unpack(SECOND)
    project.set({"tabular.audit.require": ["impact_ratio>=0.55"]})
    printed = project.run("dvc", "repro", status=255)
    assert ("Run `dvc repro --force`" in printed, PASS in printed) == (True, False)
    printed, status = run_command("dvc repro --force gate")
    assert (status, PASS in printed) == (0, True), printed
    assert "impact_ratio_verdict" in run_command("dvc metrics diff --all")[0]
    assert not list(Path("plots").rglob("*.edited-*"))
    assert "Running stage" not in run_command("dvc repro gate")[0]
