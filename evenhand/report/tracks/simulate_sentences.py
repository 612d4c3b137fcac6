"""What the simulations found, in words: of the user's own models, and of the planners."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from evenhand.messages.figures import number, with_minus
from evenhand.report.tracks.simulate_groups import in_place_of_the_first, shut_out
from evenhand.report.tracks.simulate_tables import direction, model_titles, single, size, spoken, stated, titled
from evenhand.report.wording import series

if TYPE_CHECKING:
    from evenhand.simulate.results import AgentResult, Comparison, Deployment, Final

_COURSES = {-1: "surely narrower", 0: "not surely different", 1: "surely wider"}
_VERBS = {-1: "narrows", 0: "does not surely change", 1: "widens"}
_GAPS = {"approval_gap": "approvals", "success_chance_gap": "the chance of success"}
_KEPT = {"pass": "kept its limit", "fail": "did not keep its limit", "undecided": "may not have kept its limit"}


class Outcome(NamedTuple):
    """What a model does to the gaps in the long run, against the baseline."""

    model: str
    sentence: str
    widens: bool


def outcomes(deployed: "Deployment") -> list[Outcome]:
    """One for each model but the baseline. Those that widen a gap come first."""
    result, titles = stated(deployed), model_titles(deployed)
    (_, baseline), *others = result["agents"].items()
    found = []
    for name, agent in others:
        signs = {metric: direction(single(agent["difference"][metric])) for metric in _GAPS}
        in_full = []
        for metric in sorted(signs, key=signs.__getitem__):
            before, after = (size(single(one["metrics"][metric])["mean"]) for one in (baseline, agent))
            in_full.append(f"{_VERBS[signs[metric]]} the gap in {_GAPS[metric]} ({before} → {after})")
        joint = " and " if len(set(signs.values())) == 1 else ", but "
        sentence = f"After {result['steps']:,} rounds, the {titles[name]} model {joint.join(in_full)}."
        found.append(Outcome(titles[name], sentence, 1 in signs.values()))
    return sorted(found, key=lambda one: not one.widens)


def deployment_sentences(deployed: "Deployment") -> Iterator[str]:
    if not deployed["strengths"]:
        yield f"The tabular models were not deployed: simulate.deploy.effects has none for {deployed['dataset']}."
        return
    result, titles = stated(deployed), model_titles(deployed)
    for outcome in outcomes(deployed):
        yield outcome.sentence
        yield in_place_of_the_first(titled(deployed, result), outcome.model)
    yield from shut_out(titled(deployed, result))
    courses = []
    for name, agent in result["agents"].items():
        first, last = (single(agent["curves"]["approval_gap"], step)["mean"] for step in (0, -1))
        courses.append(f"from {size(first)} to {size(last)} under the {titles[name]} model")
    yield f"Over time, the gap in approvals goes {series(courses, 6)}."

    if repairs := deployed.get("repairs"):
        names = series(map(spoken, repairs))
        yield f"The baseline's scores were given to {names}, which is right only for a repair of that model."
    for name in list(result["agents"])[1:]:
        for metric, gap in _GAPS.items():
            by_direction: dict[int, list[str]] = {}
            for one in deployed["strengths"]:
                change = single(one["agents"][name]["difference"][metric])
                by_direction.setdefault(direction(change), []).append(f"{one['strength']:g}")
            clauses = [f"{_COURSES[sign]} at strength {series(found, 20)}" for sign, found in by_direction.items()]
            ending = "so that depends on the assumed effects" if len(clauses) > 1 else "which is every strength tried"
            yield f"With the {titles[name]} model, the final gap in {gap} is {'; '.join(clauses)}, {ending}."


def deployment_assumptions(deployed: "Deployment") -> list[str]:
    """The one that the user made comes first."""
    events = {"success": "success", "failure": "failure", "rejected": "rejection"}
    effects = {
        name: ", ".join(f"{amount:+,g} after a {events[event]}" for event, amount in effect.items() if amount) or "0"
        for name, effect in deployed["effects"].items()
    }
    return [
        f"Decisions change {series(effects)} by the amounts that you stated, and nothing else.",
        f"Those amounts are: {'; '.join(f'{name} {with_minus(amounts)}' for name, amounts in effects.items())}.",
        f"People are drawn from the test rows of {deployed['dataset']}. All apply in every round. No model is refit.",
        f"A separate model (test AUC {number(deployed['outcome_auc'])}) decides who succeeds. It takes the labels as "
        "the truth, and a feature's link with them as a cause.",
    ]


def trade_off(result: "Comparison", label: str) -> str:
    """What an agent earns and the gaps that it leaves, beside the first agent's."""
    (first, baseline), agent = next(iter(result["agents"].items())), result["agents"][label]
    limited = [one["limit"]["gap"] for one in result["agents"].values() if "limit" in one]
    figures = []
    for metric in filter(None, dict.fromkeys([result["utility"], result["gap"], *limited])):
        before, after = (one["metrics"][metric]["mean"] for one in (baseline, agent))
        if isinstance(before, list) or isinstance(after, list):
            continue
        if label == first:
            figures.append(f"{spoken(metric)} {size(after)}")
        else:
            doubt = "" if direction(single(agent["difference"][metric])) else " (could be chance)"
            figures.append(f"{spoken(metric)} {size(before)} → {size(after)}{doubt}")
    subject = label if label == first else f"{label} in place of {first}"
    return f"{subject} gives {series(figures or ['only figures by group'])}."


def _with_interval(found: "Final") -> str:
    one = single(found)
    return f"{size(one['mean'])} ({size(one['low'])} to {size(one['high'])})"


def broken_limits(result: "Comparison") -> Iterator[str]:
    for label, agent in result["agents"].items():
        if "against_fixed" in agent and agent["limit"]["verdict"] != "pass":
            yield f"{spoken(label)} {_KEPT[agent['limit']['verdict']]}."


def planner_sentences(result: "Comparison") -> Iterator[str]:
    for label, agent in result["agents"].items():
        if (limit := agent.get("limit")) is None:
            continue
        gap = f"the {spoken(limit['gap'])} is {_with_interval(agent['metrics'][limit['gap']])}"
        sentences = [f"{spoken(label)} {_KEPT[limit['verdict']]} of {limit['max_gap']:g} on fresh runs: {gap}."]
        if floor := limit.get("missed_floor"):
            sentences.append(
                f"Group {floor['group']}'s {spoken(floor['metric'])} is not surely above the {size(floor['level'])} "
                "that lending for profit alone gives, so the gap may have closed by lowering others."
            )
        if "rule" in agent:
            sentences.append(f"Its rule is {agent['rule']}.")
        if "against_fixed" in agent:
            sentences.append(_over_fixed_rule(result, agent))
        if agent.get("in_new_setting"):
            sentences.append("It was made for other settings, another length of run or another limit.")
        yield " ".join(sentences)


def _over_fixed_rule(result: "Comparison", planner: "AgentResult") -> str:
    if "rule" in planner:
        return "Planning gains nothing: training found nothing better than this fixed rule."
    against = planner["against_fixed"]
    fixed = result["agents"][against["agent"]]
    rival = "a fixed rule that may no longer be the best" if fixed.get("in_new_setting") else "the best fixed rule"
    # With a reward of the user's own, the usual measure is not what was maximised.
    metric = "reward" if "reward" in planner["metrics"] else str(result["utility"])
    change = f"the difference in {spoken(metric)} is {_with_interval(against['difference'][metric])}"
    sign = direction(single(against["difference"]["reward"]))
    limit = planner["limit"]
    fixed_breaks = (single(fixed["metrics"][limit["gap"]])["low"] or 0) > limit["max_gap"]
    if sign > 0 and limit["verdict"] != "pass":
        verdict = f"earns more than {rival}, but perhaps only by breaking the limit"
    elif sign > 0:
        verdict = f"beats {rival}"
    elif limit["verdict"] == "pass" and fixed_breaks:
        verdict = f"gains only the limit, which {rival} breaks"
    else:
        verdict = f"gains nothing over {rival}" + ", and does surely worse" * (sign < 0)
    return f"Planning {verdict}: {change}."
