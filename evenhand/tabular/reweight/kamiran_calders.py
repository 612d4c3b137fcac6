"""The weights that make label and slice independent (Kamiran and Calders 2012). The agent starts from them."""

from collections.abc import Iterator

from evenhand.tabular.mitigation import Alternative, Mitigator, Proposal, Task, reweighted


def propose(task: Task, baseline: Alternative) -> Iterator[Proposal]:
    actions = task.fitter.actions
    yield reweighted(task.fitter, actions.weights(actions.kamiran_calders()))


MITIGATOR = Mitigator("Kamiran-Calders", propose, is_yardstick=True)
