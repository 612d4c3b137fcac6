import itertools

import pytest

from evenhand.pretrained import training


@pytest.fixture
def interrupt_after(monkeypatch):
    """Makes training write a checkpoint at every step, and stop once, at the given one."""

    def arm(steps):
        write, calls = training.Checkpoint.write, itertools.count(1)

        def write_then_stop(self, state):
            write(self, state)
            if next(calls) == steps:
                raise KeyboardInterrupt

        monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        monkeypatch.setattr(training.Checkpoint, "write", write_then_stop)

    return arm
