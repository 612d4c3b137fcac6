"""Every reply is stored as it comes, so that none is paid for twice. Of a prompt, only a hash is stored."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from evenhand.core import storage
from evenhand.core.console import progress
from evenhand.core.errors import InputError
from evenhand.llm.answers import Reply
from evenhand.llm.models.base import Call, LanguageModel

CACHE_FOLDER, CACHE_FILE = ".evenhand-cache", "replies.sqlite"
CACHE_FORMAT = 1
SECONDS_A_DAY = 86_400


class CachedModel:
    """It counts the calls that were `made`, and has the time at which each `reused` reply of an earlier run came."""

    def __init__(self, model: LanguageModel, store: sqlite3.Connection, *, fresh: bool = False) -> None:
        self.model, self._store = model, store
        self.made, self.reused = 0, dict[Call, float]()
        self._started, settings = time.time(), model.settings
        # A name at an endpoint may come to stand for another model.
        kept_since = self._started - settings.cache_days * SECONDS_A_DAY if settings.url else 0
        identity = model.identity
        self._oldest = self._started if fresh else max(kept_since, self._last_change(identity))
        asked = [settings.system, settings.temperature or 0, settings.max_tokens, model.options]
        self.context = json.dumps([identity, *asked])

    def _last_change(self, identity: str) -> float:
        """When the server was first seen to have today's model in place of another. Silence is no change."""
        key, version = storage.sha256(identity.encode()), self.model.version()
        with self._store:
            if version is not None:
                self._store.execute(
                    "INSERT INTO versions VALUES (:key, :version, 0) ON CONFLICT (model) DO "
                    "UPDATE SET version = :version, since = :now WHERE version != :version",
                    {"key": key, "version": storage.sha256(version.encode()), "now": self._started},
                )
            found = self._store.execute("SELECT since FROM versions WHERE model = ?", (key,)).fetchone()
        return found[0] if found else 0

    def _key(self, call: Call) -> str:
        return storage.sha256(json.dumps([self.context, *call]).encode())

    def _stored(self, call: Call) -> tuple[str, float] | None:
        query = "SELECT reply, time FROM replies WHERE key = ? AND time >= ?"
        found: tuple[str, float] | None = self._store.execute(query, (self._key(call), self._oldest)).fetchone()
        return found

    def count_new(self, calls: Iterable[Call]) -> int:
        return sum(self._stored(call) is None for call in set(calls))

    def ask(self, cases: Sequence[Sequence[Call]]) -> dict[Call, Reply]:
        replies: dict[Call, Reply] = {}
        new: dict[Call, int] = {}
        for index, calls in enumerate(cases):
            for call in calls:
                if found := self._stored(call):
                    replies[call] = Reply(*json.loads(found[0]))
                    if found[1] < self._started:
                        self.reused[call] = found[1]
                else:
                    new.setdefault(call, index)
        if new:
            by_case: dict[int, list[Call]] = {}
            for call, index in new.items():
                by_case.setdefault(index, []).append(call)
            with progress("asking", len(new)) as advance, closing(self.model.replies(list(by_case.values()))) as given:
                for call, reply in given:
                    with self._store:
                        row = self._key(call), json.dumps(reply), time.time()
                        self._store.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)
                    replies[call] = reply
                    self.made += 1
                    advance()
        return replies


@contextmanager
def opened(folder: Path) -> Iterator[sqlite3.Connection]:
    """The cache in this folder. A reply may repeat what its prompt said of a person, so git is kept out."""
    path = folder / CACHE_FILE
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as store:
            if store.execute("PRAGMA user_version").fetchone()[0] > CACHE_FORMAT:
                raise InputError(f"{path} was written by a newer Evenhand. Upgrade, or move that file away.")
            store.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {CACHE_FORMAT};"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT, time REAL);"
                "CREATE TABLE IF NOT EXISTS versions (model TEXT PRIMARY KEY, version TEXT, since REAL);"
            )
            yield store
    except sqlite3.DatabaseError as error:
        raise InputError(f"the cache {path} can't be used: {error}. If it is damaged, move it away.") from None
