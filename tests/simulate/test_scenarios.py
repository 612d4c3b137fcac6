"""What a scenario's stage writes, the page's stage reads."""

import json
from pathlib import Path

import pytest
import yaml

from evenhand.core.storage import write_json
from evenhand.simulate.scenarios import collect, run_scenario
from evenhand.simulate.settings import SimulateParams
from tests.helpers import ROOT

SHIPPED = yaml.safe_load((ROOT / "params.yaml").read_text())["simulate"]["scenarios"]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_stored_scenario_is_read_back_whole(name, tmp_path):
    short = SHIPPED[name] | {"agents": SHIPPED[name]["agents"][:2], "steps": 5, "runs": 3}
    params = SimulateParams(scenarios={name: short})
    path = tmp_path / f"{name}.json"
    write_json(path, run_scenario(params.scenarios[name], 0, "test", Path()))
    results = collect(params, 0, tmp_path, tmp_path / "no deployment.json")
    assert results.details["scenarios"] == {name: json.loads(path.read_text())}
