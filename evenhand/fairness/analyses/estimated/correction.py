"""What the rows whose true group is known say of the probabilities, and weights that make up for their faults.

A row's corrected weight is its predicted membership plus, if its group is known, the prediction's error divided by its
chance of being known (augmented inverse-probability weighting). Sums with those weights are right even if the
probabilities are not calibrated, or bear on the outcome by another way. What they need instead is that, among rows with
the same outcomes, probabilities and other attributes, being known has nothing to do with the group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.fairness.predictions import UNKNOWN, Membership, Predictions
from evenhand.fairness.results import Check, EstimatedAttribute, Figure, GroupCalibration
from evenhand.fairness.stats.estimates import normal_p_value

FEWEST_KNOWN = 100
# A row is out of reach if its chance of being known is under this share of the overall one. Only so many may be.
LEAST_CHANCE, MOST_OUT_OF_REACH = 0.1, 0.05
_LEAST_PROBABILITY = 1e-3
_MOST_CATEGORIES = 50
# A kind of row is large enough to expect this many known ones, and is split off at this likelihood-ratio statistic.
_MOST_KINDS, _KNOWN_IN_A_KIND, _SURE_SPLIT = 32, 5, 24.0
TOO_FEW_KNOWN = f"it is known in under {FEWEST_KNOWN} rows, or for one group only"
ONE_SIDED = "some kinds of row hardly ever have one, as when only one outcome, office or kind of probability does"
# Why a pass is withheld, wherever there is no corrected estimate.
NOT_CALIBRATED = "The true values show that the probabilities are not calibrated."
UNCHECKED = (
    "The true values are too one-sided to check the probabilities. To rely on the probabilities alone, leave the "
    "attribute out of `sensitive` (--sensitive)."
)
ALL_CERTAIN = (
    "Every probability is 0 or 1. The likeliest group hides a gap, so give the probabilities themselves. If these are "
    "the true groups, give them as one column under `sensitive` (--sensitive)."
)


def with_corrections(people: Predictions, alpha: float) -> tuple[Predictions, dict[str, EstimatedAttribute]]:
    """With the corrected weights where there can be any, and what the report says of each estimated attribute."""
    memberships, described = {}, {}
    for name, membership in people.estimated.items():
        about = EstimatedAttribute(groups=membership.groups, known_rows=0, is_corrected=False)
        if (membership.chances.max(axis=1) == 1).all():
            about["doubt"] = ALL_CERTAIN
        if membership.known is not None and (is_known := membership.known != UNKNOWN).any():
            about["known_rows"] = people.size(np.flatnonzero(is_known))
            membership = _corrected(membership, is_known, people, about, alpha)
        memberships[name], described[name] = membership, about
    return replace(people, estimated=memberships), described


def with_own_corrections(stratum: Predictions, alpha: float) -> Predictions:
    """One stratum may have true values enough where the whole has not."""
    lacking = {name: one for name, one in stratum.estimated.items() if one.corrected is None}
    corrected, _ = with_corrections(replace(stratum, estimated=lacking), alpha)
    return replace(stratum, estimated=stratum.estimated | corrected.estimated)


def as_audited(people: Predictions, alpha: float) -> Predictions:
    """With any corrected weights, and without a column that only gives an estimated attribute's true values."""
    return with_own_corrections(without_true_values(people), alpha)


def without_true_values(people: Predictions) -> Predictions:
    """They stay in the estimated attribute itself."""
    if not people.estimated:
        return people
    return replace(replace(people, is_judged=None).judged(), is_judged=people.is_judged)


def _corrected(
    membership: Membership, is_known: np.ndarray, people: Predictions, about: EstimatedAttribute, alpha: float
) -> Membership:
    """It adds what it finds to `about`."""
    assert membership.known is not None
    count = people.sizes
    # Rows with neither probabilities nor a true value stay a group of their own.
    is_open = ~membership.is_missing
    standing_for = 1.0 * is_known
    if about["known_rows"] < FEWEST_KNOWN or len(np.unique(membership.known[is_known])) < 2:
        about["not_corrected"] = TOO_FEW_KNOWN
    else:
        features = _features(membership, people)
        cases = count if people.person is None else count / np.bincount(people.person, count)[people.person]
        kind = _kinds(features, is_known, cases * is_open)
        known_of_kind, size_of_kind = (np.bincount(kind, count * rows) for rows in (is_known, is_open))
        chance = (known_of_kind / size_of_kind.clip(min=1))[kind]
        is_out_of_reach = chance < LEAST_CHANCE * known_of_kind.sum() / size_of_kind.sum()
        if np.average(is_out_of_reach, weights=count * is_open) > MOST_OUT_OF_REACH:
            about["not_corrected"], about["doubt"] = ONE_SIDED, UNCHECKED
            return membership
        standing_for = is_known / np.where(is_known, chance, 1)
        features = np.column_stack([features, kind[:, None] == np.arange(len(size_of_kind))])
        predicted = _predicted(features, membership, is_known, count)
        corrected = predicted + standing_for[:, None] * (membership.truth - predicted)
        membership = replace(membership, corrected=np.where(is_open[:, None], corrected, membership.chances))
        about["is_corrected"] = True
    about["calibration"] = list(_calibration(membership, standing_for * people.weights, count, people.person, alpha))
    if any(group["is_off"] for group in about["calibration"]):
        about["doubt"] = NOT_CALIBRATED
    return membership


def _kinds(features: np.ndarray, is_known: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Numbers the kinds of row that surely differ in how often they are known, whatever the shape of that.

    Each kind's own share then stands for the chance of being known, so no row's weight can run away.
    """
    from sklearn.tree import DecisionTreeClassifier  # Slow to import, and needed only here.

    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MOST_KINDS,
        min_weight_fraction_leaf=min(_KNOWN_IN_A_KIND / (cases @ is_known), 0.5),
        min_impurity_decrease=_SURE_SPLIT / (2 * np.log(2) * cases.sum()),
        random_state=0,
    )
    return np.unique(tree.fit(features, is_known, cases).apply(features), return_inverse=True)[1]


def _features(membership: Membership, people: Predictions) -> np.ndarray:
    """All that the audit knows of a row, standardised."""
    of_classes = [column for arrays in people.classes.values() for column in arrays.values()]
    outcomes = [people.label, people.decision, people.score, people.correct, people.weight]
    outcomes += [*of_classes, *people.absent.values(), *(passed == 1 for passed in people.stages.values())]
    if people.label is not None and people.decision is not None:
        outcomes.append(people.label * people.decision)
    columns = [*np.log(membership.chances.clip(min=_LEAST_PROBABILITY)).T, *membership.chances.T]
    columns += [one for one in outcomes if one is not None]
    for values in (*people.attributes.values(), people.stratum):
        if values is not None:
            commonest = np.argsort(-np.bincount(values.codes), kind="stable")[:_MOST_CATEGORIES]
            columns += [values.codes == code for code in commonest]
    features = np.column_stack(columns).astype(float)
    count = people.count
    features -= np.average(features, axis=0, weights=count)
    deviation = np.sqrt(np.average(features**2, axis=0, weights=count))
    return features / np.where(deviation > 1e-12, deviation, np.inf)


def _predicted(features: np.ndarray, membership: Membership, is_known: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Every row's chance of each group, by a logistic fit on the known rows."""
    from sklearn.linear_model import LogisticRegression

    assert membership.known is not None
    model = LogisticRegression(max_iter=1_000, tol=1e-6).fit(
        features[is_known], membership.known[is_known], count[is_known]
    )
    chances = np.zeros_like(membership.chances)
    chances[:, model.classes_] = model.predict_proba(features)
    return chances


def _calibration(
    membership: Membership, weights: np.ndarray, count: np.ndarray, person: np.ndarray | None, alpha: float
) -> Iterator[GroupCalibration]:
    """Two tests for each group: that it is as common as predicted, and that it rises with its probability as fast.

    Only the known rows have `weights`.
    """
    rows = np.flatnonzero(weights)
    known, weight = membership[rows], weights[rows]
    groups = [index for index, group in enumerate(known.groups) if group != MISSING and len(rows)]

    def p_value(errors: np.ndarray, lever: np.ndarray, chance: np.ndarray) -> float:
        squares = weight**2 / count[rows] * lever**2
        # With few members, the variance that calibration implies is the safer one.
        variance = max(squares @ errors**2, squares @ (chance * (1 - chance)))
        if person is not None:
            by_person = np.bincount(pd.factorize(person[rows])[0], weight * lever * errors)
            variance = max(variance, by_person @ by_person)
        return normal_p_value(weight @ (lever * errors), np.sqrt(variance))

    for index in groups:
        chance, truth = known.chances[:, index], known.truth[:, index]
        expected, observed = (float(np.average(values, weights=weight)) for values in (chance, truth))
        centred = chance - expected
        spread = weight @ centred**2
        p_values = [p_value(truth - chance, lever, chance) for lever in (np.ones(len(rows)), centred)]
        adjusted = min(1.0, min(p_values) * 2 * len(groups))
        yield GroupCalibration(
            group=known.groups[index],
            expected=expected,
            observed=observed,
            slope=float(weight @ (centred * truth) / spread) if spread > 1e-12 * weight.sum() else None,
            p_value=adjusted,
            is_off=bool(adjusted < alpha),
        )


# What the rows with a true value do to a verdict that rests on the probabilities.

CONTRADICTED = "the rows with a true value show less harm than this estimate does, so it can't give a fail"


def same_grouping(one: Check, other: Check) -> bool:
    return all(one.get(key) == other.get(key) for key in ("by", "stage", "stratum", "class"))


def _corrected_check(check: Check, checks: Sequence[Check]) -> Check | None:
    return next((one for one in checks if one.get("estimate") == "corrected" and same_grouping(one, check)), None)


def rules_out(corrected: Figure | Check, value: float | None, *, is_ratio: bool) -> bool:
    """Whether another estimate's value shows more harm than the corrected interval allows."""
    worst = corrected["low"] if is_ratio else corrected["high"]
    return worst is not None and value is not None and (value < worst if is_ratio else value > worst)


def lift_contradicted_fails(checks: Sequence[Check], *, is_ratio: bool) -> None:
    for check in checks:
        if check["verdict"] == "fail" and check.get("estimate") in ("regression", "weighted"):
            corrected = _corrected_check(check, checks)
            if corrected and rules_out(corrected, check["value"], is_ratio=is_ratio):
                check["verdict"], check["reason"] = "undecided", CONTRADICTED
