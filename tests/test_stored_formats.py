"""What users have stored must open in every later release. A folder of `stored/` is never edited once released."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from conftest import bare_pytest, invoke, stored

import fuzzgen
from fuzzgen.case import case_id, read_cases
from fuzzgen.corpus import CorpusStore
from fuzzgen.corpus.history import HISTORY
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("stored/*/")), ids=lambda path: path.name)
def old(request, tmp_path_factory):
    """A copy, with the demo's source as it was then, and its corpus turned from text into SQLite's file again."""
    folder = shutil.copytree(request.param, tmp_path_factory.mktemp("stored") / "old")
    with closing(sqlite3.connect(folder / "out/tally/corpus.db")) as db:
        db.executescript((folder / "corpus.sql").read_text())
    return folder


@pytest.fixture(scope="module")
def ids(old):
    return {path.stem.rpartition("-")[2] for path in old.glob("out/tally/suite/tests/*.json")}


@pytest.fixture(scope="module")
def rebuilt(old):
    return fuzzgen.run(old / "tally.toml", out=old / "new", corpus=[old / "out/tally/suite"], time=0)


def test_the_suite_grades_by_its_own_rules(old, ids, rebuilt):
    assert fuzzgen.check(old / "out/tally/suite", rebuilt.gold).passed == len(ids) > 5
    assert f"{len(ids)} passed" in bare_pytest(old / "out/tally/suite", rebuilt.gold).stdout


def test_the_task_and_the_suite_regenerate_unchanged(old, ids, rebuilt):
    difference = json.loads(invoke("diff", old / "out/tally/suite", rebuilt.suite, "--json").stdout)
    assert difference["unchanged"] == len(ids)
    assert read_suite(rebuilt.suite).retired == read_suite(old / "out/tally/suite").retired != []


def test_the_cases_keep_their_ids(old, ids):
    assert {case_id(case) for case in read_cases(old / "cases.jsonl")} >= ids


def test_the_corpus_opens_whole_and_goes_on(old, ids, tmp_path):
    out = shutil.copytree(old / "out", tmp_path / "out")
    with closing(CorpusStore(out / "tally/corpus.db")) as corpus:
        assert {kept.id for kept in corpus.entries()} >= ids
        assert [len(rows) > 0 for rows in (corpus.retired(), corpus.refusals(), corpus.metadata.get(HISTORY))] == [
            True
        ] * 3
    assert invoke("freeze", old / "tally.toml", "--out", out).returncode == 0
    assert stored(out) >= ids


def test_the_summary_is_listed_in_an_index(old, ids):
    assert json.loads(invoke("report", "--out", old / "out", "--json").stdout)["tests"] == len(ids)
