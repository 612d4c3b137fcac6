"""Run the tabular models against a population that their decisions change."""

from evenhand.core.console import run_and_exit
from evenhand.core.errors import InputError
from evenhand.core.params import computing_as_set, load_track
from evenhand.core.storage import write_json
from evenhand.core.tracks import SIMULATE, TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.simulated_models import delivered_kind, models_to_deploy
from evenhand.simulate.deploy import deploy
from evenhand.simulate.settings import SimulateParams
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.outputs import audit_settings
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    declare_inputs("simulate_deploy")
    params, seed = load_track(SimulateParams, "simulate")
    tabular, _ = load_track(TabularParams, "tabular")
    dataset = load_prepared(TABULAR, tabular.dataset)
    if has_numeric_label(dataset):
        raise InputError("simulate_deploy follows yes-or-no decisions, and the tabular label is a number.")
    is_deployed = bool(params.deploy.effects.get(dataset.about["name"]))
    models = models_to_deploy(TABULAR.models, params.deploy.models, dataset) if is_deployed else {}
    rule = audit_settings(dataset, tabular)
    with computing_as_set():
        deployed = deploy(dataset, models, rule, params.deploy, seed)
    write_json(SIMULATE.plots / "deploy.json", {**deployed, "delivered": delivered_kind(TABULAR.models)})


if __name__ == "__main__":
    run_and_exit(main)
