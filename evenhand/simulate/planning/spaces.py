"""Any environment's spaces as plain numbers: observations as features, and scores as actions."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy import special

from evenhand.core.errors import InputError
from evenhand.simulate.base import Arrays, Rng, bounds, draw_index

# With more values than this, a discrete observation or action is taken to be a quantity.
MOST_CATEGORIES = 256
MOST_FEATURES, MOST_SCORES = 2_000, 2_000
# Bounds further apart than this say nothing of the size of a good action.
WIDEST = 1e6
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _flat_bounds(space: spaces.Space[Any]) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.broadcast_to(end, space.shape or ()).astype(float).ravel() for end in bounds(space))
    return low, high


def _count_values(space: spaces.Space[Any]) -> int:
    """The most values that a part of it can take, or 0 for quantities."""
    if isinstance(space, spaces.Box):
        return 0
    low, high = _flat_bounds(space)
    count = int((high - low).max(initial=0)) + 1
    return count if count <= MOST_CATEGORIES else 0


def indexed(name: str, shape: tuple[int, ...]) -> list[str]:
    return [name + (str(list(index)) if math.prod(shape) > 1 else "") for index in np.ndindex(shape)]


class _Entry(NamedTuple):
    """One array of the observation. Each of its numbers is a feature, or one for each of its `categories`."""

    path: tuple[Any, ...]
    shape: tuple[int, ...]
    categories: np.ndarray | None

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def width(self) -> int:
        return math.prod(self.shape) if self.categories is None else self.categories.size

    def names(self) -> list[str]:
        names = indexed(self.name, self.shape)
        if self.categories is None:
            return names
        return [f"({name} is {value:g})" for name, own in zip(names, self.categories, strict=True) for value in own]

    def read(self, state: Arrays, runs: int) -> np.ndarray:
        try:
            held: Any = state
            for key in self.path:
                held = held[key]
            values = np.asarray(held, dtype=float).reshape(runs, math.prod(self.shape))
        except (LookupError, ValueError, TypeError):
            raise InputError(
                f"the observation space has {self.name!r}, so the state must hold it, as numbers of shape "
                f"({', '.join(['runs', *map(str, self.shape)])})."
            ) from None
        return values if self.categories is None else (values[..., None] == self.categories).reshape(runs, -1)


def _leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = sorted(space.items()) if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


class Features:
    """What the observation space shows, and nothing else of the state. Texts, sequences and graphs stay `unread`."""

    def __init__(self, space: spaces.Dict) -> None:
        if not isinstance(space, spaces.Dict):
            raise InputError(f"the observation space must be a Dict that names entries of the state, not {space}.")
        self._entries, self.unread = [], []
        for path, part in _leaves(space):
            if not isinstance(part, _NUMERIC):
                self.unread.append(".".join(map(str, path)))
                continue
            count = _count_values(part)
            has_categories = count > 2 and count * math.prod(part.shape or ()) <= MOST_FEATURES // 2
            categories = _flat_bounds(part)[0][:, None] + np.arange(count) if has_categories else None
            self._entries.append(_Entry(path, part.shape or (), categories))
        self.count = sum(entry.width for entry in self._entries)
        if self.count > MOST_FEATURES:
            widest = max(self._entries, key=lambda entry: entry.width)
            raise InputError(
                f"the observation is too large to plan with: it has {self.count:,} numbers, {widest.width:,} of them "
                f"in {widest.name!r}, and ppo and best_fixed take up to {MOST_FEATURES:,}. Show a summary of it."
            )
        self.names = [name for entry in self._entries for name in entry.names()]
        self.entries = [entry.name for entry in self._entries for _ in range(entry.width)]
        self.is_category = np.repeat(
            [entry.categories is not None for entry in self._entries], [entry.width for entry in self._entries]
        ).astype(bool)

    def __call__(self, state: Arrays, runs: int) -> np.ndarray:
        return np.hstack([np.zeros((runs, 0)), *(entry.read(state, runs) for entry in self._entries)])

    def layout(self) -> list[str]:
        return [f"{entry.name} {list(entry.shape)} in {entry.width}" for entry in self._entries]

    def of_each(self, shape: tuple[int, ...]) -> np.ndarray:
        """For things in this shape, such as applicants, each one's features: those of the entries that begin so."""
        count, start = math.prod(shape), 0
        columns = [np.zeros((count, 0), dtype=int)]
        for entry in self._entries:
            if count > 1 and entry.shape[: len(shape)] == shape:
                columns.append(np.arange(start, start + entry.width).reshape(count, -1))
            start += entry.width
        return np.hstack(columns)


class Actions:
    """An action has `parts`, and each part has `options` scores of order 1. Scores are by run, part and option."""

    options = 1

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.shape: tuple[int, ...] = space.shape or ()
        self.parts = math.prod(self.shape)
        self.low, self.high = _flat_bounds(space)

    def layout(self) -> str:
        return f"{type(self).__name__} {list(self.shape)} in {self.options}"

    def taken(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        """`noise` is each run's temperature."""
        return self._flat(scores, noise[:, None], rng).reshape(len(scores), *self.shape)

    def _flat(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        raise NotImplementedError

    def as_scores(self, action: np.ndarray) -> np.ndarray:
        """Actions by run and part, as a memory of order 1."""
        raise NotImplementedError

    def nothing(self, runs: int) -> np.ndarray:
        """The action 0, or the nearest to it."""
        return np.tile(np.zeros(self.parts).clip(self.low, self.high), (runs, 1)).reshape(runs, *self.shape)


class Amounts(Actions):
    """Scores of -2 and 2 are a part's bounds. Where it `is_open`, a score counts in the given `unit`, from 0."""

    def __init__(self, space: spaces.Space[Any], unit: float) -> None:
        super().__init__(space)
        self.is_whole = np.dtype(space.dtype).kind != "f"
        self.is_open = self.high - self.low > WIDEST
        low, high = np.where(self.is_open, 0, self.low), np.where(self.is_open, 0, self.high)
        self.middle = ((low + high) / 2).clip(self.low, self.high)
        self.unit = np.where(self.is_open, unit, (high - low + self.is_whole) / 4)

    def amounts(self, scores: np.ndarray) -> np.ndarray:
        amounts = (self.middle + self.unit * scores).clip(self.low, self.high)
        return amounts.round() if self.is_whole else amounts

    def _flat(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        return self.amounts(scores[..., 0])

    def as_scores(self, action: np.ndarray) -> np.ndarray:
        return (action - self.middle) / np.where(self.unit > 0, self.unit, 1)


class Switches(Actions):
    """Each part takes the higher of its two values where its score, plus logistic noise, is above 0."""

    def _flat(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        luck = special.logit(rng.random((len(scores), self.parts)).clip(min=1e-300))
        return np.where(scores[..., 0] + noise * luck > 0, self.high, self.low)

    def as_scores(self, action: np.ndarray) -> np.ndarray:
        return 2 * (action - self.low) - 1


class Options(Actions):
    """Each part draws its value by a softmax of its scores, or without noise takes the highest."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        super().__init__(space)
        self.options = _count_values(space)
        self._barred = np.where(self.low[:, None] + np.arange(self.options) > self.high[:, None], -np.inf, 0)

    def chances(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return special.softmax(scores / np.maximum(noise, 1e-12)[..., None] + self._barred, axis=-1)

    def _flat(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        return self.low + draw_index(self.chances(scores, noise), rng.random((len(scores), self.parts)))

    def as_scores(self, action: np.ndarray) -> np.ndarray:
        return 2.0 * ((action - self.low)[..., None] == np.arange(self.options)).reshape(len(action), -1)


def actions_in(space: spaces.Space[Any], unit: float) -> Actions:
    count = _count_values(space)
    if (scores := math.prod(space.shape or ()) * (count if count > 2 else 1)) > MOST_SCORES:
        raise InputError(
            f"the action is too large to plan: it has {scores:,} numbers or options to choose, and ppo and best_fixed "
            f"take up to {MOST_SCORES:,}. Let it be the settings of a rule, such as a threshold for each group."
        )
    if not count:
        return Amounts(space, unit)
    return Options(space) if count > 2 else Switches(space)
