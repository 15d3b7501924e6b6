"""Mutation in a process for each job."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from conftest import processes_naming, running, stored, until, write_task

import fuzzgen
from fuzzgen.fuzzer.jobs import JobProcesses
from fuzzgen.proposers.search import command_search

pytestmark = pytest.mark.slow

# Only a mutation of a kept case finds each further word. There are more than the parent finds before the jobs start.
ANIMALS = ("zebra", "quokka", "ibex", "okapi", "tapir", "vicuna", "gecko", "dingo", "lemur", "marmot")
WORDS = [f"{colour}_{animal}" for colour in ("red", "blue", "grey", "pink") for animal in ANIMALS]
STEPS = "".join(f'    if (found == {n} && strstr(text, "{word}"))\n        found++;\n' for n, word in enumerate(WORDS))
LADDER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(void) {
    char text[4000] = "";
    int found = 0;
    fread(text, 1, sizeof text - 1, stdin);
STEPS
    printf("%d animals in %zu bytes\n", found, strlen(text));
    return 0;
}
""".replace("STEPS", STEPS)


def test_jobs_find_new_code_and_send_their_parent_little_else(tmp_path, monkeypatch):
    tried, sent = [], []
    mutate = JobProcesses.mutate

    def counted(self, count, usage):
        verdicts = yield from mutate(self, count, usage)
        tried.append(count)
        sent.extend(verdicts)
        return verdicts

    monkeypatch.setattr(JobProcesses, "mutate", counted)
    monkeypatch.setattr(command_search, "CASES_BEFORE_JOBS", 0)
    task = write_task(tmp_path, {"tool.c": LADDER})
    earlier_children = set(psutil.Process().children())
    result = fuzzgen.run(task, out=tmp_path / "out", runs=6_000, jobs=2, minimal=True, seed=1)
    assert result.executions == 6_000 and sum(tried) > 3_000 and len(sent) < sum(tried) / 20
    assert any(verdict.kept and verdict.lines for verdict in sent)
    assert set(psutil.Process().children()) <= earlier_children


def jobs_of(process):
    """Those that have started a sandbox."""
    parent = psutil.Process(process.pid)
    with suppress(psutil.NoSuchProcess):
        return [child for child in parent.children() if child.cmdline() == parent.cmdline() and child.children()]
    return []


def test_search_goes_on_when_a_job_is_killed(tmp_path):
    task = write_task(tmp_path, {"tool.c": LADDER})
    with running("run", task, "--out", tmp_path / "out", "--time", "5m", "--jobs", 2, "--minimal") as process:
        until(lambda: jobs_of(process))[0].kill()
        assert any("search goes on in one process" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (tmp_path / "out/tool/suite/manifest.json").exists()


def test_jobs_end_with_their_parent_and_hold_no_lock(tmp_path):
    task = write_task(tmp_path, {"tool.c": LADDER})
    with running("run", task, "--out", tmp_path / "out", "--time", "5m", "--jobs", 2, "--minimal") as process:
        until(lambda: jobs_of(process))
        os.kill(process.pid, signal.SIGKILL)
    before = stored(tmp_path / "out", "tool")
    assert fuzzgen.run(task, out=tmp_path / "out", time=0).tests and before <= stored(tmp_path / "out", "tool")
    until(lambda: not processes_naming(str(tmp_path)))
