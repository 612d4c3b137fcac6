import itertools

import pytest

from evenhand.text.training import fine_tuning


@pytest.fixture
def interrupt_after(monkeypatch):
    """Makes training write a checkpoint at every step, and stop once, at the given one."""

    def arm(steps):
        write, calls = fine_tuning.Checkpoint.write, itertools.count(1)

        def write_then_stop(self, state):
            write(self, state)
            if next(calls) == steps:
                raise KeyboardInterrupt

        monkeypatch.setattr(fine_tuning, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        monkeypatch.setattr(fine_tuning.Checkpoint, "write", write_then_stop)

    return arm
