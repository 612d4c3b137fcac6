"""A real scheduler and workers, as separate processes on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from distributed import Client

from evenhand.core import parallel
from evenhand.core.parallel import computing
from evenhand.simulate.environments.lending import Lending
from evenhand.tabular.commands import load_config, load_trainer
from evenhand.tabular.frontier import trace_frontier
from evenhand.tabular.settings import TabularParams
from tests.helpers import ROOT, evenhand, people, training_config

pytestmark = pytest.mark.slow
# On timers of its own, the scheduler drops idle copies of data and moves waiting tasks, and data then travels again.
UNTIMED = {
    "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START": "False",
    "DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False",
}


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        self.address = self.client.scheduler.address

    def start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", "--no-dashboard", *options]
        command += ["--scheduler-file", self.folder / "scheduler.json"]
        self.processes.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL, env=os.environ | UNTIMED))

    def grow_to(self, workers):
        for _ in range(workers - len(self.client.nthreads())):
            self.start(
                "worker",
                "--nthreads",
                "1",
                "--no-nanny",
                "--dashboard-address",
                "127.0.0.1:0",
                "--local-directory",
                self.folder,
            )
        self.client.wait_for_workers(workers, timeout=120)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("cluster"))
    yield running
    running.client.close()
    for process in running.processes:
        process.kill(), process.wait()


class Doomed(Lending):
    """Kills the worker that is first to reach the middle of a run. Without a `marker` it is plain lending."""

    marker: str | None = None

    def batch_size(self):
        return 10

    def step(self, state, action, rng):
        if self.marker and state["cash"].max() > self.cash + 5 and Path(self.marker).exists():
            Path(self.marker).unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(state, action, rng)


class Parcel:
    """Leaves a file for each process that unpacks it, each time."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        (self.folder / f"{os.getpid()}-{uuid.uuid4()}").touch()


def worker_of(parcel, task):
    return os.getpid()


def test_results_are_the_same_on_every_back_end(cluster, tmp_path):
    cluster.grow_to(2)
    model = {"class": "boosting", "params": {"max_iter": 10}}
    config = training_config(tmp_path, model=model, reweigh={"episodes": 4, "refit_episodes": 1})
    people(2000).assign(part=lambda rows: rows.index % 4).to_parquet(tmp_path / "parts", partition_cols=["part"])
    found = []
    for how in (["--workers", 1], ["--workers", 2], ["--dask", cluster.address]):
        assert evenhand("rl-train", "--config", config, "--out", tmp_path / "out", *how) == 0
        assert (
            evenhand(
                "eval", "--pred", tmp_path / "parts", "--sensitive", "sex", "--report", tmp_path / "out/r.json", *how
            )
            == 0
        )
        found.append([(tmp_path / "out" / name).read_text() for name in ("search.json", "preds.csv", "r.json")])
    assert found[0] == found[1] == found[2]
    assert "refitted" in found[0][0]


def test_frontier_points_and_their_seeds_are_the_same_on_a_cluster(cluster, tmp_path):
    cluster.grow_to(2)
    config = training_config(tmp_path)
    dataset = load_trainer(load_config(config), config, tmp_path).dataset
    params, found = (
        TabularParams(dataset="", reweigh={"episodes": 3}, frontier={"fairness_weights": [0.2, 1], "seeds": 2}),
        [],
    )
    for where in (None, cluster.address):
        with computing(where):
            trace_frontier(dataset, params, 0, tmp_path / "frontier.json")
        found.append(json.loads((tmp_path / "frontier.json").read_text())["alternatives"][2:])
    assert found[0] == found[1]
    assert len({point["gap"] for point in found[0]}) == 4


def test_data_goes_to_each_worker_once(cluster, tmp_path):
    cluster.grow_to(2)
    parcel = Parcel(tmp_path)
    with computing(cluster.address):
        workers = {pid for _ in range(3) for pid in parallel.spread(worker_of, parcel, range(40))}
    assert [len(list(tmp_path.glob(f"{pid}-*"))) for pid in workers] == [1] * len(workers)


def test_a_worker_killed_mid_run_changes_nothing(cluster, tmp_path):
    cluster.grow_to(2)
    marker, found = tmp_path / "marker", []
    marker.touch()
    for environment, how in [({}, ["--workers", 1]), ({"marker": str(marker)}, ["--dask", cluster.address])]:
        settings = {"environment": {"name": "tests.core.test_cluster.Doomed", **environment}, "agent": "max_profit"}
        (tmp_path / "c.json").write_text(json.dumps(settings | {"steps": 200, "runs": 80}))
        assert evenhand("simulate", "--config", tmp_path / "c.json", "--out", tmp_path / "out", *how) == 0
        found.append(json.loads((tmp_path / "out/summary.json").read_text())["metrics"])
    assert (marker.exists(), len(cluster.client.nthreads()), found[0]) == (False, 1, found[1])


def test_an_unreachable_scheduler_is_named(tmp_path, capsys):
    people().to_csv(tmp_path / "p.csv")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert evenhand("eval", "--pred", tmp_path / "p.csv", "--sensitive", "sex", "--dask", address) == 2
    assert f"no Dask scheduler answers at {address}" in capsys.readouterr().err


def test_a_local_cluster_reports_a_bad_partition_as_bad_input(tmp_path):
    (tmp_path / "parts").mkdir()
    people().to_csv(tmp_path / "parts/1.csv"), people().drop(columns="sex").to_csv(tmp_path / "parts/2.csv")
    command = [sys.executable, "-m", "evenhand", "eval", "--pred", "parts", "--sensitive", "sex", "--dask", "local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "2.csv has no column 'sex'" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
