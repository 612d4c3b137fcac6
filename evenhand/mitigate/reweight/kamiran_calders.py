"""The weights that make label and slice independent (Kamiran and Calders 2012). The agent starts from them."""

from collections.abc import Iterator

from evenhand.mitigate.problem import Alternative, Mitigator, Problem, Proposal, reweighted


def _kamiran_calders(task: Problem, baseline: Alternative) -> Iterator[Proposal]:
    actions = task.fitter.actions
    yield reweighted(task.fitter, actions.weights(actions.kamiran_calders()))


KAMIRAN_CALDERS = Mitigator("Kamiran-Calders", _kamiran_calders, is_yardstick=True)
