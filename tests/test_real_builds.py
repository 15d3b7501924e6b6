"""Builds with their own shared libraries, builds that need optimization, and builds that ask git for their version."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import invoke, write_task
from needs import need

import fuzzgen
from fuzzgen.build import prepare
from fuzzgen.build.rebuilder import Rebuilder
from fuzzgen.build.sources import Snapshot, snapshot
from fuzzgen.errors import FuzzgenError
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

BUILDS = Path(__file__).parent / "builds"


def copy_project(name, tmp_path):
    return Path(shutil.copytree(BUILDS / name, tmp_path / name))


def run(project):
    out = project.with_name("out")
    return fuzzgen.run(project / "task.toml", corpus=[project / "cases.jsonl"], time=0, out=out, jobs=1)


def line_coverage(result, file):
    """Whether each measured line of a file ran."""
    files = json.loads(result.report.with_name("coverage.json").read_bytes())["files"]
    (lines,) = (each["lines"] for each in files if each["file"] == file)
    return {line["line_number"]: line["count"] > 0 for line in lines}


def exported_gold(project):
    naming = ("--repository", "someone/tool", "--commit", "0123abc")
    tasks = project.with_name("tasks")
    done = invoke("export", project / "task.toml", "--out", project.with_name("out"), "--to", tasks, *naming)
    assert done.returncode == 0, done.stderr
    (archive,) = tasks.rglob("submission.tar.gz")
    return archive


def git(folder, *words):
    argv = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.org", *words]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder, tag=None):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    if tag:
        git(folder, "tag", "-a", "-m", tag, tag)


def output_of(executable):
    """Runs a program that this file has written."""
    return subprocess.run([executable], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def build(tmp_path, sandbox):
    def make(files, say=print, **options):
        return prepare(load_task(write_task(tmp_path, files, **options)), tmp_path / "out/tool", sandbox, say)

    return make


@pytest.mark.parametrize(("name", "tool"), [("cmake-shared", "cmake"), ("libtool-shared", "libtoolize")])
def test_a_shared_library_of_the_project_is_measured_and_exported(name, tool, tmp_path):
    need(bool(shutil.which(tool)), tool)
    project = copy_project(name, tmp_path)
    result = run(project)
    assert line_coverage(result, "lib/grade.c") == {1: True, 2: True, 3: False, 4: True, 5: True, 6: True}
    assert len(read_suite(result.suite).tests) == 3
    assert fuzzgen.check(result.suite, result.gold).resolved
    assert fuzzgen.check(result.suite, exported_gold(project)).resolved


LAYERED = {
    "base.c": """#include <math.h>
int order;
__attribute__((constructor)) static void start(void) { order = order * 10 + 1; }
__attribute__((visibility("hidden"))) int helper(void) { return 1; }
int hook(void) { return 1; }
int base(double n) { return helper() * 100 + hook() * 10 + (int)cbrt(n); }
""",
    "middle.c": """extern int order;
int base(double), extra(void);
__attribute__((constructor)) static void start(void) { order = order * 10 + 2; }
int middle(void) { return base(extra()); }
""",
    "extra.c": "int extra(void) { return 27; }\n",
    "main.c": """#include <stdio.h>
int middle(void);
extern int order;
int helper(void) { return 7; }
int hook(void) { return 2; }
__attribute__((constructor)) static void start(void) { order = order * 10 + 3; }
int main(void) { printf("%d %d %d\\n", middle(), helper(), order); }
""",
    "Makefile": """tool: main.c libmiddle.so
\t$(CC) -o $@ main.c -L. -lmiddle -lbase
libbase.so: base.c
\t$(CC) -shared -fPIC -Wl,-soname,libbase.so.1 -o libbase.so.1 base.c -lm && ln -sf libbase.so.1 $@
libmiddle.so: middle.c extra.c libbase.so
\t$(CC) -c -fPIC extra.c && ar rcsT libextra.a extra.o
\t$(CC) -shared -fPIC -o $@ middle.c -L. -lextra -lbase
""",
    "meson.build": """project('tool', 'c')
base = shared_library('base', 'base.c', link_args: '-lm', version: '1.0.0')
middle = shared_library('middle', 'middle.c', link_with: [base, static_library('extra', 'extra.c')])
executable('tool', 'main.c', link_with: [middle, base])
""",
}


@pytest.mark.parametrize(
    ("command", "executable", "compiler"),
    [("make", "tool", "gcc"), ("make", "tool", "clang"), ("meson setup out && ninja -C out", "out/tool", "gcc")],
)
def test_linked_in_libraries_keep_their_hidden_names_overrides_and_order(build, command, executable, compiler):
    need(bool(shutil.which(command.split()[0]) and shutil.which(compiler)), f"{command.split()[0]} and {compiler}")
    built = build(LAYERED, command=command, executable=executable, more=f'compiler = "{compiler}"')
    assert output_of(built.gold) == "123 7 123\n"
    assert {point.file for point in built.points} == {"base.c", "middle.c", "extra.c", "main.c"}
    assert b"$ORIGIN" not in built.gold.read_bytes()


def test_a_mutant_of_a_shared_library_is_linked_in(tmp_path, sandbox):
    task = load_task(write_task(tmp_path, LAYERED, command="make"))
    (tmp_path / "home").mkdir()
    rebuilder = Rebuilder(task, snapshot(task, tmp_path / "out/tool", print), tmp_path / "home", sandbox)
    with rebuilder.worker:
        rebuilder.prepare(print)
        mutant, _ = rebuilder.build_with_changes({"extra.c": b"int extra(void) { return 8; }\n"})
    (tmp_path / "mutant").write_bytes(mutant)
    (tmp_path / "mutant").chmod(0o755)
    assert output_of(tmp_path / "mutant") == "122 7 123\n"


def test_a_bare_inline_function_is_measured_on_optimized_code(tmp_path, sandbox):
    project = copy_project("bare-inline", tmp_path)
    result = run(project)
    assert len(read_suite(result.suite).tests) == 3
    assert {2: True, 3: True, 4: True, 5: True}.items() <= line_coverage(result, "grade.c").items()
    messages = []
    assert prepare(load_task(project / "task.toml"), result.suite.parent, sandbox, messages.append).optimization
    assert json.loads((result.suite / "manifest.json").read_text())["coverage"]["optimization"] == "-O2"
    assert "measured on optimized code" in messages[-1]


DEAD_CODE = """void absent(void);
int main(int argc, char **argv) {
    int debugging = 0;
    if (debugging)
        absent();
    if (argc > 1)
        return 1;
    return 0;
}
"""
FORTIFIED = "#define _FORTIFY_SOURCE 2\n#include <stdio.h>\n" + DEAD_CODE.replace("absent();", ";")


@pytest.mark.parametrize(
    ("source", "compiler", "optimization"),
    [(DEAD_CODE, "gcc", "-O2"), (DEAD_CODE, "clang", ""), (FORTIFIED, "gcc", "")],
)
def test_only_a_build_that_needs_it_is_optimized(build, source, compiler, optimization):
    need(bool(shutil.which(compiler)), compiler)
    built = build({"main.c": source}, command="cc -O2 -Werror -o tool main.c", more=f'compiler = "{compiler}"')
    assert built.optimization == optimization
    lines = source.splitlines()
    assert {"if (argc > 1)", "return 1;", "return 0;"} <= {lines[point.line - 1].strip() for point in built.points}


def test_a_build_that_fails_only_with_coverage_says_what_was_added(build):
    with pytest.raises(FuzzgenError, match=r"(?s)instrumented build failed.*-O0 that fuzzgen adds"):
        build({"main.c": "int main(void) {}"}, command="cc -c main.c; test ! -e main.gcno; cc -o tool main.o")


def test_the_version_is_that_of_a_plain_build_and_git_is_not_exported(tmp_path):
    project = copy_project("git-version", tmp_path)
    commit_all(project, "v1.2")
    result = run(project)
    assert b"tool v1.2\n" in [test.expected[0].stdout for test in read_suite(result.suite).tests]
    archive = exported_gold(project)
    assert fuzzgen.check(result.suite, archive).resolved
    assert ".git" not in subprocess.run(["tar", "-tf", archive], capture_output=True, text=True, check=True).stdout
    assert not [*tmp_path.glob("out/**/.git"), *tmp_path.glob("tasks/**/.git")]
    subprocess.run(["make", "-s"], cwd=project, check=True)
    assert fuzzgen.check(result.suite, project / "tool").resolved


VERSIONED = {
    "main.c": "#include <stdio.h>\nint main(void) { puts(VERSION); }\n",
    "version": "echo $(git describe --dirty --long) $(git rev-list --count HEAD) $(git log -1 --format=%h:%ct)\n",
}
VERSIONED_COMMAND = 'cc -o tool main.c -DVERSION="\\"$(sh version)\\""'


def version_in(folder):
    return subprocess.run(["sh", "version"], cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("top", [".", "source"])
def test_a_tag_or_an_edit_changes_the_version_as_in_the_checkout(build, tmp_path, top):
    write_task(tmp_path, {**VERSIONED, "cases.jsonl": '{"args": []}'}, VERSIONED_COMMAND)
    commit_all(tmp_path / top, "v1")
    commit_all(tmp_path / top)
    versions = []
    for change in ("true", "git -c user.name=T -c user.email=t@example.org tag -am v2 v2", "echo >>cases.jsonl"):
        subprocess.run(change, shell=True, cwd=tmp_path / "source", check=True)
        versions.append(output_of(build({}, command=VERSIONED_COMMAND).gold))
        assert versions[-1] == version_in(tmp_path / "source")
    assert len(set(versions)) == 3


def test_a_git_source_and_a_snapshot_sent_to_a_worker_keep_the_version(tmp_path, sandbox):
    file = write_task(tmp_path, VERSIONED, VERSIONED_COMMAND)
    commit_all(tmp_path / "source", "v1")
    task = load_task(file)
    first = snapshot(task, tmp_path / "out/tool", print)
    sent = Path(shutil.copytree(first.tree.parent, tmp_path / "sent")) / "tree"
    Snapshot.of_tree(sent).add_extras(sent)
    remote = task.model_copy(update={"source": task.source.model_copy(update={"path": sent})})
    assert snapshot(remote, tmp_path / "remote/tool", print).digest == first.digest

    expected = version_in(tmp_path / "source")
    pin = f'git = "source"\ncommit = "{git(tmp_path / "source", "rev-parse", "HEAD")}"'
    file.write_text(file.read_text().replace('path = "source"', pin))
    commit_all(tmp_path / "source", "v2")
    assert output_of(prepare(load_task(file), tmp_path / "out/tool", sandbox, print).gold) == expected


def test_a_commit_does_not_change_a_source_that_never_asks_git(tmp_path):
    task = load_task(write_task(tmp_path, {"main.c": "", "README.md": "git log"}))
    before = snapshot(task, tmp_path / "out/tool", print)
    commit_all(tmp_path / "source", "v1")
    assert snapshot(task, tmp_path / "out/tool", print) == before


def test_a_repositorys_settings_neither_run_nor_reach_the_build(tmp_path):
    task = load_task(write_task(tmp_path, {**VERSIONED, ".gitattributes": "* filter=own"}))
    commit_all(tmp_path / "source", "v1")
    for key in ("core.fsmonitor", "filter.own.clean"):
        git(tmp_path / "source", "config", key, f"touch {tmp_path}/ran; cat")
    os.utime(tmp_path / "source/main.c", (0, 0))
    snapshot(task, tmp_path / "out/tool", print).copy_for_build(tmp_path / "copy")
    assert not (tmp_path / "ran").exists()
    assert "touch" not in (tmp_path / "copy/.git/config").read_text()


def test_a_build_that_fails_with_git_is_made_without(build, tmp_path):
    write_task(tmp_path, VERSIONED)
    commit_all(tmp_path / "source", "v1")
    messages = []
    assert build({}, messages.append, command=f"test ! -e .git; {VERSIONED_COMMAND}").points
    assert any("only without .git" in message for message in messages)


GO_STAMP = """package main

import "runtime/debug"

func main() {
	info, _ := debug.ReadBuildInfo()
	println(info.String())
}
"""


def test_go_stamps_the_commit(build, tmp_path):
    need(bool(shutil.which("go")), "Go")
    write_task(tmp_path, {"main.go": GO_STAMP, "go.mod": "module example.org/tool\n\ngo 1.20\n"})
    commit_all(tmp_path / "source")
    gold = build({}, command="go build", language="go").gold.read_bytes()
    assert f"vcs.revision={git(tmp_path / 'source', 'rev-parse', 'HEAD')}".encode() in gold
    assert b"vcs.modified=false" in gold
