"""What was found of the recommender's policies, beyond what the brief says."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evenhand.fairness.results import excludes_zero
from evenhand.messages.figures import number
from evenhand.report.sentences import finding_sentences
from evenhand.report.tracks import recommend_advice
from evenhand.report.wording import in_hundredths, interval, sentence_case, series

if TYPE_CHECKING:
    from evenhand.recommend.results import AttributeLean, PolicyResult
    from evenhand.report.tracks.recommend import RecommendSection

NO_FEEDBACK = "No rater has given feedback, so the policy is PPO's, passed on as it was."


def findings(section: "RecommendSection") -> Iterator[str]:
    details, policies = section.details, section.policies
    if "advice" in details:
        yield from _on_caution(section)
    best = section.best_without_parity
    yield f"Without parity, the best policy is {section.policy_title(best['policy'])}, at {interval(best['value'])}."
    yield from _on_gaps(section)
    yield next(finding_sentences(section.audit), "No two groups can be compared.")
    yield (
        f"Offering everyone {details['constant_action']}, which has perfect parity, is worth "
        f"{number(policies['constant']['value']['value'])}."
    )
    yield from _against_constant([policies[name] for name in dict.fromkeys(["ppo", section.chosen])])
    if poor := [section.policy_title(name) for name, one in policies.items() if one.get("poor_overlap")]:
        named = series(poor, 8)
        yield f"The log has little evidence on what these policies do, so trust their values less: {named}."
    yield from _on_feedback(section)
    if "advice" in details:
        yield recommend_advice.in_full(details["advice"], section.is_log)


def _on_caution(section: "RecommendSection") -> Iterator[str]:
    if section.details["pull"]:
        yield "The training rows show little or no gain from going far from the logged policy, so PPO kept near it."


def _on_gaps(section: "RecommendSection") -> Iterator[str]:
    policies = section.policies
    final, free = policies[section.chosen], section.best_without_parity
    yield (
        f"The widest gap between groups is in being offered {next(iter(section.gaps(section.chosen)))}. Over the "
        f"judged groups, the widest is {interval(final['parity_gap'])}, against {interval(free['parity_gap'])} "
        f"without parity and {interval(policies['logged']['parity_gap'])} as logged."
    )
    if section.is_by_category:
        item, gap = next(iter(section.gaps(section.chosen, of_items=True).items()))
        yield f"Parity is judged by category. Among single items, the widest gap is {number(gap)}, in {item}."
    if (leaning := section.details.get("leaning")) and leaning["items"] > 1:
        yield (
            f"Taken together, the {leaning['items']:,} items that lean toward {leaning['slice']} are "
            f"{in_hundredths(leaning['own'])}% of its offers and {in_hundredths(leaning['rest'])}% of the others': "
            f"a gap of {interval(leaning['gap'])}, which no requirement judges."
        )


def _on_feedback(section: "RecommendSection") -> Iterator[str]:
    if not section.is_tuned:
        yield NO_FEEDBACK
        return
    source = "simulated feedback" if section.is_simulated else "the raters' feedback"
    before, final = section.policies["ppo"], section.policies["feedback"]
    yield (
        f"Before {source}, the {section.value_title} was {number(before['value']['value'])} and the widest gap "
        f"{number(before['parity_gap']['value'])}. After it, they are {interval(final['value'])} and "
        f"{number(final['parity_gap']['value'])}."
    )
    yield from (_dependence(source, result) for result in section.details["feedback"]["audit"])


def _against_constant(policies: list["PolicyResult"]) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {"surely beats": [], "can't be told from": [], "is surely worse than": []}
    for policy in policies:
        gain, how = policy["against_constant"], "can't be told from"
        if gain["value"] is not None and excludes_zero(gain):
            how = "surely beats" if gain["value"] > 0 else "is surely worse than"
        outcomes[how].append("PPO" if policy["policy"] == "ppo" else "feedback")
    for how, names in outcomes.items():
        if names:
            subject = "the policy, before and after feedback," if len(names) > 1 else f"the {names[0]} policy"
            yield f"In value, {subject} {how} the constant one."


def _dependence(source: str, result: "AttributeLean") -> str:
    by_lean = sorted(result["raters"], key=lambda one: -one["lean"])
    raters = [one["rater"] for one in by_lean if one["differs"]]
    dependence = f"depends on {result['attribute']} beyond what the context explains."
    if not (result["differs"] or raters):
        return f"There is no sign that {source} {dependence}"
    drivers = f" It shows most in {series(raters)}." if raters else ""
    return f"{sentence_case(source)} {dependence}{drivers}"
