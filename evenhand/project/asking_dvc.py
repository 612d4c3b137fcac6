"""Running DVC for its answer."""

import subprocess
import sys
from collections.abc import Sequence

from evenhand.core.errors import InputError


def ask_dvc(arguments: Sequence[str], consequence: str) -> str:
    """What it prints. `consequence` is what follows if it fails."""
    done = subprocess.run([sys.executable, "-P", "-m", "dvc", *arguments], capture_output=True, text=True)
    if done.returncode:
        command = " ".join(word for word in arguments[:2] if not word.startswith("-"))
        raise InputError(f"`dvc {command}` failed, so {consequence}: {done.stderr.strip()[:300]}")
    return done.stdout
