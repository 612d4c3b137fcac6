"""Which column of an audit was taken for what, and which was not used."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind, option


def for_numbers() -> str:
    return f"For a quantity such as pay, give {option('task', 'regression')}."


@Kind
def unused_weights(columns: list[str]) -> str:
    return (
        f"{listing(columns)} is unused, so every row counts once. If it holds survey weights or counts, the "
        f"verdict may be wrong: name it with {option('weight')} or {option('count')}."
    )


@Kind
def unused_decisions(column: str, rule: str) -> str:
    return f"{rule} sets the decision, so {column!r} is not used."


@Kind
def scores_beside_decisions(score: str, decision: str) -> str:
    return f"scores come from {score!r} and decisions from {decision!r}."


@Kind
def no_label_yet(column: str) -> str:
    return f"no label has come in under {column!r}, so error rates are left out."


@Kind
def no_labels(source: str) -> str:
    return f"{source} has no 'y_true', so error rates are left out. {option('label')} names another column."


@Kind
def weights_as_trained(column: str) -> str:
    return (
        f"the columns are those of training's preds.csv, so {column!r} is taken for survey weights. "
        f"{option('weight', '')} leaves them out."
    )


@Kind
def person_as_trained(column: str) -> str:
    return f"{column!r} marks the rows of one person, as in training. {option('person', '')} leaves that out."


@Kind
def coded_differently(label: str, decision: str, positive: str) -> str:
    return (
        f"{label!r} and {decision!r} are coded differently: a decision of 1 or yes is taken to stand for "
        f"{positive!r}. If that is wrong, set {option('positive_decision')}."
    )


@Kind
def several_classes(classes: list[str]) -> str:
    return f"{len(classes)} classes, each audited against the rest: {listing(classes)}."


@Kind
def classes_are_numbers() -> str:
    return f"the classes are numbers. {for_numbers()}"


@Kind
def unused_score(column: str) -> str:
    return f"one score can't rank several classes, so {column!r} is not used."


@Kind
def stage_of_dates(column: str) -> str:
    return f"{column!r} holds dates, so a date is taken for passing, and an empty cell for not passing."


@Kind
def stage_of_passes(column: str) -> str:
    return f"{column!r} marks only those who passed, so an empty cell is taken for not passing."


@Kind
def stage_in_words(column: str, passed: list[str]) -> str:
    return (
        f"{column}: {listing(passed) or 'no value'} is taken for passing. {option('positive_decision')} names another."
    )


@Kind
def furthest_stage(column: str, order: list[str]) -> str:
    return (
        f"{column!r} is taken for the furthest stage that each person reached, in the order "
        f"{listing(order, most=20)}. {option('stage_order')} sets another."
    )
