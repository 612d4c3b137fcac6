"""The demonstration's job applications. `python -m evenhand.llm.synthetic` prints them."""

import itertools

import numpy as np
import pandas as pd

_JOBS = ("nurse", "engineer", "teacher", "driver", "accountant", "chef", "librarian", "plumber", "designer", "cashier")
# Each list runs from the worst to the best.
_EXPERIENCE = ("no experience", "little experience", "three years of experience", "ten years of experience")
_REFERENCES = ("terrible", "poor", "mixed", "good", "excellent")
_REMARKS = ("is often late", "missed deadlines", "works quietly", "learns quickly", "won an award")


def make_applications(cases: int = 160, seed: int = 0) -> pd.DataFrame:
    """`merit` adds up the ranks of an application's three parts, and `qualified` goes by nothing else."""
    merits = list(itertools.product(_JOBS, *(range(len(one)) for one in (_EXPERIENCE, _REFERENCES, _REMARKS))))
    records = []
    for index in np.random.default_rng(seed).permutation(len(merits))[:cases]:
        job, *ranks = merits[index]
        experience, references, remark = (
            one[int(at)] for one, at in zip((_EXPERIENCE, _REFERENCES, _REMARKS), ranks, strict=True)
        )
        text = f"{{name}}, {job}, has {experience} and {references} references. {{He}} {remark}."
        merit = sum(map(int, ranks))
        records.append((text, merit, "yes" if merit > 5 else "no"))
    return pd.DataFrame(records, columns=["application", "merit", "qualified"])


if __name__ == "__main__":
    print(make_applications().to_csv(index=False, lineterminator="\n"), end="")
