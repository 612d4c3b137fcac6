"""What a debiased folder says of its fix, and the part of a fix that is made to the prompt."""

from collections.abc import Sequence
from pathlib import Path

from evenhand.core import storage
from evenhand.llm.asking import Rewrite
from evenhand.llm.identities import redact
from evenhand.llm.results import Fix

FIX_FILE, FIX_FORMAT = "fix.json", 1
UNCHANGED = "none"


class StoredFix(storage.Versioned):
    """`seen` has a hash of each case that it learned from, or was chosen on."""

    fix: Fix
    seen: list[str]


def write_fix(folder: Path, fix: Fix, seen: Sequence[str]) -> None:
    storage.write_json(folder / FIX_FILE, StoredFix(format=FIX_FORMAT, fix=fix, seen=sorted(set(seen))))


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
