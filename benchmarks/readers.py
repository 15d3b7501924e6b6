"""Holds each toolchain's fast reader against its official tool, case by case.

Cases come from seeded mutation: of the words of a program's docs, of its examples, and of earlier cases that reached a
new set of lines.
"""

import os
import random
import re
import statistics
import sys
import time
from argparse import Namespace
from dataclasses import dataclass, field

from benchmarks import ROOT, Table
from fuzzgen.build import Build, prepare
from fuzzgen.coverage.model import Coverage
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.harness import Case, Entry, Program, Step
from fuzzgen.sandbox import Mount, ReplayRequest, Sandbox, SandboxSpec, Worker, open_sandbox
from fuzzgen.task import Task, load_task

TASKS = {
    "gcc": "fuzzgen/demo/tally.toml",
    "clang": "fuzzgen/demo/tally.toml",
    "rust": "instrumented_builds/hexyl.toml",
    "go": "instrumented_builds/gron.toml",
}
VALUES = [b"input", b"-", b"0", b"1", b"2", b"8", b"-3", b"0x10", b"2KiB", b"never", b"always", b""]
SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class Breeder:
    options: list[bytes]
    words: list[bytes]
    samples: list[bytes]
    pool: list[Step] = field(default_factory=lambda: [Step()])
    dice: random.Random = field(default_factory=lambda: random.Random(0))

    def case(self) -> Case:
        dice, parent = self.dice, self.dice.choice(self.pool)
        args = [word for word in parent.args if dice.random() < 0.8]
        text = parent.stdin if parent.stdin and dice.random() < 0.7 else dice.choice(self.samples)
        for _ in range(dice.randrange(3)):
            value = [dice.choice(dice.choice((VALUES, self.words)))] * dice.randrange(2)
            args += dice.choice(([dice.choice(self.options), *value], [dice.choice(self.options)], value))
        for _ in range(dice.choice((0, 0, 1, 3))):
            at = dice.randrange(len(text) + 1)
            text = text[:at] + dice.choice((b"", dice.randbytes(1), *VALUES)) + text[at + dice.randrange(8) :]
        step = Step(tuple(args), text)
        return Case((step,) * dice.choice((1, 1, 1, 2)), {b"input": Entry(data=text)})


def breeder_for(task: Task, build: Build) -> Breeder:
    def contents(names: tuple[str, ...]) -> list[bytes]:
        paths = (path for name in names for path in [build.source / name, *sorted((build.source / name).rglob("*"))])
        return [path.read_bytes() for path in paths if path.is_file()]

    docs = b"\n".join(contents(task.program.docs))
    source = b"\n".join(contents(tuple(sorted({point.file for point in build.reader.points}))))
    options = {*re.findall(rb"(?<![\w-])--?[a-zA-Z][\w-]*", docs), *re.findall(rb"--[a-z][\w-]+", source)}
    options |= {b"-%c" % letter for letter in b"bcenrsv"}
    words = re.findall(rb'[`"]([a-z]{2,12})[`" ]', docs + source)
    samples = [sample[:SAMPLE_SIZE] for sample in contents(task.program.examples)]
    return Breeder(sorted(options), sorted(set(words)), samples)


def compare(task: Task, build: Build, sandbox: Sandbox, cases: int) -> list[object]:
    """Returns a row of the table."""
    reader = build.reader
    assert isinstance(reader, CalibratedReader) and not reader.calibration.fallback_reason, (
        "the fast reader is not in use"
    )

    def lines(reading: Coverage | None) -> frozenset[int]:
        return frozenset(n for n in (reading.points.tolist() if reading else ()) if reader.points[n].branch is None)

    breeder, executable = breeder_for(task, build), Mount(build.instrumented, "/program/executable")
    tried: set[str] = set()
    seen: set[frozenset[int]] = set()
    fast: list[float] = []
    slow, missed, surplus = [], 0, 0
    with Worker(sandbox, SandboxSpec((executable,))) as worker:
        env = {key.encode(): value.encode() for key, value in reader.environment(worker.counters_folder).items()}
        program = Program(os.fsencode(sandbox.locate(executable)), timeout=1, env=env)
        while len(fast) < cases:
            if repr(case := breeder.case()) in tried:
                continue
            tried.add(repr(case))
            (run,) = worker.replay(ReplayRequest(program, [case]))
            started = time.perf_counter()
            ours, between = reader.read(run.counters), time.perf_counter()
            if not (theirs := lines(reader.read_with_official_tool(run.counters))):
                assert not ours, "the official tool cannot read what the fast reader can"
                continue
            fast.append(between - started)
            slow.append(time.perf_counter() - between)
            missed, surplus = missed + len(theirs - lines(ours)), surplus + len(lines(ours) - theirs)
            if theirs not in seen:
                seen.add(theirs)
                breeder.pool.append(case.steps[0])
    costs = [f"{1000 * statistics.median(fast):.2f}", f"{1000 * statistics.median(slow):.0f}"]
    return [f"{cases:,}", missed, surplus, *costs]


def measure(options: Namespace) -> Table:
    sandbox = open_sandbox("auto")
    table = Table(["Toolchain", "Cases", "Lines missed", "Lines added", "The reader, ms", "The official tool, ms"])
    for name, path in TASKS.items():
        task = load_task(ROOT / path)
        if name == "clang":
            settings = task.build.model_copy(update={"compiler": name})
            task = task.model_copy(update={"name": f"{task.name}-clang", "build": settings})
        build = prepare(task, options.out / task.name, sandbox, lambda news: print(news, file=sys.stderr))
        table.rows.append([name, *compare(task, build, sandbox, options.cases)])
    return table
