"""Opens a task's corpus file. One that is damaged or empty is rebuilt from what can be read, and from the suite."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import count
from pathlib import Path

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusStore, KeepReason, MetadataKey, StaleCase
from fuzzgen.corpus.database import DamagedCorpus
from fuzzgen.corpus.salvage import SIDE_FILES, copy_database, open_verified, salvage
from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.suite.folder import SUITE, read_suite
from fuzzgen.suite.freeze import remember_test_ids

CORPUS = "corpus.db"
SCRATCH = "repairing"  # the folder in which the new file is made
WAS_REPAIRED = MetadataKey[bool]("repaired", bool, "false")  # until the cases that were saved have been triaged again


def open_store(
    folder: Path, say: Callable[[str], None], lock: Callable[[], AbstractContextManager[object]] = nullcontext
) -> CorpusStore:
    """`lock` is held while a damaged file is replaced. It is needed unless the caller holds the task's lock."""
    try:
        store = _open_undamaged(folder)
    except DamagedCorpus as damage:
        with lock():
            _replace_damaged(folder, damage.cause, say)
        store = CorpusStore(folder / CORPUS)
    if (folder / SUITE).exists() and not store.database.query("SELECT 1 FROM cases UNION ALL SELECT 1 FROM metadata"):
        taken = _take_tests_from_suite(folder, store, say)
        say(f"{folder / CORPUS} was missing or empty: took {taken} of the suite's tests back")
    return store


def _open_undamaged(folder: Path) -> CorpusStore:
    path = folder / CORPUS
    if (folder / SUITE).exists() and path.exists() and not path.stat().st_size:  # SQLite would take it for a new one
        raise DamagedCorpus(path, "it is empty")
    return open_verified(path)


def _replace_damaged(folder: Path, cause: str, say: Callable[[str], None]) -> None:
    """The damaged file stays in place until the new one is complete, so after a kill the repair starts again."""
    path = folder / CORPUS
    kept = next(name for number in count(1) if not (name := folder / f"corpus.damaged-{number}.db").exists())
    scratch = folder / SCRATCH
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    copy_database(path, kept)
    with closing(CorpusStore(scratch / CORPUS)) as store:
        salvage(kept, store, scratch)
        ((saved,),) = store.database.query("SELECT count(*) FROM cases WHERE state != 'reserve'")
        taken = _take_tests_from_suite(folder, store, say)
        store.metadata.set(WAS_REPAIRED, True)
    for suffix in SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    (scratch / CORPUS).replace(path)
    shutil.rmtree(scratch)
    say(
        f"{path} is damaged ({printable(cause)}), and is kept as {kept.name}. "
        f"Saved {saved} of its cases, and took {taken} of the suite's tests back"
    )


def _take_tests_from_suite(folder: Path, store: CorpusStore, say: Callable[[str], None]) -> int:
    """Stores each test that is not a kept case, to be triaged again. Returns how many there were.

    They are inherited, as the suite does not say which behaviour a test was kept for.
    """
    if not (folder / SUITE).exists():
        return 0
    try:
        suite = read_suite(folder / SUITE)
    except InputError as error:
        say(f"the suite cannot help to repair the corpus: {error}")
        return 0
    known = {*store.keep_reasons(), *(retired.id for retired in store.retired())}
    missing = [test for test in suite.tests if test.id not in known]
    with store.database.transaction():
        for test in missing:
            reason: KeepReason = test.reason if test.reason in ("mutant", "pinned", "challenge") else "inherited"
            store.add_stale(StaleCase(test.case, reason, frozenset()))
        for case in suite.retired:
            if case_id(case) not in known:
                store.retire(case, None)
        remember_test_ids(store.metadata, (test.id for test in suite.tests))
        store.metadata.set(WAS_REPAIRED, True)
    return len(missing)
