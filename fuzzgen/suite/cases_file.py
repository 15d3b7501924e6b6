"""A corpus as a cases file, to be published and passed to a later run."""

from collections.abc import Iterator, Sequence

from fuzzgen.corpus import CorpusEntry
from fuzzgen.harness import dumps, encode_case
from fuzzgen.manual import files_below
from fuzzgen.suite.select import select_tests
from fuzzgen.triage.reducer import texts
from fuzzgen.view import TaskView

RUN = 32  # bytes in a row that a case must share with upstream to count as a copy
FEWEST_VALUES = 8  # a run with fewer different bytes is padding or a ruler, and nobody's work


def cases_file(view: TaskView, original: bool, max_size: int | None) -> list[bytes]:
    """The lines of the cases that cover all that the corpus does. To fit `max_size`, the largest go first."""
    corpus = view.corpus.entries
    if original:
        copies = _copies(corpus, _upstream(view))
        corpus = [kept for kept in corpus if kept.id not in copies]
    lines = {kept.id: dumps(encode_case(kept.case)) + b"\n" for kept in corpus}
    while True:
        chosen = select_tests(corpus)
        if max_size is None or sum(len(lines[kept.id]) for kept in chosen) <= max_size:
            return [lines[kept.id] for kept in chosen]
        largest = max(chosen, key=lambda kept: len(lines[kept.id]))
        corpus = [kept for kept in corpus if kept is not largest]


def _upstream(view: TaskView) -> Iterator[bytes]:
    yield view.manual.text.encode()
    yield from (path.read_bytes() for path in files_below(view.target.build.source, "."))


def _copies(corpus: Sequence[CorpusEntry], upstream: Iterator[bytes]) -> set[str]:
    runs = {hash(run) for text in upstream for run in _runs(text)}
    return {
        kept.id
        for kept in corpus
        for text, _ in texts(kept.case)
        if any(hash(run) in runs and len(set(run)) >= FEWEST_VALUES for run in _runs(text))
    }


def _runs(text: bytes) -> Iterator[bytes]:
    return (text[start : start + RUN] for start in range(len(text) - RUN + 1))
