"""The corpus's SQLite file. Every change is one transaction, so a run may die at any time, and others may share it."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fuzzgen.errors import FuzzgenError, InputError

# The statements that take a file from each format to the next. A new file has format 0. Never edit a released entry.
# A later one that adds a column must set the checksums to NULL.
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
    (
        "ALTER TABLE cases ADD COLUMN checksum INTEGER",
        "ALTER TABLE refusals ADD COLUMN checksum INTEGER",
        "ALTER TABLE metadata ADD COLUMN checksum INTEGER",
    ),
)
CORPUS_FORMAT = len(MIGRATIONS)
MAX_PLAUSIBLE_FORMAT = 15  # a higher number is damage, and not the work of a later release
TABLES = ("cases", "refusals", "metadata")
# The errors that come from the machine. Any other means that the file is not as fuzzgen wrote it.
MACHINE_ERRORS = (
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_READONLY,
)  # fmt: skip


class DamagedCorpus(InputError):
    def __init__(self, path: Path | str, cause: str = "") -> None:
        """With no `cause`, `path` is the whole message, as when the error is unpickled."""
        super().__init__(f"{path} is damaged: {cause}. Run again to save what can be read" if cause else path)
        self.cause = cause


def row_checksum(*values: bytes | None) -> int:
    checksum = 0
    for value in values:
        checksum = zlib.crc32(b"-" if value is None else b"%d:" % len(value), checksum)
        checksum = zlib.crc32(value or b"", checksum)
    return checksum


def checksum_inputs(columns: Sequence[str]) -> str:
    """SQL for each column's value as bytes, which can be read whatever it holds, and then for all their types."""
    types = " || ".join(f"typeof({column})" for column in columns)
    return ", ".join(f"CAST({value} AS BLOB)" for value in (*columns, types))


class Database:
    """Opens a corpus file, and migrates it to the current format. Thread-safe.

    Each row that it writes gets a checksum, as SQLite notices no change inside a value. A migrated row has none.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explaining_errors():
            self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            for setting in ("journal_mode = WAL", "synchronous = NORMAL", "temp_store = MEMORY"):
                self.query(f"PRAGMA {setting}")
            self._migrate()
            self._maintain_checksums()
        except FuzzgenError:
            self.close()
            raise

    def _migrate(self) -> None:
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not 0 <= version <= MAX_PLAUSIBLE_FORMAT:
                raise DamagedCorpus(self.path, f"its format is given as {version}")
            if version > CORPUS_FORMAT:
                advice = f"this fuzzgen reads {CORPUS_FORMAT}: upgrade fuzzgen"
                raise InputError(f"{self.path} has format {version}, and {advice}")
            for next_version, statements in enumerate(MIGRATIONS[version:], version + 1):
                for statement in statements:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {next_version}")

    def _maintain_checksums(self) -> None:
        self._connection.create_function("row_checksum", -1, row_checksum, deterministic=True)
        for table in TABLES:
            columns = self.columns(table)
            update = f"UPDATE {table} SET checksum = row_checksum({checksum_inputs(columns)}) WHERE rowid = new.rowid"
            for name, event in (("insert", "INSERT"), ("update", f"UPDATE OF {', '.join(columns)}")):
                self.query(f"CREATE TEMP TRIGGER {table}_{name} AFTER {event} ON {table} BEGIN {update}; END")

    def columns(self, table: str) -> list[str]:
        """The columns that a row's checksum covers."""
        return [name for _, name, *_ in self.query(f"PRAGMA table_info({table})") if name not in ("number", "checksum")]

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
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            header_forbids_writing = code == sqlite3.SQLITE_READONLY and os.access(self.path, os.W_OK)
            if code & 0xFF not in MACHINE_ERRORS or header_forbids_writing:
                raise DamagedCorpus(self.path, str(error)) from error
            advice = "If the disk is full, free some space and run again: every kept case is safe"
            raise FuzzgenError(f"{self.path}: {error}. {advice}") from error
