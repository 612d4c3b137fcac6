"""Notes and doubts about ranked lists, and their repair."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind
from evenhand.messages.numbers import number


@Kind
def attribute_holds_categories(column: str) -> str:
    return (
        f"Cells of {column!r} list several values, as in A|B. Each value is judged as a named group, and a row counts "
        "in all of its own."
    )


@Kind
def categories_over_all_lists(column: str) -> str:
    return f"The categories in {column!r} are judged over all lists together. One list may lean to any of them."


@Kind
def taken_for_categories(column: str, item: str) -> str:
    return f"Each of {item!r} has its own {column!r}, so that is taken for the items' categories, and not for people's."


@Kind
def ranked_people_recur(column: str) -> str:
    return f"The same {column!r} is on several lists, always in one group, so it is taken to mark one person's rows."


@Kind
def scores_stand_for_relevance() -> str:
    return (
        "There is no label, so the model's own scores stand for relevance. NDCG and recall then say how much of its "
        "order is kept, and not how good the lists are."
    )


@Kind
def unlabelled_rows_irrelevant(rows: int) -> str:
    return f"In NDCG and recall, the {rows:,} rows without a label count as not relevant, which may overstate the cost."


@Kind
def people_on_both_sides(column: str) -> str:
    return (
        f"The people in {column!r} link so many lists that they can't be held out whole. Whole lists are, so some "
        "people are on both sides. The intervals allow for those who recur."
    )


@Kind
def ties_without_names(column: str) -> str:
    return f"There is no column {column!r}, so ties are drawn by the order of the rows, and may fall otherwise."


@Kind
def ties_among_like_names(column: str, rows: int) -> str:
    return (
        f"In {rows:,} rows, the lot can't tell {column!r} from another of the same list. Ties between those are drawn "
        "by the order of the rows, and may fall otherwise."
    )


@Kind
def agent_found_nothing() -> str:
    return "on the validation lists: the agent's weights would not pass, which leaves the offsets."


@Kind
def order_lost(kept: float, is_guessed: bool) -> str:
    cause = " The features tell the groups apart by little but the score itself." * is_guessed
    return (
        f"The repaired lists keep only {max(kept, 0):.0%} of the NDCG that the model gained over a random order.{cause}"
    )


@Kind
def spoils_lists_of(group: str, kept: float) -> str:
    return f"leaves the lists for {group} only {max(kept, 0):.0%} of the NDCG that they gained over a random order"


@Kind
def receivers_lose_more(group: str, change: float, of_the_rest: float) -> str:
    own, others = number(change, True), number(of_the_rest, True)
    return f"The lists for {group} lose more: their NDCG changes by {own}, and the others' by {others}."


@Kind
def offsets_of_categories(column: str) -> str:
    return f"Each item's score gets one offset for each of its categories in {column!r}."


@Kind
def offsets_go_by(columns: list[str]) -> str:
    return (
        f"The lists were repaired, and go by {listing(columns)}. If that is a protected attribute of people, ranking "
        "by it is often unlawful."
    )


@Kind
def repair_ranks_by_group() -> str:
    return "The lists were repaired. The repair ranks by group, which is often unlawful."


@Kind
def repair_guesses_groups() -> str:
    return "The lists were repaired. The repair guesses each person's group, which may be unlawful."


@Kind
def offsets_cannot_aim(rules: list[str]) -> str:
    return f"Offsets can't aim at {listing(rules)}. They steer exposure, and the top k's selection and error rates."


@Kind
def guesses_fall_short(auc: float) -> str:
    return f"The features tell too little of the groups (AUC {auc:.2f}) to meet every rule, or the rules conflict."


@Kind
def lists_in_one_batch(columns: list[str]) -> str:
    return f"Give the file whole lists in one batch, with {listing(columns)} as text, written as in your table."


@Kind
def order_given(column: str, is_unseen: bool) -> str:
    seen = (
        "its owner states that it saw none of these lists" if is_unseen else "it may have been trained on these lists"
    )
    return f"the model behind {column!r} was not retrained, and {seen}."
