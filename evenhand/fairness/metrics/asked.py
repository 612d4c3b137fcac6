"""The metrics of one audit: the built-in ones, and the plug-ins that its settings name."""

from collections.abc import Collection

from evenhand.data.columns.labels import Task
from evenhand.fairness.metrics.catalogue import FAMILIES, METRICS
from evenhand.fairness.metrics.family import Family
from evenhand.fairness.plug_in_metrics import PlugInMetric, refuse_taken_names
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.settings import AuditSpec


class AskedMetrics:
    def __init__(self, spec: AuditSpec, task: Task) -> None:
        rules = [parse_rule(one.rule) for one in spec.require]
        refuse_taken_names([*spec.metrics, *(name for rule in rules for name in (rule.name, *rule.metrics))])
        self._plug_ins = {name: PlugInMetric(name, task) for name in spec.plug_in_metrics}
        self.metrics = METRICS | {name: plug_in.metric for name, plug_in in self._plug_ins.items()}

    def families(self, names: Collection[str], predictions: Predictions) -> list[Family]:
        """Those that give the named metrics."""
        built_in = [family(predictions) for family in FAMILIES if family.metrics.keys() & names]
        return built_in + [plug_in.family(predictions) for name, plug_in in self._plug_ins.items() if name in names]
