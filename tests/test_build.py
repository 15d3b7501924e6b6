"""Gold and instrumented builds, and their cache, with a real compiler in the real sandbox."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD_CACHE, write_task

from fuzzgen.build import discard_other_builds, prepare
from fuzzgen.build.executables import may_start_threads
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import Case, Program
from fuzzgen.sandbox import Mount, ReplayRequest, SandboxSpec, Worker, open_sandbox
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

HELLO = {"main.c": '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n'}
PREPARE = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job inherits as ignored
from pathlib import Path
from fuzzgen.build import prepare
from fuzzgen.sandbox import open_sandbox
from fuzzgen.task import load_task
prepare(load_task(Path(sys.argv[1])), Path(sys.argv[2]), open_sandbox("bwrap"), print)
"""


@pytest.fixture
def messages():
    return []


@pytest.fixture
def build(tmp_path, sandbox, messages):
    def make(files=HELLO, out="out", **options):
        return prepare(
            load_task(write_task(tmp_path, files, **options)), tmp_path / out / "tool", sandbox, messages.append
        )

    return make


def output_of(executable, sandbox):
    with Worker(sandbox, SandboxSpec((Mount(executable, "/program/tool"),))) as worker:
        return worker.replay(ReplayRequest(Program(b"/program/tool"), [Case()]))[0].observation[0].stdout.decode()


def count_builds(messages):
    return sum(message.startswith("building") for message in messages)


def test_gold_is_stripped_and_plain_and_the_users_tree_is_untouched(build, tmp_path, sandbox):
    built = build(command="cc -g -o tool main.c")
    assert output_of(built.gold, sandbox) == output_of(built.instrumented, sandbox) == "hello\n"
    assert not any(trace in built.gold.read_bytes() for trace in (b".symtab", b".debug_info", b".gcda"))
    assert built.toolchain.startswith("gcc ")
    assert os.listdir(tmp_path / "source") == os.listdir(built.source) == ["main.c"]


@pytest.mark.usefixtures("no_build_cache")
def test_gold_and_key_are_the_same_in_any_output_folder_and_under_any_umask(build):
    first, umask = build(command="cc -g -o tool $PWD/main.c"), os.umask(0o077)
    try:
        second = build(command="cc -g -o tool $PWD/main.c", out="résultats d'été")
    finally:
        os.umask(umask)
    assert (first.key, first.gold.read_bytes()) == (second.key, second.gold.read_bytes())
    assert first.reader.points == second.reader.points
    assert second.gold.stat().st_mode & 0o777 == second.instrumented.stat().st_mode & 0o777 == 0o755


def test_whatever_a_program_records_of_its_build_differs_between_the_two(build, sandbox):
    facts = ("date +%Y", "date +%M", "pwd", "whoami", "uname -n", "echo $USER", "echo $SOURCE_DATE_EPOCH")
    macros = ("__DATE__", "__TIME__", "__TIMESTAMP__", *(f"FACT{n}" for n in range(len(facts))))
    source = f"#include <stdio.h>\nint main(void) {{ {''.join(f'puts({macro});' for macro in macros)} }}\n"
    defines = " ".join(f'-DFACT{n}=\\""$({fact})"\\"' for n, fact in enumerate(facts))
    built = build({"main.c": source}, command=f"cc -Wall -Wextra -pedantic -Werror {defines} -o tool main.c")
    gold, instrumented = (output_of(path, sandbox).splitlines() for path in (built.gold, built.instrumented))
    assert gold[:3] == ["Mar 14 2023", "09:26:53", "Tue Mar 14 09:26:53 2023"]
    assert len(gold) == len(macros)
    assert all(ours != theirs for ours, theirs in zip(gold, instrumented, strict=True))


def test_a_makefile_that_insists_on_its_own_compiler_and_flags_is_still_measured(build):
    makefile = (
        "override CC = $(shell gcc -dumpmachine)-gcc\n"
        "override CFLAGS = -O3 -flto -s -Wall -Werror -Wp,-D_FORTIFY_SOURCE=2 -ffile-prefix-map=$(CURDIR)=/elsewhere\n"
        "tool: main.c\n\t$(CC) $(CFLAGS) -o $@ $(CURDIR)/main.c\n"
    )
    assert {point.file for point in build({**HELLO, "Makefile": makefile}, command="make").reader.points} == {"main.c"}


@pytest.mark.usefixtures("no_build_cache")
def test_a_build_has_neither_the_users_environment_nor_a_network(build, monkeypatch):
    monkeypatch.setenv("USERS_OWN", "private")
    built = build(command="env > env.txt; cat /proc/net/dev > net.txt; cc -o tool main.c")
    assert "private" not in (built.tree / "env.txt").read_text()
    assert "eth" not in (built.tree / "net.txt").read_text()


def test_objects_and_executables_left_in_the_source_are_made_again(build, tmp_path):
    files = {**HELLO, "Makefile": "tool: main.o\n\t$(CC) -o $@ main.o\n"}
    write_task(tmp_path, files)
    subprocess.run(["make", "-s"], cwd=tmp_path / "source", check=True)
    assert build({}, command="make").reader.points


@pytest.mark.usefixtures("no_build_cache")
def test_a_build_is_made_again_only_when_what_it_depends_on_changes(build, messages, tmp_path):
    first = build()
    assert build(more="[program]\ntimeout = 1").key == first.key
    assert count_builds(messages) == 1
    edited, new_command = build({"notes.txt": "new"}), build(command="cc -o tool main.c")
    assert len({first.key, edited.key, new_command.key}) == count_builds(messages) == 3

    discard_other_builds(tmp_path / "out/tool", new_command)
    assert not any(path.exists() for path in (first.gold, first.source, edited.tree))
    assert build(command="cc -o tool main.c").gold.exists()
    assert count_builds(messages) == 3


@pytest.mark.usefixtures("no_build_cache")
def test_an_output_folder_can_be_moved(build, messages, tmp_path):
    build()
    shutil.move(tmp_path / "out", tmp_path / "moved")
    assert build(out="moved").reader.report({}).lines.total
    assert count_builds(messages) == 1


@pytest.mark.usefixtures("no_build_cache")
def test_two_at_once_build_once(tmp_path, sandbox, messages):
    task = load_task(write_task(tmp_path, HELLO))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: prepare(task, tmp_path / "out/tool", sandbox, messages.append), range(2))
    assert first.gold == second.gold
    assert count_builds(messages) == 1


@pytest.fixture
def shared_cache(tmp_path, monkeypatch, no_build_cache):
    monkeypatch.setenv(BUILD_CACHE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_output_folders_share_one_build_and_each_has_its_own_copy(shared_cache, tmp_path, sandbox, messages):
    task = load_task(write_task(tmp_path, HELLO))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda out: prepare(task, tmp_path / out / "tool", sandbox, messages.append), "ab")
    assert count_builds(messages) == 1
    assert f"copying the build from {shared_cache}" in messages
    shutil.rmtree(shared_cache)
    assert first.gold != second.gold
    for built in (first, second):
        assert output_of(built.gold, sandbox) == output_of(built.instrumented, sandbox) == "hello\n"
        assert built.reader.report({}).lines.total == 1


def test_an_unfinished_shared_build_is_not_used(shared_cache, build, messages):
    build(out="first")
    (mark,) = shared_cache.glob("*/build/finished.json")
    mark.unlink()
    build(out="second")
    assert (count_builds(messages), mark.exists()) == (2, True)


@pytest.mark.parametrize("name", ["gold", "checksums.json", "finished.json"])
def test_a_damaged_shared_build_is_made_again(shared_cache, build, messages, name):
    first = build(out="first")
    (path,) = shared_cache.glob(f"*/build/{name}")
    path.write_bytes(b"")
    assert build(out="second").gold.read_bytes() == first.gold.read_bytes()
    assert count_builds(messages) == 2
    assert path.read_bytes()


def test_a_build_with_no_sandbox_is_not_shared(shared_cache, tmp_path):
    prepare(load_task(write_task(tmp_path, HELLO)), tmp_path / "out/tool", open_sandbox("none"), print)
    assert not shared_cache.exists()


def test_a_shared_cache_that_is_not_a_folder_is_named(shared_cache, build):
    shared_cache.touch()
    with pytest.raises(InputError, match=f"{BUILD_CACHE}: cannot write to"):
        build()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.usefixtures("no_build_cache")
def test_an_interrupted_build_is_started_afresh(build, tmp_path, sandbox, signal_number):
    command = "test ! -e begun; touch begun; sleep 1; cc -o tool main.c"
    task = write_task(tmp_path, HELLO, command=command)
    with subprocess.Popen([sys.executable, "-c", PREPARE, task, tmp_path / "out/tool"]) as process:
        while process.poll() is None and len(list(tmp_path.glob("out/tool/build/*/*/begun"))) < 2:
            time.sleep(0.01)
        process.send_signal(signal_number)
    assert process.returncode == -signal_number
    assert output_of(build(command=command).gold, sandbox) == "hello\n"


def test_a_failed_build_shows_the_end_of_its_log_and_where_the_rest_is(build):
    with pytest.raises(FuzzgenError, match="gold build failed with status 7") as failure:
        build(command=r"echo first; seq 100; printf 'last\033[2J' >&2; exit 7")
    message = str(failure.value)
    assert r"last\x1b[2J" in message
    assert "first" not in message
    with open(message.rpartition(" is in ")[2]) as log:
        assert log.readline() == "first\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mkdir bin; cc -o bin/tool main.c", "it made bin/tool"),
        ("ln -s /bin/true tool", "left no file 'tool'"),
        ("echo '#!/bin/sh' > tool; chmod +x tool", "not a compiled program"),
        ("cc -shared -fPIC -o libown.so main.c -Wl,-init=main; cc -o tool -L. -lown", "libown.so.*statically"),
    ],
)
def test_an_executable_that_cannot_stand_alone_is_refused_with_the_fix(build, command, message):
    with pytest.raises(FuzzgenError, match=message):
        build(command=command)


def test_no_symlink_that_a_build_leaves_leads_out_of_its_tree(build, tmp_path, sandbox):
    (tmp_path / "private").write_text("the user's")
    built = build(command=f"cc -o real main.c; ln -s $PWD/real tool; ln -s {tmp_path}/private a; ln -s .. b; mkfifo c")
    assert not any(os.path.lexists(built.tree / name) for name in "abc")
    assert output_of(built.gold, sandbox) == "hello\n"


@pytest.mark.parametrize("key", ["program.docs", "program.assets", "program.examples", "coverage.exclude"])
def test_a_path_that_the_source_lacks_names_its_key(build, key):
    table, name = key.split(".")
    with pytest.raises(InputError, match=f"{key}: the source has no 'absent'"):
        build(more=f'[{table}]\n{name} = ["absent"]')


def test_docs_may_be_made_by_the_build(build):
    built = build(command="echo manual > tool.1; cc -o tool main.c", more='[program]\ndocs = ["tool.1"]')
    assert (built.tree / "tool.1").read_text() == "manual\n"


@pytest.mark.parametrize(
    ("compiler", "source", "threaded"),
    [
        ("cc -x c", "int main(void) {}", False),
        ("cc -x c -static", "int main(void) {}", True),
        ("cc -x c", "#include <pthread.h>\nvoid *f = pthread_create; int main(void) {}", True),
        ("cc -x c", "#include <unistd.h>\nint main(void) { fork(); }", True),
        ("cc -x c", '#include <stdio.h>\nint main(void) { puts("no fork"); }', False),
        ("c++ -x c++", "#include <iostream>\nint main() { std::cout << 1; }", False),
        ("c++ -x c++", "#include <thread>\nint main() { std::thread([] {}).join(); }", True),
    ],
)
def test_counters_are_atomic_unless_no_thread_can_start(tmp_path, sandbox, compiler, source, threaded):
    subprocess.run([*compiler.split(), "-s", "-o", tmp_path / "tool", "-"], input=source, text=True, check=True)
    assert may_start_threads(tmp_path / "tool", sandbox) == threaded
