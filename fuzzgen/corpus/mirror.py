"""Keeps a copy of a corpus on another machine up to date, by sending only the rows that have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fuzzgen.corpus.store import Corpus

CASE_COLUMNS = ("id", "state", "inputs", "reason", "points", "observation", "work", "programs", "confirmed")
# For each table: the columns that are sent, with the key first, and the cheap ones that show whether a row has changed.
TABLES = {
    "cases": (CASE_COLUMNS, "number, state, confirmed, points IS NULL"),
    "rejected": (("id", "reason", "detail", "inputs"), "reason, detail"),
    "notes": (("key", "value"), "value"),
}


@dataclass(frozen=True)
class Changes:
    rows: Mapping[str, Sequence[tuple[Any, ...]]] = field(default_factory=dict)  # by table, oldest first
    gone: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Mirror:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._sent: dict[str, dict[str, object]] = {table: {} for table in TABLES}

    def changes(self) -> Changes:
        """Since the last call, or at first the whole corpus."""
        rows, gone = {}, {}
        with self._corpus.transaction() as db:
            for table, ((key, *rest), signs) in TABLES.items():
                now = {row[0]: row for row in db.execute(f"SELECT {key}, {signs} FROM {table} ORDER BY rowid")}
                select, sent = f"SELECT {key}, {', '.join(rest)} FROM {table} WHERE {key} = ?", self._sent[table]
                rows[table] = [db.execute(select, [name]).fetchone() for name in now if sent.get(name) != now[name]]
                gone[table], self._sent[table] = [name for name in sent if name not in now], dict(now)
        return Changes(rows, gone)

    def apply(self, changes: Changes) -> None:
        """In one transaction. If one of these rows is removed later, `changes` will say so."""
        with self._corpus.transaction() as db:
            for table, (columns, _) in TABLES.items():
                names, marks, rows = ", ".join(columns), ", ".join("?" * len(columns)), changes.rows.get(table, ())
                updates = ", ".join(f"{column} = excluded.{column}" for column in columns)
                db.executemany(f"DELETE FROM {table} WHERE {columns[0]} = ?", zip(changes.gone.get(table, ())))
                db.executemany(
                    f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO UPDATE SET {updates}", rows
                )
                self._sent[table] |= dict.fromkeys(row[0] for row in rows)
