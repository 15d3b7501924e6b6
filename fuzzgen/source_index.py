"""Recognizes text that is copied from the program's own source, which must never reach a test or a solver."""

from collections import Counter, defaultdict

from fuzzgen.build import StoredBuild

MIN_LINE_BYTES = 16  # a shorter line of code could be from any program
MIN_COPIED_LINES = 25  # of one source file, or half of a short one. A manual quotes fewer.


class SourceIndex:
    """Holds the measured lines of each source file that are long enough to identify it."""

    def __init__(self, build: StoredBuild) -> None:
        numbers = defaultdict(set)
        for point in build.points:
            numbers[point.file].add(point.line)
        self._files_by_line: dict[bytes, list[str]] = defaultdict(list)
        self._thresholds: dict[str, int] = {}
        for file in numbers:
            path = build.tree / file
            lines = path.read_bytes().split(b"\n") if path.is_file() else []
            measured = {line.strip() for number, line in enumerate(lines, 1) if number in numbers[file]}
            distinctive = [line for line in measured if len(line) >= MIN_LINE_BYTES]
            self._thresholds[file] = min(MIN_COPIED_LINES, max(len(distinctive) // 2, 2))
            for line in distinctive:
                self._files_by_line[line].append(file)

    def files_copied_in(self, text: bytes) -> list[str]:
        """Returns the source files of which the text holds a large part."""
        lines = {line.strip() for line in text.split(b"\n")}
        counts = Counter(file for line in lines for file in self._files_by_line.get(line, ()))
        return sorted(file for file, count in counts.items() if count >= self._thresholds[file])
