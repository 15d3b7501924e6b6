"""Finds upstream's example files and unit tests. A file of the program's own source is never used as an input."""

import random
import re
from pathlib import Path

from fuzzgen.manual import files_below
from fuzzgen.proposers.search.examples import MAX_FILES, MAX_SAMPLE, MAX_SNIPPETS, sample_of
from fuzzgen.proposers.search.literals import split_unit_tests, string_literals
from fuzzgen.syntax import SUFFIXES
from fuzzgen.target import TargetInfo

MAX_TEST_FILE = 1 << 20
MIN_STRING = 4  # bytes

_TEST_FILE = re.compile(r"(^|[/_.-])tests?([/_.-]|$)", re.IGNORECASE)


def example_files(target: TargetInfo, rng: random.Random) -> list[Path]:
    """The files of `program.examples`, without source files that are measured or lie beside one that is."""
    source = target.build.source
    source_folders = {(source / point.file).parent for point in target.build.points}
    paths = (path for name in target.task.program.examples for path in files_below(source, name))
    suffixes = SUFFIXES[target.task.language]
    return sample_of([p for p in paths if p.suffix not in suffixes or p.parent not in source_folders], MAX_FILES, rng)


def unit_test_strings(target: TargetInfo, rng: random.Random) -> list[bytes]:
    """The string literals of test files in the program's language, and of Rust's test modules."""
    source = target.build.source
    measured = {point.file for point in target.build.points}
    strings: list[bytes] = []
    paths = [path for path in files_below(source, ".") if path.suffix in SUFFIXES[target.task.language]]
    for path in paths:
        name = path.relative_to(source).as_posix()
        is_test_file = name not in measured and _TEST_FILE.search(name) and "vendor/" not in name
        if (is_test_file or (name in measured and path.suffix == ".rs")) and path.stat().st_size <= MAX_TEST_FILE:
            tests = path.read_bytes() if is_test_file else split_unit_tests(path.read_bytes())[1]
            strings += (text for text in string_literals(tests) if MIN_STRING <= len(text) <= MAX_SAMPLE)
    return sample_of(strings, MAX_SNIPPETS // 2, rng)
