"""What `fuzzgen init` learns from building and running a program, and from a ProgramBench task."""

import shutil
import subprocess

import pytest
from conftest import invoke, write_cases
from needs import need
from test_init import GO, HELLO, MAKE, RUST, init, init_json, write_project

from fuzzgen.init.detection import find_program_files
from fuzzgen.init.project import Project, RelativePath
from fuzzgen.init.systems import find_plans
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

CARGO = {"Cargo.toml": '[package]\nname = "tool"\nversion = "1.0.0"\n', "src/main.rs": RUST}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def test_the_language_is_that_of_the_linked_files(tmp_path):
    write_project(tmp_path / "c", {**MAKE, "misc/haiku.cpp": HELLO * 9})
    assert init_json(tmp_path / "c")["language"] == "c"
    write_project(tmp_path / "cpp", {"tool.cc": HELLO, "misc/port.c": HELLO * 99, "Makefile": "tool: tool.cc\n"})
    assert init_json(tmp_path / "cpp")["language"] == "cpp"


def test_a_go_program_builds_though_the_tree_holds_more_c(tmp_path):
    need(bool(shutil.which("go")), "go")
    write_project(tmp_path, GO | {"inputs/a.c": HELLO * 99, "Makefile": "all:\n"})
    assert init_json(tmp_path)["language"] == "go"


def test_a_go_program_in_a_module_of_its_own_is_found(tmp_path):
    need(bool(shutil.which("go")), "go")
    inner = "module a.test/tool/v2/cmd/tool\ngo 1.20\nrequire a.test/tool/v2 v2.0.0\nreplace a.test/tool/v2 => ../..\n"
    write_project(tmp_path, GO | {"cmd/tool/go.mod": inner})
    assert init_json(tmp_path)["executable"] == "bin/tool"
    assert "words/words.go" in invoke("gaps", "tool.toml", cwd=tmp_path).stdout


def test_a_binary_outside_the_workspace_builds_though_it_denies_warnings(tmp_path):
    need(bool(shutil.which("cargo")), "cargo")
    files = {f"cli/{name}": text for name, text in CARGO.items()}
    write_project(tmp_path, files | {"cli/src/main.rs": "#![deny(warnings)]\nfn unused() {}\n" + RUST})
    assert init_json(tmp_path)["executable"] == "target/release/tool"


def test_old_c_builds_in_the_folder_that_its_readme_enters(tmp_path):
    files = {
        "README": "    cd a/b/c\n    make\n",
        "a/Makefile": "all:\n",
        "a/b/c/Makefile": "CC = gcc\nCFLAGS = -Wall -Werror\ntool: tool.o more.o\n",
        "a/b/c/tool.c": "int shared;\nstatic int unused;\n" + HELLO,
        "a/b/c/more.c": "int shared;\n",
    }
    write_project(tmp_path, files)
    assert init_json(tmp_path)["executable"] == "a/b/c/tool"


def test_cargos_settings_move_the_executable_and_source_is_no_example(tmp_path):
    need(bool(shutil.which("cargo")), "cargo")
    files = {
        ".cargo/config.toml": '[build]\ntarget-dir = "out"\ntarget = "wasm32-unknown-unknown"\n',
        "src/main.rs": 'mod data;\nfn main() { println!("{}", data::word()); }\n',
        "src/data/mod.rs": 'pub fn word() -> &\'static str { "hello" }\n',
        "tests/a.txt": "",
    }
    write_project(tmp_path, CARGO | files)
    init(tmp_path)
    task = load_task(tmp_path / "tool.toml")
    assert RelativePath(task.build.executable).match("out/*-linux-gnu/release/tool")
    assert task.program.examples == ("tests",)


@pytest.mark.parametrize("folder", ["/var/cache/cargo", "../target"])
def test_a_target_folder_outside_the_source_is_overridden(tmp_path, folder):
    root = write_project(tmp_path, CARGO | {".cargo/config": f'build.target-dir = "{folder}"'})
    (target,) = find_plans(Project("tool", root))[0].targets
    assert str(target.executable) == "target/release/tool" and "--target-dir target" in target.command


def test_samples_beside_compiled_files_are_listed_without_them(tmp_path):
    names = ["main.c", "data/table.h", "data/a.csv", "examples/tool.c", "examples/in/a", "tests/a.c", "sample.log"]
    project = Project("tool", write_project(tmp_path, dict.fromkeys(names, "")))
    examples = find_program_files(project, "tool", [RelativePath("main.c"), RelativePath("examples/tool.c")]).examples
    assert set(examples) == {"data/a.csv", "examples/in", "tests", "sample.log"}


def test_a_folder_of_tests_below_the_source_is_an_example_as_a_whole(tmp_path):
    names = ["lib/main.c", "lib/table.inc", "lib/tests/shared.inc", "lib/tests/a.t"]
    project = Project("tool", write_project(tmp_path, dict.fromkeys(names, "")))
    assert find_program_files(project, "tool", list(map(RelativePath, names[:2]))).examples == ("lib/tests",)


def test_an_lfs_pointer_is_no_example_or_doc(tmp_path):
    pointers = dict.fromkeys(["doc/tool.1", "samples/big.bin", "tests/big.bin"], LFS_POINTER)
    write_project(tmp_path, MAKE | pointers | {"README": "text", "tests/small": "text"})
    init(tmp_path)
    program = load_task(tmp_path / "tool.toml").program
    assert (program.docs, program.examples) == (("README",), ("tests",))


USES_THE_SYSTEM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv) {
    char line[99];
    const char *option = argc > 1 ? argv[1] : "";
    if (!strcmp(option, "--reverse"))
        return system("printf 'a\\nb\\n' | tac");
    if (!strcmp(option, "--kernel"))
        return system("uname -s");
    if (!strcmp(option, "--license"))
        return puts(fgets(line, sizeof line, fopen("/usr/share/common-licenses/BSD", "r") ?: stdin) ?: "none") < 0;
    if (!strcmp(option, "--system"))
        return puts(fgets(line, sizeof line, fopen("/etc/os-release", "r") ?: stdin) ?: "none") < 0;
    if (!strcmp(option, "--count"))
        return system("seq 3");
    puts("usage: tool [--reverse] [--kernel] [--license] [--system] [--count]");
}
"""


def test_reads_hold_what_the_program_needs_and_nothing_of_this_machine(tmp_path):
    write_project(tmp_path, {**MAKE, "tool.c": USES_THE_SYSTEM})
    assert init_json(tmp_path)["reads"] == ["/usr/bin/seq", "/usr/bin/tac", "/usr/share/common-licenses"]
    assert '"/usr/bin/tac",  # the result of "tool --reverse' in (tmp_path / "tool.toml").read_text()
    assert not (tmp_path / "fuzzgen-out/tool/corpus.db").exists()
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["--reverse"]}, {"args": ["--license"]})
    done = invoke("run", "tool.toml", "--corpus", cases, "--time", 0, cwd=tmp_path)
    assert done.returncode == 0 and "refused" not in done.stderr and "build" not in done.stderr


def write_listing(folder, text):
    (task := folder / "someone__tool.0123abc").mkdir()
    (task / "tests.json").write_text("{}")
    if text is not None:
        (task / "task.yaml").write_bytes(text)
    return task


def test_a_programbench_task_gives_the_repository_commit_and_language(tmp_path, monkeypatch):
    source = write_project(tmp_path / "someone", MAKE | CARGO | {"src/main.rs": RUST * 9})
    git = ["git", "-C", source, "-c", "user.name=a", "-c", "user.email=a@example.test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"], ["rm", "tool.c"], ["commit", "-m", "Second"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD^"], text=True).strip()
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    init(tmp_path, source=write_listing(tmp_path, f"repository: someone/tool\ncommit: {commit}\nlanguage: c".encode()))
    task = load_task(tmp_path / "tool.toml")
    assert (task.source.git, task.source.commit, task.language) == ("https://github.com/someone/tool", commit, "c")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        (b"", "should be a table"),
        (b"repository: [", "not valid YAML"),
        (b"\xff\xfe\xfd", "not valid YAML"),
        (b"repository: a/b\nlanguage: c", "commit: is missing"),
        (b"repository: ../b\ncommit: 1234567\nlanguage: c", "OWNER/NAME"),
        (b"repository: a/b\ncommit: main\nlanguage: c", "a commit's hash"),
        (b"repository: a/b\ncommit: 1234567\nlanguage: hs", "language: should be"),
    ],
)
def test_a_damaged_programbench_task_is_bad_input(tmp_path, text, cause):
    message = init(tmp_path, source=write_listing(tmp_path, text), status=2).stderr
    assert "task.yaml" in message and cause in message
    assert not (tmp_path / "fuzzgen-out").exists()


def test_a_project_may_have_a_task_yaml_of_its_own(tmp_path):
    write_project(tmp_path, {**MAKE, "task.yaml": "steps: [build]\n"})
    assert init_json(tmp_path)["built"]
