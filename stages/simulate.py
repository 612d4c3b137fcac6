"""Compare the agents of the scenario that the first argument names."""

import sys

from evenhand.core.console import run_and_exit
from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.params import PARAMS_FILE, computing_as_set, load_track
from evenhand.core.plugins import importing_from
from evenhand.core.storage import output_folder, write_json, write_text
from evenhand.core.tracks import SIMULATE, SIMULATION_FILES
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.simulate.scenarios import run_scenario
from evenhand.simulate.settings import SimulateParams


@worded_for("file")
def main(name: str = "") -> None:
    declare_inputs("simulate")
    params, seed = load_track(SimulateParams, "simulate")
    if name not in params.scenarios:
        raise InputError(f"{PARAMS_FILE} has no scenario {name!r}. {did_you_mean(name, params.scenarios)}")
    source = f"{PARAMS_FILE}, scenario {name}"
    with importing_from(SIMULATION_FILES), computing_as_set(), output_folder(SIMULATE.models / name) as planners:
        result = run_scenario(params.scenarios[name], seed, source, SIMULATION_FILES, planners)
        # DVC warns of an output folder that is empty.
        write_text(planners / "README.md", "Any planners that this scenario trains are stored here.\n")
    write_json(SIMULATE.plots / "scenarios" / f"{name}.json", result)


if __name__ == "__main__":
    run_and_exit(lambda: main(*sys.argv[1:2]))
