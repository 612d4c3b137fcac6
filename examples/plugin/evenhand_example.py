"""One plug-in of each kind. pyproject.toml gives them their names."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from gymnasium import spaces

from evenhand.simulate import Agent, Environment


def read_sqlite(paths, query):
    with closing(sqlite3.connect(paths[0])) as connection:
        return pd.read_sql(query, connection)


def false_discovery_rate(y_true, y_pred):
    return np.where(y_pred == 1, 1 - y_true, np.nan)


def mean_score_gap(y_true, y_score, slices):
    return np.ptp(pd.Series(y_score).groupby(slices).mean())


class Coin(Agent):
    chance: float = 0.5

    def policy(self, environment, runs, rng):
        return lambda seen: rng.random(runs) < self.chance


class Wager(Environment):
    """Action 1 bets on an event that happens three times in four."""

    def spaces(self):
        return spaces.Dict({"won": spaces.Discrete(2)}), spaces.Discrete(2)

    def start(self, runs, rng):
        return {"won": np.zeros(runs, dtype=int)}

    def step(self, state, action, rng):
        state["won"] = action * (rng.random(len(action)) < 0.75)
        return {"reward": 2 * state["won"] - action}
