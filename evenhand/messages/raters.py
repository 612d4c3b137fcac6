"""Notes on raters' feedback, and why its audit or a reward model may not pass."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind, option


@Kind
def form_by_names(columns: list[str]) -> str:
    return f"the answers are read from {listing(columns)}."


@Kind
def prompt_by_name(column: str) -> str:
    return f"{column!r} is taken as the prompt, so an option is another item under each one."


@Kind
def prompt_unused(column: str) -> str:
    return f"most values of {column!r} occur once, so it is not used. To use it, give {option('prompt')}."


@Kind
def rows_are_raters() -> str:
    return f"each row is taken for one rater. If a rater has several rows, name them with {option('rater')}."


@Kind
def raters_unknown() -> str:
    return f"no {option('rater')} is named, so each prompt's answers count as one rater's. Intervals may be too narrow."


@Kind
def attributes_unused(columns: list[str]) -> str:
    return f"not audited, since {option('sensitive')} does not name them: {listing(columns)}."


@Kind
def attribute_banded(column: str, edges: list[float]) -> str:
    return f"{column!r} is cut into bands at {' and '.join(map(str, edges))}. Choose your own with {option('bins')}."


@Kind
def names_joined(columns: list[str], count: int) -> str:
    return f"in {listing(columns)}, names that differ only in case are one ({counted(count, 'such spelling')})."


@Kind
def blanks_skipped(count: int) -> str:
    return f"skipped {counted(count, 'blank answer')}."


@Kind
def same_options_skipped(count: int) -> str:
    return f"skipped {counted(count, 'comparison')} of an option with itself."


@Kind
def raters_unlisted(count: int, of: int, table: str) -> str:
    return f"{count:,} of the {of:,} raters are not in {table}, so their group is (missing)."


@Kind
def choices_are_names(column: str) -> str:
    return f"{column!r} is read as naming the option, and not its side. If it means the side, set {option('choices')}."


@Kind
def item_features(columns: list[str]) -> str:
    return f"the items' features are {listing(columns, most=30)}."


@Kind
def texts_withheld(count: int) -> str:
    return f"kept {counted(count, 'text')} out of training, to show how the model does on new ones."


@Kind
def features_unread() -> str:
    return "an encoder reads only the texts, and none of the items' features."


@Kind
def texts_cut(count: int, of: int, length: int) -> str:
    return (
        f"{count:,} of the {of:,} texts are cut to their last {length:,} tokens. To read more, raise model.max_length."
    )


# Why there is no pass


@Kind
def not_measured(subject: str, reason: str, others: int, min_size: int | None) -> str:
    more = f" The same goes for {counted(others, 'more group')}." * bool(others)
    advice = f" To judge the others without them, set {option('min_size', min_size)}." if min_size else ""
    return f"Nothing shows it for {subject}: {reason}.{more}{advice}"


@Kind
def few_items_compared(count: int, of: int, raters: int) -> str:
    return (
        f"Only {count:,} of the {of:,} items have {raters} raters or more, and those may be the easy ones. "
        f"If they were drawn at random, say so with {option('random_overlap', True)}."
    )


@Kind
def rests_on_common_items() -> str:
    return "It does not hold without the items that have far more raters than the rest, such as attention checks."


@Kind
def labels_outvoted(group: str) -> str:
    return f"A majority vote may outvote {group} more often than that, and nothing shows that this is only harshness."


@Kind
def no_groups_of_raters() -> str:
    return f"There are no two groups of raters to compare. Name their attributes with {option('sensitive')}."


@Kind
def no_better_than_chance(subject: str, on_new: bool) -> str:
    return f"The model does not surely agree with {subject} more often than a coin would{' on new items' * on_new}."


@Kind
def own_model_too_weak(group: str) -> str:
    return f"Raters of {group} differ from the others, and gave too few answers to show what their own model could do."


@Kind
def own_model_still_learning(group: str) -> str:
    return f"The own model of {group} still gains with more raters, and with more the shortfall may be too large."


@Kind
def no_new_texts() -> str:
    return "Too few texts were new to the model, so nothing shows that it has done more than remember them."


@Kind
def fails_on_new_items(group: str) -> str:
    return f"On items that the model never saw, it fails for {group}."


@Kind
def raters_not_known() -> str:
    return (
        f"Nothing says which answers are one rater's, so the intervals can't be relied on. Name the {option('rater')}."
    )
