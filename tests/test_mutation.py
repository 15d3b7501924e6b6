"""Mutants, the score, and strengthening, with real compilers."""

import json
import re
import shutil
import signal

import pytest
import tally
from conftest import invoke, running, write_cases, write_task
from needs import need
from scripted_model import Say, cases, scripted_model

import fuzzgen
from fuzzgen.build.rebuilder import Rebuilder
from fuzzgen.coverage import find_toolchain
from fuzzgen.errors import InputError
from fuzzgen.mutation_testing.diagnostics import error_places
from fuzzgen.mutation_testing.killer import MutantKiller
from fuzzgen.mutation_testing.mutants import sample, sites_in
from fuzzgen.mutation_testing.score import Score
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

# Each counts its arguments. With one or with four, `n < 3` and `n <= 3` agree.
C = """#include <stdio.h>
int main(int n, char **argv) {
    int many = 1;
    if (n < 3 && argv)
        many = 0;
    printf("many: %d\\n", many + n);
    return 0;
}
"""
RUST = """fn main() {
    let (n, mut many) = (std::env::args().count(), 1);
    if n < 3 {
        many = 0;
    }
    println!("many: {}", many + n);
}
"""
GO = """package main

import "os"

func main() {
	n, many := len(os.Args), 1
	if n < 3 {
		many = 0
	}
	println("many:", many+n)
}
"""
CARGO = '[package]\nname = "tool"\nversion = "0.1.0"\nedition = "2021"\n'
PROJECTS = {
    "c": {"files": {"tool.c": C, "other.c": "int unused;\n"}},
    "cpp": {"files": {"tool.cpp": C}, "command": "c++ -O2 -o tool tool.cpp"},
    "rust": {
        "files": {"src/main.rs": RUST, "Cargo.toml": CARGO},
        "command": "cargo build --release",
        "executable": "target/release/tool",
    },
    "go": {"files": {"main.go": GO, "go.mod": "module example.org/tool\ngo 1.20\n"}, "command": "go build -o tool"},
}
FEW_AND_MANY = [{}, {"args": ["a", "b", "c"], "origin": "agent"}]  # whose cases are not minimized again


def frozen_task(folder, given=FEW_AND_MANY, **project):
    task = write_task(folder, **project)
    fuzzgen.run(task, out=folder / "out", corpus=[write_cases(folder / "cases.jsonl", *given)], time=0)
    return task, folder / "out"


def changed_lines(source, language):
    every_line = {line: line for line in range(1, source.count("\n") + 1)}
    mutants = [mutant for site in sites_in("f", source.encode(), language, every_line) for mutant in site]
    return {(mutant.operator, mutant.source.decode().split("\n")[mutant.line - 1].strip()) for mutant in mutants}


def test_each_operator_changes_one_thing():
    assert changed_lines(C, "c") >= {
        ("boundary", "if (n <= 3 && argv)"),
        ("comparison", "if (n >= 3 && argv)"),
        ("condition", "if (n < 3 || argv)"),
        ("condition", "if (!(n < 3 && argv))"),
        ("constant", "if (n < 4 && argv)"),
        ("deletion", ";"),
        ("arithmetic", 'printf("many: %d\\n", many - n);'),
        ("message", 'printf("Xmany: %d\\n", many + n);'),
    }


def test_a_sample_is_seeded_and_takes_each_site_once():
    sites = list(sites_in("f", C.encode(), "c", {line: line for line in range(9)}))
    drawn = list(sample(sites, 1))
    assert drawn == list(sample(sites, 1)) != list(sample(sites, 2))
    assert sorted(next(n for n, site in enumerate(sites) if mutant in site) for mutant in drawn) == [*range(len(sites))]


def test_the_interval_is_wilsons_and_uncounted_mutants_do_not_count():
    score = Score.of(["killed"] * 8 + ["survived"] * 2 + ["does not compile"])
    assert (score.killed, score.survived, score.score, score.interval) == (8, 2, 0.8, (0.4902, 0.9433))


@pytest.mark.parametrize("language", PROJECTS)
def test_a_boundary_that_no_test_touches_survives(tmp_path, sandbox, language):
    try:
        find_toolchain(load_task(write_task(tmp_path, language=language, **PROJECTS[language])), sandbox)
    except InputError as error:
        need(False, str(error))
    task, out = frozen_task(tmp_path, language=language, **PROJECTS[language])
    result = fuzzgen.mutate(task, out=out, jobs=1)
    assert result.killed >= 4
    assert result.operators["message"].score == result.operators["deletion"].score == 1
    assert any(re.search(r"\n\+.*n < 4", survivor.diff) for survivor in result.survivors)


@pytest.mark.parametrize("language", ["c", "go", "rust"])
def test_mutants_share_a_binary_and_fare_as_they_do_alone(tmp_path, sandbox, language, monkeypatch):
    try:
        find_toolchain(load_task(write_task(tmp_path, language=language, **PROJECTS[language])), sandbox)
    except InputError as error:
        need(False, str(error))
    task, out = frozen_task(tmp_path, language=language, **PROJECTS[language])
    copy = shutil.copytree(out, tmp_path / "copy", symlinks=True)
    builds = []
    build = Rebuilder.build_with_changes
    monkeypatch.setattr(Rebuilder, "build_with_changes", lambda *args: builds.append(args) or build(*args))
    together = fuzzgen.mutate(task, out=out, jobs=1)
    assert len(builds) <= 2 < together.killed
    monkeypatch.setattr("fuzzgen.mutation_testing.schemata.find_anchor", lambda *_: None)
    alone = fuzzgen.mutate(task, out=copy, jobs=1)
    assert len(builds) > together.killed
    # Go refuses to compile one mutant alone, as it leaves a name unused.
    assert together.killed - alone.killed == (language == "go") and set(alone.survivors) <= set(together.survivors)


def test_an_error_is_found_in_each_compilers_output_and_a_warning_is_not():
    gcc = b"a.c:3:5: warning: unused\nb.h:9:1: note: here\n"
    gcc += b"src/a.c:7:2: error: bad\na.c:8:1: note: in expansion of macro 'M'"
    rustc = b"warning: unused\n --> src/a.rs:1:1\nerror[E0308]: mismatched types\n  --> src/b.rs:12:9\n"
    assert list(error_places(gcc, "c")) == [("src/a.c", 7), ("a.c", 8)]
    assert list(error_places(rustc, "rust")) == [("src/b.rs", 12)]
    assert list(error_places(b"# tool\n./main.go:4:2: invalid operation\n", "go")) == [("./main.go", 4)]


def test_mutants_that_do_not_compile_do_not_count(tmp_path):
    source = C.replace(
        "    return 0;", "    char *unused = argv[0] + 1;\n    return (int)(argv - argv) * (int)sizeof(char[1 - 1]);"
    )
    task, out = frozen_task(tmp_path, files={"tool.c": source})
    assert fuzzgen.mutate(task, out=out, jobs=1).uncounted.keys() == {"does not compile"}


def test_a_suite_with_half_of_its_tests_removed_scores_lower_on_the_same_lines(tmp_path):
    source = '#include <stdio.h>\nint main(int n, char **v) {\n    printf("%d\\n", n < 3 ? n + 10 : n * 20 - 1);\n}\n'
    whole, half = (
        fuzzgen.mutate(task, out=out, jobs=1)
        for given in (FEW_AND_MANY, FEW_AND_MANY[:1])
        for task, out in [frozen_task(tmp_path / str(len(given)), given, files={"tool.c": source})]
    )
    assert (whole.tests, half.tests, whole.sites) == (2, 1, half.sites)
    assert whole.score > half.score + 0.2


def repeated(line):
    """A program with many sites that are alike, so that some are held out and others are not."""
    hashing = "    unsigned sum = 0;\n    for (char *c = argv[n - 1]; *c; c++) sum = sum * 31 + (*c | 32);\n"
    return "#include <stdio.h>\nint main(int n, char **argv) {\n" + hashing + f"    {line}\n" * 12 + "}\n"


def test_strengthening_raises_the_score_of_a_sample_that_it_never_saw(tmp_path, monkeypatch):
    source = repeated('{ int spare = 5; printf("%d\\n", n < 3 && spare); }')
    task, out = frozen_task(tmp_path, files={"tool.c": source})
    targets = []
    start = MutantKiller.__init__
    monkeypatch.setattr(MutantKiller, "__init__", lambda *args: targets.extend(args[-1]) or start(*args))
    monkeypatch.setattr("fuzzgen.mutation_testing.equivalence.MIN_ATTEMPTS", 5)
    result = json.loads(
        invoke("mutate", task, "--strengthen", "--time", "8s", "--jobs", 1, "--json", "--out", out).stdout
    )
    before, after = ({each["diff"] for each in score["survivors"]} for score in (result["before"], result))
    assert after < before and before.isdisjoint(mutant.diff() for mutant in targets)
    assert result["killed"] + result["survived"] == result["before"]["killed"] + result["before"]["survived"]
    assert any("n < 4" in diff for diff in before - after)
    assert any(each["likely_equivalent"] and "spare = 6" in each["diff"] for each in result["survivors"])
    assert json.loads((out / "tool/report/summary.json").read_text())["mutants"]["covered"] == result["killed"]
    killers = {test.id for test in read_suite(out / "tool/suite").tests if test.reason == "mutant"}
    assert killers and killers <= {test.id for test in read_suite(fuzzgen.run(task, out=out, runs=100).suite).tests}


def test_a_model_is_shown_survivors_and_its_case_is_kept_for_a_kill(tmp_path, stops_with_the_model):
    # Only the word whose digest this is tells the first constant from the next, and search cannot guess it.
    source = repeated('printf("capital: %d\\n", sum == 106437003);')
    task, out = frozen_task(tmp_path, [{"args": ["Lyon"]}], files={"tool.c": source})
    with scripted_model(cases({"name": "the capital", "args": ["Paris"]}), Say("No more.")) as script:
        result = fuzzgen.mutate(
            task, out=out, strengthen=True, time=120, jobs=1, model="openai/scripted", api_base=script.url
        )
    assert "sum == 106437004" in script.request_text(0)
    assert ("the capital", "mutant") in {(test.case.name, test.reason) for test in read_suite(out / "tool/suite").tests}
    assert result.score > result.before.score
    assert (result.tokens > 0, result.cost) == (True, None)


def test_a_survivor_that_a_model_ignores_is_shown_twice_at_most(tmp_path, stops_with_the_model):
    task, out = frozen_task(tmp_path, [{}], files={"tool.c": repeated('printf("%d\\n", n < 5000);')})
    with scripted_model(Say("DONE"), cases({"name": "in vain", "args": ["x"]})) as script:
        fuzzgen.mutate(task, out=out, strengthen=True, time=60, jobs=1, model="openai/scripted", api_base=script.url)
    assert sum("n < 5001" in script.request_text(number) for number in range(len(script.requests))) in (1, 2)


def test_scoring_resumes_after_ctrl_c_and_is_then_known(tmp_path):
    task = tally.copy_frozen_task(tmp_path)
    command = ("mutate", task, "--mutants", 4, "--jobs", 1, "--out", tmp_path / "out")
    with running(*command) as process:
        assert any("mutating" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    resumed, again = invoke(*command), invoke(*command)
    assert "of 4; 95% interval" in resumed.stdout
    assert again.stdout == resumed.stdout
    assert not re.search("building|copying the build", again.stderr)


def test_a_task_with_no_suite_is_told_to_run_first(tmp_path):
    done = invoke("mutate", write_task(tmp_path, **PROJECTS["c"]), "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "use `fuzzgen run` first" in done.stderr
