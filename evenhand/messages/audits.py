"""Notes on an audit's rows: what was made of them, and signs that they may have been misunderstood."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option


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
def favourable_as_trained(favourable: int, manifest: str) -> str:
    return f"`favourable` is {favourable}, as {manifest} says it was in training. {option('favourable')} changes it."


@Kind
def paired_by_position(warning: str) -> str:
    return warning


@Kind
def notes_to_read(notes: int) -> str:
    return f"Read the {counted(notes, 'note') if notes > 1 else 'note'} on the data."
