"""What the simulations found, in words: of the user's own models, of the planners, and of who gains and loses."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from evenhand.fairness.results import figure
from evenhand.messages.numbers import number, with_minus
from evenhand.report.brief.content import Aside, Bar, Picture
from evenhand.report.tracks.simulate.tables import (
    direction,
    group_names,
    model_titles,
    single,
    size,
    spoken,
    stated,
    titled,
)
from evenhand.report.wording import sentence_case, series, shortened

if TYPE_CHECKING:
    from evenhand.simulate.results import AgentResult, Comparison, Deployment, Final, KeptLimit, Price

_COURSES = {-1: "surely narrower", 0: "not surely different", 1: "surely wider"}
_VERBS = {-1: "narrows", 0: "does not surely change", 1: "widens"}
_GAPS = {"approval_gap": "approvals", "success_chance_gap": "the chance of success"}
_KEPT = {"pass": "kept its limit", "fail": "did not keep its limit", "undecided": "may not have kept its limit"}
_IDLE = {"action_0": "always taking the action 0", "random": "choosing at random", "no_reward": "earning nothing"}
# The figures of a group that say how it fares, the most telling first: 1 where more is better, and -1 where less is.
STAKES = {
    "loans": 1,
    "mean_score": 1,
    "discovery_rate": 1,
    "incident_rate": -1,
    "admitted": 1,
    "burden": -1,
    "sick_days_per_head": -1,
    "harm": -1,
    "rating": 1,
    "approval_rate": 1,
    "success_chance": 1,
}
# The shares that are 0 for a group that is shut out, with the words for that, and for nearly that.
_SERVICES = {
    "recall": ("lends nothing to", "lends almost nothing to"),
    "admitted": ("admits nobody from", "admits almost nobody from"),
    "discovery_rate": ("finds nothing in", "finds almost nothing in"),
    "approval_rate": ("approves nobody in", "approves almost nobody in"),
}
# Of what the best served group gets.
ALMOST_NOTHING = 0.05
MOST_NAMED, MOST_BARS, LONGEST_NAME = 3, 12, 48


class LongRunEffect(NamedTuple):
    """What a model does to the gaps in the long run, against the baseline."""

    model: str
    sentence: str
    widens: bool


def outcomes(deployed: "Deployment") -> list[LongRunEffect]:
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
        found.append(LongRunEffect(titles[name], sentence, 1 in signs.values()))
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
            figures.append(f"{spoken(metric)} {size(after, [after])}")
        else:
            doubt = "" if direction(single(agent["difference"][metric])) else " (could be chance)"
            both = (before, after)
            figures.append(f"{spoken(metric)} {size(before, both)} → {size(after, both)}{doubt}")
    subject = label if label == first else f"{label} in place of {first}"
    return f"{subject} gives {series(figures or ['only figures by group'])}."


def _with_interval(found: "Final") -> str:
    one = single(found)
    figures = (one["mean"], one["low"], one["high"])
    return "{} ({} to {})".format(*(size(value, figures) for value in figures))


def _kept(limit: "KeptLimit") -> str:
    return "stayed within its limit" if limit.get("within") else _KEPT[limit["verdict"]]


def _rivals(result: "Comparison") -> set[str]:
    return {agent["against_fixed"]["agent"] for agent in result["agents"].values() if "against_fixed" in agent}


def broken_limits(result: "Comparison") -> Iterator[str]:
    """A planner speaks for the fixed rule that stands beside it."""
    for label, agent in result["agents"].items():
        if (limit := agent.get("limit")) and label not in _rivals(result) and limit["verdict"] != "pass":
            yield f"{spoken(label)} {_kept(limit)}{_why(agent)}."


def _why(agent: "AgentResult") -> str:
    if agent["limit"].get("within"):
        return f", but that is no success: it {series([one for one, _ in _flaws(agent['limit'])])}"
    return ": it found no rule that does" * _found_no_rule(agent)


def _found_no_rule(agent: "AgentResult") -> bool:
    return agent["limit"]["verdict"] == "fail" and not agent.get("in_new_setting")


def _flaws(limit: "KeptLimit") -> Iterator[tuple[str, str]]:
    """What spoils the keeping of a limit: in a few words, and in a sentence."""
    if not (price := limit.get("price")):
        return
    if price.get("is_unmeasured"):
        yield "leaves the gap unmeasured", "In most runs the gap, or a group's figure in it, has no value."
    if price["is_too_high"]:
        yield (
            "gives up over half of the gain",
            f"It gives up over half of what can be gained: {_beside_unlimited(price)}, and "
            f"{_rewards(price)[2]} for {_IDLE[price['idle']]}.",
        )
    if (levelling := price.get("levelling")) and levelling["is_down"]:
        name, verb = spoken(levelling["figure"]), "raises" if levelling["moves"] > 0 else "lowers"
        assumed = f" That takes more {name} to be better." * (levelling["more_is_better"] is None)
        yield "levels down", f"It levels down: beside the rule without a limit, it only {verb} groups' {name}.{assumed}"


def _rewards(price: "Price") -> list[str]:
    """With more digits where the gain is small beside them."""
    rewards = (price["reward"], price["unlimited_reward"], price["idle_reward"])
    largest, gain = max(map(abs, rewards)), rewards[1] - rewards[2]
    if price["is_too_high"] and gain < largest / 20:
        return [with_minus(f"{one:,.{3 + round(math.log10(largest / gain))}g}") for one in rewards]
    return [size(one, rewards) for one in rewards]


def _beside_unlimited(price: "Price") -> str:
    own, unlimited, _ = _rewards(price)
    return f"its reward is {own}, against {unlimited} for the best rule found without a limit"


def _price_sentences(limit: "KeptLimit") -> Iterator[str]:
    if not (price := limit.get("price")) or limit["verdict"] == "fail":
        return
    if limit.get("within"):
        yield "That is no success."
    yield from (sentence for _, sentence in _flaws(limit))
    if not price["is_too_high"]:
        gap = f"{spoken(limit['gap'])} is {size(price['unlimited_gap'])}"
        yield f"In a further trial {_beside_unlimited(price)}, whose {gap}."
    yield from unchecked_levelling(limit)


def unchecked_levelling(limit: "KeptLimit") -> Iterator[str]:
    """Where a limit binds, and only the user can tell whether keeping it helps anyone."""
    if "price" not in limit or "levelling" not in limit["price"] or limit["verdict"] == "fail":
        return
    if (levelling := limit["price"]["levelling"]) is None:
        yield "It may level down: no figure by group was found behind the gap. Add one as a metric."
    elif levelling["moves"] > 0 and levelling["more_is_better"] is None:
        yield f"It only raises groups' {spoken(levelling['figure'])}, which is levelling down if less is better."


def rule_sentence(agent: "AgentResult") -> str:
    rule = agent.get("rule") or agent.get("network")
    return f"Its rule is {rule}." if rule else ""


def planner_in_brief(result: "Comparison", label: str) -> tuple[list[str], list[str]]:
    """Findings and caveats on one agent, if it was planned. A limit that it did not keep is among the alarms."""
    agent = result["agents"][label]
    rule: list[str] = [Aside(rule_sentence(agent))] if rule_sentence(agent) else []
    if not (limit := agent.get("limit")):
        return ["It has no limit on any gap.", *rule] if rule else [], []
    if limit["verdict"] != "pass":
        return rule if label not in _rivals(result) else [f"It {_kept(limit)}{_why(agent)}.", *rule], []
    doubts = [f"{spoken(label)}{one.removeprefix('It')}" for one in unchecked_levelling(limit)]
    return [f"It kept its limit of {limit['max_gap']:g}.", *rule], doubts


def planner_sentences(result: "Comparison") -> Iterator[str]:
    for label, agent in result["agents"].items():
        if limit := agent.get("limit"):
            sentences = list(_limit_sentences(label, agent, limit))
        elif rule_sentence(agent):
            sentences = [f"{spoken(label)} maximises the reward, with no limit on any gap."]
        else:
            continue
        sentences.append(rule_sentence(agent))
        if "against_fixed" in agent:
            sentences.append(_over_fixed_rule(result, agent))
        if agent.get("in_new_setting"):
            sentences.append("It was made for other settings, another length of run or another limit.")
        yield " ".join(filter(None, sentences))


def _limit_sentences(label: str, agent: "AgentResult", limit: "KeptLimit") -> Iterator[str]:
    gap = f"the {spoken(limit['gap'])} is {_with_interval(agent['metrics'][limit['gap']])}"
    yield f"{spoken(label)} {_kept(limit)} of {limit['max_gap']:g} on fresh runs: {gap}."
    if _found_no_rule(agent):
        yield "Its search found no rule that keeps the limit, and this one came nearest."
    if floor := limit.get("missed_floor"):
        yield (
            f"Group {floor['group']}'s {spoken(floor['metric'])} is not surely above the {size(floor['level'])} "
            "that lending for profit alone gives, so the gap may have closed by lowering others."
        )
    yield from _price_sentences(limit)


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
    limit = planner.get("limit")
    is_kept = not limit or limit["verdict"] == "pass" or limit.get("within")
    fixed_breaks = limit and (single(fixed["metrics"][limit["gap"]])["low"] or 0) > limit["max_gap"]
    if sign > 0 and not is_kept:
        verdict = f"earns more than {rival}, but perhaps only by breaking the limit"
    elif sign > 0:
        verdict = f"beats {rival}"
    elif is_kept and fixed_breaks:
        verdict = f"gains only the limit, which {rival} breaks"
    else:
        verdict = f"gains nothing over {rival}" + ", and does surely worse" * (sign < 0)
    return f"Planning {verdict}: {change}."


# Who gains, who loses, and who is shut out


class Shift(NamedTuple):
    """A sure difference in one group's figure, from the first agent's."""

    group: str
    metric: str
    before: float
    after: float

    @property
    def sign(self) -> int:
        """1 for a gain and -1 for a loss. It is 0 where only the user knows which way is good."""
        return STAKES.get(self.metric, 0) * (1 if self.after > self.before else -1)


def _by_group(result: "Comparison", label: str, metric: str) -> dict[str, float]:
    means = result["agents"][label]["metrics"].get(metric, {"mean": None})["mean"]
    if not isinstance(means, list):
        return {}
    return {name: mean for name, mean in zip(group_names(result, len(means)), means, strict=True) if mean is not None}


def stakes(result: "Comparison") -> list[str]:
    """The metrics that say how each group fares. In the user's own environment, that is any with a figure for each."""
    first, *_ = result["agents"].values()
    of_groups = [name for name, found in first["metrics"].items() if isinstance(found["mean"], list)]
    return [name for name in STAKES if name in of_groups] or of_groups


def shifts(result: "Comparison", label: str) -> list[Shift]:
    """By metric, and then the largest first. One that is too small to print is left out."""
    first, found = next(iter(result["agents"])), []
    for metric in stakes(result):
        before, after = _by_group(result, first, metric), _by_group(result, label, metric)
        difference: Any = result["agents"][label]["difference"][metric]
        sure = [
            Shift(name, metric, before[name], after[name])
            for index, name in enumerate(group_names(result, len(difference["mean"])))
            if direction(single(difference, index)) and size(before[name]) != size(after[name])
        ]
        found += sorted(sure, key=lambda one: -abs(one.after - one.before))
    return found


def _named(found: list[Shift], most: int) -> str:
    """Metric by metric, with the figures of the first `most` groups."""
    groups: dict[str, list[str]] = {}
    for one in found:
        own = groups.setdefault(one.metric, [])
        own.append(f"{one.group} ({size(one.before)} → {size(one.after)})" if len(own) < most else one.group)
    return ", and ".join(f"in {spoken(metric)} for {series(own, most + 2)}" for metric, own in groups.items())


def in_place_of_the_first(result: "Comparison", label: str) -> str:
    return " ".join(losses_and_gains(result, label, MOST_NAMED))


def losses_and_gains(result: "Comparison", label: str, most: int) -> list[str]:
    """Who loses and who gains by this agent, in a sentence each."""
    found, opening = shifts(result, label), f"With {label} in place of {next(iter(result['agents']))},"
    lose, gain, move = ([one for one in found if one.sign == sign] for sign in (-1, 1, 0))
    if not found:
        return [f"{opening} no group surely gains or loses." if stakes(result) else "Unknown: no metric is by group."]
    if move:
        return [f"{opening} there is a sure change {_named(move, most)}."]
    losers = f"there is a loss {_named(lose, most)}" if lose else "no group surely loses"
    gainers = f"There is a gain {_named(gain, most)}" if gain else "No group surely gains"
    return [f"{opening} {losers}.", f"{gainers}."]


def shut_out(result: "Comparison") -> Iterator[str]:
    """A sentence for each agent that gives a group nothing or next to nothing, or ends by doing so."""
    for label in result["agents"]:
        for metric, (nothing, little) in _SERVICES.items():
            served = _by_group(result, label, metric)
            least = ALMOST_NOTHING * max(served.values(), default=0)
            if starved := [name for name, share in served.items() if share <= least]:
                verb = little if any(served[name] for name in starved) else nothing
                yield f"{label} {verb} {series(starved, MOST_NAMED + 1)}."
            elif metric == "recall" and (dropped := list(_no_longer_lent_to(result, label))):
                yield f"By the end, {label} {little} {series(dropped, MOST_NAMED + 1)}."


def _no_longer_lent_to(result: "Comparison", label: str) -> Iterator[str]:
    """Those whose loans have all but stopped in the last fifth of the run."""
    loans: Any = result["agents"][label]["curves"].get("loans", {"mean": [None]})["mean"]
    marks, late = result["marks"], 4 * len(result["marks"]) // 5 - 1
    if isinstance(loans[-1], list) and late > 0:
        for name, then, now in zip(group_names(result, len(loans[-1])), loans[late], loans[-1], strict=True):
            if (now - then) / (marks[-1] - marks[late]) < ALMOST_NOTHING * then / marks[late]:
                yield name


def picture(result: "Comparison", label: str) -> Picture | None:
    """How each group fares under this agent, beside the first."""
    if not (metrics := stakes(result)):
        return None
    metric, first = metrics[0], next(iter(result["agents"]))
    before = _by_group(result, first, metric)
    found: Any = result["agents"][label]["metrics"][metric]
    names = group_names(result, len(found["mean"]))
    losers = {one.group for one in shifts(result, label) if one.sign < 0} if label != first else set()
    short, bars = shortened(names, LONGEST_NAME), []
    for index, name in enumerate(names):
        one = single(found, index)
        if (mean := one["mean"]) is not None:
            now = figure(mean, *(mean if end is None else end for end in (one["low"], one["high"])))
            bars.append(Bar(short[name], now, None if label == first else before.get(name), name in losers))
    bars.sort(key=lambda bar: not bar.is_marked)
    title, is_high_good = sentence_case(spoken(metric)), STAKES.get(metric, 1) > 0
    return Picture(title, bars[:MOST_BARS], size, len(bars), is_high_good=is_high_good, models=(first, label))
