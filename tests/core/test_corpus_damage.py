"""A damaged corpus file is noticed and kept, and what can be read of it is saved."""

import random
import sqlite3
from contextlib import closing

import pytest
from fakes import make_fuzzer
from test_corpus_file import FORMAT_1

from fuzzgen.corpus import CorpusStore
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.budget import SPENT, Spent
from fuzzgen.fuzzer.repair import open_store
from fuzzgen.fuzzer.revalidate import revalidate
from fuzzgen.fuzzer.workspace import claim_folder

COMMANDS = [f"{number} {'padding' * 40}" for number in range(40)]  # enough for several pages
PAGE = 4096


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """The bytes of a corpus file, and its entries."""
    path = tmp_path_factory.mktemp("healthy") / "corpus.db"
    fuzzer = make_fuzzer(path)
    for command in COMMANDS:
        fuzzer.add(command, reason="pinned")
    fuzzer.add("crash")
    fuzzer.corpus.metadata.set(SPENT, Spent(dollars=1.25))
    fuzzer.corpus.store.close()
    return path.read_bytes(), list(fuzzer.corpus.entries)


def reopened(folder, content):
    """Returns the fuzzer on a corpus file with this content, and the messages of opening it."""
    folder.mkdir(exist_ok=True)
    (folder / "corpus.db").write_bytes(content)
    messages = []
    open_store(folder, messages.append).close()
    fuzzer = make_fuzzer(folder / "corpus.db")
    revalidate(fuzzer.evaluator, {}, messages.append)
    return fuzzer, messages


def flipped(content, position, bits=0xFF):
    return content[:position] + bytes([content[position] ^ bits]) + content[position + 1 :]


def test_a_healthy_corpus_is_left_alone(tmp_path, healthy):
    fuzzer, messages = reopened(tmp_path, healthy[0])
    assert (list(fuzzer.corpus.entries), messages) == (healthy[1], [])


def test_only_the_case_whose_observation_has_changed_is_triaged_again(tmp_path, healthy):
    damaged = healthy[0].replace(b"done", b"dune", 1)
    fuzzer, messages = reopened(tmp_path, damaged)
    assert {entry.id: entry for entry in fuzzer.corpus.entries} == {entry.id: entry for entry in healthy[1]}
    assert "is kept as corpus.damaged-1.db. Saved 40 of its cases" in messages[0]
    assert messages[1] == "the corpus has been repaired: checking 1 stored cases again"
    assert (tmp_path / "corpus.damaged-1.db").read_bytes() == damaged
    assert (fuzzer.corpus.metadata.get(SPENT).dollars, fuzzer.refused()) == (1.25, {"crash": "crash"})


@pytest.mark.parametrize("position", [0, 16, 18, 60, 63, 100, b"observation BLOB"])
def test_damage_to_the_header_or_the_schema_loses_nothing(tmp_path, healthy, position):
    position = healthy[0].index(position) if isinstance(position, bytes) else position
    fuzzer, messages = reopened(tmp_path, flipped(healthy[0], position))
    assert list(fuzzer.corpus.entries) == healthy[1]
    assert "is damaged" in messages[0]


def test_the_cases_on_both_sides_of_a_lost_page_are_saved(tmp_path, healthy):
    content = healthy[0]
    start = content.index(b'["20", ') // PAGE * PAGE
    fuzzer, _ = reopened(tmp_path, content[:start] + bytes(PAGE) + content[start + PAGE :])
    assert {COMMANDS[0], COMMANDS[-1]} < set(fuzzer.kept()) < set(COMMANDS)


@pytest.mark.slow
def test_the_start_of_a_truncated_file_is_saved(tmp_path, healthy):
    fuzzer, _ = reopened(tmp_path, healthy[0][:-PAGE])
    assert {COMMANDS[0]} < set(fuzzer.kept()) < set(COMMANDS)


@pytest.mark.slow
def test_no_flipped_byte_raises_an_error_or_changes_an_entry_unnoticed(tmp_path, healthy):
    content, entries = healthy
    draw = random.Random(0)
    for position in draw.sample([position for position, byte in enumerate(content) if byte], 60):
        fuzzer, messages = reopened(tmp_path / str(position), flipped(content, position, draw.choice([1, 16, 0xFF])))
        assert messages or list(fuzzer.corpus.entries) == entries
        assert sum(entry in entries for entry in fuzzer.corpus.entries) >= len(entries) - 1
        fuzzer.corpus.store.close()


def test_damage_to_a_corpus_of_format_1_is_noticed_without_checksums(tmp_path):
    path = tmp_path / "corpus.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(FORMAT_1.read_text())
        ((kept,),) = db.execute("SELECT count(*) FROM cases WHERE state = 'kept'")
        db.execute("UPDATE cases SET observation = '[{' WHERE state = 'kept'")
    with closing(open_store(tmp_path, print)) as store:
        assert (store.entries(), len(store.stale())) == ([], kept)


def test_a_corpus_is_not_replaced_while_a_run_has_it(tmp_path):
    (tmp_path / "corpus.db").write_bytes(b"damaged" * 100)
    with claim_folder(tmp_path), pytest.raises(InputError, match="another fuzzgen run"):
        open_store(tmp_path, print, lambda: claim_folder(tmp_path))
    with pytest.raises(InputError, match="is damaged"):
        CorpusStore(tmp_path / "corpus.db")
