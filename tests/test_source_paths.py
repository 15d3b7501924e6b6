"""Code whose recorded path does not lead to its source is counted, or else guides the search and is reported."""

import json
from pathlib import Path

import pytest
from conftest import invoke, write_cases, write_task
from needs import need
from test_gcc import assert_sees_the_official_lines, counters_of, reached, refuse_slow_reader
from test_llvm import need_toolchain, package

import fuzzgen
from fuzzgen.build import prepare
from fuzzgen.coverage.go import Go
from fuzzgen.coverage.llvm import Clang, Rust
from fuzzgen.coverage.model import left_out_lines
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task

BUILDS = Path(__file__).parent / "builds"
COMPILERS = ["gcc", pytest.param("clang", marks=pytest.mark.slow)]


def function(name, before=""):
    return f"{before}int {name}(int n) {{\n    if (n == 'y')\n        return 1;\n    return 2;\n}}\n"


def main_calling(*names):
    declarations = "".join(f"int {name}(int);\n" for name in names)
    total = " + ".join(f"{name}(c)" for name in names)
    body = f'    int c = argc > 1 ? *argv[1] : 0;\n    printf("%d\\n", {total});\n'
    return f"#include <stdio.h>\n{declarations}int main(int argc, char **argv) {{\n{body}}}\n"


def measure(folder, sandbox, files, links=None, **options):
    """Returns the build and the lines that "y" reaches, on which the fast reader and the official tool agree."""
    task = write_task(folder, files, **options)
    for name, target in (links or {}).items():
        (folder / "source" / name).symlink_to(target)
    build = prepare(load_task(task), folder / "out", sandbox, refuse_slow_reader)
    report, _ = assert_sees_the_official_lines(build, counters_of(build, sandbox, "y"))
    left_out = sum(left_out_lines(build.points).values())
    assert report.lines.total == sum(point.branch is None for point in build.points) - left_out
    return build, {file: {line for line, count in hits.items() if count} for file, hits in report.hits.items()}


def compiler_setting(compiler, sandbox):
    if compiler == "clang":
        need_toolchain(Clang, sandbox)
    return f'compiler = "{compiler}"\n'


def run_sample(name, out):
    """Returns the names of the frozen tests, and whether each line of each file in the report is covered."""
    result = fuzzgen.run(BUILDS / name / "task.toml", corpus=[BUILDS / name / "cases.jsonl"], time=0, jobs=1, out=out)
    assert result.left_out == {}
    files = json.loads(result.report.with_name("coverage.json").read_bytes())["files"]
    covered = {file["file"]: {line["line_number"]: line["count"] > 0 for line in file["lines"]} for file in files}
    return {test.case.name for test in read_suite(result.suite).tests}, covered


@pytest.mark.slow
def test_a_crate_counts_under_a_remapped_path(tmp_path, sandbox):
    need_toolchain(Rust, sandbox)
    tests, covered = run_sample("cargo-remap", tmp_path)
    assert tests >= {"ab", "abcde"}
    assert covered["crates/rules/src/lib.rs"].items() >= {**dict.fromkeys((3, 4, 7, 8, 10), True), 5: False}.items()


@pytest.mark.slow
def test_a_grammar_and_a_scanner_count_in_an_out_of_tree_build(tmp_path, sandbox):
    need(len(script_output(sandbox, "which bison flex cmake").split()) == 3, "bison, flex and cmake")
    tests, covered = run_sample("line-bison", tmp_path)
    assert tests >= {"plus", "bad"}
    assert covered["src/sum.y"].items() >= {**dict.fromkeys((4, 9, 10, 11), True), 12: False}.items()
    assert covered["src/scan.l"].items() >= {7: True, 9: True}.items()


@pytest.mark.slow
def test_lines_of_a_file_that_is_not_shipped_count_in_the_file_that_was_generated_from_it(tmp_path):
    tests, covered = run_sample("line-missing", tmp_path)
    assert tests == {"bare", "3", "30", "300"}
    assert covered["gen/grade.c"] == dict.fromkeys((3, 4, 5, 7, 8, 9), True)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_file_has_one_name_through_symlinks_and_dot_dot(tmp_path, sandbox, compiler):
    files = {
        "main.c": '#include "lib/include/shared.h"\n' + main_calling("linked", "shared", "hidden"),
        "lib/include/shared.h": function("shared", "static "),
        "lib/src/linked.c": '#include "../include/shared.h"\nint linked(int n) { return shared(0); }\n',
        "extra/hidden.c": function("hidden"),
    }
    command = "mkdir build && cd build && cc -o ../tool ../main.c ../src/linked.c ../skipped/hidden.c"
    more = compiler_setting(compiler, sandbox) + '[coverage]\nexclude = ["skipped"]\n'
    links = {"src": "lib/src", "skipped": "extra"}
    _, covered = measure(tmp_path, sandbox, files, links, command=command, more=more)
    # clang removes ".." from a path before it records it, so that copy of the header can only be listed as left out.
    left_out = {"<left out>/include/shared.h"} if compiler == "clang" else set()
    assert covered.keys() == {"main.c", "lib/include/shared.h", "lib/src/linked.c", *left_out}
    assert set().union(*(lines for file, lines in covered.items() if file.endswith("shared.h"))) >= {3, 4}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_remapped_and_copied_sources_count_and_system_headers_are_not_left_out(tmp_path, sandbox, compiler):
    files = {
        "main.cpp": "#include <vector>\n"
        + main_calling("flag", "debug", "response", "copy")
        + "std::vector<int> v(1);",
        **{f"src/{name}.cpp": function(name) for name in ("flag", "debug", "response", "copy")},
    }
    command = """
        c++ -c -ffile-prefix-map=$PWD=/usr/src/tool $PWD/src/flag.cpp
        c++ -c -fdebug-prefix-map=$PWD=/usr/src/tool $PWD/src/debug.cpp
        echo -ffile-prefix-map=$PWD=/usr/src/tool >flags && c++ -c @flags $PWD/src/response.cpp
        cp -r src $HOME && c++ -c $HOME/src/copy.cpp
        c++ -o tool main.cpp *.o
    """
    more = compiler_setting(compiler, sandbox)
    _, covered = measure(tmp_path, sandbox, files, command=command, language="cpp", more=more)
    assert covered.keys() == files.keys()
    assert all(3 in covered[file] and 4 not in covered[file] for file in files if file != "main.cpp")


def test_line_directives_lead_to_the_file_that_they_name_if_it_has_those_lines(tmp_path, sandbox):
    files = {
        "main.c": main_calling("left", "right", "joined", "absolute", "stale", "renumbered"),
        **{f"{side}/parse.c": function(side, '#line 2 "parse.y"\n') for side in ("left", "right")},
        **{f"{side}/parse.y": function(side, "%%\n") for side in ("left", "right")},
        "dist/all.c": function("joined", '#line 1 "joined.c"\n')
        + function("absolute", '#line 1 "/home/author/tool-1.0/src/absolute.c"\n'),
        **{f"src/{name}.c": function(name) for name in ("joined", "absolute")},
        "stale.c": function("stale", '#line 90 "stale.re"\n'),
        "stale.re": "shortened since\n",
        "renumbered.c": function("renumbered", "#line 500\n"),
    }
    command = "for side in left right; do cc -c $side/parse.c -o $side/parse.o; done; cc -o tool *.c dist/all.c */*.o"
    _, covered = measure(tmp_path, sandbox, files, command=command)
    del covered["main.c"]
    assert covered == {
        **{file: {2, 3, 4} for file in ("left/parse.y", "right/parse.y", "stale.c", "renumbered.c")},
        **{file: {1, 2, 3} for file in ("src/joined.c", "src/absolute.c")},
    }


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "lines"), [("gcc", 4), ("clang", 5)])
def test_code_whose_source_is_gone_keeps_its_tests_and_is_reported(tmp_path, sandbox, compiler, lines):
    files = {"main.c": main_calling("gone"), "template": function("gone")}
    command = "cp template '<b>.c' && cc -o tool *.c && rm '<b>.c'"
    task = write_task(tmp_path, files, command, more=compiler_setting(compiler, sandbox))
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["y"]}, {"args": ["n"]})
    run = ("run", task, "--corpus", cases, "--time", 0, "--minimal", "--jobs", 1, "--out", tmp_path / "out")
    printed = invoke(*run).stdout
    result = json.loads(invoke(*run, "--json").stdout)
    assert (result["tests"], result["left_out"]) == (2, {"<b>.c": lines})
    assert result["lines"]["total"] == lines - 1
    assert f"<b>.c ({lines})" in printed
    assert "&lt;b&gt;.c" in Path(result["report"]).read_text()


GO_PARSER = """// Code generated by a parser generator. DO NOT EDIT.

package main

//line grammar/sum.y:2
func lex(word string) byte {
	return word[0]
}

//line skeleton:1
func parse(letter byte) {
	switch letter {
	case 'y':
//line grammar/sum.y:90
		println("yes")
//line skeleton:6
	case 'n':
//line grammar/sum.y:1
		println("no")
	}
//line skeleton:9
}
"""


@pytest.mark.slow
def test_go_line_directives_count_or_are_left_out_but_still_tell_cases_apart(tmp_path, sandbox):
    need_toolchain(Go, sandbox)
    files = {
        "go.mod": "module example.test/tool\n",
        "main.go": 'package main\n\nimport "os"\n\nfunc main() { parse(lex(os.Args[len(os.Args)-1])) }\n',
        "parser.go": GO_PARSER,
        "grammar/sum.y": "%%\nfunc lex(word string) byte {\n\treturn word[0]\n}\n",
    }
    build, covered = measure(tmp_path, sandbox, files, command="go build -trimpath -o tool", language="go")
    assert covered["grammar/sum.y"] == {2, 3, 4}
    assert left_out_lines(build.points).keys() == {"skeleton"}
    yes, no = (set(reached(build, counters_of(build, sandbox, word))) for word in "yn")
    assert no - yes


@pytest.mark.slow
def test_rust_counts_a_module_at_another_path_and_leaves_out_what_a_build_script_wrote(tmp_path, sandbox):
    need_toolchain(Rust, sandbox)
    files = {
        "Cargo.toml": package("tool"),
        "build.rs": """fn main() {
            std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", "fn made() -> u8 { 1 }").unwrap();
        }""",
        "src/main.rs": """include!(concat!(env!("OUT_DIR"), "/made.rs"));
        #[path = "../common/one.rs"] mod one;
        thread_local!(static TWO: std::cell::Cell<u8> = std::cell::Cell::new(2));
        fn main() { println!("{}", made() + one::one() + TWO.get()); }""",
        "common/one.rs": "pub fn one() -> u8 { 1 }\n",
    }
    command = 'RUSTFLAGS="--remap-path-prefix=$PWD=/src --remap-path-prefix=src=x" cargo build'
    build, covered = measure(tmp_path, sandbox, files, command=command, language="rust", executable="target/debug/tool")
    assert covered.keys() >= {"src/main.rs", "common/one.rs"}
    assert [(Path(file).name, lines) for file, lines in left_out_lines(build.points).items()] == [("made.rs", 1)]
