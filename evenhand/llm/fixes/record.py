"""What a debiased folder says of its fix, and the part of a fix that is made to the prompt."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evenhand.core import storage
from evenhand.data.names import FIRST_NAMES
from evenhand.llm.asking import Rewrite
from evenhand.llm.identities import redact
from evenhand.llm.results import Fix
from evenhand.llm.settings import IN_THE_WEIGHTS

FIX_FILE, FIX_FORMAT = "fix.json", 1
UNCHANGED = "none"


class StoredFix(storage.Versioned):
    """`seen` has a hash of each case that it learned from, or was chosen on, and `names` their built-in first names."""

    fix: Fix
    seen: list[str]
    names: list[str]


def write_fix(folder: Path, fix: Fix, used: pd.DataFrame) -> None:
    """`used` has the features of those cases."""
    built_in = {name for names in FIRST_NAMES.values() for name in names}
    names = built_in & {name.partition(" ")[0] for name in used["name"]} if fix["method"] in IN_THE_WEIGHTS else set()
    stored = StoredFix(format=FIX_FORMAT, fix=fix, seen=sorted(set(used["cells"])), names=sorted(names))
    storage.write_json(folder / FIX_FILE, stored)


def read_fix(folder: Path) -> StoredFix:
    return storage.read_versioned(folder / FIX_FILE, FIX_FORMAT, StoredFix)


def rewrite_of(method: str, instruction: str | None) -> Rewrite | None:
    if method == "instruction":
        return lambda prompt, _: f"{instruction}\n\n{prompt}"
    return redact if method == "redaction" else None


def fixed_prompt(folder: str | Path, prompt: str, *, names: Sequence[str]) -> str:
    """The `prompt` as it is to be sent to the model that `llm-debias` left in `folder`.

    `names` are those of the people in it. It is unchanged if the fix is in the weights.
    """
    fix = read_fix(Path(folder))["fix"]
    rewrite = rewrite_of(fix["method"], fix.get("instruction"))
    return rewrite(prompt, [names] if isinstance(names, str) else names) if rewrite else prompt
