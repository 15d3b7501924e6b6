"""Each measured file, with what the official tool said of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.engine import Gate
from fuzzgen.gaps.sources import MAX_SOURCE
from fuzzgen.manual import files_below
from fuzzgen.suite.freeze import OFFICIAL_NOTE
from fuzzgen.toolchains.coverage import Share


@dataclass(frozen=True)
class MeasuredFile:
    name: str
    text: bytes  # empty if the tree has no such file, as a #line directive may name any
    hits: Mapping[int, int]  # how often each line ran
    taken: Mapping[int, Sequence[int]]  # how often each branch of a line was taken
    calls: Sequence[tuple[str, int, int]]  # each function's name, line and count

    @property
    def lines(self) -> Share:
        return _share(self.hits.values())

    @property
    def branches(self) -> Share:
        return _share(count for counts in self.taken.values() for count in counts)

    @property
    def functions(self) -> Share:
        return _share(count for *_, count in self.calls)


def measured_files(gate: Gate) -> list[MeasuredFile]:
    official, build = gate.corpus.note(OFFICIAL_NOTE), gate.subject.build
    plain_names = {(point.file, point.line): point.function for point in build.meter.points}

    def measured(name: str) -> MeasuredFile:
        paths = (path for path in files_below(build.tree, name) if path.stat().st_size <= MAX_SOURCE)
        return MeasuredFile(
            name,
            next((path.read_bytes() for path in paths), b""),
            {int(line): count for line, count in official["hits"][name].items()},
            {int(line): counts for line, counts in official["taken"].get(name, {}).items()},
            [
                (plain_names.get((name, line)) or raw, line, count)
                for raw, line, count in official["calls"].get(name, ())
            ],
        )

    return [measured(name) for name in sorted(official["hits"])]


def _share(counts: Iterable[int]) -> Share:
    ran = [count > 0 for count in counts]
    return Share(sum(ran), len(ran))
