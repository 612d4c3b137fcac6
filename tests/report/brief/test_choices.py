"""Every command that a brief proposes runs and changes something, and following them comes to an end."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from benchmarks.populations import FLAWS, draw
from tests.helpers import evenhand
from tests.report.cases import commands_in

pytestmark = pytest.mark.slow
MOST_STEPS = 6


def as_options(keys):
    for key, value in keys.items():
        yield f"--{key.replace('_', '-')}"
        if key == "estimated":
            yield from ("sex", *(f"{name}={column}" for name, column in value["sex"].items()))
        elif isinstance(value, dict):
            yield from (f"{name}={one}" for name, one in value.items())
        elif value is not True:
            yield from map(str, value) if isinstance(value, list) else [str(value)]


def follow(command, capsys, earlier=()):
    """Every way on from this command. It returns how many commands were run."""
    assert len(earlier) < MOST_STEPS, earlier
    command = command[: command.index("&&")] if "&&" in command else command
    status, printed = evenhand(*command), capsys.readouterr()
    assert status in (0, 1, 3), f"{shlex.join(command)}\n{printed.err}"
    assert printed.out not in [out for _, out in earlier], f"{shlex.join(command)} changed nothing"
    if command[0] in ("init", "predict", "report") or status == 0:
        return 1
    proposed = commands_in(printed.out)
    assert len({*map(tuple, [command, *proposed])}) == len(proposed) + 1
    # The first step tries every choice, and later ones the first.
    return 1 + sum(
        follow(one, capsys, [*earlier, (command, printed.out)]) for one in proposed[: 1 if earlier else None]
    )


def audit_command(seed, rows=3000):
    people = draw(seed, is_breach=seed % 3 > 0).population
    table = people.table
    if "count" not in people.keys and "total" not in people.keys:
        table = table.assign(skill=(people.hidden["luck"] + people.rng.normal(0, 0.2, len(table))).round(2))
        table = table if "top_k" in people.keys else table.head(rows * [1, 4][seed % 2])
    table.to_csv("rows.csv", index=False)
    keys = {key: value for key, value in people.keys.items() if value != []}
    if "groups" in keys:
        Path("groups.json").write_text(json.dumps({"groups": keys["groups"]}))
        keys["groups"] = "groups.json"
    return ["eval", "--pred", "rows.csv", *as_options(keys), "--require", people.rule]


@pytest.mark.parametrize("seed", range(len(FLAWS)), ids=FLAWS)
def test_the_advice_on_a_random_audit_can_be_followed(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow(audit_command(seed), capsys)


def test_tiny_slices_are_not_blamed_on_the_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = [f"{'ABCDEFGHIJKL'[row % 12]},{rng.random():.2f},{rng.integers(2)},{rng.random():.2f}" for row in range(84)]
    Path("rows.csv").write_text("\n".join(["group,y_score,y_true,skill", *rows]))
    assert evenhand("eval", "--pred", "rows.csv", "--sensitive", "group", "--require", "selection_rate=0.1") == 3
    advice = capsys.readouterr().out.split("What to do:")[1]
    assert ("Gather more rows" in advice, "model" in advice, "repair" in advice) == (True, False, False)


def test_a_stored_reports_advice_runs_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert evenhand(*audit_command(list(FLAWS).index("which decision is good")), "--report", "r.json") == 3
    capsys.readouterr()
    evenhand("report", "r.json")
    proposed = commands_in(capsys.readouterr().out)
    for number, command in enumerate(proposed):
        evenhand(*command, "--report", f"{number}.json")
    assert [json.loads(Path(f"{number}.json").read_text())["favourable"] for number in range(2)] == [0, 1]
