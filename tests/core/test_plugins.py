"""The example package, really installed, with one broken plug-in added."""

import json
import shutil
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import brier_score_loss

from evenhand import InputError
from evenhand.core import plugins
from evenhand.fairness.metrics.plug_ins import brier
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT, audit_frame, evenhand, gap_of, people, simulated, slice_of, training_config


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    project = shutil.copytree(ROOT / "examples/plugin", folder / "source") / "pyproject.toml"
    broken = '[project.entry-points."evenhand.metrics"]\n'
    project.write_text(
        project.read_text().replace(
            broken, broken + 'faulty = "absent_module:f"\nbrier = "os:getcwd"\nfnr = "os:getpid"\n'
        )
    )
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", project.parent], check=True, capture_output=True)
    with plugins.importing_from(folder / "site"):
        plugins.registered.cache_clear()
        yield
    plugins.registered.cache_clear()


@pytest.mark.usefixtures("installed")
def test_the_list_names_a_broken_plug_in_and_using_it_is_an_input_error(capsys):
    assert evenhand("plugins") == 0
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert [name for name, line in lines.items() if "BROKEN" in line] == ["faulty"]
    assert ("HIDDEN" in lines["brier"], "evenhand-example" in lines["sqlite"], "lending" in lines) == (True, True, True)
    with pytest.raises(InputError, match="'faulty' of the package evenhand-example is broken"):
        audit_frame(people(), metrics=["faulty"])


@pytest.mark.usefixtures("installed")
def test_a_source_a_model_a_reward_and_a_metric_by_name(tmp_path):
    with sqlite3.connect(tmp_path / "bank.db") as connection:
        make_loans(2000).to_sql("loans", connection, index=False)
    connection.close()
    source = {"path": "bank.db", "reader": "sqlite", "reader_params": {"query": "select * from loans"}}
    reweigh = {"objective": "mean_score_gap", "episodes": 8, "refit_episodes": 0, "fairness_weight": 1}
    config = training_config(
        tmp_path, source, model={"class": "ridge"}, reweigh=reweigh, audit={"require": "false_discovery_rate=0.9"}
    )
    gaps = []
    for command in ("train", "rl-train"):
        assert evenhand(command, "--config", config, "--out", tmp_path / command) == 0
        means = pd.read_csv(tmp_path / command / "preds.csv").groupby(["sex", "ethnicity"]).y_score.mean()
        gaps.append(means.max() - means.min())
    assert gaps[1] < 0.8 * gaps[0]


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("settings", "name"), [({"metrics": "brier"}, "brier"), ({"require": "fnr=0.1"}, "fnr")])
def test_a_metric_that_takes_a_built_in_name_is_refused(settings, name):
    with pytest.raises(InputError, match=f"evenhand-example registers '{name}'.*'os:get"):
        audit_frame(people(), **settings)


@pytest.mark.usefixtures("installed")
def test_an_environment_and_an_agent_by_name():
    reward = simulated("wager", {"name": "coin", "chance": 0.4})["coin"]["metrics"]["reward"]
    assert reward["mean"] == pytest.approx(100 * 0.4 * 0.5, abs=4 * reward["se"])


@pytest.mark.usefixtures("installed")
def test_a_plug_in_metric_gets_the_engines_values_and_intervals():
    frame, name = people(), "evenhand_example.false_discovery_rate"
    report = audit_frame(frame, metrics=[brier], require=f"{name}=0.9", against={"y_score": frame.y_score**2})
    peer = MetricFrame(
        metrics=brier_score_loss, y_true=frame.y_true, y_pred=frame.y_score, sensitive_features=frame.sex
    )
    assert gap_of(report, "brier", "sex")["range"]["value"] == pytest.approx(peer.difference())
    own, mirror = (slice_of(report, sex="F")["metrics"][key] for key in (name, "precision"))
    assert (own["value"], own["low"]) == pytest.approx((1 - mirror["value"], 1 - mirror["high"]))
    assert (report["verdict"], "Brier" in report.to_html(), "brier" in str(report)) == ("pass", True, True)


def test_a_fault_in_a_users_file_is_placed(tmp_path, capsys):
    (tmp_path / "faulty_agent.py").write_text(
        "from evenhand.simulate import Agent\nclass Mine(Agent):\n    def policy(self, *_):\n        return 1 / 0\n"
    )
    (tmp_path / "c.json").write_text(json.dumps({"environment": "lending", "agent": "faulty_agent.Mine"}))
    assert evenhand("simulate", "--config", tmp_path / "c.json", "--out", tmp_path / "out") == 2
    assert "faulty_agent.py, line 4: ZeroDivisionError" in capsys.readouterr().err
