"""The options that say what to audit, which `eval`, `repair` and `text-eval` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand.cli import filters, options
from evenhand.core.errors import InputError

_EXAMPLE = "race White=p_white Black=p_black"


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text, rich_help_panel="Columns")


def _deciding(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Decisions from scores")


def _judging(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Judging")


def _choosing(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Rows and groups")


def _stating(flag: str, text: str) -> Any:
    return Option(flag, help=text, rich_help_panel="What only you can state")


def _finding(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="What nobody labelled")


GroupsFile = Annotated[Path | None, Option(metavar="FILE", help="Sensitive columns and settings, JSON or YAML.")]
Export = Annotated[Path | None, Option(metavar="FILE", help="Write every slice's figures as a table.")]
Sensitive = Annotated[list[str] | None, _column("One or more sensitive attributes.")]
Task = Annotated[
    str | None,
    Option(metavar="regression", help="The label and the score are numbers, such as pay.", rich_help_panel="Columns"),
]
Label = Annotated[str | None, _column("The true outcome; y_true by default.")]
Score = Annotated[str | None, _column("The score; y_score by default.")]
Decision = Annotated[str | None, _column("The decision; y_pred by default.")]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The positive label.", rich_help_panel="Columns")]
PositiveDecision = Annotated[
    str | None, Option(metavar="VALUE", help="The positive decision, if coded otherwise.", rich_help_panel="Columns")
]
DropIncomplete = Annotated[
    bool, Option("--drop-incomplete", help="Leave out rows with no label or decision.", rich_help_panel="Columns")
]
Weight = Annotated[str | None, _column("Survey weights.")]
Person = Annotated[str | None, _column("Marks the rows of one person.")]
Within = Annotated[list[str] | None, _column("Judge gaps within each value of these, such as the job.")]
Count = Annotated[list[str] | None, _column("Each row stands for this many people.")]
Total = Annotated[list[str] | None, _column("How many applied; with groups side by side, a column for each.")]
Selected = Annotated[list[str] | None, _column("And how many of them were selected, or their rate.")]
Query = Annotated[str | None, _column("Rows form ranked lists, one for each value; --top-k is taken in each.")]
Rank = Annotated[str | None, _column("A row's place in its list, where 1 is first; in place of a score.")]
Stages = Annotated[list[str] | None, _column("A funnel's stages in order, each saying who passed it.")]
StageOrder = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="For one column with the furthest stage: the stages.", rich_help_panel="Columns"),
]
AdjustFor = Annotated[list[str] | None, _column("Also show the gap that these columns leave unexplained.")]
Categorical = Annotated[list[str] | None, _column("Adjusting or searched columns whose numbers are codes.")]
Estimated = Annotated[
    list[str] | None, _finding("NAME GROUP=COL", "An attribute as probabilities: race White=p_white Black=p_black.")
]
Search = Annotated[list[str] | None, _finding("COL", "Look for harmed groups among these columns.")]
SearchMetric = Annotated[str | None, _finding("NAME", "The metric that it goes by; accuracy by default.")]
Period = Annotated[str | None, _finding("COL", "Dates: audit each period, and ring an alarm if a rule is broken.")]
Every = Annotated[str | None, _finding("month", "day, week, month, quarter, half-year or year; the column's own.")]
Threshold = Annotated[float | None, _deciding("X", "Select scores from X up; 0.5 by default.")]
ApprovalRate = Annotated[float | None, _deciding("SHARE", "This share gets the favourable decision.")]
TopK = Annotated[int | None, _deciding("K", "Select the K highest scores.")]
Favourable = Annotated[str | None, _judging("0|1", "The decision that is good for the person; 1 if high is good.")]
DecisionNames = Annotated[list[str] | None, _judging("GOOD BAD", "The report's words, such as approved declined.")]
FavourableClasses = Annotated[list[str] | None, _judging("CLASS", "Of three or more classes, the good ones.")]
Require = Annotated[list[str] | None, _judging("RULE", "Such as fpr=0.05 or 'impact_ratio>=0.8 vs reference'.")]
Metric = Annotated[list[str] | None, _judging("NAME", "Plug-in metrics to add, such as brier.")]
Reference = Annotated[list[str] | None, _judging("COL=VALUE", "Test other groups against this one.")]
MinSize = Annotated[int | None, _judging("N", "Leave smaller slices out of gaps.")]
MinShare = Annotated[float | None, _judging("SHARE", "Leave out slices under this share, such as 0.02.")]
Bins = Annotated[list[str] | None, _choosing("COL=EDGE,...", "Cut a number into bands, as in age=25,45.")]
Filter = Annotated[list[str] | None, _choosing("TEST", "Audit only these rows, as in 'age>=18' or region=A,B.")]
Exclude = Annotated[list[str] | None, _choosing("COL=VALUE,...", "Show these groups, but don't compare them.")]
ExcludeMissing = Annotated[
    bool, Option("--exclude-missing", help="Likewise for rows with no group.", rich_help_panel="Rows and groups")
]
Totals = Annotated[str | None, _choosing("drop|keep", "Rows that add up other rows are totals, or are not.")]
QuotaPer = Annotated[
    str | None, _deciding("all|stratum|period|both", "Among whom --top-k or --approval-rate is counted.")
]
Adjustment = Annotated[str | None, _judging("curve|line", "How the outcome follows the adjusting columns.")]
ShowSmall = Annotated[bool, _stating("--show-small", "Show figures that give away a few people's values.")]
DistinctPeople = Annotated[bool, _stating("--distinct-people", "No person is in two rows.")]
ExcludeUndefined = Annotated[
    bool,
    _stating("--exclude-undefined", "The rules need not cover those who have no figure, or nobody to compare with."),
]
MissingAtRandom = Annotated[
    bool, _stating("--missing-at-random", "Those who were dropped or are waiting fare like the rest of their group.")
]
TrustEstimates = Annotated[bool, _stating("--trust-estimates", "You vouch for what estimated groups assume.")]


def as_keys(given: Mapping[str, Any], others: tuple[str, ...]) -> dict[str, Any]:
    """A command's options as the keys of a groups file. The `others` are its own."""
    keys = {name: value for name, value in given.items() if name not in others and value is not False}
    rewritten = {
        "metrics": keys.pop("metric"),
        "reference": options.pairs(keys.pop("reference"), "--reference", "COL=VALUE, such as sex=Male"),
        "bins": options.bins(keys.pop("bins")) or None,
        "exclude": filters.exclusions(keys.pop("exclude")) or None,
        "filter": filters.conditions(keys.pop("filter", None)) or None,
        "estimated": _probability_columns(keys.pop("estimated", None) or []) or None,
    }
    return options.read_options(**keys, **rewritten)


def _probability_columns(words: list[str]) -> dict[str, dict[str, list[str]]]:
    """A word without = begins an attribute. A group that is named again has the sum of its columns."""
    attributes: dict[str, dict[str, list[str]]] = {}
    by_group = None
    for word in words:
        group, equals, column = word.rpartition("=")
        if not equals:
            by_group = attributes.setdefault(word, {})
        elif by_group is None or not (group and column):
            raise InputError(
                f"--estimated takes a name and then GROUP=COL for each group, as in {_EXAMPLE}, not {word!r}."
            )
        else:
            by_group.setdefault(group, []).append(column)
    return attributes
