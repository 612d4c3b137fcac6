"""Long arrays a block at a time. A block stays in the processor's cache from one step to the next."""

from collections.abc import Callable

import numpy as np

BLOCK = 16_384


def by_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """`function(*arrays)`, for a function whose value at each place depends on that place alone."""
    first = function(*(array[:BLOCK] for array in arrays))
    result = np.empty(len(arrays[0]), dtype=first.dtype)
    result[:BLOCK] = first
    for start in range(BLOCK, len(result), BLOCK):
        result[start : start + BLOCK] = function(*(array[start : start + BLOCK] for array in arrays))
    return result
