"""A track's results in a few plain sentences."""

from collections.abc import Iterator
from itertools import islice

from evenhand.core.results import TrackResults
from evenhand.report.change_sentences import change_sentences, wider_gaps
from evenhand.report.sentences import finding_sentences
from evenhand.report.simulation_parts import simulation_sentences
from evenhand.report.text_sentences import COLLAPSED, Part, swap_sentences
from evenhand.report.wording import POLICIES, interval, number, sentence_case, series

_METRIC_OF_OBJECTIVE = {
    "bpsn_auc": "bpsn_auc",
    "bnsp_auc": "bnsp_auc",
    "subgroup_auc": "auc",
    "worst_auc": "auc",
    "worst_accuracy": "accuracy",
    "equal_opportunity": "tpr",
    "equalised_odds": "tpr",
    "demographic_parity": "selection_rate",
}


def aimed_metric(search: Part) -> str:
    return _METRIC_OF_OBJECTIVE.get(search["settings"]["objective"], "bpsn_auc")


def track_sentences(results: TrackResults) -> list[str]:
    return list(
        {"tabular": _tabular, "recommend": _recommend, "text": _text, "simulate": simulation_sentences}[results.track](
            results.details
        )
    )


def _tabular(details: Part) -> Iterator[str]:
    audit, search = details["audit"], details["search"]
    yield from finding_sentences(audit)
    if search["outcome"] == "reweighted":
        yield from change_sentences(audit, aimed_metric(search), "With reweighting, the")
    else:
        yield search["message"]


def _text(details: Part) -> Iterator[str]:
    audit = details["audit"]
    if details["debias"]["outcome"] == "collapsed":
        yield COLLAPSED
    yield from swap_sentences(audit["text"])
    if audit["text"]["models"][-1] not in audit["text"]["collapsed"]:
        yield from islice(finding_sentences(audit), 1)
        yield from wider_gaps(audit)


def _recommend(details: Part) -> Iterator[str]:
    policies = {one["policy"]: one for one in details["policies"]}
    feedback = details["feedback"]
    source = "simulated feedback" if feedback["source"] == "simulated" else "the raters' feedback"
    final, before, loose = (policies[name] for name in ("feedback", "ppo", "feedback_unconstrained"))
    yield (
        f"The widest gap between groups in being offered any one action is {number(before['parity_gap']['value'])} "
        f"before {source} and {interval(final['parity_gap'])} after it. Fine-tuning without the fairness measures "
        f"gives {interval(loose['parity_gap'])}."
    )
    yield next(finding_sentences(details["audit"]), "No two groups can be compared.")
    unit = "mean reward" if details["dataset"]["kind"] == "log" else "share of choices matched"
    yield (
        f"The value ({unit}) is {number(before['value']['value'])} before {source} and {interval(final['value'])} "
        f"after it. Offering everyone {details['constant_action']}, which has perfect parity, is worth "
        f"{number(policies['constant']['value']['value'])}."
    )
    gains = {POLICIES[name]: policies[name]["against_constant"] for name in ("ppo", "feedback")}
    outcomes = {
        "surely beats": [name for name, gain in gains.items() if gain["low"] > 0],
        "can't be told from": [name for name, gain in gains.items() if gain["low"] <= 0 <= gain["high"]],
        "is surely worse than": [name for name, gain in gains.items() if gain["high"] < 0],
    }
    for how, names in outcomes.items():
        if names:
            subject = "the policy, before and after feedback," if len(names) > 1 else f"the {names[0]} policy"
            yield f"In value, {subject} {how} the constant one."
    if poor := [POLICIES[name] for name, one in policies.items() if one.get("poor_overlap")]:
        yield f"The log has little evidence on what these policies do, so trust their values less: {series(poor, 8)}."
    for result in feedback["audit"]:
        raters = [one["rater"] for one in sorted(result["raters"], key=lambda one: -one["lean"]) if one["differs"]]
        dependence = f"depends on {result['attribute']} beyond what the context explains."
        if result["differs"] or raters:
            drivers = f" It shows most in {series(raters)}." if raters else ""
            yield f"{sentence_case(source)} {dependence}{drivers}"
        else:
            yield f"There is no sign that {source} {dependence}"
