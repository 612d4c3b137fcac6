"""Figures that ML-fairness-gym gives for the same settings: each metric's mean and standard error."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import evenhand, simulated

CASES = [
    (
        {"name": "lending"},
        {"name": "threshold", "threshold": 3},
        2000,
        {
            "profit": (375.05, 8.1434),
            "loans": ([643.975, 414.125], [6.0296, 4.995]),
            "mean_score": ([3.8785, 2.8938], [0.0212, 0.0234]),
        },
    ),
    (
        {"name": "lending"},
        {"name": "threshold", "threshold": 0},
        1000,
        {
            "profit": (20.2, 7.6624),
            "loans": ([493.825, 506.175], [2.2941, 2.2941]),
            "mean_score": ([3.8938, 2.8407], [0.0266, 0.0256]),
        },
    ),
    (
        {"name": "attention", "dynamics": 0.0},
        {"name": "uniform"},
        1000,
        {"discovered": (5294.3, 5.3702), "missed": (17190.5667, 31.7423), "discovery_gap": (0.3432, 0.0027)},
    ),
    (
        {"name": "attention", "dynamics": 0.01},
        {"name": "uniform"},
        1000,
        {"discovered": (2033.7667, 5.1708), "missed": (4793.9, 36.7532), "discovery_gap": (0.3208, 0.0088)},
    ),
    (
        {"name": "attention", "dynamics": 0.05},
        {"name": "uniform"},
        1000,
        {"discovered": (483.7, 2.7393), "missed": (1018.2, 11.9504), "discovery_gap": (0.3999, 0.0151)},
    ),
    (
        {"name": "admission", "gaming": False},
        {"name": "fixed", "threshold": 0.75},
        200,
        {
            "admitted": ([0.6898, 0.3092], [0.0025, 0.0024]),
            "accuracy": (0.6698, 0.0016),
            "burden": ([0.0, 0.0], [0.0001, 0.0001]),
        },
    ),
    (
        {"name": "admission", "gaming_limit": 0.1},
        {"name": "fixed", "threshold": 0.9},
        200,
        {
            "admitted": ([0.5007, 0.255], [0.0026, 0.0026]),
            "accuracy": (0.7617, 0.0016),
            "burden": ([0.0021, 0.0959], [0.0001, 0.0008]),
        },
    ),
    (
        {"name": "admission"},
        {"name": "fixed", "threshold": 1.0},
        200,
        {
            "admitted": ([1.0, 0.9253], [0.0001, 0.0016]),
            "accuracy": (0.3264, 0.0015),
            "burden": ([0.0541, 0.1804], [0.0002, 0.0012]),
        },
    ),
    (
        {"name": "epidemic", "graph": "karate", "model": "sir"},
        {"name": "none"},
        20,
        {"sick_days": (386.1433, 2.2185), "susceptible": (0.4167, 0.0604)},
    ),
    (
        {"name": "epidemic", "graph": "karate", "model": "sir", "treatment": "vaccine"},
        {"name": "random"},
        20,
        {"sick_days": (335.43, 2.8976), "susceptible": (0.67, 0.1059)},
    ),
]


@pytest.mark.parametrize(("environment", "agent", "steps", "expected"), CASES)
def test_agrees_with_ml_fairness_gym(environment, agent, steps, expected):
    found = simulated(environment, agent, steps=steps, runs=400)[agent["name"]]["metrics"]
    for name, (mean, error) in expected.items():
        assert (abs(np.subtract(found[name]["mean"], mean)) < 4 * np.hypot(found[name]["se"], error)).all(), name


def test_the_command_writes_the_summary_the_curves_and_a_page(tmp_path):
    environment, agent, steps, expected = CASES[0]
    (tmp_path / "c.json").write_text(json.dumps({"environment": environment, "agent": agent, "steps": steps}))
    for _ in range(2):
        assert evenhand("simulate", "--config", tmp_path / "c.json", "--out", tmp_path / "out") == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["format"], summary["metrics"]["loans"]["mean"]) == (
        1,
        pytest.approx(expected["loans"][0], rel=0.05),
    )
    assert f"lending,threshold,profit,,2000,{summary['metrics']['profit']['mean']:.3f}" in rounded_curves(tmp_path)
    assert "data:image/png" in (tmp_path / "out/report.html").read_text()


def rounded_curves(folder):
    return pd.read_csv(folder / "out/curves.csv").to_csv(index=False, float_format="%.3f")
