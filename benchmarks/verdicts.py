"""Is a pass earned? Populations with a known truth and a planted flaw. python -m benchmarks.verdicts [PART ...]"""

import pandas as pd

from benchmarks.common import print_table, run
from benchmarks.populations import FLAWS, OPTIONS, draw

BREACHES, FAIR_DRAWS = 2000, 1000
# The tests and the work on the generator use the seeds below this one.
FIRST_SEED = 300_000


def verdicts(seeds: range, *, is_breach: bool) -> pd.DataFrame:
    """A row for each draw, with its `flaw`, its two `options` and its `verdict`."""
    draws = (draw(seed, is_breach=is_breach) for seed in seeds)
    found = [(one.flaw, one.options, one.population.audit()["verdict"]) for one in draws]
    return pd.DataFrame(found, columns=["flaw", "options", "verdict"])


def _print_shares(count: int, *, is_breach: bool) -> None:
    found = verdicts(range(FIRST_SEED, FIRST_SEED + count), is_breach=is_breach)
    for by, names in (("flaw", FLAWS), ("options", OPTIONS)):
        rows = found.explode(by)
        parts = {name: rows["verdict"][rows[by] == name] for name in names} | {"all": found["verdict"]}
        shown = ("pass", "undecided", "fail")
        print_table(
            [by, "draws", *shown],
            ([name, len(part), *(f"{(part == one).mean():.3f}" for one in shown)] for name, part in parts.items()),
        )


if __name__ == "__main__":
    run(
        {
            "breach": lambda: _print_shares(BREACHES, is_breach=True),
            "fair": lambda: _print_shares(FAIR_DRAWS, is_breach=False),
        }
    )
