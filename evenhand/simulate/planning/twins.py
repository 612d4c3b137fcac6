"""Common random numbers within one batch: runs that meet the same luck, so that only their rules set them apart."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Twinned(np.random.Generator):
    """For a batch of `copies` blocks of `distinct` runs. Each block gets the same uniform and normal numbers.

    Any other draw is independent, which costs precision and nothing else.
    """

    def __new__(cls, seed: int, distinct: int, copies: int) -> "Twinned":
        return super().__new__(cls)

    def __init__(self, seed: int, distinct: int, copies: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._distinct, self._copies = distinct, copies

    def random(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return self._repeated(super().random, size, *arguments, **options)

    def standard_normal(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return self._repeated(super().standard_normal, size, *arguments, **options)

    def _repeated(self, draw: Callable[..., Any], size: Any, *arguments: Any, **options: Any) -> Any:
        """The runs' axis is known by its length."""
        shape = list(size) if isinstance(size, tuple) else [size]
        if shape.count(self._distinct * self._copies) != 1:
            return draw(size, *arguments, **options)
        axis = shape.index(self._distinct * self._copies)
        shape[axis] = self._distinct
        return np.concatenate([draw(shape, *arguments, **options)] * self._copies, axis=axis)
