"""Writes a corpus as a cases file, which can be published and passed to a later run."""

from collections.abc import Iterator, Sequence

from fuzzgen.corpus import CorpusEntry
from fuzzgen.harness import dumps, encode_case
from fuzzgen.manual import files_below
from fuzzgen.suite.select import select_tests
from fuzzgen.triage.reducer import texts
from fuzzgen.view import TaskView

WINDOW_BYTES = 32  # consecutive bytes that a case must share with upstream to count as a copy
MIN_DISTINCT_BYTES = 8  # a window with fewer distinct bytes is padding or a ruler, not authored content


def cases_file(view: TaskView, original: bool, max_size: int | None) -> list[bytes]:
    """Returns one line for each case of a subset with the corpus's full coverage.

    The largest cases are dropped until the lines fit `max_size`. With `original`, cases that copy from upstream are
    left out.
    """
    corpus = view.corpus.entries
    if original:
        copies = _copied_ids(corpus, _upstream_texts(view))
        corpus = [entry for entry in corpus if entry.id not in copies]
    lines = {entry.id: dumps(encode_case(entry.case)) + b"\n" for entry in corpus}
    while True:
        chosen = _worth_sharing(corpus)
        if max_size is None or sum(len(lines[entry.id]) for entry in chosen) <= max_size:
            return [lines[entry.id] for entry in chosen]
        largest = max(chosen, key=lambda entry: len(lines[entry.id]))
        corpus = [entry for entry in corpus if entry is not largest]


def _upstream_texts(view: TaskView) -> Iterator[bytes]:
    yield view.manual.text.encode()
    yield from (path.read_bytes() for path in files_below(view.target.build.source, "."))


def _copied_ids(corpus: Sequence[CorpusEntry], upstream: Iterator[bytes]) -> set[str]:
    windows = {hash(window) for text in upstream for window in _windows(text)}
    return {
        entry.id
        for entry in corpus
        for text, _ in texts(entry.case)
        if any(hash(window) in windows and len(set(window)) >= MIN_DISTINCT_BYTES for window in _windows(text))
    }


def _windows(text: bytes) -> Iterator[bytes]:
    return (text[start : start + WINDOW_BYTES] for start in range(len(text) - WINDOW_BYTES + 1))


def _worth_sharing(entries: Sequence[CorpusEntry]) -> list[CorpusEntry]:
    """What coverage needs, and what a person or a model wrote. A later run sweeps the interface again by itself."""
    needed = {entry.id for entry in select_tests(entries, None)}
    return [entry for entry in entries if entry.id in needed or entry.authored]
