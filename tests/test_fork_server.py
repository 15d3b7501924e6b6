"""The fork server gives what the harness gives, and leaves to it what it cannot run."""

import logging
import shutil
from contextlib import closing, contextmanager

import pytest
from conftest import write_task
from hypothesis import given
from hypothesis import strategies as st
from needs import need

from fuzzgen.case import parse_case
from fuzzgen.executor import forking
from fuzzgen.executor.forking import ForkingExecutor
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.harness import Case, Entry, Step
from fuzzgen.proposers import policies
from fuzzgen.task import load_task

SHELL = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static int calls;
__attribute__((constructor)) static void start(void) {
    calls++;
}
int main(int argc, char **argv) {
    printf("%s, call %d, %s\n", argv[0], calls++, getenv("WORD") ? getenv("WORD") : "no word");
    fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "abort"))
        abort();
    if (argc > 1)
        execlp("sh", "sh", "-c", argv[1], NULL);
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
    return 3;
}
"""
PLAIN = {
    "nothing": {},
    "much input": {"stdin": "line\n" * 30_000},
    "a variable": {"env": {"WORD": "fig"}},
    "the environment": {"args": ["env | sort; umask; ls /proc/self/fd; grep Sig /proc/self/status | tail -n 3"]},
    "a crash": {"args": ["abort"]},
    "paths": {"args": ["pwd; echo $HOME >&2; pwd >where"]},
    "reading": {"args": ["cat assets/a d/b ~/c; ls -lR --full-time d"], "files": {"d/b": "1", "~/c": "2"}},
    "writing": {"args": ["echo 3 >>d/b; rm a; mkdir -p e/f; ln -s d g; touch ~/h"], "files": {"d/b": "1", "a": ""}},
    "the same bytes again": {"args": ["printf 1 >a"], "files": {"a": "1"}},
    "modes": {"args": ["chmod 0 d; chmod 755 a"], "files": {"d/b": "1", "a": ""}},
    "temporary files": {"args": ["ls $TMPDIR; touch $TMPDIR/t"]},
    "among the assets": {"args": ["cat assets/* >assets/c; rm assets/b"], "files": {"assets/b": "3"}},
    "the assets' times": {"args": ["ls -d --full-time . assets; ls assets"]},
    "typing": {"stdin": "a line\nand a part", "tty": ["stdin"]},
    "terminals": {"args": ["test -t 1 && stty size </dev/tty; echo error >&2"], "tty": ["stdout", "stderr"]},
    "steps": {"steps": [{"args": ["mkdir d"]}, {"args": ["echo 1 >d/a"]}, {"args": ["rm d/a"]}]},
}
UNUSUAL = {
    "a changed asset": {"args": ["echo 2 >assets/a"]},
    "a replaced asset": {"args": ["cat assets/*"], "files": {"assets/a": "3"}},
    "a process that lingers": {"args": ["setsid sleep 50 >/dev/null 2>&1 & sleep 0.05"]},
    "a removed folder": {"args": ["rmdir $HOME"]},
    "another name": {"argv0": "other"},
}


@contextmanager
def opened(folder, source=SHELL, name="tool.c", **options):
    more = options.pop("more", "") + '\n[program]\nassets = ["assets"]\n'
    task = write_task(folder, {name: source, "assets/a": "1\n"}, more=more, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forking, "CASES_BEFORE_FORKING", 0)
        patch.setattr(forking, "CHECKED_CRASHES", 0)
        with open_workspace(
            load_task(task), Settings(out=folder / "out"), Watcher(), exclusive=True, may_fork=True
        ) as workspace:
            yield workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("forked")) as workspace:
        workspace.executor.forked = forking.CHECKED_AT_FIRST  # or it would return the harness's executions
        yield workspace


def both_ways(executor, case):
    quick, exact = executor.run(case, timeout=3), executor.run(case)
    assert (quick.observation, quick.crash, quick.lingered) == (exact.observation, exact.crash, exact.lingered)
    assert quick.coverage.points.tolist() == exact.coverage.points.tolist()
    assert quick.coverage.hit_counts.tolist() == exact.coverage.hit_counts.tolist()
    return quick


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_case_is_forked_and_observed_as_by_the_harness(workspace, name):
    for _ in range(2):
        assert both_ways(workspace.executor, parse_case(PLAIN[name])).is_forked


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_case_goes_to_the_harness_and_leaves_nothing_behind(workspace, name):
    assert not both_ways(workspace.executor, parse_case(UNUSUAL[name])).is_forked
    assert both_ways(workspace.executor, parse_case({"args": ["cat assets/*; ls . ~ /tmp"]})).is_forked


@given(st.binary(max_size=300), st.sampled_from([b"a", b"d/e/f", b"~/a", b"./~", b"-"]), st.binary(max_size=9))
def test_any_bytes_pass_through_unchanged(workspace, stdin, name, content):
    steps = (Step(stdin=stdin), Step((b"find . ~ -type f -not -path './assets/*' -exec truncate -s +1 {} +",)))
    assert both_ways(workspace.executor, Case(steps, {name: Entry(data=content)})).is_forked


def test_a_hang_and_a_flood_are_stopped(workspace):
    hang, flood = workspace.executor.run_batch([parse_case({"args": [each]}) for each in ("exec sleep 50", "exec yes")])
    assert (hang.observation[0].fault, flood.observation[0].fault) == ("hang", "flood")
    assert both_ways(workspace.executor, Case()).is_forked


def test_a_program_that_kills_the_server_is_judged_by_the_harness(workspace):
    (execution,) = workspace.executor.run_batch([parse_case({"args": ["kill -9 $PPID; sleep 1"]})])
    assert execution.killed_parent


def test_the_harness_runs_a_forked_case_again_before_it_is_kept(workspace):
    verdict = workspace.evaluator.evaluate_one(policies.bulk(Case((Step(stdin=b"kept\n"),), origin="search")))
    assert verdict.kept and verdict.unminimized.is_forked and not verdict.execution.is_forked


EARLY = """
#include <stdio.h>
#include <pthread.h>
#include <unistd.h>
static int words;
static void *idle(void *nothing) { pause(); }
__attribute__((constructor)) static void start(int argc) { pthread_t thread; %s; }
int main(void) { printf("%%d words\\n", words); }
"""


@pytest.mark.parametrize(
    ("statement", "flags", "reason"),
    [
        ("words = argc", "", "its results differ"),
        ("pthread_create(&thread, 0, idle, 0)", "", "starts a thread"),
        ("words = 1", "-static", "linked statically"),
    ],
)
def test_forking_ends_by_itself_for_a_program_that_cannot_be_forked(tmp_path, caplog, statement, flags, reason):
    cases = [parse_case({"args": ["a"] * (1 + number)}) for number in range(forking.MAX_FAILURES)]
    with (
        caplog.at_level(logging.INFO, "fuzzgen"),
        opened(tmp_path, EARLY % statement, command=f"cc {flags} -o tool tool.c") as workspace,
    ):
        workspace.executor.run_batch(cases)
        assert not workspace.executor.shares_memory
        executions = workspace.executor.run_batch(cases)
        assert [each.observation for each in executions] == [workspace.executor.run(case).observation for case in cases]
        assert not workspace.executor.may_fork and reason in caplog.text


UNTIDY = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
static int calls;
static __thread int own_calls;
static void *work(void *size) { return memset(malloc((long)size), 1, (long)size); }
int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, 0, work, (void *)(50L << 20));
    pthread_join(thread, 0);
    char *fixed = mmap((void *)(1L << 40), 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    int sum = 0;
    for (int block = 0; block < 9000; block++)
        sum += ((char *)calloc(100, 1))[50]++;
    printf("%d %d %d %d %d", calls++, own_calls++, fixed == MAP_FAILED, sum, rand());
    while (argc > 1)
        continue;
}
"""


def test_a_case_sees_nothing_of_the_memory_that_an_earlier_one_left(tmp_path):
    with opened(tmp_path, UNTIDY) as workspace:
        executor = workspace.executor
        executor.forked = forking.CHECKED_AT_FIRST
        assert executor.run(parse_case({"args": ["hang"]}), timeout=0.5).observation[0].fault == "hang"
        executions = [executor.run(Case(), timeout=3) for _ in range(50)]  # more memory than a process may hold
        assert all(each.is_forked for each in executions) and executor.shares_memory
        assert [each.observation for each in executions] == [executor.run(Case()).observation] * 50


def test_a_run_that_must_repeat_exactly_is_not_forked(workspace):
    with closing(ForkingExecutor(workspace.target, deterministic=True)) as executor:
        assert not executor.may_fork


RUST = """
fn main() {
    let words: Vec<String> = std::env::args().collect();
    if words.len() > 1 {
        println!("{words:?} {:?}", std::env::var("WORD"));
    } else {
        println!("{}", std::io::read_to_string(std::io::stdin()).unwrap());
    }
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "options"),
    [
        ("clang", {"more": 'compiler = "clang"'}),
        ("cargo", {"source": RUST, "name": "tool.rs", "language": "rust", "command": "rustc tool.rs"}),
    ],
)
def test_programs_with_llvms_counters_are_forked(tmp_path, tool, options):
    need(shutil.which(tool), tool)
    with opened(tmp_path, **options) as workspace:
        workspace.executor.forked = forking.CHECKED_AT_FIRST
        for case in ({"stdin": "fig"}, {"args": ["true"], "env": {"WORD": "lime"}}, {"stdin": "fig"}):
            assert both_ways(workspace.executor, parse_case(case)).is_forked
