"""A project's experiments in a memo: each run, and how the chosen one stands among them."""

import json
from collections.abc import Iterator
from typing import NamedTuple, cast

from evenhand.core.errors import counted
from evenhand.core.results import Experiments, Run, is_met
from evenhand.messages.numbers import NO_VALUE, number
from evenhand.report.wording import TITLES, clipped, sentence_case, series

LONGEST_NAME, LONGEST_SETTINGS, MOST_FAILED = 40, 300, 2


class ExperimentsTable(NamedTuple):
    note: str
    caption: str
    headings: list[str]
    rows: list[list[str]]


def experiments_table(experiments: Experiments) -> ExperimentsTable:
    """The chosen run, those on the same rows from the best down, and then the rest."""
    chosen, others, performance = experiments
    alike = [one for one in others if one["rows"] == chosen["rows"]]
    ranked = sorted(alike, key=lambda one: (not is_met(one["figures"]), -_figure(one, performance)))
    rules = _rules_of(chosen)[:2]
    rows = [
        [
            clipped(one["name"], LONGEST_NAME) + " (chosen)" * (one is chosen),
            _differences(one, chosen),
            *(_judged(one, rule) for rule in rules),
            *([number(cast(float | None, one["figures"].get(performance)), digits=4)] if performance else []),
            *([_tested(one)] if performance else []),
        ]
        for one in [chosen, *ranked, *(one for one in others if one not in alike)]
    ]
    headings = ["Run", "Differs from the chosen run in", *(sentence_case(rule.replace("_", " ")) for rule in rules)]
    headings += [sentence_case(TITLES[performance]), "Test rows"] if performance else []
    caption = "The figures are for the validation rows, on which runs are chosen." if performance else ""
    return ExperimentsTable(" ".join(_sentences(experiments, alike)), caption, headings, rows)


def _sentences(experiments: Experiments, alike: list[Run]) -> Iterator[str]:
    chosen, others, performance = experiments
    if performance is None:
        verdicts = sum(not is_met(one["figures"]) for one in others)
        yield f"The project has {counted(len(others), 'other audit')} under other settings or on other rows."
        yield from [f"{verdicts:,} of those gave no pass."] if verdicts and is_met(chosen["figures"]) else []
        return
    opened = sum("verdict" in one for one in [chosen, *others])
    yield f"The project has {counted(len(others) + 1, 'run')}, of which {opened:,} opened the test rows."
    if asked := [one for one in others if "verdict" in one and not _asks_the_same(one, chosen)]:
        yield f"The requirements or the audit's settings were different when {_names(asked)} opened them."
    for one in [one for one in others if one.get("new_rows", "").startswith("fail")][-MOST_FAILED:]:
        yield f"On new rows, the verdict on {_names([one])} was {one['new_rows']}."
    if apart := len(others) - len(alike):
        yield f"{counted(apart, 'run')} had other validation rows, and can't be ranked with this one."
    if alike:
        yield from _standing(chosen, alike, performance)


def _standing(chosen: Run, alike: list[Run], performance: str) -> Iterator[str]:
    """Only what the validation rows show. The record holds no motives, and a run's verdict is on its own rules."""
    title, own = TITLES[performance], _figure(chosen, performance)
    if not _rules_of(chosen):
        place = 1 + sum(_figure(one, performance) > own for one in alike)
        yield f"On the validation rows, the chosen run is number {place} of {len(alike) + 1} in {title}."
        return
    rivals = [one for one in alike if _asks_the_same(one, chosen)]
    yield _among_rivals(chosen, rivals, performance)
    if ahead := [one for one in alike if one not in rivals and _figure(one, performance) > own]:
        yield f"Under another audit, {_names(ahead)} had more {title}, and may meet these requirements too."


def _among_rivals(chosen: Run, rivals: list[Run], performance: str) -> str:
    title, own = TITLES[performance], _figure(chosen, performance)
    meeting = [one for one in rivals if is_met(one["figures"])]
    if not is_met(chosen["figures"]):
        others = f", and {_names(meeting)} did" if meeting else ", nor did any other that had them" * bool(rivals)
        outcome = "did not meet" if "fail" in chosen["figures"].values() else "did not surely meet"
        return f"The chosen run {outcome} the requirements on the validation rows{others}."
    if not meeting:
        others = f", which {_names(rivals)} did not" if rivals else ""
        return f"The chosen run met the requirements on the validation rows{others}."
    if better := [one for one in meeting if _figure(one, performance) > own]:
        lead = number(max(_figure(one, performance) for one in better) - own, digits=4)
        return (
            f"The chosen run met the requirements on the validation rows. So did {_names(better)}, with up to {lead} "
            f"more {title}."
        )
    best = "shares the best" if any(_figure(one, performance) == own for one in meeting) else "has the best"
    return f"The chosen run {best} {title} of the {len(meeting) + 1} that met the requirements on the validation rows."


def _tested(run: Run) -> str:
    deployed = f"; new rows: {run['new_rows'].partition(',')[0]}" if "new_rows" in run else ""
    return run.get("verdict", "shut") + deployed


def _asks_the_same(one: Run, chosen: Run) -> bool:
    """A looser audit is easier to pass."""
    own, chosens = ({key: value for key, value in run["settings"].items() if _is_asked(key)} for run in (one, chosen))
    return own == chosens


def _is_asked(key: str) -> bool:
    return key.startswith("audit.") and not key.startswith(("audit.search", "audit.metrics"))


def _names(runs: list[Run]) -> str:
    return series([clipped(one["name"], LONGEST_NAME) for one in runs], 3)


def _figure(run: Run, name: str | None) -> float:
    value = run["figures"].get(name or "")
    return value if isinstance(value, int | float) else float("-inf")


def _rules_of(run: Run) -> list[str]:
    return [name.removesuffix("_verdict") for name in run["figures"] if name.endswith("_verdict")]


def _judged(run: Run, rule: str) -> str:
    figures = run["figures"]
    if f"{rule}_verdict" not in figures:
        return NO_VALUE
    return f"{number(cast(float | None, figures.get(f'{rule}_gap', figures.get(rule))))} {figures[f'{rule}_verdict']}"


def _differences(run: Run, chosen: Run) -> str:
    own, chosens = run["settings"], chosen["settings"]
    features, chosen_features = (settings.get("features", []) for settings in (own, chosens))
    parts = [f"with {name}" for name in features if name not in chosen_features]
    parts += [f"without {name}" for name in chosen_features if name not in features]
    files, chosen_files = run.get("sources", {}), chosen.get("sources", {})
    parts += [f"another {name}" for name in files if files[name] != chosen_files.get(name)]
    keys = [key for key in own | chosens if key != "features" and own.get(key) != chosens.get(key)]
    parts += [f"{key}={_written(own.get(key))}" for key in keys] + ["other rows"] * (run["rows"] != chosen["rows"])
    return clipped(", ".join(parts), LONGEST_SETTINGS) or ("" if run is chosen else "its data or libraries")


def _written(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, dict) and "rule" in value and not value.get("attributes"):
        return str(value["rule"])
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace("null", "not set")
