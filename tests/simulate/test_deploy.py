"""The tabular track's models, and a repair, against a population that they change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, load_model
from evenhand.core.results import TrackResults
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import AuditSpec
from evenhand.project.simulated_models import delivered_kind, models_to_deploy
from evenhand.report.section import section_of
from evenhand.report.tracks.simulate.sentences import deployment_sentences
from evenhand.report.tracks.simulate.tables import stated
from evenhand.simulate.deploy import deploy
from evenhand.simulate.settings import DeploySettings
from evenhand.tabular.commands import load_config, load_trainer
from evenhand.tabular.outputs import stored_predictions
from tests.helpers import evenhand, training_config

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    config = training_config(folder, reweigh={"objective": "demographic_parity", "episodes": 10})
    for command, name in (("train", "baseline"), ("rl-train", "reweighted")):
        assert evenhand(command, "--config", config, "--out", folder / name) == 0
    return folder, load_trainer(load_config(config), config, folder).dataset


def deployed_with(trained, **others):
    folder, dataset = trained
    effects = {dataset.about["name"]: {"Late Payments": {"rejected": 1}}}
    settings = DeploySettings(effects=effects, strengths=[0], rounds=3, runs=60, people=400)
    deployed = deploy(dataset, models_to_deploy(folder, others, dataset), AuditSpec(), settings, 0)
    return {**deployed, "delivered": delivered_kind(folder)}


def test_deployed_models_start_where_the_audit_left_them_and_effects_move_the_population(trained):
    (folder, dataset), deployed = trained, deployed_with(trained)
    still, moving = (one["agents"]["baseline"]["curves"] for one in (deployed["strengths"][0], stated(deployed)))
    audited, slices = (
        stored_predictions(dataset, folder / "baseline", "test", Population.of(dataset, AuditSpec()))[0],
        dataset.part("test").slices()[0],
    )
    rates = np.bincount(slices, audited.decision) / np.bincount(slices)
    np.testing.assert_allclose(still["approval_rate"]["mean"], [rates] * 3, atol=0.03)
    rise = np.subtract(moving["mean late_payments"]["mean"][0], still["mean late_payments"]["mean"][0])
    np.testing.assert_allclose(rise, 1 - rates, atol=0.05)
    assert (np.diff(moving["success_chance"]["mean"], axis=0) < 0).all()
    assert "surely narrower at strength 0 and 1" in " ".join(deployment_sentences(deployed))

    assert delivered_kind(folder) == "reweighted"


@pytest.mark.parametrize("options", [[], ["--use-attribute"]])
def test_a_repair_is_deployed_on_the_baselines_scores(trained, tmp_path, options):
    folder, dataset = trained
    scored, repair = tmp_path / "scored.csv", tmp_path / "repair"
    assert evenhand("predict", "--model", folder / "baseline", "--csv", folder / "loans.csv", "--out", scored) == 0
    roles = ["--label", "approved", "--sensitive", "sex", "--features", *dataset.features, *options]
    assert evenhand("repair", "--pred", scored, *roles, "--require", "impact_ratio>=0.8", "--out", repair) in (0, 3)
    test = dataset.part("test")
    decided = load_model(repair).predict(pd.read_csv(scored).iloc[test.rows.row])
    rates = np.bincount(test.slices()[0], decided) / np.bincount(test.slices()[0])
    agents = deployed_with(trained, mended=str(repair))["strengths"][0]["agents"]
    np.testing.assert_allclose(agents["mended"]["metrics"]["approval_rate"]["mean"], rates, atol=0.03)
    assert abs(rates - agents["baseline"]["metrics"]["approval_rate"]["mean"]).max() > 0.05


def test_a_model_of_other_features_is_refused(trained):
    folder, dataset = trained
    other = replace(dataset, features=dataset.features.drop(columns="income"))
    with pytest.raises(InputError, match=r"old can't score .*'income'"):
        models_to_deploy(folder, {"old": str(folder / "baseline")}, other)


def test_a_gap_that_the_fix_widens_leads_the_section(trained):
    deployed = deployed_with(trained) | {"delivered": "repaired"}
    stated(deployed)["agents"]["reweighted"]["difference"]["success_chance_gap"] |= {"low": 0.01, "high": 0.02}
    section = section_of(TrackResults("simulate", {}, {}, {"scenarios": {}, "deploy": deployed}))
    first = next(section.sentences())
    assert first.startswith("After 3 rounds, the repaired model narrows the gap in approvals")
    assert ", but widens the gap in the chance of success" in first
    assert section.brief().finding.startswith(first)
