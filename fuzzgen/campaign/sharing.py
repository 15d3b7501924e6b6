"""A corpus as a cases file, to be published and passed to a later run."""

from collections.abc import Iterator, Sequence

from fuzzgen.campaign.workspace import Workspace
from fuzzgen.corpus import Kept, distil
from fuzzgen.engine.shrink import texts
from fuzzgen.manual import files_below
from fuzzgen.records import dumps, encode_case

RUN = 32  # bytes in a row that a case must share with upstream to count as a copy
FEWEST_VALUES = 8  # a run with fewer different bytes is padding or a ruler, and nobody's work


def cases_file(workspace: Workspace, original: bool, max_size: int | None) -> list[bytes]:
    """The lines of the cases that cover all that the corpus does. To fit `max_size`, the largest go first."""
    corpus = workspace.gate.kept
    if original:
        copies = _copies(corpus, _upstream(workspace))
        corpus = [kept for kept in corpus if kept.id not in copies]
    lines = {kept.id: dumps(encode_case(kept.case)) + b"\n" for kept in corpus}
    while True:
        chosen = distil(corpus)
        if max_size is None or sum(len(lines[kept.id]) for kept in chosen) <= max_size:
            return [lines[kept.id] for kept in chosen]
        largest = max(chosen, key=lambda kept: len(lines[kept.id]))
        corpus = [kept for kept in corpus if kept is not largest]


def _upstream(workspace: Workspace) -> Iterator[bytes]:
    yield workspace.manual.text.encode()
    yield from (path.read_bytes() for path in files_below(workspace.gate.subject.build.source, "."))


def _copies(corpus: Sequence[Kept], upstream: Iterator[bytes]) -> set[str]:
    runs = {hash(run) for text in upstream for run in _runs(text)}
    return {
        kept.id
        for kept in corpus
        for text, _ in texts(kept.case)
        if any(hash(run) in runs and len(set(run)) >= FEWEST_VALUES for run in _runs(text))
    }


def _runs(text: bytes) -> Iterator[bytes]:
    return (text[start : start + RUN] for start in range(len(text) - RUN + 1))
