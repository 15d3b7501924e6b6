"""Keeps a copy of a corpus on another machine up to date, by sending only the rows that have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fuzzgen.corpus.store import ENTRY_COLUMNS, CorpusStore

# For each table: the columns that are sent, with the key first, and the cheap ones that show whether a row has changed.
TABLES = {
    "cases": ((*ENTRY_COLUMNS, "state"), "number, state, deflaked, points IS NULL"),
    "refusals": (("id", "reason", "detail", "inputs"), "reason, detail"),
    "metadata": (("key", "value"), "value"),
}


@dataclass(frozen=True)
class Changes:
    rows: Mapping[str, Sequence[tuple[Any, ...]]] = field(default_factory=dict)  # by table, oldest first
    removed: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Mirror:
    def __init__(self, store: CorpusStore) -> None:
        self._database = store.database
        self._sent: dict[str, dict[str, object]] = {table: {} for table in TABLES}

    def changes(self) -> Changes:
        """Returns what has changed since the last call. The first call returns the whole corpus."""
        rows, removed = {}, {}
        with self._database.transaction() as db:
            for table, ((key, *rest), version_columns) in TABLES.items():
                now = {
                    row[0]: row for row in db.execute(f"SELECT {key}, {version_columns} FROM {table} ORDER BY rowid")
                }
                select = f"SELECT {key}, {', '.join(rest)} FROM {table} WHERE {key} = ?"
                sent = self._sent[table]
                rows[table] = [db.execute(select, [name]).fetchone() for name in now if sent.get(name) != now[name]]
                removed[table] = [name for name in sent if name not in now]
                self._sent[table] = dict(now)
        return Changes(rows, removed)

    def apply(self, changes: Changes) -> None:
        """Applies changes in one transaction. If one of these rows is removed later, `changes` will say so."""
        with self._database.transaction() as db:
            for table, (columns, _) in TABLES.items():
                names = ", ".join(columns)
                marks = ", ".join("?" * len(columns))
                rows = changes.rows.get(table, ())
                updates = ", ".join(f"{column} = excluded.{column}" for column in columns)
                db.executemany(f"DELETE FROM {table} WHERE {columns[0]} = ?", zip(changes.removed.get(table, ())))
                db.executemany(
                    f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO UPDATE SET {updates}", rows
                )
                self._sent[table] |= dict.fromkeys(row[0] for row in rows)
