"""Status 1 is a verdict and 2 is the user's to mend, so nothing else may exit with either."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import psutil
import pytest

from evenhand.core.console import guarded
from tests.helpers import evenhand, people, selections, training_config

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "evenhand"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def into_closed_pipe(*arguments):
    """The status when nobody reads either stream."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize(("selected", "status"), [(2500, 0), (1000, 1)])
def test_a_closed_pipe_changes_neither_the_status_nor_the_files(tmp_path, selected, status):
    selections(a=(2500, 5000), b=(selected, 5000)).to_csv("p.csv", index=False)
    audit = ["eval", "--pred", "p.csv", "--sensitive", "group", "--require", "impact_ratio>=0.8"]
    assert into_closed_pipe(*audit, "--report", "/dev/stdout", "--html", "r.html") == status
    assert (tmp_path / "r.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["--version"], 0), (["eval"], 2)])
def test_help_and_errors_keep_their_status_on_a_closed_pipe(arguments, status):
    assert into_closed_pipe(*arguments) == status


def test_standard_output_as_a_file_name_appends_where_the_shell_does(tmp_path):
    people().to_csv("p.csv", index=False)
    (tmp_path / "log").write_text("earlier lines\n")
    with (tmp_path / "log").open("ab") as log:
        audit = ["eval", "--pred", "p.csv", "--sensitive", "sex", "--export", "/dev/stdout"]
        subprocess.run([*COMMAND, *audit], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith("earlier lines\nby,slice,")


@pytest.mark.parametrize("error", [SystemExit(0), SystemExit(1), ValueError("x"), EOFError(), KeyError("x")])
def test_whatever_escapes_from_a_command_is_our_fault(monkeypatch, capsys, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("evenhand.core.parallel.computing", fail)
    people().to_csv("p.csv", index=False)
    assert evenhand("eval", "--pred", "p.csv", "--sensitive", "sex") == 70
    assert "a fault in Evenhand" in capsys.readouterr().err


def test_an_interruption_has_a_status_of_its_own():
    assert guarded(lambda: signal.default_int_handler(signal.SIGINT, None)) == 130


@pytest.mark.parametrize(
    "fault", [lambda: np.bincount([-1]), lambda: np.stack([np.ones(2), np.ones(3)]), lambda: len(None)]
)
def test_our_fault_during_the_search_is_not_blamed_on_the_model(tmp_path, monkeypatch, capsys, fault):
    monkeypatch.setattr("evenhand.mitigate.reweight.agent._centred_ranks", lambda _: fault())
    assert evenhand("rl-train", "--config", training_config(tmp_path), "--out", "out", "--workers", 1) == 70
    assert "LogisticRegression" not in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["raise RuntimeError('no licence')", "raise SystemExit(1)", "{}['no licence']"])
def test_a_fault_in_the_users_model_is_theirs(tmp_path, capsys, monkeypatch, fault):
    monkeypatch.delitem(sys.modules, "faulty_model", raising=False)
    (tmp_path / "faulty_model.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\n"
        f"class Mine(GaussianNB):\n    def fit(self, X, y, sample_weight=None):\n        {fault}\n"
    )
    config = training_config(tmp_path, model={"class": "faulty_model.Mine"})
    assert evenhand("train", "--config", config, "--out", "out") == 2
    assert "faulty_model.Mine" in capsys.readouterr().err


@pytest.mark.parametrize("body", ["return 1 / 0", "return ['high'] * len(y_pred)", "raise SystemExit(1)"])
def test_a_fault_in_the_users_metric_is_theirs(tmp_path, capsys, monkeypatch, body):
    monkeypatch.delitem(sys.modules, "faulty_metric", raising=False)
    (tmp_path / "faulty_metric.py").write_text(f"def mine(y_pred):\n    {body}\n")
    people().to_csv("p.csv", index=False)
    assert evenhand("eval", "--pred", "p.csv", "--sensitive", "sex", "--metric", "faulty_metric.mine") == 2
    assert "faulty_metric.mine" in capsys.readouterr().err


def test_a_librarys_fault_under_a_built_in_agent_is_ours(tmp_path, monkeypatch):
    monkeypatch.setattr("evenhand.simulate.base.Agent.trained", lambda *_: json.loads("{"))
    (tmp_path / "c.json").write_text(json.dumps({"environment": "lending", "agent": "max_profit"}))
    assert evenhand("simulate", "--config", "c.json", "--out", "out") == 70


@pytest.mark.parametrize("dask", [None, "local"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_command(tmp_path, dask, ending):
    script = f"""
        import os, time
        from evenhand.core.console import run_and_exit
        from evenhand.core.parallel import computing
        from evenhand.core.parallel import spread

        def work(shared, task):
            os.write(1, b"working\\n")
            time.sleep(600)

        def main():
            with computing({dask!r}, 2):
                list(spread(work, None, range(2)))

        if __name__ == "__main__":
            run_and_exit(main)
    """
    (tmp_path / "busy.py").write_text(textwrap.dedent(script))
    with subprocess.Popen([sys.executable, "busy.py"], stdout=subprocess.PIPE) as command:
        assert command.stdout.readline() == b"working\n"
        workers = psutil.Process(command.pid).children(recursive=True)
        assert len(workers) >= 2
        command.send_signal(ending)
        try:
            # The pipe stays open for as long as any worker lives.
            command.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            for process in [command, *filter(psutil.Process.is_running, workers)]:
                process.kill()
            raise
    assert command.returncode == (130 if ending == signal.SIGTERM else -signal.SIGKILL)
