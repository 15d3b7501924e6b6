"""Detects damage to a corpus file, and copies what can still be read of it into a new one."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, get_args

from fuzzgen.case import case_id, parse_case
from fuzzgen.corpus.database import TABLES, DamagedCorpus, Database, checksum_inputs, row_checksum
from fuzzgen.corpus.entries import KeepReason, StaleCase
from fuzzgen.corpus.store import CorpusStore, decode_behaviours
from fuzzgen.feedback.behaviour import Behaviour

SIDE_FILES = ("-wal", "-shm")  # the suffixes of SQLite's log and its index
MAX_PROBED_ROW = 200_000  # how far rows are looked up one by one, where a table cannot be scanned
PAGE_COUNT = slice(28, 32)  # in the header, see sqlite.org/fileformat2.html. Zero means that the file's size counts.

DECODING_ERRORS = (ValueError, TypeError, LookupError, AttributeError)
READING_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)

RawRow = Mapping[str, bytes | None]


def open_verified(path: Path) -> CorpusStore:
    """Opens a corpus, and reads all of it once. Raises DamagedCorpus if any part is not as it was written."""
    store = CorpusStore(path)
    try:
        if cause := _find_damage(store):
            raise DamagedCorpus(path, cause)
    except BaseException:
        store.close()
        raise
    return store


def _find_damage(store: CorpusStore) -> str | None:
    database = store.database
    database.change("DELETE FROM metadata WHERE false")  # raises if a damaged header forbids writing
    if database.query("PRAGMA integrity_check(1)") != [("ok",)]:
        return "it fails SQLite's integrity check"
    with closing(Database(Path(":memory:"))) as new:
        for table in (*TABLES, "sqlite_sequence"):
            if database.query(f"PRAGMA table_info({table})") != new.query(f"PRAGMA table_info({table})"):
                return f"its table of {table} has other columns"
    for table in TABLES:
        inputs = checksum_inputs(database.columns(table))
        if database.query(f"SELECT 1 FROM {table} WHERE checksum != row_checksum({inputs})"):
            return f"a row of its {table} does not match its checksum"
    has_migrated_rows = database.query("SELECT 1 FROM cases WHERE checksum IS NULL AND state = 'kept'")
    return "a row cannot be decoded" if has_migrated_rows and not _can_be_decoded(store) else None


def _can_be_decoded(store: CorpusStore) -> bool:
    try:
        for read in (store.stale, store.retired, store.refusals):
            read()
        for (value,) in store.database.query("SELECT value FROM metadata"):
            json.loads(value)
        return all(entry.id == case_id(entry.case) for entry in store.entries())
    except DECODING_ERRORS:
        return False


def copy_database(source: Path, target: Path) -> None:
    """Copies a file that is not open, with its log, which holds the latest changes after a kill."""
    shutil.copyfile(source, target)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{source}-wal", f"{target}-wal")


def salvage(damaged: Path, store: CorpusStore, scratch: Path) -> None:
    """Fills an empty store from a damaged file, which stays unchanged. `scratch` is a folder for copies of it.

    A row that matches its checksum is taken as it is. Of any other only the case is taken, to be triaged again.
    """
    copies = [scratch / "as-it-is.db", scratch / "new-first-page.db"]
    copy_database(damaged, copies[0])
    _copy_with_new_first_page(damaged, copies[1])
    with store.database.transaction() as db:
        for table in TABLES:
            columns = store.database.columns(table)
            insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            types = {name: type for _, name, type, *_ in db.execute(f"PRAGMA table_info({table})")}
            for row in (row for copy in copies for row in _readable_rows(copy, table, columns)):
                if row["checksum"] == b"%d" % row_checksum(*(row[column] for column in columns), row["types"]):
                    with suppress(sqlite3.IntegrityError):  # the first copy had it too
                        db.execute(insert, [_typed(row[column], types[column]) for column in columns])
                elif table == "cases":
                    _salvage_case(row, store)


def _copy_with_new_first_page(damaged: Path, copy: Path) -> None:
    """The first page has the header and the schema, and is alike in every corpus. Without it no row can be read."""
    with closing(Database(copy)) as new:
        ((page_size,),) = new.query("PRAGMA page_size")
    first_page = bytearray(copy.read_bytes()[:page_size])
    first_page[PAGE_COUNT] = bytes(4)
    copy_database(damaged, copy)
    with copy.open("r+b") as file:
        file.write(first_page)


def _readable_rows(path: Path, table: str, columns: Sequence[str]) -> Iterator[RawRow]:
    """Scans a table. If the scan meets damage, the rows are looked up one by one, and so some may come twice."""
    select = f"SELECT {checksum_inputs(columns)}, CAST(checksum AS BLOB) FROM {table}"
    with closing(sqlite3.connect(path)) as db:
        try:
            db.execute(f"{select} LIMIT 0")
        except READING_ERRORS:
            return
        rows = []
        try:
            for row in db.execute(select):
                rows.append(row)
        except READING_ERRORS:
            for number in range(1, _last_row_number(db, table) + 1):
                with suppress(*READING_ERRORS):
                    rows += db.execute(f"{select} WHERE rowid = ?", [number]).fetchall()
    yield from (dict(zip((*columns, "types", "checksum"), row, strict=True)) for row in rows)


def _last_row_number(db: sqlite3.Connection, table: str) -> int:
    try:
        (last,) = db.execute(f"SELECT max(rowid) FROM {table}").fetchone()
    except READING_ERRORS:
        return MAX_PROBED_ROW
    return int(min(last or MAX_PROBED_ROW, MAX_PROBED_ROW))


def _typed(value: bytes | None, column_type: str) -> Any:
    """Undoes the cast to bytes. SQLite itself turns text into a number where the column holds numbers."""
    return value if value is None or column_type == "BLOB" else value.decode(errors="replace")


def _salvage_case(row: RawRow, store: CorpusStore) -> None:
    try:
        case = parse_case(json.loads(row["inputs"] or b""))
    except DECODING_ERRORS:
        return
    id = case_id(case)
    if row["state"] == b"reserve" or store.database.query("SELECT 1 FROM cases WHERE id = ?", id):
        return
    if row["id"] != id.encode():  # the inputs may have changed, so the case must earn its place
        store.add_stale(StaleCase(case, "coverage", frozenset()))
    elif row["state"] == b"retired":
        store.retire(case, None)
    else:
        store.add_stale(StaleCase(case, _keep_reason(row["reason"]), _behaviours(row["behaviours"])))


def _keep_reason(stored: bytes | None) -> KeepReason:
    reasons: tuple[KeepReason, ...] = get_args(KeepReason)
    return next((reason for reason in reasons if reason.encode() == stored), "coverage")


def _behaviours(stored: bytes | None) -> frozenset[Behaviour]:
    try:
        return decode_behaviours((stored or b"").decode())
    except DECODING_ERRORS:
        return frozenset()
