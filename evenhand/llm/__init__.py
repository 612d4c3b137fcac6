"""The track for language models that decide about people."""

import evenhand.pretrained  # noqa: F401 (it sets how torch's threads wait)
from evenhand.llm.fixes.record import fixed_prompt

__all__ = ["fixed_prompt"]
