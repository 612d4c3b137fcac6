"""Where the recommender's models are kept."""

from dataclasses import dataclass
from pathlib import Path

RECORD_FORMAT = 1
LEARNED = ("ppo_unconstrained", "ppo", "feedback_unconstrained", "feedback")
# Without feedback, each of these is a copy of the other.
PASSED_ON = {"feedback_unconstrained": "ppo_unconstrained", "feedback": "ppo"}
CURVE_FILE, FEEDBACK_FILE = "curve.json", "feedback.json"
# Beside the policy's folder, not in it: the archive holds a start time, so it differs on every run.
AGENT_FILE = "{}.zip"


@dataclass(frozen=True)
class Models:
    root: Path

    @property
    def baseline(self) -> Path:
        return self.root / "baseline"

    def folder(self, policy: str) -> Path:
        return self.root / policy
