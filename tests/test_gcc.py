"""The gcc coverage reader, compared with gcov and gcovr on real programs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import write_task

from fuzzgen.build import prepare
from fuzzgen.coverage.gcc import calibration, notes
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Case, Program, Step
from fuzzgen.sandbox import Mount, ReplayRequest, SandboxSpec, Worker, open_sandbox
from fuzzgen.task import load_task

C_FILES = {
    "app/main.c": """#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
int left(int), right(int), vendored(int);
static jmp_buf back;
static void *spin(void *unused) {
    for (volatile int i = 0; i < 200000; i++)
        if (i < 0)
            puts("never");
    return unused;
}
static void leap(void) { longjmp(back, 1); }
int main(int argc, char **argv) {
    pthread_t threads[4];
    for (char *c = argc > 1 ? argv[1] : ""; *c; c++) {
        if (*c == 'a')
            puts("then");
        else
            puts("else");
        if (*c == 'l') left(argc);
        if (*c == 'r') right(vendored(argc));
        if (*c == 'x') exit(3);
        if (*c == 'k') abort();
        if (*c == 'q') puts("not counted"); /* GCOVR_EXCL_LINE */
        if (*c == 'j') {
            if (setjmp(back))
                puts("landed");
            else
                leap();
        }
        if (*c == 't') {
            for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, spin, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }
    }
    return 0;
}
""",
    "left/side.c": "int left(int n) {\n    return n > 2 ? 1 : 2;\n}\n",
    "right/side.c": "int right(int n) {\n    return n + 1;\n}\n",
    "vendor/lib.c": "int vendored(int n) { return n; }\n",
    "unit_test.c": "int main(void) { return 0; }\n",
    "gcovr.cfg": "exclude = .*\n",
}
C_BUILD = """
for folder in left right vendor; do (cd $folder && cc -O2 -c *.c); done
cc -o unit_test unit_test.c && ./unit_test
cd app && cc -O2 -o ../tool ../app/main.c ../*/*.o -pthread
"""
CPP_FILES = {
    "shapes.h": """#include <stdexcept>
#include <string>
template <typename T> T larger(T a, T b) {
    if (a < b)
        return b;
    return a;
}
namespace shapes {
inline int checked(int n) {
    if (n > 3)
        throw std::range_error("too long");
    return n;
}
}
int other(const std::string &);
""",
    "other.cpp": """#include "shapes.h"
int other(const std::string &text) {
    return larger(shapes::checked(text.size()), 1);
}
""",
    "main.cpp": """#include <iostream>
#include "shapes.h"
int main(int argc, char **argv) {
    std::string word = argc > 1 ? argv[1] : "";
    auto twice = [](int n) {
        return n * 2;
    };
    try {
        if (word[0] == 's')
            std::cout << larger<std::string>(word, "sm");
        if (word[0] == 'o')
            std::cout << other(word);
        std::cout << larger(twice(shapes::checked(argc)), 3);
    } catch (const std::range_error &error) {
        std::cerr << error.what();
    }
}
""",
}


def build_of(folder, sandbox, files, say=print, **options):
    return prepare(load_task(write_task(folder, files, **options)), folder / "out/tool", sandbox, say)


@pytest.fixture(scope="module")
def c_build(tmp_path_factory, sandbox):
    more = '[coverage]\nexclude = ["vendor"]\n'
    return build_of(tmp_path_factory.mktemp("c"), sandbox, C_FILES, refuse_slow_reader, command=C_BUILD, more=more)


@pytest.fixture(scope="module")
def cpp_build(tmp_path_factory, sandbox):
    options = {"command": "c++ -o tool *.cpp", "language": "cpp"}
    return build_of(tmp_path_factory.mktemp("cpp"), sandbox, CPP_FILES, refuse_slow_reader, **options)


def refuse_slow_reader(message):
    assert "slower" not in message


def counters_of(build, sandbox, *words):
    """What the program counts, in all, when it is run once with each word."""
    return runs_of(build, sandbox, *words)[-1].counters


def runs_of(build, sandbox, *words):
    mount = Mount(build.instrumented, "/program/tool")
    with Worker(sandbox, SandboxSpec((mount,))) as worker:
        env = {key.encode(): value.encode() for key, value in build.reader.environment(worker.counters_folder).items()}
        cases = [Case((Step((word.encode(),)),)) for word in words]
        program = Program(os.fsencode(sandbox.locate(mount)), env=env)
        return worker.replay(ReplayRequest(program, cases, accumulate=True))


def reached(build, counters):
    return [build.reader.points[number] for number in build.reader.read(counters).points]


def text_of(build, points):
    return {(build.tree / point.file).read_text().splitlines()[point.line - 1].strip() for point in points}


def assert_sees_the_official_lines(build, counters):
    report, points = build.reader.report(counters), reached(build, counters)
    official = {(file, line) for file, hits in report.hits.items() for line, count in hits.items() if count}
    assert {(point.file, point.line) for point in points if point.branch is None} == official != set()
    return report, points


def assert_agrees_with_gcovr(build, counters):
    report, points = assert_sees_the_official_lines(build, counters)
    assert sum(point.branch is not None for point in points) == report.branches.covered
    assert len(build.reader.points) == report.lines.total + report.branches.total


@pytest.mark.parametrize("word", ["lr", "axl", "jaj", "t", "akl"])
def test_the_fast_reader_agrees_with_gcovr_through_exits_jumps_and_threads(c_build, sandbox, word):
    assert_agrees_with_gcovr(c_build, counters_of(c_build, sandbox, word))


@pytest.mark.parametrize("word", ["sa", "sz", "ok", "overlong"])
def test_the_fast_reader_agrees_with_gcovr_on_templates_and_exceptions(cpp_build, sandbox, word):
    assert_agrees_with_gcovr(cpp_build, counters_of(cpp_build, sandbox, word))


def test_a_line_is_seen_even_when_its_count_is_derived(c_build, sandbox):
    before, after = (text_of(c_build, reached(c_build, counters_of(c_build, sandbox, word))) for word in ("aa", "aab"))
    assert after - before == {'puts("else");'}


def test_only_linked_first_party_code_counts(c_build, cpp_build):
    assert {point.file for point in c_build.reader.points} == {"app/main.c", "left/side.c", "right/side.c"}
    assert {point.file for point in cpp_build.reader.points} == set(CPP_FILES)
    assert not any("not counted" in text for text in text_of(c_build, c_build.reader.points))


def test_objects_that_share_a_name_are_told_apart(c_build, sandbox):
    files = {point.file for point in reached(c_build, counters_of(c_build, sandbox, "r"))}
    assert files == {"app/main.c", "right/side.c"}


def test_functions_have_the_names_that_a_programmer_wrote(cpp_build):
    names = {(point.file, point.line): point.function for point in cpp_build.reader.points}
    assert names["shapes.h", 11] == "shapes::checked(int)"
    assert "larger<" in names["shapes.h", 5]
    assert "lambda" in names["main.cpp", 6]
    assert names["main.cpp", 9] == "main"


def test_work_grows_with_what_a_case_does(c_build, sandbox):
    short, long = (c_build.reader.read(counters_of(c_build, sandbox, "a" * n)).work for n in (1, 100))
    assert 0 < short < long


def test_lost_or_partial_counters_are_unknown_rather_than_empty(c_build, sandbox):
    ((name, data),) = counters_of(c_build, sandbox, "lr").items()
    for read in (c_build.reader.read, c_build.reader.read_with_official_tool):
        assert read({}) is read({name: b""}) is read({name: data[:-8]}) is None


def test_a_line_that_ran_billions_of_times_is_covered(c_build, sandbox):
    ((name, data),) = counters_of(c_build, sandbox, "al").items()
    counters = {name: (np.frombuffer(data, "<i8") * 4_300_000_000).tobytes()}
    assert_agrees_with_gcovr(c_build, counters)
    assert c_build.reader.report(counters).hits["left/side.c"] == {1: 4_300_000_000, 2: 4_300_000_000}


def test_code_in_a_library_that_the_program_loads_is_counted(tmp_path):
    sandbox = open_sandbox("none")  # so that the library lies where it was built
    main = """#include <dlfcn.h>
#include <unistd.h>
int right(int);
int main(int argc, char **argv) {
    int (*loaded)(int) = dlsym(dlopen(LIBRARY, RTLD_NOW), "right");
    _exit(right(1) + loaded(1) + loaded(1));
}
"""
    command = "cc -fPIC -c side.c && cc -shared -o side.so side.o && "
    command += r'cc -o tool -DLIBRARY="\"$PWD/side.so\"" *.o main.c'
    files = {"main.c": main, "side.c": C_FILES["right/side.c"]}
    build = build_of(tmp_path, sandbox, files, refuse_slow_reader, command=command)
    counters = counters_of(build, sandbox, "a")
    assert_agrees_with_gcovr(build, counters)
    assert build.reader.report(counters).hits["side.c"] == {1: 3, 2: 3}


def test_a_report_of_no_runs_still_knows_the_totals(c_build):
    report = c_build.reader.report({})
    assert report.lines.covered == 0
    assert report.lines.total + report.branches.total == len(c_build.reader.points)


@pytest.mark.slow
def test_the_report_is_what_gcovr_says_when_run_by_hand(tmp_path):
    sandbox = open_sandbox("none")  # so that the tree lies where it was built, as plain gcovr needs
    build = build_of(tmp_path, sandbox, CPP_FILES, command="c++ -o tool *.cpp", language="cpp")
    counters = counters_of(build, sandbox, "sa", "overlong")
    for word in ("sa", "overlong"):  # libgcov's own files, which it writes into the tree
        subprocess.run([build.instrumented, word], env={"FUZZGEN_COUNTERS": "dump"}, capture_output=True, check=True)
    gcovr = [sys.executable, "-m", "gcovr", "--merge-lines", "--json-summary", "-"]
    summary = json.loads(subprocess.run(gcovr, cwd=build.tree, capture_output=True, check=True).stdout)
    report = build.reader.report(counters)
    for kind, share in (("line", report.lines), ("branch", report.branches), ("function", report.functions)):
        assert (share.covered, share.total) == (summary[f"{kind}_covered"], summary[f"{kind}_total"])


@pytest.mark.parametrize(
    ("patch", "mapped"),
    [((notes, "MIN_GCC_VERSION", 99), False), ((calibration, "read_counters", lambda *_: None), True)],
    ids=["version", "mismatch"],
)
@pytest.mark.usefixtures("no_build_cache")
@pytest.mark.slow
def test_gcov_reads_each_case_when_the_fast_reader_cannot(c_build, tmp_path, sandbox, monkeypatch, patch, mapped):
    expected, messages = reached(c_build, counters_of(c_build, sandbox, "alj")), []
    monkeypatch.setattr(*patch)
    slow = build_of(
        tmp_path, sandbox, C_FILES, messages.append, command=C_BUILD, more='[coverage]\nexclude = ["vendor"]'
    )
    assert any("gcov will read every case" in message for message in messages)
    assert any("cannot be mapped" in message for message in messages) != mapped
    assert reached(slow, counters_of(slow, sandbox, "alj")) == expected


@pytest.mark.slow
def test_counters_outside_the_section_are_written_by_libgcov_with_a_warning(tmp_path, sandbox):
    messages = []
    command = "cc -S a.c && sed -i s/.bss.__gcov0.main/.bss.other/ a.s && cc -o tool a.s"
    build = build_of(tmp_path, sandbox, {"a.c": "int main(void) { return 0; }\n"}, messages.append, command=command)
    assert any("cannot be mapped" in message for message in messages)
    assert_agrees_with_gcovr(build, counters_of(build, sandbox, "a"))


def test_counters_of_another_build_are_an_error_in_a_report(c_build, cpp_build, sandbox):
    foreign = counters_of(cpp_build, sandbox, "a")
    with pytest.raises(FuzzgenError, match="another build"):
        c_build.reader.report(foreign)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "cc -c a.c && cc -o tool a.o && sleep 0.01 && cc -c a.c"}, "stamp mismatch"),
        ({"command": "cc -o tool a.c && rm *.gcno -f"}, "notes"),
        ({"command": "/usr/bin/gcc -o tool a.c"}, "wrote no coverage counters"),
        ({"more": '[coverage]\nexclude = ["*.c"]'}, "no line of source"),
    ],
)
@pytest.mark.slow
def test_a_build_that_cannot_be_measured_is_an_error_not_zero_percent(tmp_path, sandbox, options, message):
    with pytest.raises(FuzzgenError, match=message):
        build_of(tmp_path, sandbox, {"a.c": "int main(void) { return 0; }\n"}, **options)
