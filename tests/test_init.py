"""`fuzzgen init`, on small projects for each build system."""

import json
import shutil
import subprocess
import tarfile
import tomllib

import pytest
from conftest import invoke
from hypothesis import example, given
from hypothesis import strategies as st
from needs import need
from scripted_model import Fail, Say, scripted_model

from fuzzgen.build import prepare
from fuzzgen.init.detection import find_exclusions, find_program_files
from fuzzgen.init.packages import build_depends
from fuzzgen.init.project import Project
from fuzzgen.init.rendering import as_toml
from fuzzgen.init.source_pin import task_name_for
from fuzzgen.init.systems import find_plans
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'
LINKED = {
    "main.c": "int answer(void);\nint main(void) { return answer(); }\n",
    "a.c": "int answer(void) { return 0; }\n",
}
MAKE = {"tool.c": HELLO, "Makefile": "tool: tool.c\n"}
BROKEN = {**MAKE, "tool.c": "#ifndef READY\n#error define READY\n#endif\n" + HELLO}
RUST = 'fn main() { println!("hello"); }\n'
GO = {
    "go.mod": "module a.test/tool/v2\n\ngo 1.20\n",
    "words/words.go": 'package words\n\nfunc Hello() string { return "hello" }\n',
    "cmd/tool/main.go": 'package main\n\nimport "a.test/tool/v2/words"\n\nfunc main() { println(words.Hello()) }\n',
    "cmd/aid/main.go": "package main\n\nfunc main() {}\n",
    "gen.go": "//go:build ignore\n\npackage main\n\nfunc main() {}\n",
}


def write_project(folder, files):
    for name, text in files.items():
        (path := folder / "tool" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder / "tool"


def init(folder, *flags, source="tool", status=0):
    done = invoke("init", source, *flags, cwd=folder)
    assert done.returncode == status, done.stderr
    return done


def init_json(folder, *flags, **options):
    return json.loads(init(folder, "--json", *flags, **options).stdout)


SYSTEMS = {
    "Make": ("make", "tool", MAKE),
    "No build system": ("cc", "tool", LINKED),
    "CMake": ("cmake", "build/tool", LINKED | {
        "CMakeLists.txt": 'cmake_minimum_required(VERSION 3.13)\nproject(tool C)\noption(BUILD_SHARED_LIBS "" ON)\n'
        "add_library(a a.c)\nadd_executable(tool main.c)\ntarget_link_libraries(tool a)\n",
    }),
    "Meson": ("meson", "build/tool", LINKED | {
        "meson.build": "project('tool', 'c')\nexecutable('tool', 'main.c', link_with: library('a', 'a.c'))\n",
    }),
    "autotools": ("automake", "tool", LINKED | {
        "configure.ac": "AC_INIT([tool], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = tool\ntool_SOURCES = main.c a.c\n",
    }),
    "Cargo": ("cargo", "target/release/tool", {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\n',
        "crates/cli/Cargo.toml": '[package]\nname = "cli"\nversion = "1.0.0"\n[features]\nfull = []\n'
        '[[bin]]\nname = "tool"\npath = "src/main.rs"\nrequired-features = ["full"]\n',
        "crates/cli/src/main.rs": RUST,
        "crates/cli/src/bin/aid.rs": RUST,
    }),
    "Go": ("go", "bin/tool", GO),
}  # fmt: skip


@pytest.mark.parametrize("system", SYSTEMS)
def test_each_build_system_gives_a_task_whose_build_is_in_the_cache(tmp_path, sandbox, system):
    tool, executable, files = SYSTEMS[system]
    need(bool(shutil.which(tool)), tool)
    write_project(tmp_path, files)
    found = init_json(tmp_path)
    assert (found["system"], found["executable"]) == (system, executable)
    assert len(found["other_executables"]) == (system in ("Cargo", "Go"))
    messages = []
    prepare(load_task(tmp_path / "tool.toml"), tmp_path / "fuzzgen-out/tool", sandbox, messages.append)
    assert messages == []


def test_go_without_a_module_finds_its_own_packages(tmp_path):
    need(bool(shutil.which("go")), "go")
    control = {"debian/control": "Source: tool\nXS-Go-Import-Path: a.test/tool/v2\n"}
    write_project(tmp_path, {name: text for name, text in GO.items() if name != "go.mod"} | control)
    init(tmp_path)
    assert "words/words.go" in invoke("gaps", "tool.toml", cwd=tmp_path).stdout


@pytest.mark.usefixtures("no_build_cache")
def test_a_task_file_inside_the_source_runs_without_another_build(tmp_path):
    source = write_project(tmp_path, MAKE)
    init(source, source=".")
    done = invoke("run", "tool.toml", "--runs", 5, "--jobs", 1, cwd=source)
    assert done.returncode == 0 and "building" not in done.stderr


def test_of_several_programs_it_says_which_it_chose_and_takes_another(tmp_path):
    write_project(tmp_path, {"tool.c": HELLO, "aid.c": HELLO, "Makefile": "all: aid tool\n"})
    assert "aid (choose one with --executable NAME)" in init(tmp_path).stdout
    assert load_task(tmp_path / "tool.toml").build.executable == "tool"
    (tmp_path / "tasks").mkdir()
    init(tmp_path, "--executable", "aid", "-o", "tasks/aid.toml")
    written = tomllib.loads((tmp_path / "tasks/aid.toml").read_text())
    assert (written["build"]["executable"], written["source"]) == ("aid", {"path": "../tool"})
    assert "choose from" in init(tmp_path, "--executable", "none", "-o", "none.toml", status=2).stderr


def test_a_project_that_autoreconf_cannot_prepare_builds_after_its_own_script(tmp_path):
    need(bool(shutil.which("automake")), "automake")
    files = SYSTEMS["autotools"][2]
    makefile = files["Makefile.am"] + "include generated.make\n"
    write_project(tmp_path, files | {"Makefile.am": makefile, "autogen.sh": ": >generated.make\nautoreconf -fi\n"})
    assert init_json(tmp_path)["executable"] == "tool"
    assert "sh autogen.sh" in load_task(tmp_path / "tool.toml").build.command


def test_a_manual_that_fails_to_build_does_not_matter(tmp_path):
    write_project(tmp_path, {**MAKE, "Makefile": "all: manual tool\nmanual:\n\tfalse\n"})
    assert init_json(tmp_path)["executable"] == "tool"


def test_a_helper_program_is_not_chosen_when_the_main_one_fails_to_build(tmp_path):
    write_project(tmp_path, {**BROKEN, "aid.c": HELLO, "aid.1": "", "tool.1": "", "Makefile": "all: aid tool\n"})
    assert "define READY" in init_json(tmp_path, status=1)["failure"]


def test_a_failed_build_leaves_a_draft_and_its_cause(tmp_path):
    write_project(tmp_path, BROKEN)
    message = init(tmp_path, status=1).stderr
    assert "define READY" in message and "tool.toml is a draft" in message
    assert load_task(tmp_path / "tool.toml").build.command == "make"


def test_a_file_is_replaced_only_by_force(tmp_path):
    write_project(tmp_path, MAKE)
    (file := tmp_path / "tool.toml").write_text("mine")
    assert "--force" in init(tmp_path, status=2).stderr and file.read_text() == "mine"
    init(tmp_path, "--force")
    assert load_task(file).name == "tool"


@pytest.mark.parametrize("source", ["nowhere", "crate:", "crate:a b@1", "debian:-x"])
def test_a_source_that_makes_no_sense_is_bad_input(tmp_path, source):
    init(tmp_path, source=source, status=2)
    assert not list(tmp_path.iterdir())


def test_a_repository_and_an_archive_are_pinned(tmp_path):
    source = write_project(tmp_path, MAKE)
    with tarfile.open(archive := tmp_path / "packed-1.0.tar.gz", "w:gz") as members:
        members.add(source, "packed-1.0")
    git = ["git", "-C", source, "-c", "user.name=a", "-c", "user.email=a@example.test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"], ["tag", "-am", "One", "v1"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    init(tmp_path, source=f"{source.as_uri()}#v1")
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert load_task(tmp_path / "tool.toml").source.commit == head
    init(tmp_path, source=archive.as_uri())
    assert load_task(tmp_path / "packed.toml").source.sha256


def init_with_model(folder, *replies, flags=(), status=0):
    write_project(folder, BROKEN)
    with scripted_model(*replies) as script:
        return init_json(folder, "--model", "openai/scripted", "--api-base", script.url, *flags, status=status), script


def test_a_model_reads_the_log_and_repairs_the_command(tmp_path):
    fix = Say('```json\n{"command": "make CFLAGS=-DREADY"}\n```')
    found, script = init_with_model(
        tmp_path, Fail(503), Say("Hmm."), Say('{"command": "echo still wrong; false"}'), fix
    )
    assert found["repaired"] and found["input_tokens"] + found["output_tokens"] == script.tokens
    assert "define READY" in script.request_text(0) and "still wrong\n</data>" in script.request_text()
    assert str(tmp_path) not in script.request_text()
    assert load_task(tmp_path / "tool.toml").build.command == "make CFLAGS=-DREADY"


def test_a_repair_keeps_to_its_budget_and_leaves_the_plain_draft(tmp_path):
    found, script = init_with_model(
        tmp_path, Say('{"command": "false"}' + " no" * 500), flags=("--tokens", 2200), status=1
    )
    assert 0 < len(script.requests) < 4 and script.tokens <= 2200
    assert not found["built"] and load_task(tmp_path / "tool.toml").build.command == "make"


def test_docs_assets_examples_and_foreign_code_are_found(tmp_path):
    files = {"main.c": 'char *theme = "themes/dark";', "parse.c": "/* A Bison parser, made by GNU Bison */"}
    empty = ["README.md", "NEWS", "doc/tool.1", "themes/dark", "logos/a", "tests/data/a", "vendor/z/tests/z.c"]
    project = Project("tool", write_project(tmp_path, files | dict.fromkeys(empty, "")))
    program = find_program_files(project, "tool")
    assert (program.docs, program.assets, program.examples) == (("doc/tool.1", "README.md"), ("themes",), ("tests",))
    assert find_exclusions(project, "c").exclude == ("vendor", "parse.c")


def test_build_depends_are_narrowed_to_what_a_build_here_could_need(tmp_path):
    control = (
        "Source: tool\nBuild-Depends: debhelper-compat (= 13), liba-dev (>= 1),\n# libold-dev,\n"
        " libb-dev | libc-dev, check <!nocheck>, libkvm-dev [kfreebsd-any], libcap-dev:native [linux-any],\n"
        "Build-Depends-Indep: doxygen\n"
    )
    project = Project("tool", write_project(tmp_path, {"debian/control": control}))
    assert list(build_depends(project, {"libc-dev"})) == ["liba-dev", "libc-dev", "libcap-dev"]


def test_upstream_names_stay_text(tmp_path):
    odd = """a "b" '$(false)' #c"""
    write_project(tmp_path, {f"{odd}/{name}": text for name, text in MAKE.items()})
    init(tmp_path)
    assert load_task(tmp_path / "tool.toml").build.executable == f"{odd}/tool"


def test_a_script_in_go_does_not_make_a_go_project(tmp_path):
    files = {"go.mod": "module aid\n", "aid.go": "package main\nfunc main() {}\n", **MAKE}
    assert find_plans(Project("tool", write_project(tmp_path, files)))[0].system == "Make"


def test_vendored_c_does_not_make_a_c_project(tmp_path):
    files = {"Cargo.toml": '[package]\nname = "tool"', "src/main.rs": RUST * 3, "vendor/z.c": HELLO * 9, **MAKE}
    assert find_plans(Project("tool", write_project(tmp_path, files)))[0].system == "Cargo"


@given(st.text() | st.text("'\"\\\n a#"))
@example("a\n''")
def test_any_text_is_read_back_as_it_was_written(text):
    file = f"# {as_toml(text)}\nscript = {as_toml(text, lines=True)}\nlist = {as_toml((text, text))}"
    assert tomllib.loads(file) == {"script": text, "list": [text, text]}


def test_names_come_from_the_source():
    sources = [
        "crate:tool@1.0",
        "debian:tool=1:2-3",
        "git@example.test:a/tool.git",
        "https://example.test/tool-1.2.zip",
    ]
    assert set(map(task_name_for, sources)) == {"tool"}
