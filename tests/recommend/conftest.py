import pytest

from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.offline.fitting import fit_estimates
from evenhand.recommend.settings import RewardModelSettings
from tests.helpers import ROOT

DEMO = ROOT / "data/demo_offers"


@pytest.fixture(scope="session")
def demo():
    """The synthetic log and its estimates."""
    dataset = prepare(load_spec(OfferSpec, DEMO), DEMO, SplitSettings(), 0)
    return dataset, fit_estimates(dataset, RewardModelSettings(), 0)[0]


@pytest.fixture(scope="session")
def train(demo):
    return demo[1].take(demo[0].mask("train"))
