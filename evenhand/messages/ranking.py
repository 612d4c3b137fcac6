"""How much each kind of note matters to someone who reads the verdict."""

from enum import IntEnum

from evenhand.messages import amounts, audits, features, lists, matched, models, reading, texts
from evenhand.messages.notice import Notice


class Rank(IntEnum):
    """The most important first. A note that was stored without its kind is `UNKNOWN`, and may be anything."""

    BEARS_ON_THE_VERDICT = 0
    UNKNOWN = 1
    INTERPRETS = 2
    ROUTINE = 3


# No doubt judges these, so they can make a verdict mean less than it seems to.
_BEARING = (
    audits.all_one_answer,
    audits.attribute_like_a_quantity,
    audits.auc_below_chance,
    audits.group_like_unknown,
    audits.negatives_selected_more,
    audits.weights_like_counts,
    audits.classes_are_numbers,
    audits.counts_suppressed,
    audits.waiting_left_out,
    features.cells_kept_whole,
    features.copies_across_splits,
    features.feature_gives_action_away,
    features.feature_gives_attribute_away,
    features.feature_may_leak_label,
    features.item_shared_by_date,
    features.list_rows_as_people,
    features.order_of_rows_unknown,
    lists.order_given,
    features.held_out_by_traits,
    lists.people_on_both_sides,
    lists.unlabelled_rows_irrelevant,
    amounts.predictions_stand_for_outcomes,
    lists.scores_stand_for_relevance,
    matched.looks_matched,
    models.model_given,
    texts.group_names_not_swapped,
    texts.texts_sampled,
    audits.totals_left_out,
)
# The brief says these in its own words, or they change no figure.
_ROUTINE = (
    audits.favourable_as_trained,
    audits.needs_all_rows,
    reading.filter_keeps,
    reading.periods_without_rows,
    audits.no_label_yet,
    audits.no_labels,
    audits.several_classes,
    features.features_taken,
    matched.names_taken,
    models.model_takes_columns,
    reading.column_repeated,
    texts.texts_with_a_twin,
    texts.texts_without_labels,
)
_RANKS = {kind.name: Rank.BEARS_ON_THE_VERDICT for kind in _BEARING} | {kind.name: Rank.ROUTINE for kind in _ROUTINE}


def rank_of(note: Notice) -> Rank:
    return _RANKS.get(note.kind, Rank.INTERPRETS) if note.kind else Rank.UNKNOWN
