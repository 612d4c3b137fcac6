"""From raters, simulated or real, or from their stored reward model, to scores for fine-tuning and an audit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.errors import InputError, counted
from evenhand.messages import models as said
from evenhand.raters.audit.auditing import audit_raters
from evenhand.raters.reward.serving import load_reward_model
from evenhand.raters.settings import RaterJudging
from evenhand.recommend.dataset import OfferData, item_categories, item_names, item_traits
from evenhand.recommend.feedback.agreement import FEWEST_TO_SHARE, HeldOutAnswers, hold_out
from evenhand.recommend.feedback.answers import Answers
from evenhand.recommend.feedback.leans import audit_leans
from evenhand.recommend.feedback.preferences import OfferPairs, fit_preferences
from evenhand.recommend.feedback.record import FEEDBACK_FORMAT
from evenhand.recommend.feedback.simulated import simulated_raters
from evenhand.recommend.feedback.stored import item_rewards
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.results import FeedbackRecord
from evenhand.recommend.settings import FeedbackSettings

FEWEST_COMPARISONS, FEWEST_CUSTOMERS = 20, 10


@dataclass(frozen=True)
class Feedback:
    """Scores for the training rows. `ordinary` is what fine-tuning would use if it took raters at their word."""

    scores: np.ndarray
    ordinary: np.ndarray
    held_out: HeldOutAnswers
    record: FeedbackRecord


def are_enough(pairs: OfferPairs, units: np.ndarray) -> bool:
    return len(pairs) >= FEWEST_COMPARISONS and len(np.unique(pairs.occasions(units))) >= FEWEST_CUSTOMERS


def gather_feedback(
    dataset: OfferData, estimates: RowEstimates, settings: FeedbackSettings, answers: Answers | None, seed: int
) -> Feedback:
    """From real raters' `answers` or, without any, from simulated raters'."""
    is_train = dataset.mask("train")
    train, units = estimates.take(is_train), dataset.units[is_train]
    if answers is None:
        pairs = simulated_raters(dataset, estimates, settings.simulated, seed).compare(np.flatnonzero(is_train))
        answers = Answers(pairs, None, {"used": len(pairs)}, [])
    record = FeedbackRecord(
        format=FEEDBACK_FORMAT,
        source="simulated" if answers.feedback is None else "sheets",
        counts=answers.counts,
        held_out_accuracy=None,
        audit=[],
        notes=list(answers.notes),
    )
    if answers.feedback is not None and answers.raters is not None:
        record["raters"] = audit_raters(answers.feedback, RaterJudging(quote=True), seed)
    if settings.source == "reward_model":
        return _from_reward_model(Path(settings.reward_model or ""), dataset, answers, record)
    if not are_enough(answers.pairs, units):
        raise InputError(
            f"the feedback gives {counted(len(answers.pairs), 'comparison')} to learn from; a preference model needs "
            f"at least {FEWEST_COMPARISONS}, for {FEWEST_CUSTOMERS} customers or more if it names any. Answers about "
            "validation or test customers don't count. Gather more, as with `evenhand ask`."
        )

    learned_from, held_out = hold_out(answers.pairs, answers.raters, units, seed)
    if not len(held_out.pairs):
        record["notes"] = [*answers.notes, said.too_few_to_hold_out(FEWEST_TO_SHARE)]
    traits = item_traits(dataset.about)
    ordinary = fit_preferences(train, units, learned_from, seed, group_term=False, traits=traits)
    chosen = fit_preferences(
        train,
        units,
        learned_from,
        seed,
        group_term=settings.remove_group_term,
        traits=traits,
        raters=answers.raters,
        method=settings.method,
    )
    record["method"] = "pooled" if chosen.is_pooled else settings.method
    record["held_out_accuracy"] = held_out.share_of(chosen.scores)
    if everyone := answers.with_held_out:
        # This model serves the audit alone.
        expected = fit_preferences(estimates, dataset.units, everyone, seed, group_term=False, traits=traits).held_out
        customers = estimates, dataset.sensitive, dataset.units
    else:
        # Held-out raters are audited too, and no model has seen their answers.
        everyone = OfferPairs.joined([learned_from, held_out.pairs])
        expected = np.concatenate([ordinary.held_out, special.expit(held_out.pairs.margin(ordinary.scores))])
        customers = train, dataset.sensitive[is_train], units
    record["audit"] = audit_leans(*customers, everyone, expected, item_names(dataset.about), _categories(dataset))
    return Feedback(chosen.scores, ordinary.scores, held_out, record)


def _categories(dataset: OfferData) -> dict[str, np.ndarray]:
    """Which items each has."""
    of_items = item_categories(dataset.about)
    return {name: np.array([name in own for own in of_items]) for name in sorted(set().union(*of_items))}


def _from_reward_model(folder: Path, dataset: OfferData, answers: Answers, record: FeedbackRecord) -> Feedback:
    """It gives all customers the same scores. The answers only judge the policies, as far as it has not seen them."""
    model, pairs, units = load_reward_model(folder), answers.pairs, dataset.part("train").units
    rewards, notes = item_rewards(model, folder, dataset.about)
    rater, names = pd.factorize(pairs.rater)
    is_new = ~(model.has_seen(names) | np.isin(names, list(answers.nameless)))[rater]
    if not is_new.any():
        notes.append(said.no_new_raters())
    held_out = HeldOutAnswers(pairs.take(is_new), "raters", answers.raters, units)
    scores = np.tile(rewards, (len(units), 1))
    record["source"], record["held_out_accuracy"] = "reward_model", held_out.share_of(scores)
    record["notes"] = [*answers.notes, *notes]
    return Feedback(scores, scores, held_out, record)
