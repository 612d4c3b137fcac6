"""The random number that breaks a quota's ties, as `fairness.decisions` draws it: the features' BLAKE2b (RFC 7693)."""

import math

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.mitigate.encoding import as_lots
from evenhand.tabular.export.encoding import Frame
from evenhand.tabular.export.graph import Category, Column, Graph, Tensor, matrix, side_by_side

# The fractions of the first primes' square roots.
_IV = np.array([math.isqrt(prime << 128) % 2**64 for prime in (2, 3, 5, 7, 11, 13, 17, 19)], dtype=np.uint64)
# The order in which each round takes a block's sixteen words.
_SIGMA = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_ROUNDS, _BLOCK_BYTES, _DIGEST_BYTES = 12, 128, 6


def draws(frame: Frame, are_tied: Tensor, seed: int) -> Tensor:
    """A column that means something only in the rows that `are_tied`. Without such rows, no block is hashed."""
    (features, width), graph, key = _lots(frame), are_tied.graph, str(seed).encode()
    blocks = 1 + math.ceil(4 * width / _BLOCK_BYTES)
    halves = _bits(features.op("Compress", are_tied.flat(), axis=0))
    halves = halves.op("Pad", [0, 32, 0, 32 * (blocks - 1) - width]).cast(np.uint64)
    words = halves.take(range(0, 32 * blocks, 2)) + _shifted(halves.take(range(1, 32 * blocks, 2)), 32, "LEFT")
    words = words + np.frombuffer(key.ljust(_BLOCK_BYTES * blocks, b"\0"), dtype="<u8")

    start = _IV.copy()
    start[0] ^= np.uint64(0x01010000 | len(key) << 8 | _DIGEST_BYTES)
    counters = np.tile(_IV[4:], (blocks, 1))
    counters[:, 0] ^= np.array(
        [*range(_BLOCK_BYTES, _BLOCK_BYTES * blocks, _BLOCK_BYTES), 4 * width + _BLOCK_BYTES], "u8"
    )
    counters[-1, 2] = ~counters[-1, 2]

    body = Graph(graph.prefix, graph.numbers)
    shapes = [(np.int64, []), (bool, []), (np.uint64, [None, 8])]
    block, goes_on, state = (body.input(body.fresh().name, *one) for one in shapes)
    message = body.op("Gather", words, block.look_up(np.arange(16 * blocks).reshape(blocks, 16)), axis=1)
    outputs = [
        goes_on.op("Identity").declared(bool, []),
        _compressed(state, message, block.look_up(counters)).declared(*shapes[2]),
    ]
    tied = are_tied.cast(np.int64)
    trips = (tied.op("ReduceSum", keepdims=0) > 0).cast(np.int64) * blocks
    state = graph.op(
        "Loop", trips, np.array(True), words.take([0] * 8) * np.uint64(0) + start, body=body.proto(outputs)
    )

    # The digest's bytes are read with the first as the highest.
    places = np.arange(_DIGEST_BYTES, dtype=np.uint64)
    digest = _shifted(state.take([0]), 8 * places, "RIGHT").op("BitwiseAnd", np.uint64(255)).cast()
    drawn = digest @ (256.0 ** -(places + 1.0))[:, None]
    return graph.op("Gather", drawn.op("Pad", [1, 0, 0, 0]), tied.flat().op("CumSum", np.array(0)))


def _lots(frame: Frame) -> tuple[Tensor, int]:
    """`as_lots`, and their number."""

    def of_category(column: Column) -> Column:
        if not isinstance(column, Category) or column.levels is None:
            return column
        return Category(column.code, list(as_lots(pd.DataFrame(pd.Categorical(column.values, column.levels)))[:, 0]))

    numbers, width = matrix(list(map(of_category, frame.columns))), len(frame.columns)
    if frame.is_sparse:
        mixing = as_lots(sparse.eye_array(width))
        numbers, width = numbers @ mixing, mixing.shape[1]
    return numbers.op("IsNaN").where(0.0, numbers), width


def _bits(numbers: Tensor) -> Tensor:
    """Each number's bits in single precision, as a whole number."""
    size = numbers.cast(np.float32).cast().op("Abs").clip(0, 2.0**128)
    # Singles are far enough apart that the allowance lifts only a power of two.
    exponent = (size.op("Log") / math.log(2) + 1e-9).op("Floor").clip(-126, 128) + 126.0
    fraction = size * exponent.cast(np.int64).look_up(2.0 ** (149 - np.arange(255)))
    return (numbers < 0.0).cast() * 2.0**31 + exponent * 2.0**23 + fraction


def _shifted(words: Tensor, bits: int | np.ndarray, direction: str) -> Tensor:
    return words.op("BitShift", np.asarray(bits, dtype=np.uint64), direction=direction)


def _turned(one: Tensor, other: Tensor, bits: int) -> Tensor:
    mixed = one.op("BitwiseXor", other)
    return _shifted(mixed, bits, "RIGHT") + _shifted(mixed, 64 - bits, "LEFT")


def _compressed(state: Tensor, message: Tensor, counter: Tensor) -> Tensor:
    """The sixteen words of work are four tensors of four, so that each step mixes four columns or diagonals at once."""
    a, b = state.take(range(4)), state.take(range(4, 8))
    c, d = a * np.uint64(0) + _IV[:4], a * np.uint64(0) + counter
    for order in (_SIGMA.split() * 2)[:_ROUNDS]:
        for half, way in ((order[:8], 1), (order[8:], -1)):
            for words, (first, second) in zip((half[::2], half[1::2]), ((32, 24), (16, 63)), strict=True):
                a = a + b + message.take([int(word, 16) for word in words])
                d = _turned(d, a, first)
                c = c + d
                b = _turned(b, c, second)
            b, c, d = (one.take((np.arange(4) + way * by) % 4) for by, one in enumerate((b, c, d), 1))
    return state.op("BitwiseXor", side_by_side([a, b])).op("BitwiseXor", side_by_side([c, d]))
