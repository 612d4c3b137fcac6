"""Every public function and class says what each of its parameters is."""

import inspect
import re

import pytest

import evenhand
from evenhand import llm, simulate, text
from evenhand.raters.reward.serving import RewardModel
from evenhand.recommend.serving import Policy
from evenhand.report.api import AuditReport
from evenhand.report.raters_api import RatersAudit

NAMED = [getattr(module, name) for module in (evenhand, llm, simulate, text) for name in module.__all__]


def own_methods(kind):
    methods = [one for name, one in vars(kind).items() if not name.startswith("_") and inspect.isfunction(one)]
    return [one for one in methods if one.__module__.startswith("evenhand")]


CLASSES = [*filter(inspect.isclass, NAMED), Policy, AuditReport, RatersAudit, RewardModel]
PUBLIC = [*NAMED, Policy, *(method for kind in CLASSES for method in own_methods(kind))]


@pytest.mark.parametrize("public", [one for one in PUBLIC if one is not evenhand.InputError], ids=lambda x: x.__name__)
def test_every_parameter_is_documented(public):
    documented = re.findall(r"(?m)^ +\**(\w+): |`(\w+)`", public.__doc__)
    assert set(inspect.signature(public).parameters) - {"self"} <= {name for pair in documented for name in pair}
