"""The measured source files, with the counts that the compiler's own coverage tool reported for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.coverage.model import Point, Share, is_counted
from fuzzgen.gaps.sources import MAX_SOURCE
from fuzzgen.manual import files_below
from fuzzgen.suite.freeze import SUITE_COUNTS, SuiteCounts
from fuzzgen.view import TaskView


@dataclass(frozen=True)
class MeasuredFile:
    name: str
    text: bytes  # empty if the file is too large to show
    hits: Mapping[int, int]  # how often each line ran
    taken: Mapping[int, Sequence[int]]  # how often each branch of a line was taken
    calls: Sequence[tuple[str, int, int]]  # each function's name, line and count

    @property
    def lines(self) -> Share:
        return _covered_share(self.hits.values())

    @property
    def branches(self) -> Share:
        return _covered_share(count for counts in self.taken.values() for count in counts)

    @property
    def functions(self) -> Share:
        return _covered_share(count for *_, count in self.calls)


def measured_files(view: TaskView) -> list[MeasuredFile]:
    counts = view.corpus.metadata.get(SUITE_COUNTS) or SuiteCounts({}, {}, {})
    build = view.target.build
    starts = {(name, line) for name, calls in counts.calls.items() for _, line, _ in calls}
    function_names = {_place(point): point.function for point in build.points if _place(point) in starts}

    def measured(name: str) -> MeasuredFile:
        paths = (path for path in files_below(build.tree, name) if path.stat().st_size <= MAX_SOURCE)
        return MeasuredFile(
            name,
            next((path.read_bytes() for path in paths), b""),
            counts.hits[name],
            counts.taken.get(name, {}),
            [(function_names.get((name, line)) or raw, line, count) for raw, line, count in counts.calls.get(name, ())],
        )

    return [measured(name) for name in sorted(counts.hits) if is_counted(name)]


def _place(point: Point) -> tuple[str, int]:
    return point.file, point.line


def _covered_share(counts: Iterable[int]) -> Share:
    ran = [count > 0 for count in counts]
    return Share(sum(ran), len(ran))
