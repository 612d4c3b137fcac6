"""A project of all four tracks, as the first release made and ran it. It must never be made again.

It holds that release's prepared data, models, search record, frontier, text analysis and every track's results. Its
rows are synthetic, and its pages and figures were left out.
"""

import shutil
from pathlib import Path

import pytest
import yaml

from evenhand.project.staleness import changed_since
from tests.helpers import evenhand
from tests.project.driver import Project

TRACKS = ["tabular", "recommend", "text", "simulate"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("project_format1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def leaves(value, *place):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, *place, key)
    else:
        yield place, value


def test_every_tracks_results_still_make_a_page(project):
    for stage in [*(f"{track}_page" for track in TRACKS), "report", "summary"]:
        assert evenhand("stage", stage) == 0
    page = Path("plots/report.html").read_text()
    assert "<code>equal_opportunity</code> range 0.0556" in page
    assert project.read("plots/text/analysis.json")["attention"]["examples"][0]["text"] in page
    assert "simulated rater 2" in page
    assert "What if your own models ran for 2 rounds?" in page


@pytest.mark.parametrize("track", TRACKS[:3])
def test_stored_models_and_records_are_evaluated_as_they_were(project, track):
    before = dict(leaves(project.read(f"metrics/{track}.json")))
    assert evenhand("stage", f"{track}_evaluate") == 0
    after = dict(leaves(project.figures(track)))
    assert {key: after[key] for key in before} == pytest.approx(before, abs=2e-5)
    assert any(name.endswith("_verdict") for name in project.read(f"metrics/validation/{track}.json"))
    assert not Path(f"metrics/{track}.json").exists()


def test_the_search_record_and_the_frontier_keep_every_alternative(project):
    before = project.read("plots/tabular/results.json")["details"]["search"]
    assert evenhand("stage", "tabular_evaluate") == 0
    after = project.read("plots/tabular/results.json")["details"]["search"]
    # Loading adds the keys that the first release lacked.
    assert dict(leaves(before)).items() <= dict(leaves(after)).items()
    assert len(after["alternatives"]) == len(before["alternatives"])
    assert {"policy gradient", "ThresholdOptimizer"} < {one["method"] for one in before["alternatives"]}


@pytest.mark.parametrize(
    ("file", "key", "stage"),
    [
        ("models/tabular/reweighted/search.json", "equalised_odds", "tabular_evaluate"),
        ("plots/tabular/frontier.json", "method", "tabular_evaluate"),
        ("models/recommend/feedback/feedback.json", "p_holm", "recommend_evaluate"),
        ("plots/simulate/scenarios/lending.json", "mean", "simulate_page"),
        ("plots/simulate/deploy.json", "marks", "simulate_page"),
    ],
)
def test_damage_deep_in_a_record_is_bad_input(project, file, key, stage, capsys):
    Path(file).write_text(Path(file).read_text().replace(f'"{key}"', '"other"', 1))
    assert evenhand("stage", stage) == 2
    assert f"{Path(file).name} is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("track", TRACKS[:3])
def test_results_from_another_seed_show_no_pass_and_advise_no_use(project, track, capsys):
    project.set({"seed": 5})
    assert evenhand("stage", f"{track}_page") == 0
    assert evenhand("report", f"plots/{track}/results.json") == 2
    for shown in (capsys.readouterr().out, Path(f"plots/{track}/report.html").read_text()):
        assert ("out of date" in shown, "Pass" in shown, "--csv NEW.csv" in shown) == (True, False, False)


def test_the_gate_does_not_pass_before_any_track_has_finished(project):
    project.set({"gate": True})
    assert evenhand("stage", "gate") == 2


@pytest.mark.slow
def test_its_own_pipeline_runs_from_the_start(project):
    for folder in ("data/prepared", "models", "plots", "metrics"):
        shutil.rmtree(folder)
    assert evenhand("upgrade") == 0
    for name, entry in yaml.safe_load(Path("dvc.yaml").read_text())["stages"].items():
        stage = yaml.safe_load(yaml.safe_dump(entry.get("do", entry)).replace("${key}", "lending"))
        assert evenhand(*stage["cmd"].split()[1:]) == 0, name
        outputs = [*stage.get("outs", []), *stage.get("metrics", [])]
        assert all(Path(out if isinstance(out, str) else next(iter(out))).exists() for out in outputs), name
    assert project.figures("tabular")["baseline"]["accuracy"] == 0.69


def test_a_stored_lineage_still_tells_what_has_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("lineage_format1"), tmp_path / "p"))
    assert not list(changed_since(Path("prepared")))
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("seed: 0", "seed: 1"))
    assert list(changed_since(Path("prepared"))) == ["seed"]
