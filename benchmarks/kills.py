"""Kills `run`, `freeze`, `mutate` and `export` at random moments, and checks that no kept case and no suite is lost."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from argparse import Namespace
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import FUZZGEN, Table
from fuzzgen.corpus.salvage import copy_database, open_verified
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.workspace import claim_folder
from fuzzgen.suite.folder import SUITE, read_suite

COMMANDS = ("run", "freeze", "mutate", "export")
BRANCHES = 128  # one for each hash of the input, so that most new cases are kept
PROGRAM = """#include <stdio.h>
int main(int argc, char **argv) {
    unsigned hash = argc;
    for (int i = 1; i < argc; i++)
        for (char *c = argv[i]; *c; c++)
            hash = hash * 31 + *c;
    for (int c; (c = getchar()) != EOF;)
        hash = hash * 31 + c;
    switch (hash %% %d) {
%s    }
}
""" % (BRANCHES, "".join(f'    case {n}: puts("bucket {n}"); break;\n' for n in range(BRANCHES)))  # noqa: UP031
TASK = 'name = "t"\nlanguage = "c"\nsource.path = "source"\nbuild = {command = "cc -o t t.c", executable = "t"}\n'
RUNS_EACH_TIME = 3
POLL_SECONDS = 0.005
OVERSHOOT = 1.2  # moments are drawn from a little longer than the last whole run, so that a command's end is hit too


class Trial:
    """One task, on which every command works in turn."""

    def __init__(self, home: Path) -> None:
        shutil.rmtree(home, ignore_errors=True)
        (home / "source").mkdir(parents=True)
        (home / "source/t.c").write_text(PROGRAM)
        (home / "t.toml").write_text(TASK)
        self.home = home
        self.folder = home / "out/t"
        self.starts = Counter[str]()
        self.seen_cases: set[str] = set()
        self.seen_suites: list[int] = []  # the size that each aimed at, which is larger at every start

    def run(self, name: str, kill_after: float | None = None) -> float | None:
        """Returns how long the command ran after opening the corpus, or None if it was killed."""
        with subprocess.Popen(self._command(name), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while process.poll() is None and not _has_corpus_open(process.pid):
                time.sleep(POLL_SECONDS)
            started = time.perf_counter()
            try:
                _, errors = process.communicate(timeout=kill_after)
            except subprocess.TimeoutExpired:
                self._note_kept_cases()
                process.kill()
                return None
        if process.returncode:
            sys.exit(f"{name} failed:\n{errors.decode()}")
        return time.perf_counter() - started

    def losses(self) -> Counter[str]:
        """Compares the folder with all that it was seen to hold before."""
        lost = Counter[str]()
        with TemporaryDirectory() as scratch:  # the next command must find the file as the kill left it
            copy_database(self.folder / "corpus.db", Path(scratch, "corpus.db"))
            with closing(open_verified(Path(scratch, "corpus.db"))) as store:
                kept = set(store.keep_reasons())
        lost["cases"] = len(self.seen_cases - kept)
        self.seen_cases = kept
        with claim_folder(self.folder):  # as the next command does
            try:
                size = read_suite(self.folder / SUITE).manifest["size"]
            except FuzzgenError:
                return lost + Counter(suites=1)
        lost["suites"] = int(size < max(self.seen_suites, default=0))
        if size not in self.seen_suites:
            self.seen_suites.append(size)
        return lost

    def _command(self, name: str) -> list[str]:
        self.starts[name] += 1
        size = ["--tests", 1000 + self.starts.total()]  # so that every suite differs from the last
        cases = self.home / "cases.jsonl"
        cases.write_text("".join(json.dumps({"args": [f"{self.starts[name]}{letter}"]}) + "\n" for letter in "ab"))
        flags = {
            "run": ["--corpus", cases, "--runs", RUNS_EACH_TIME * self.starts[name], "--jobs", 1, *size],
            "freeze": ["--jobs", 1, *size],
            "mutate": ["--mutants", 2, "--seed", self.starts[name], "--jobs", 1],
            "export": ["--to", self.home / "exported", "--repository", "example/t", "--commit", "0" * 7],
        }
        return list(map(str, [*FUZZGEN, name, self.home / "t.toml", "--out", self.folder.parent, *flags[name]]))

    def _note_kept_cases(self) -> None:
        with closing(sqlite3.connect(f"file:{self.folder / 'corpus.db'}?mode=ro", uri=True)) as db:
            self.seen_cases |= {id for (id,) in db.execute("SELECT id FROM cases WHERE state = 'kept'")}


def _has_corpus_open(pid: int) -> bool:
    with suppress(psutil.Error):
        return any(file.path.endswith("corpus.db") for file in psutil.Process(pid).open_files())
    return False


def measure(options: Namespace) -> Table:
    trial = Trial(options.out / "kills")
    draw = random.Random(0)
    seconds = {name: trial.run(name) for name in COMMANDS}
    lost = trial.losses()
    first_cases = len(trial.seen_cases)
    for number in range(options.kills):
        name = COMMANDS[number % len(COMMANDS)]
        while finished_in := trial.run(name, kill_after=draw.uniform(0, OVERSHOOT * seconds[name])):
            seconds[name] = finished_in  # it ended before its moment, so another is drawn
            lost += trial.losses()
        lost += trial.losses()
        print(f"kill {number + 1}, of {name}: {lost.total()} losses so far", file=sys.stderr)
    for name in COMMANDS:
        trial.run(name)
        lost += trial.losses()
    headings = ["Kills", "Kept cases lost", "Suites lost", "Cases kept meanwhile", "Suites installed"]
    row = [options.kills, lost["cases"], lost["suites"], len(trial.seen_cases) - first_cases, len(trial.seen_suites)]
    return Table(headings, [row])
