"""The corpus's SQLite file. Every change is one transaction, so a run may die at any time, and others may share it."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fuzzgen.errors import FuzzgenError, InputError

# The statements that take a file from each format to the next. A new file has format 0. Never edit a released entry.
MIGRATIONS = (
    (
        """CREATE TABLE cases (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, state TEXT NOT NULL,
            inputs BLOB NOT NULL, reason TEXT NOT NULL DEFAULT 'coverage', points BLOB, observation BLOB, work INTEGER,
            programs TEXT, confirmed INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE TABLE rejected (id TEXT PRIMARY KEY, reason TEXT NOT NULL, detail TEXT NOT NULL, inputs BLOB NOT NULL)",
        "CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE cases RENAME COLUMN confirmed TO deflaked",
        "ALTER TABLE cases ADD COLUMN triage_version INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE cases ADD COLUMN authored INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE cases ADD COLUMN behaviours TEXT NOT NULL DEFAULT '[]'",
        "UPDATE cases SET authored = json_extract(CAST(inputs AS TEXT), '$.origin') IS NOT 'search'",
        "ALTER TABLE rejected RENAME TO refusals",
        "ALTER TABLE notes RENAME TO metadata",
    ),
)
CORPUS_FORMAT = len(MIGRATIONS)


class Database:
    """Opens a corpus file, and migrates it to the current format. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explaining_errors():
            self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = NORMAL")
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            for next_version, statements in enumerate(MIGRATIONS[version:], version + 1):
                for statement in statements:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {next_version}")
        if version > CORPUS_FORMAT:
            raise InputError(f"{path} has format {version}, and this fuzzgen reads {CORPUS_FORMAT}: upgrade fuzzgen")

    def close(self) -> None:
        self._connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._explaining_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def change(self, sql: str, *parameters: object) -> None:
        with self.transaction() as db:
            db.execute(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A transaction inside another one is part of the outer one."""
        with self._lock, self._explaining_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection

    @property
    def external_version(self) -> int:
        """A number that changes whenever another connection commits any change, and only then."""
        return int(self.query("PRAGMA data_version")[0][0])

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            advice = "If the disk is full, free some space and run again: every kept case is safe"
            raise FuzzgenError(f"{self.path}: {error}. {advice}") from error
        except sqlite3.DatabaseError as error:
            advice = "Move it away, and pass the last suite as --corpus to take its tests back"
            raise InputError(f"{self.path} is damaged: {error}. {advice}") from error
