"""The corpus on disk: sharing it between connections, and migrating it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from fakes import case, make_fuzzer
from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusStore, database
from fuzzgen.corpus.database import CORPUS_FORMAT
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.budget import SPENT
from fuzzgen.fuzzer.result import last_summary

FORMAT_1 = Path(__file__).parent.parent / "stored/1/corpus.sql"


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


@pytest.fixture
def connections(tmp_path):
    """Two connections to a corpus of three cases."""
    writer = make_fuzzer(tmp_path / "corpus.db")
    writer.search("1", "2", "3")
    return writer, make_fuzzer(tmp_path / "corpus.db")


@pytest.fixture
def old(tmp_path):
    with closing(sqlite3.connect(tmp_path / "corpus.db")) as db:
        db.executescript(FORMAT_1.read_text())
    return tmp_path / "corpus.db"


def test_a_second_connection_sees_an_addition(connections):
    writer, reader = connections
    writer.add("4")
    reader.corpus.sync()
    assert reader.kept() == ["1", "2", "3", "4"]


def test_a_second_connection_sees_the_removal_of_a_case_that_is_not_the_newest(connections):
    writer, reader = connections
    writer.corpus.store.remove(case_id(case("1")))
    reader.corpus.sync()
    assert reader.kept() == ["2", "3"]
    assert reader.add("1").lines == 1


def test_a_second_connection_sees_a_removal_that_an_addition_follows(connections):
    writer, reader = connections
    writer.corpus.store.remove(case_id(case("1")))
    writer.add("4")
    reader.corpus.sync()
    assert reader.kept() == ["2", "3", "4"]


def test_a_second_connection_sees_a_retirement(connections):
    writer, reader = connections
    writer.corpus.store.retire(case("7"), BitMap([7]))
    reader.corpus.sync()
    assert reader.add("7 8").reason == "retired"


def test_a_change_to_metadata_alone_causes_no_reload(connections):
    writer, reader = connections
    entries = reader.corpus.entries
    writer.corpus.metadata.set(SPENT, writer.corpus.metadata.get(SPENT))
    reader.corpus.sync()
    assert reader.corpus.entries is entries


def test_migrating_format_1_keeps_every_row(old):
    columns = "number, id, state, inputs, reason, points, observation, work, programs"
    before = [
        query(old, f"SELECT {columns}, confirmed FROM cases"),
        query(old, "SELECT * FROM rejected"),
        query(old, "SELECT * FROM notes"),
    ]
    CorpusStore(old).close()
    after = [
        query(old, f"SELECT {columns}, deflaked FROM cases"),
        query(old, "SELECT id, reason, detail, inputs FROM refusals"),
        query(old, "SELECT key, value FROM metadata"),
    ]
    assert all(before)
    assert after == before
    assert query(old, "PRAGMA user_version") == [(CORPUS_FORMAT,)]


def test_a_migrated_corpus_knows_its_authors_its_triage_version_and_its_budget(old):
    ((spent,),) = query(old, "SELECT value FROM notes WHERE key = 'spent'")
    with closing(CorpusStore(old)) as store:
        assert {(entry.case.origin, entry.authored) for entry in store.entries()} == {
            ("agent", True),
            ("search", False),
        }
        assert {entry.triage_version for entry in store.entries()} == {1}
        assert vars(store.metadata.get(SPENT)).items() >= json.loads(spent).items()
        assert last_summary(store.metadata).stop_reason == "runs"


def test_a_migration_that_fails_leaves_the_file_as_it_was(old, monkeypatch):
    schema = query(old, "SELECT * FROM sqlite_master")
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, ("DROP TABLE missing",)))
    with pytest.raises(FuzzgenError):
        CorpusStore(old)
    assert query(old, "SELECT * FROM sqlite_master") == schema
    assert query(old, "PRAGMA user_version") == [(1,)]


def test_a_corpus_from_a_later_release_is_refused_and_left_alone(old):
    query(old, f"PRAGMA user_version = {CORPUS_FORMAT + 1}")
    with pytest.raises(InputError, match=f"has format {CORPUS_FORMAT + 1}.*upgrade fuzzgen"):
        CorpusStore(old)
    assert query(old, "PRAGMA user_version") == [(CORPUS_FORMAT + 1,)]
