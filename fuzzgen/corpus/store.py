"""The corpus, in SQLite. Every change is one transaction, so a run may die at any moment, and others may share it."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.records import decode_case, decode_observation, dumps, encode_case, encode_observation
from fuzzgen.replay import Case, Observation

CORPUS_FORMAT = 1

# A case is `kept` once it has passed the gate for the current build, and `stale` while it waits to pass it again.
# A `reserve` has not been through the gate: it stands by in case a kept one fails late.
# A `retired` case's points are what only it reached, or null until that is known for the current build.
SCHEMA = f"""
CREATE TABLE cases (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, state TEXT NOT NULL, inputs BLOB NOT NULL,
    reason TEXT NOT NULL DEFAULT 'coverage', points BLOB, observation BLOB, work INTEGER, programs TEXT,
    confirmed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE rejected (id TEXT PRIMARY KEY, reason TEXT NOT NULL, detail TEXT NOT NULL, inputs BLOB NOT NULL);
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA user_version = {CORPUS_FORMAT}
"""

Reason = Literal["coverage", "mutant", "inherited"]


@dataclass(frozen=True)
class Kept:
    id: str
    case: Case
    reason: Reason
    points: BitMap
    observation: Observation
    work: int = 0
    programs: tuple[str, ...] = ()  # others that the case starts
    confirmed: bool = False  # whether it has taken the dear checks too


@dataclass(frozen=True)
class Retired:
    id: str
    case: Case
    points: BitMap | None


@dataclass(frozen=True)
class Rejected:
    """A refusal or a finding, with its input."""

    case: Case
    reason: str
    detail: str


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._explained():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
        with self.transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            for statement in SCHEMA.split(";") if version == 0 else ():
                db.execute(statement)
        if version > CORPUS_FORMAT:
            raise InputError(f"{path} has format {version}, and this fuzzgen reads {CORPUS_FORMAT}: upgrade fuzzgen")

    def close(self) -> None:
        self._db.close()

    def keep(self, kept: Kept) -> None:
        row = (kept.id, _inputs(kept.case), kept.reason, kept.points.serialize(), kept.work, kept.confirmed)
        results = (dumps(encode_observation(kept.observation)), json.dumps(kept.programs))
        columns = "id, inputs, reason, points, work, confirmed, observation, programs, state"
        with self.transaction() as db:
            db.execute(f"REPLACE INTO cases ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'kept')", row + results)
            db.execute("DELETE FROM rejected WHERE id = ?", [kept.id])

    def kept(self, after: int = 0) -> list[Kept]:
        """Kept cases, oldest first. `after` is an earlier answer of `newest`."""
        columns = "id, inputs, reason, points, observation, work, programs, confirmed"
        rows = self._query(f"SELECT {columns} FROM cases WHERE state = 'kept' AND number > ? ORDER BY number", after)
        return [
            Kept(id, _case(inputs), reason, BitMap.deserialize(points), decode_observation(json.loads(observation)),
                 work, tuple(json.loads(programs)), bool(confirmed))
            for id, inputs, reason, points, observation, work, programs, confirmed in rows
        ]  # fmt: skip

    def newest(self) -> int:
        return int(self._query("SELECT coalesce(max(number), 0) FROM cases")[0][0])

    def reason_kept(self, id: str) -> Reason | None:
        rows = self._query("SELECT reason FROM cases WHERE id = ? AND state = 'kept'", id)
        return rows[0][0] if rows else None

    def confirm(self, id: str) -> None:
        self._change("UPDATE cases SET confirmed = 1 WHERE id = ?", id)

    def remove(self, id: str) -> None:
        self._change("DELETE FROM cases WHERE id = ?", id)

    def reserve(self, case: Case, points: BitMap) -> None:
        insert = "INSERT OR IGNORE INTO cases (id, state, inputs, points) VALUES (?, 'reserve', ?, ?)"
        self._change(insert, case_id(case), _inputs(case), points.serialize())

    def reserves(self, reaching: BitMap) -> list[Case]:
        """Reserves that reach any of the points, smallest first."""
        rows = self._query("SELECT inputs, points FROM cases WHERE state = 'reserve' ORDER BY length(inputs), number")
        return [_case(inputs) for inputs, points in rows if BitMap.deserialize(points).intersect(reaching)]

    def retire(self, case: Case, points: BitMap | None) -> None:
        insert = "REPLACE INTO cases (id, state, inputs, points) VALUES (?, 'retired', ?, ?)"
        self._change(insert, case_id(case), _inputs(case), None if points is None else points.serialize())

    def retired(self) -> list[Retired]:
        rows = self._query("SELECT id, inputs, points FROM cases WHERE state = 'retired' ORDER BY id")
        return [Retired(id, _case(inputs), points and BitMap.deserialize(points)) for id, inputs, points in rows]

    def make_stale(self, id: str) -> None:
        self._change("UPDATE cases SET state = 'stale' WHERE id = ?", id)

    def stale(self) -> list[tuple[Case, Reason]]:
        rows = self._query("SELECT inputs, reason FROM cases WHERE state = 'stale' ORDER BY number")
        return [(_case(inputs), reason) for inputs, reason in rows]

    def rebase(self, notes: dict[str, Any]) -> None:
        """Forgets all that was learned from the last build, but no case, and sets `notes` in the same transaction."""
        with self.transaction() as db:
            db.execute("DELETE FROM cases WHERE state = 'reserve'")
            db.execute("UPDATE cases SET state = iif(state = 'kept', 'stale', state), points = NULL, confirmed = 0")
            db.execute("DELETE FROM rejected")
            db.executemany("REPLACE INTO notes VALUES (?, ?)", [(key, json.dumps(notes[key])) for key in notes])

    def clear(self, but: str) -> None:
        """Forgets everything except what is retired and the note named `but`."""
        with self.transaction() as db:
            db.execute("DELETE FROM cases WHERE state != 'retired'")
            db.execute("DELETE FROM rejected")
            db.execute("DELETE FROM notes WHERE key != ?", [but])

    def reject(self, rejected: Rejected, most: int | None = None) -> None:
        """Stores a refusal or finding, unless `most` with its reason are stored already."""
        row = (case_id(rejected.case), rejected.reason, dumps(rejected.detail), _inputs(rejected.case))
        with self.transaction() as db:
            (count,) = db.execute("SELECT count(*) FROM rejected WHERE reason = ?", [rejected.reason]).fetchone()
            if most is None or count < most:
                db.execute("REPLACE INTO rejected VALUES (?, ?, ?, ?)", row)

    def rejected(self) -> list[Rejected]:
        rows = self._query("SELECT inputs, reason, detail FROM rejected ORDER BY reason, rowid")
        return [Rejected(_case(inputs), reason, json.loads(detail)) for inputs, reason, detail in rows]

    def note(self, key: str, default: Any = None) -> Any:
        rows = self._query("SELECT value FROM notes WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else default

    def set_note(self, key: str, value: Any) -> None:
        self._change("REPLACE INTO notes VALUES (?, ?)", key, json.dumps(value))

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(sql, parameters).fetchall()

    def _change(self, sql: str, *parameters: object) -> None:
        with self.transaction() as db:
            db.execute(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            advice = "If the disk is full, free some space and run again: every kept case is safe"
            raise FuzzgenError(f"{self.path}: {error}. {advice}") from error
        except sqlite3.DatabaseError as error:
            advice = "Move it away, and pass the last suite as --corpus to take its tests back"
            raise InputError(f"{self.path} is damaged: {error}. {advice}") from error


def _inputs(case: Case) -> bytes:
    return dumps(encode_case(case))


def _case(inputs: bytes) -> Case:
    return decode_case(json.loads(inputs))
