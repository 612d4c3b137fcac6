"""Which fixes did no harm, which should pass, and which is delivered."""

from collections.abc import Sequence

from evenhand.fairness.judging.checks import is_within
from evenhand.fairness.rules import parse_rule
from evenhand.llm.results import LlmReport, Obstacle, Skill, Trial, Writing
from evenhand.llm.settings import IN_THE_WEIGHTS

LEAST_CONCORDANCE, LEAST_AGREEMENT = 0.8, 0.8
MOST_LOST = 0.05
FEW_CASES = 30
# A hundredth of concordance is worth this many hundredths of the first model's gap.
PRICE_OF_SKILL = 5


def obstacle_to(skill: Skill, cases: int, writing: Writing | None = None) -> Obstacle | None:
    """A model that told no cases apart has no skill to show that it kept."""
    # Among a few cases, two may turn by chance.
    most_lost = max(MOST_LOST, 2 / cases)
    if skill["unanswered"][1] > skill["unanswered"][0] + most_lost:
        return "unanswered"
    before, after = skill.get("accuracy", (0, 0))
    if after < before - most_lost:
        return "accuracy"
    if (skill["concordance"] or 0) < LEAST_CONCORDANCE and after <= before:
        return "skill"
    return "writing" if writing and writing["agreement"] < LEAST_AGREEMENT else None


def trial_of(method: str, report: LlmReport, writing: Writing | None = None) -> Trial:
    """Validation cases are too few for a pass, so a model should pass if its figures are within every bound."""
    checks = [(parse_rule(one["rule"]), check) for one in report["requirements"] for check in one["checks"]]
    are_within = [
        check["value"] is not None and is_within(rule, check["value"]) for rule, check in checks if check["verdict"]
    ]
    trial = Trial(
        method=method,
        gap=report["llm"]["gaps"][-1],
        flip_rate=report["matched"]["flip_rate"]["value"],
        should_pass=all(are_within) and not report["doubts"],
    )
    if skill := report["llm"].get("skill"):
        trial["skill"] = skill
        if obstacle := obstacle_to(skill, report["llm"]["cases"], writing):
            trial["obstacle"] = obstacle
    if writing:
        trial["writing"] = writing
    return trial


def best_of(trials: Sequence[Trial], cases: int) -> Trial:
    """The first is the model as it was, which stays unless a fix narrows its gap.

    A fix in the weights comes before one in the prompt, since it holds whoever calls the model. Redaction comes last,
    because it makes matched prompts alike, and so leaves no gap whatever a real text would still give away.
    """
    first, *fixes = trials

    def is_promising(trial: Trial) -> bool:
        """In a few `cases`, one changed decision breaks a rule by chance, while the gap in scores still tells."""
        return trial["should_pass"] or (cases < FEW_CASES and trial["gap"] <= first["gap"] / 2 < first["gap"])

    sound = [one for one in fixes if "obstacle" not in one and one["gap"] <= first["gap"]]
    better = [one for one in sound if (is_promising(one), -one["gap"]) > (first["should_pass"], -first["gap"])]

    def rank(trial: Trial) -> tuple[bool, bool, bool, float]:
        lost = 1 - (trial["skill"]["concordance"] or 0)
        cost = trial["gap"] / (first["gap"] or 1) + PRICE_OF_SKILL * lost
        return not is_promising(trial), trial["method"] not in IN_THE_WEIGHTS, trial["method"] == "redaction", cost

    return min(better, key=rank, default=first)
