"""Counters survive however a program ends and whatever it does to its process, with every toolchain."""

import pytest
from needs import need
from test_gcc import build_of, refuse_slow_reader, runs_of
from test_real_builds import copy_project, line_coverage
from test_real_builds import run as run_project
from test_sandbox import base_image

from fuzzgen.coverage import TOOLCHAINS
from fuzzgen.errors import InputError
from fuzzgen.sandbox import SystemRequirements, open_sandbox
from fuzzgen.suite.folder import read_suite

# In each program, a line that ends in "// ran: WORD..." runs for exactly those words.
# After "umask", "clearenv" and "close", the program starts itself again with the word "again".
C = """#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
static void again(void) {
    execl("/proc/self/exe", "tool", "again", NULL); // ran: umask clearenv close
}
int main(int argc, char **argv) {
    const char *word = argv[argc - 1];
    if (!strcmp(word, "_exit")) {
        _exit(3); // ran: _exit
    } else if (!strcmp(word, "exec")) {
        execl("/bin/true", "true", NULL); // ran: exec
    } else if (!strcmp(word, "signal")) {
        raise(SIGKILL); // ran: signal
    } else if (!strcmp(word, "umask")) {
        umask(0777); // ran: umask
        again();
    } else if (!strcmp(word, "clearenv")) {
        clearenv(); // ran: clearenv
        again();
    } else if (!strcmp(word, "close")) {
        closefrom(0); // ran: close
        again();
    } else if (!strcmp(word, "again")) {
        exit(7); // ran: umask clearenv close
    } else {
        puts("unknown"); // ran:
    }
}
"""
RUST = """use std::os::unix::process::CommandExt;
use std::process::{exit, Command};
extern "C" {
    fn _exit(status: i32) -> !;
    fn raise(signal: i32) -> i32;
    fn umask(mask: u32) -> u32;
    fn clearenv() -> i32;
    fn closefrom(first: i32);
}
fn again() {
    let _ = Command::new("/proc/self/exe").arg("again").exec(); // ran: umask clearenv close
}
fn main() {
    let word = std::env::args().last().unwrap();
    if word == "_exit" {
        unsafe { _exit(3) }; // ran: _exit
    } else if word == "exec" {
        let _ = Command::new("/bin/true").exec(); // ran: exec
    } else if word == "signal" {
        unsafe { raise(9) }; // ran: signal
    } else if word == "umask" {
        unsafe { umask(0o777) }; // ran: umask
        again();
    } else if word == "clearenv" {
        unsafe { clearenv() }; // ran: clearenv
        again();
    } else if word == "close" {
        unsafe { closefrom(0) }; // ran: close
        again();
    } else if word == "again" {
        exit(7); // ran: umask clearenv close
    } else {
        println!("unknown"); // ran:
    }
}
"""
GO = """package main

import (
	"os"
	"syscall"
)

func again() {
	syscall.Exec("/proc/self/exe", []string{"tool", "again"}, os.Environ()) // ran: umask clearenv close
}

func main() {
	switch os.Args[len(os.Args)-1] {
	case "_exit":
		syscall.Exit(3) // ran: _exit
	case "exec":
		syscall.Exec("/bin/true", []string{"true"}, nil) // ran: exec
	case "signal":
		syscall.Kill(os.Getpid(), syscall.SIGKILL) // ran: signal
	case "umask":
		syscall.Umask(0777) // ran: umask
		again()
	case "clearenv":
		os.Clearenv() // ran: clearenv
		again()
	case "close":
		for descriptor := 0; descriptor < 100; descriptor++ {
			syscall.Close(descriptor) // ran: close
		}
		again()
	case "again":
		os.Exit(7) // ran: umask clearenv close
	default:
		println("unknown") // ran:
	}
}
"""
PROGRAMS = {
    "gcc": ("main.c", C, {}),
    "clang": ("main.c", C, {"more": 'compiler = "clang"\n'}),
    "rust": ("main.rs", RUST, {"language": "rust", "command": "rustc --edition 2021 -o tool main.rs"}),
    "go": ("main.go", GO, {"language": "go", "command": "go build -o tool main.go"}),
}
STATUSES = {"_exit": 3, "exec": 0, "signal": -9, "umask": 7, "clearenv": 7, "close": 7}


@pytest.fixture(
    scope="module", params=["gcc", *(pytest.param(name, marks=pytest.mark.slow) for name in ("clang", "rust", "go"))]
)
def build(request, tmp_path_factory, sandbox):
    try:
        TOOLCHAINS[request.param](sandbox)
    except InputError as error:
        need(False, str(error))
    file, source, options = PROGRAMS[request.param]
    return build_of(tmp_path_factory.mktemp(request.param), sandbox, {file: source}, refuse_slow_reader, **options)


def assert_reaches_its_marked_lines(build, counters, word):
    """Checks the fast reader and the official tool."""
    ((file, hits),) = build.reader.report(counters).hits.items()
    lines = (build.tree / file).read_text().splitlines()
    marks = {number: line.split("// ran:")[1].split() for number, line in enumerate(lines, 1) if "// ran:" in line}
    expected = {number for number, words in marks.items() if word in words}
    points = [build.reader.points[number] for number in build.reader.read(counters).points]
    assert {point.line for point in points if point.branch is None} & marks.keys() == expected
    assert {number for number in marks if hits[number] > 0} == expected
    assert min(hits.values()) >= 0


@pytest.mark.parametrize("word", STATUSES)
def test_counters_survive(build, sandbox, word):
    (run,) = runs_of(build, sandbox, word)
    (outcome,) = run.observation
    assert (outcome.status, outcome.stderr, outcome.effects) == (STATUSES[word], b"", {})
    assert_reaches_its_marked_lines(build, run.counters, word)


@pytest.mark.slow
def test_counters_survive_under_docker(tmp_path):
    docker = open_sandbox("docker", SystemRequirements(image=base_image(), packages=("gcc", "libc6-dev")))
    build = build_of(tmp_path, docker, {"main.c": C}, refuse_slow_reader)
    for word in STATUSES:
        (run,) = runs_of(build, docker, word)
        assert_reaches_its_marked_lines(build, run.counters, word)


@pytest.mark.slow
def test_a_program_that_sets_its_umask_is_covered_in_full(tmp_path):
    result = run_project(copy_project("umask", tmp_path))
    outcomes = [test.expected[0] for test in read_suite(result.suite).tests]
    assert sorted((each.stdout, each.stderr) for each in outcomes) == [(b"give a secret\n", b""), (b"saved\n", b"")]
    assert set(line_coverage(result, "main.c").values()) == {True}


@pytest.mark.slow
def test_a_line_that_runs_over_four_billion_times_is_covered(tmp_path):
    result = run_project(copy_project("big-count", tmp_path))
    assert {6: True, 7: True}.items() <= line_coverage(result, "main.c").items()
    assert result.lines.covered == result.lines.total


FORKS = """#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static void spin(void) {
    for (volatile int i = 0; i < 300000; i++)
        if (i < 0)
            puts("never"); // ran:
}
int main(int argc, char **argv) {
    dprintf(1, "%d %d", errno, dup(0));
    if (fork() == 0) {
        spin(); // ran: fork
        exit(0);
    }
    spin();
    wait(NULL);
    if (vfork() == 0) {
        execl("/bin/true", "true", NULL); // ran: fork
        _exit(1); // ran:
    }
    wait(NULL); // ran: fork
    _exit(0);
}
"""


@pytest.mark.parametrize("flags", ["-pipe -lgcov", "-static -s", "-fuse-ld=gold -Wl,--gc-sections"])
def test_gcc_credits_both_sides_of_a_fork_and_leaves_no_trace_in_the_process(tmp_path, sandbox, flags):
    build = build_of(tmp_path, sandbox, {"main.c": FORKS}, refuse_slow_reader, command=f"cc -o tool main.c {flags}")
    (run,) = runs_of(build, sandbox, "fork")
    assert (run.observation[0].stdout, run.observation[0].stderr) == (b"0 3", b"")
    assert_reaches_its_marked_lines(build, run.counters, "fork")
    assert build.reader.report(run.counters).hits["main.c"][8] == 600_000
