"""Finds upstream's example files and unit tests. A file of the program's own source is never used as an input."""

import random
import re
from collections.abc import Container, Sequence
from pathlib import Path

from fuzzgen.harness import Entry, Files, from_name
from fuzzgen.manual import files_below
from fuzzgen.proposers.search.examples import MAX_SAMPLE, MAX_SNIPPETS, sample_of
from fuzzgen.proposers.search.literals import split_unit_tests, string_literals
from fuzzgen.syntax import SUFFIXES
from fuzzgen.target import TargetInfo

MAX_TEST_FILE = 1 << 20
MIN_STRING = 4  # bytes
MAX_PROJECT = 16_000  # bytes
MAX_PROJECT_FILES = 12
MAX_PROJECTS = 80

_TEST_FILE = re.compile(r"(^|[/_.-])tests?([/_.-]|$)", re.IGNORECASE)


def example_files(target: TargetInfo) -> list[Path]:
    """The files of `program.examples`, without source files that are measured or lie beside one that is."""
    source = target.build.source
    source_folders = {(source / point.file).parent for point in target.build.points}
    paths = (path for name in target.task.program.examples for path in files_below(source, name))
    suffixes = SUFFIXES[target.task.language]
    return [path for path in paths if path.suffix not in suffixes or path.parent not in source_folders]


def example_projects(paths: Sequence[Path], source_strings: Container[bytes]) -> list[Files]:
    """The small example folders that hold a file whose name the source spells out, such as a configuration file."""
    roots = dict.fromkeys(path.parent for path in paths if "." in path.name and from_name(path.name) in source_strings)
    members: dict[Path, list[Path]] = {}
    for path in paths:
        outermost = next((folder for folder in reversed(path.parents) if folder in roots), None)
        if outermost:
            members.setdefault(outermost, []).append(path)
    sizes = {root: sum(path.stat().st_size for path in files) for root, files in members.items()}
    small = [root for root in members if len(members[root]) <= MAX_PROJECT_FILES and sizes[root] <= MAX_PROJECT]
    return [
        {from_name(path.relative_to(root).as_posix()): Entry(data=path.read_bytes()) for path in members[root]}
        for root in sorted(small, key=lambda root: -sizes[root])[:MAX_PROJECTS]
    ]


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
