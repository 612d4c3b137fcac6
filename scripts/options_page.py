"""Write docs/options.md from the declarations in evenhand/fairness/spec.py: python -m scripts.options_page"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from evenhand.core.options import Option, by_section
from evenhand.fairness.spec import PLACE_OF_USE, AuditSpec

PAGE = Path(__file__).parent.parent / "docs/options.md"
INTRODUCTION = """\
<!-- Made by `python -m scripts.options_page`. Edit the declarations, not this page. -->

# Options of an audit

Each option has one name wherever you give it.

| where | how |
|---|---|
| `eval`, `init`, `repair` and `text-eval` | `--min-size 30`, `--within job site` |
| their `--groups` file, and `audit` in params.yaml | `min_size: 30`, `within: [job, site]` |
| `evenhand.audit` | `min_size=30`, `within=rows[["job", "site"]]` |

In Python, an option that names columns takes their values. `label`, `score`, `decision`, `sensitive` and `weight` are
the arguments `y_true`, `y_score`, `y_pred`, `sensitive_features` and `sample_weight`. `data=` gives any further
columns that `groups` or `filter` name.

`eval --against FILE` adds an earlier model on the same rows, matched by the column `row` or else by position. In
Python it is `against={"y_pred": ..., "y_score": ...}`. The report then has the changes overall, and in each class,
stratum and period.
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(title: str, text: str, heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    yield from (f"## {title}", "", *([text, ""] if text else []), _row(*heads), "|---" * len(heads) + "|")
    yield from (_row(*cells) for cells in rows)
    yield ""


def _keys(keys: Iterable[str], joiner: str = ", ") -> str:
    return joiner.join(f"`{key}`" for key in keys)


def _described(key: str, option: Option) -> tuple[str, str]:
    flag = option.name_as_flag(key).replace("_", "-")
    written = f"`{' '.join(filter(None, [f'--{flag}', option.metavar]))}`" if flag else f"`{key}` (no flag)"
    if flag and option.flag:
        written += f" (`{key}`)"
    needs = f"It needs {_keys(option.needs, ' or ')}." if option.needs else ""
    return written, " ".join(filter(None, [option.help, option.more, needs]))


def _conflicts(options: dict[str, Option]) -> Iterator[tuple[str, str, str]]:
    for key, option in options.items():
        for reason, others in groupby(option.conflicts, option.conflicts.get):
            yield f"`{key}`", _keys(others), str(reason)


def _refusals(options: dict[str, Option]) -> Iterator[tuple[str, str, str]]:
    keys_of: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key, option in options.items():
        for use, reason in option.refused.items():
            if use != "estimator":
                keys_of[reason, PLACE_OF_USE[use]].append(key)
    places_of: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (reason, place), keys in keys_of.items():
        places_of[_keys(keys), reason].append(place)
    return ((", ".join(places), keys, reason) for (keys, reason), places in places_of.items())


def page() -> str:
    options = by_section(AuditSpec)
    lines = [INTRODUCTION]
    for section, keys in groupby(options, lambda key: options[key].section):
        lines += _table(section, "", ("option", "meaning"), (_described(key, options[key]) for key in keys))
    together = "Any other two work together, unless the table itself rules that out."
    lines += _table("Options that can't be combined", together, ("option", "with", "why"), _conflicts(options))
    for_estimators = (key for key, one in options.items() if one.is_general and "estimator" not in one.refused)
    elsewhere = (
        "`eval` and the audit track take every option. Below, a track is one that trains. "
        "The `audit` of `FairReweighter` and `FairRepair` takes those that name no column: "
        f"{_keys(key for key in for_estimators if key != 'require')} and `decision_names`. "
        "The text track's `audit` does take `threshold` and `decision_names`, "
        "and the recommender's takes no `search`."
    )
    lines += _table("Where an option is refused", elsewhere, ("in", "options", "why"), _refusals(options))
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
