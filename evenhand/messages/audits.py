"""Notes on an audit: what was made of its rows and columns, signs of a misreading, and why a figure is withheld."""

from collections.abc import Sequence
from typing import TypedDict

from evenhand.core.errors import counted, listing
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.messages.notice import Kind, option

_MOST_NAMED = 12
OF_TOO_FEW = f"withheld: it is of under {FEWEST_PEOPLE} people"
GIVES_AWAY = "withheld: a few people's values would follow from it"

# The rows


@Kind
def no_decisions() -> str:
    return f"the scores are not probabilities, so there are no decisions until you set {option('threshold')}."


@Kind
def needs_all_rows(need: str) -> str:
    return f"{need} needs all rows at once, so they were read into memory."


@Kind
def scores_in_bands(bands: int, bound: float) -> str:
    return f"scores were counted in {bands:,} bands, so each AUC is within {bound:.1e} of the exact one."


@Kind
def copied_rows(evidence: str) -> str:
    return f"{evidence}. The intervals take every row for a different person, so they are too narrow."


@Kind
def row_numbers_repeat(column: str) -> str:
    return f"{column!r} repeats, but on rows that differ, so they are not taken for copies."


@Kind
def group_like_unknown(attribute: str, values: list[str]) -> str:
    written = ",".join(f'"{value}"' if "," in value else value for value in values)
    return (
        f"{attribute}: {listing(values)} seems to mean that the group is unknown, but it is compared like any group, "
        f"and can become the benchmark for the others. To list it without that: "
        f"{option('exclude', f'{attribute}={written}')}."
    )


@Kind
def attribute_like_a_quantity(attribute: str, numbers: int, edges: list[float]) -> str:
    written = ",".join(f"{edge:.12g}" for edge in edges)
    return (
        f"{attribute!r} has {numbers:,} different numbers, and each is a group of its own. If it is a quantity, cut "
        f"it into bands, as with {option('bins', f'{attribute}={written}')}."
    )


@Kind
def weights_like_counts(column: str, rows: int) -> str:
    return (
        f"{column!r} holds whole numbers, but as weights they leave only {rows:,} people. "
        f"If each row stands for that many people, name it with {option('count')} in place of {option('weight')}."
    )


@Kind
def quota_among_all(rule: str, strata: str) -> str:
    return (
        f"{rule} is taken from all rows together, not from each {strata}. If each has a shortlist of its own, give "
        f"{option('quota_per', 'stratum')}."
    )


@Kind
def ranks_from_zero(column: str) -> str:
    return f"{column!r} starts at 0, which is taken for the first place."


@Kind
def unranked_rows(column: str, rows: int) -> str:
    return f"{column!r} is empty in {counted(rows, 'row')}, which get no exposure and are not shortlisted."


@Kind
def highest_comes_first(column: str) -> str:
    return f"the highest {column!r} comes first. If 1 is the first place, name it with {option('rank')} instead."


@Kind
def lists_of_one_group(attribute: str, rows: int, of: int) -> str:
    return f"{rows:,} of {of:,} rows are in lists with one group of {attribute!r}, which dilutes any gap."


@Kind
def probabilities_multiplied(attributes: list[str]) -> str:
    return f"{listing(attributes)} are both estimated, so their probabilities are multiplied."


@Kind
def unused_true_values(column: str) -> str:
    return f"the column {column!r} is not used. If it has true values for some rows, add it to {option('sensitive')}."


@Kind
def dates_not_searched(columns: list[str]) -> str:
    return f"dates are not searched: {listing(columns)}. To look over time, use {option('period')}."


@Kind
def auc_below_chance(auc: float) -> str:
    return f"AUC is {auc:.2f}: high scores go with negative labels. Is {option('positive')} right?"


@Kind
def negatives_selected_more() -> str:
    return (
        f"negative labels are selected more often than positive ones. Are {option('positive')} and the decisions right?"
    )


@Kind
def harm_taken_for_good(decision: str) -> str:
    return (
        f"being {decision} sounds like a harm, but is assumed to be good. If it is one, give {option('favourable', 0)}."
    )


@Kind
def all_one_answer(is_selected: bool) -> str:
    who = "everyone" if is_selected else "nobody"
    return f"everyone got one answer: {who} is selected. Does the threshold, or the positive value, suit this data?"


@Kind
def divided_as_trained(key: str, columns: list[str], manifest: str) -> str:
    leaving = option(key, "")
    return f"{option(key)} is {listing(columns)}, as in training ({manifest}). {leaving} leaves that out."


@Kind
def favourable_as_trained(favourable: int, manifest: str) -> str:
    return f"`favourable` is {favourable}, as {manifest} says it was in training. {option('favourable')} changes it."


@Kind
def paired_by_position(warning: str) -> str:
    return warning


@Kind
def notes_to_read(notes: int) -> str:
    return f"Read the {counted(notes, 'note') if notes > 1 else 'note'} on the data."


# Which column was taken for what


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


# Counts that are not known exactly


class Withheld(TypedDict):
    """A slice's people whose counts are withheld: from `least` to `most`, beside the `judged` ones.

    They are `is_bounded` if the best and the worst case can be worked out. A slice `is_unknown` if it names no group.
    """

    slice: dict[str, str]
    least: int
    most: int | None
    judged: int
    is_bounded: bool
    is_unknown: bool


def _described(groups: Sequence[Withheld]) -> str:
    def size(one: Withheld) -> str:
        if one["most"] is None:
            return f"at least {one['least']:,} people" if one["least"] else "an unknown number"
        people = "1 person" if one["most"] == 1 else f"{one['most']:,} people"
        return people if one["most"] == one["least"] else f"up to {people}"

    named = [f"{'part of ' * bool(one['judged'])}{' × '.join(one['slice'].values())} ({size(one)})" for one in groups]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more


@Kind
def counts_suppressed(groups: list[Withheld]) -> str:
    return f"not judged, because their counts are withheld or empty: {_described(groups)}."


@Kind
def counts_from_rates(column: str, decimals: int) -> str:
    return (
        f"{column!r} comes from rates, which are taken to be rounded to {decimals} decimals. "
        "A verdict must hold however they were rounded."
    )


@Kind
def waiting_left_out(columns: list[str]) -> str:
    return f"those under {listing(columns)} have no result, and are left out of the totals."


# Rows that add up other rows


def _which(names: list[str], place: str) -> str:
    return f"{f', marked {listing(names)}' if names else ''} (first at {place})"


@Kind
def totals_left_out(rows: int, names: list[str], place: str, are_sure: bool) -> str:
    """`names` are the labels that mark them. They `are_sure` if no other reading is worth judging."""
    return (
        f"left out {counted(rows, 'row')} of totals{_which(names, place)}, since people would count twice. "
        f"If they are no totals, give {option('totals', 'keep')}."
    )


@Kind
def may_be_totals(rows: int, names: list[str], place: str) -> str:
    return (
        f"kept {counted(rows, 'row')} that may be totals of the others{_which(names, place)}. "
        f"Say so with {option('totals', 'drop')}, or that they are not with {option('totals', 'keep')}."
    )


# Figures that are withheld


@Kind
def figures_withheld(titles: str) -> str:
    return (
        f"Withheld: the {titles} of any group of under {FEWEST_PEOPLE} people, and each figure from which a few "
        f"people's would follow by subtraction. The verdict is the same. To see them, set {option('show_small')}."
    )


@Kind
def some_figures_withheld() -> str:
    return "Figures that give away a few people's values are withheld."
