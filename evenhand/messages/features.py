"""Notices about a data set's features and splits, and about new rows for a stored model."""

from evenhand.core.errors import counted, listing
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.messages.notice import Kind, Notice, option


@Kind
def features_taken(columns: list[str]) -> str:
    return f"the features are {listing(columns, most=30)}."


@Kind
def features_with_holes(columns: list[str]) -> str:
    return f"features with missing values, whose rows are kept: {listing(columns)}."


@Kind
def dates_as_days(columns: list[str]) -> str:
    return f"dates, used as a number of days: {listing(columns)}."


@Kind
def unnamed_columns_left_out(columns: list[str]) -> str:
    return f"columns without a name are not features: {listing(columns)}."


def _to_use(key: str) -> str:
    return f"To use one, list it under {'`keep`' if key == 'keep' else option(key)}."


@Kind
def identifiers_left_out(columns: list[str], key: str) -> str:
    """`key` is the setting that makes a column a feature."""
    return f"not features, since they look like identifiers: {listing(columns, most=30)}. {_to_use(key)}"


def _with_attributes(columns: dict[str, str]) -> str:
    return ", ".join(f"{listing([name])} ({attribute})" for name, attribute in columns.items())


@Kind
def protected_left_out(columns: dict[str, str], key: str) -> str:
    return f"not features, since they look like protected attributes: {_with_attributes(columns)}. {_to_use(key)}"


@Kind
def protected_features(columns: dict[str, str]) -> str:
    return (
        f"features that the law protects in some decisions: {_with_attributes(columns)}. Check that you may use them."
    )


@Kind
def rare_values_pooled(columns: list[str]) -> str:
    return f"values that under {FEWEST_PEOPLE} people share count as one, and are not stored: in {listing(columns)}."


@Kind
def only_rare_values(columns: list[str]) -> str:
    return f"not features, since no value is shared by {FEWEST_PEOPLE} people: {listing(columns)}."


def on_columns_left_out(notes: list[Notice]) -> list[Notice]:
    return [note for kind in (identifiers_left_out, protected_left_out, only_rare_values) for note in kind.among(notes)]


@Kind
def copies_across_splits(evidence: str) -> str:
    return f"{evidence}. Copies can land in both training and test rows: remove them, or set `person`."


@Kind
def split_by_dates(column: str, starts: dict[str, str]) -> str:
    return f"split by {column!r}: {', '.join(f'{name} from {start}' for name, start in starts.items())}."


@Kind
def held_out_by_date(column: str, start: str, earlier: int) -> str:
    with_theirs = f", and {counted(earlier, 'earlier row')} of the same people" * bool(earlier)
    return f"held out by {column!r}: the rows from {start}{with_theirs}."


@Kind
def validation_rows_drawn() -> str:
    return "no rows are marked for validation, so they are drawn from the training rows."


@Kind
def rows_moved_to_a_split(rows: int) -> str:
    return f"{counted(rows, 'row')} moved to another split, to stay with the same person or text."


@Kind
def not_in_schema(columns: list[str]) -> str:
    return f"not in the schema, so not checked: {listing(columns)}."


# New rows


@Kind
def new_rows_with_holes(rows: int, first: str) -> str:
    return f"features are missing in {counted(rows, 'row')}, first at {first}."


@Kind
def rows_without_features(rows: int, first: str | None) -> str:
    where = f", first at {first}" if first else ""
    return f"no decision for {counted(rows, 'row')} whose features are all blank or unknown to the model{where}."


@Kind
def answers_as_numbers(column: str, answers: list[str]) -> str:
    return f"{column}: {listing(answers)} are read as 1 for yes and 0 for no."


@Kind
def unseen_categories(column: str, values: list[str], rows: int, may_be_rare: bool) -> str:
    rarely = ", or too rarely to be stored" if may_be_rare else ""
    return f"{column}: {listing(values)} did not occur in training{rarely} ({counted(rows, 'row')})."


@Kind
def respelled_as_in_training(column: str, spellings: dict[str, str]) -> str:
    return f"{column}: {listing(spellings, most=3)} are read as training's {listing(spellings.values(), most=3)}."


@Kind
def outside_training_range(column: str, low: str, high: str, example: str, rows: int) -> str:
    """With no `rows` far outside, it is the column as a whole that has moved."""
    where = f"is mostly far from its usual values, near or outside its training range of {low} to {high}"
    if rows:
        where = f"is far outside its training range, {low} to {high}, in {counted(rows, 'row')}"
    return f"{column!r} {where}, as with {example}. Has its unit or decimal mark changed? Don't trust those decisions."


@Kind
def reading_options_set_aside(options: str) -> str:
    return f"the new rows are read without training's {options}, which does not suit them."


# Repairs


@Kind
def feature_gives_attribute_away(feature: str, attribute: str) -> str:
    return f"{feature!r} gives {attribute!r} away, so the correction in effect sees that attribute. {_to_leave_out()}"


@Kind
def feature_may_leak_label(feature: str, auc: float) -> str:
    return f"{feature!r} may leak the label: alone it predicts it with an AUC of {auc:.2f}. {_to_leave_out()}"


def _to_leave_out() -> str:
    return f"To leave it out, list the others with {option('features')}."


@Kind
def decision_is_not_likeliest(column: str, rows: int) -> str:
    return f"{column!r} is not the likeliest class in {rows:,} rows. The repair starts from the likeliest."


@Kind
def threshold_behind_decisions(column: str, threshold: float) -> str:
    return f"{column!r} selects the scores from {threshold:.6g} up, which is taken for the threshold."


@Kind
def min_size_in_held_out_rows(given: int, held_out: int) -> str:
    return f"a min_size of {given:,} in the table is one of {held_out:,} in the held-out rows."


@Kind
def unlabelled_rows_judged() -> str:
    return "no rule needs a label, so the rows without one are judged too, and error rates are left out."


@Kind
def unknown_groups_averaged(rows: int) -> str:
    return f"rows of a group that the repair never saw get the average correction: {rows:,} of them."


# The recommender


@Kind
def item_shared_by_date(column: str) -> str:
    return f"the rows of one {column!r} share their item, so they are not independent evidence."


@Kind
def feature_gives_action_away(feature: str, strength: float) -> str:
    return (
        f"{feature!r} gives the action away (Cramér's V is {strength:.2f}). "
        "If it describes the item, list it under `items`, and if it is known only afterwards, under `drop`."
    )


@Kind
def list_rows_as_people() -> str:
    return "the rows of one list count as different people, so intervals may be too narrow. Set `person`."


@Kind
def item_features_as_categories(columns: list[str]) -> str:
    return f"item features that are read as categories: {listing(columns)}."


@Kind
def items_in_several(column: str, values: list[str]) -> str:
    return f"{column!r} lists several values for an item, which counts in each. They are {listing(values)}."


@Kind
def cells_kept_whole(column: str, separator: str) -> str:
    return (
        f"each cell of {column!r} is taken for one name, although some hold {separator!r}. If that separates several, "
        f'set `items.separator` to "{separator}".'
    )


@Kind
def items_taken_again(again: int, later: int) -> str:
    return (
        f"people take items again ({again:,} of the {later:,} that follow a person's first), so the policy may offer "
        "what they already took. To prevent that, set `repeats: false`."
    )


@Kind
def items_not_offered_again(order: str | None) -> str:
    return (
        "the policy does not offer people what they already took. To allow that, set `repeats: true`. A person's "
        + (f"rows are put in order by {order!r}." if order else "rows are taken to be in order of time; see `order`.")
    )


@Kind
def order_of_rows_unknown() -> str:
    return (
        "the policy does not offer people what they already took, but the log is sorted by item or outcome, so it is "
        "trained and valued as if they had nothing. Set `order` to the column of times, or `repeats: true`."
    )


@Kind
def items_listed_not_offered(column: str) -> str:
    return f"the policy does not offer people what {column!r} lists. New rows need that column too."


@Kind
def feature_lists_items(column: str) -> str:
    return f"{column!r} lists items. If people already have those, and should not be offered them, set `has` to it."


@Kind
def unknown_items_held(column: str, rows: int, place: str) -> str:
    return f"in {counted(rows, 'row')}, {column!r} lists something that is no item of the policy's (first at {place})."


@Kind
def nothing_taken_in(history: str) -> str:
    return f"{history} shows nobody taking an item of the policy's, so it leaves nothing out."


@Kind
def nobody_in_the_history(own: str, known: str) -> str:
    return (
        "none of these people is in the history, so it leaves nothing out. Unless all are new, the identifiers do not "
        f"match: these rows have {listing([own])}, and the history has {listing([known])}."
    )


@Kind
def people_unknown(columns: list[str]) -> str:
    return (
        f"these rows lack {listing(columns)}, so they are taken for new people, who have nothing yet. Add that, or "
        f"give a column that lists each person's items as {option('has')}."
    )


@Kind
def audited_without_holdings() -> str:
    return "the policy was audited without leaving out what people have, so its parity may differ here."


@Kind
def held_items_left_out(holders: int, rows: int) -> str:
    return f"{holders:,} of {counted(rows, 'row')} are of people who already have an item, and are not offered it."


@Kind
def lists_cut_short(rows: int) -> str:
    return f"too few items are left for {counted(rows, 'row')}, whose last offers are blank."


@Kind
def in_items_file(file: str, note: str) -> str:
    return f"{file}: {note}"


@Kind
def items_never_logged(items: int, file: str) -> str:
    return f"{counted(items, 'item')} of {file} never occur in the log, and are not offered."


@Kind
def held_out_by_traits(evidence: str) -> str:
    return (
        f"{evidence}, each of one group. They are held out whole and counted once, or the correction could learn their "
        f"groups by heart. Name the {option('person')}, or give {option('distinct_people', True)} if nobody recurs."
    )
