"""Helper programs and files of the host: which are a dependence, what the run says of them, and what is exported."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import invoke, write_cases, write_task
from needs import need
from test_triage import PUPPET, evaluate_command, puppet_workspace

import fuzzgen
from fuzzgen.case import parse_case
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task
from fuzzgen.triage.reads import suggested_reads

pytestmark = pytest.mark.slow

BUILDS = Path(__file__).parent / "builds"
NAMING = ("--repository", "example/tool", "--commit", "0123abc")
HELLO = '#include <stdio.h>\nint main(void) { return puts("compiled") < 0; }\n'
COMPILE = 'cc -o "$TMPDIR/hello" hello.c && "$TMPDIR/hello"'

# Every word but "-h" needs a header of the host.
NEEDS_HEADER = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    if (argc < 2 || !strcmp(argv[1], "-h"))
        return puts("usage: tool WORD") < 0;
    char line[200] = "";
    FILE *file = fopen("/usr/include/stdio.h", "r");
    if (file)
        fgets(line, sizeof line, file);
    printf("%s: %s", argv[1], line);
    return 0;
}
"""

# Looks at a public file that every Debian system has, and that the sandbox lacks.
READS_CONFIG = r"""
#include <stdio.h>
int main(int argc, char **argv) {
    FILE *config = fopen("/etc/shells", "r");
    printf("configured: %s\n", argc > 1 && config ? "yes" : "no");
    return 0;
}
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with puppet_workspace(tmp_path_factory.mktemp("puppet")) as workspace:
        yield workspace


@pytest.mark.parametrize("helper", ["sed", "/usr/bin/sed"])
def test_a_helper_that_makes_no_difference_is_no_dependence(workspace, helper):
    verdict = evaluate_command(workspace, f"shell|{helper} -n 0~0p /dev/null 2>/dev/null; echo done")
    assert verdict.kept, verdict
    assert workspace.corpus.entries[-1].programs == ("sh",)


@pytest.mark.parametrize(
    ("script", "reason", "detail"),
    [
        ("sed --version", "host-file", "it starts /usr/bin/sed"),
        ("/usr/bin/sed --version", "host-file", "it starts /usr/bin/sed"),
        ("sed -n p a 2>/dev/null || grep . a", "host-file", "it starts /usr/bin/sed"),
        ("touch {outside} 2>/dev/null; true", "escapes", "outside"),
        ("sed -n p a >/dev/null 2>&1 || rm -f {outside}; true", "escapes", "outside"),
    ],
)
def test_a_helper_must_be_harmless_and_not_matter_whether_present_or_absent(
    workspace, tmp_path, script, reason, detail
):
    case = {"args": ["shell", script.format(outside=tmp_path / "outside")], "files": {"a": "text\n"}}
    verdict = evaluate_command(workspace, "", **case)
    assert verdict.reason == reason, verdict
    assert detail in verdict.detail


def test_a_helper_costs_one_more_run_for_each_user(workspace):
    def screening_runs(script):
        execution = workspace.executor.run(parse_case({"args": ["shell", f"{script} 2>/dev/null; true"]}))
        before = workspace.executor.runs
        workspace.triage.screen(execution)
        return workspace.executor.runs - before

    assert screening_runs("sed -n p /dev/null") <= screening_runs("cat /dev/null") + 2


def test_a_global_config_file_is_a_dependence_only_if_it_changes_the_result(tmp_path):
    task = write_task(tmp_path, {"tool.c": READS_CONFIG})
    cases = write_cases(tmp_path / "cases.jsonl", {"args": []}, {"args": ["show"]})
    result = fuzzgen.run(task, corpus=[cases], time=0, jobs=1, out=tmp_path / "out")
    assert [test.case.steps[0].args for test in read_suite(result.suite).tests] == [()]
    assert [(cause.subject, cause.reads) for cause in result.refusal_causes] == [("/etc/shells", ())]


def test_only_installed_and_public_paths_are_suggested():
    paths = ["/lib/terminfo/x/xterm", "/usr/lib/terminfo", "/usr/bin/cc", "/usr/share/dict/words"]
    never = ["/usr", "/usr/bin", "/usr/bin/date", "/usr/lib/os-release", "/etc/hostname", "/proc/stat", "/home/a/.rc"]
    assert suggested_reads(paths + never, ["/usr/share"]) == ("/usr/share", "/lib/terminfo", "/usr/bin/cc")


def test_a_cause_that_withholds_much_is_counted_and_its_line_for_the_task_file_lifts_it(tmp_path):
    listed = 'reads = ["/srv/a \\"b\\""]'
    task = write_task(tmp_path, {"tool.c": NEEDS_HEADER}, more=f"[program]\n{listed}\n")
    words = [{"args": [f"word{number}"], "origin": "search"} for number in range(25)]
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["-h"]}, *words)
    run = ("run", task, "--corpus", cases, "--time", 0, "--jobs", 1, "--out", tmp_path / "out", "--json")
    result = json.loads(invoke(*run).stdout)
    cause = {"reason": "host-file", "subject": "/usr/include", "cases": 25, "lines": 6, "reads": ["/usr/include"]}
    assert result["refusal_causes"] == [cause]
    assert "<td>/usr/include</td>" in Path(result["report"]).read_text()

    (line,) = re.findall(r"reads = .*", "\n".join(result["health"]["problems"]))
    task.write_text(task.read_text().replace(listed, line))
    assert load_task(task).program.reads == ('/srv/a "b"', "/usr/include")
    result = json.loads(invoke(*run).stdout)
    assert result["refusal_causes"] == []
    assert result["lines"]["covered"] == result["lines"]["total"]


def test_the_line_is_given_while_the_run_goes_on(tmp_path, monkeypatch):
    class StopsAtAdvice(Watcher):
        advice = ""

        def say(self, message):
            if message.startswith("so far"):
                self.advice = message
                raise KeyboardInterrupt

    monkeypatch.setattr("fuzzgen.fuzzer.monitor.BLOCKED_INTERVAL", 0)
    task = write_task(tmp_path, {"tool.c": NEEDS_HEADER})
    watcher = StopsAtAdvice()
    fuzzgen.run(task, time=60, jobs=1, minimal=True, out=tmp_path / "out", watcher=watcher)
    assert watcher.advice.endswith('reads = ["/usr/include"]')


def test_a_listed_compiler_gets_tests_and_what_they_use_is_exported(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for name in ("used", "unused"):
        (data / name).write_text(f"{name}\n")
    reads = json.dumps(["/usr/bin/cc", "/bin/sh", "/lib/terminfo", str(data)])
    task = write_task(tmp_path, PUPPET, more=f"[program]\ntimeout = 30\nreads = {reads}\n")
    cases = write_cases(
        tmp_path / "cases.jsonl",
        {"args": ["shell", COMPILE], "files": {"hello.c": HELLO}},
        {"args": ["shell", "no-such-program"]},
        {"args": ["read", str(data / "used"), "peek", "/lib/terminfo/x/xterm"]},
    )
    out = ("--out", tmp_path / "out")
    assert invoke("add", task, cases, "--keep", *out).stdout.count("kept") >= 3
    assert invoke("freeze", task, "--jobs", 1, *out).returncode == 0
    assert len(read_suite(tmp_path / "out/tool/suite").tests) == 3
    assert invoke("export", task, *out, "--to", tmp_path / "tasks", *NAMING).returncode == 0
    (cleanroom,) = tmp_path.glob("tasks/*/cleanroom")
    dockerfile = (cleanroom / "Dockerfile").read_text()
    packages = re.search(r'RUN_PACKAGES="(.*)"', dockerfile)[1].split()
    assert {"libc6-dev", "ncurses-base"} <= set(packages) and any(name.startswith("gcc") for name in packages)
    assert "COPY host/ /" in dockerfile
    copied = [Path(folder, name) for folder, _, names in os.walk(cleanroom / "host") for name in names]
    assert sorted(copied) == [cleanroom / "host" / data.relative_to("/") / name for name in ("unused", "used")]


def test_a_go_program_may_start_a_child(tmp_path):
    need(bool(shutil.which("go")), "Go")
    folder = BUILDS / "go-child"
    result = fuzzgen.run(folder / "task.toml", corpus=[folder / "cases.jsonl"], time=0, jobs=1, out=tmp_path)
    assert result.tests == 2
    assert result.lines.covered == result.lines.total


def test_no_case_that_prints_a_go_map_pins_its_order(tmp_path):
    need(bool(shutil.which("go")), "Go")
    folder = BUILDS / "go-map-order"
    result = fuzzgen.run(folder / "task.toml", corpus=[folder / "cases.jsonl"], time=0, jobs=1, out=tmp_path)
    assert [test.case.name for test in read_suite(result.suite).tests if "unordered" not in test.case.tags] == ["bare"]
    assert result.tests > 50 and fuzzgen.check(result.suite, result.gold).resolved
