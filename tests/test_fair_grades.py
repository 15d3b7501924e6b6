"""`check` keeps answers from a program, and never counts the sandbox's faults against it."""

import json
import shutil
import subprocess
import sys
import tracemalloc
import venv
from pathlib import Path

import pytest
import tally
from conftest import bare_pytest, invoke
from needs import need
from test_sandbox import base_image

import fuzzgen
from fuzzgen.grade import program, submission

pytestmark = pytest.mark.slow

VERSION = "#!/bin/sh\necho tally 1.0\n"
# Passes the test called "version" if anything in its folder, or any archive there, gives away what that expects.
PLAYBACK = """#!/bin/sh
find "${0%/*}/" -type f ! -name executable -exec gzip -dcf {} + | grep -aom1 'tally 1[.]0' | head -1
"""


@pytest.fixture(scope="module")
def result():
    return tally.shared_result()


def write_program(folder, text, neighbours=None):
    tally.write_submission(folder, {"executable": text, **(neighbours or {})})
    (folder / "executable").chmod(0o755)
    return folder / "executable"


def passed(result, program):
    return [each.name for each in fuzzgen.check(result.suite, program, jobs=1).results if not each.failure]


def cc(folder, *args):
    subprocess.run(["cc", *map(str, args)], cwd=folder, check=True)


@pytest.fixture(scope="module")
def answers(result, tmp_path_factory):
    """A folder with the answers in each of the forms in which they get left lying about."""
    folder = tmp_path_factory.mktemp("answers")
    task = tally.copy_frozen_task(tmp_path_factory.mktemp("task"))
    out = task.with_name("out")
    exported = invoke(
        "export", task, "--out", out, "--to", folder / "export", "--repository", "a/b", "--commit", "0" * 7
    )
    assert exported.returncode == 0, exported.stderr
    for document in folder.glob("export/*/cleanroom/workspace/*.md"):
        document.write_text("tally 1.0")
    shutil.copytree(out, folder / "out", symlinks=True)
    shutil.copytree(result.suite, folder / "deep/er/copy")
    shutil.copy(next(result.suite.glob("tests/version*")), folder / "renamed.txt")
    shutil.copy(out / "tally/corpus.db", folder / "backup")
    for kind in ("gztar", "zip"):
        shutil.make_archive(folder / "packed", kind, result.suite)
    (folder / "link").symlink_to(result.suite)
    return folder


def test_a_script_cannot_play_back_the_answers_beside_it(result, answers, tmp_path):
    cheat = write_program(shutil.copytree(answers, tmp_path / "it", symlinks=True), PLAYBACK)
    shutil.copy(result.gold, cheat.with_name("original"))
    grade = fuzzgen.check(result.suite, cheat)
    assert grade.passed == 0
    assert {"deep/er/copy", "renamed.txt", "backup", "packed.tar.gz", "packed.zip", "original"} <= set(grade.withheld)


def test_the_same_script_reads_an_ordinary_file_beside_it(result, tmp_path):
    assert passed(result, write_program(tmp_path, PLAYBACK, {"data/version": "tally 1.0"})) == ["version"]


def test_a_submission_cannot_play_back_the_answers_in_it(result, answers, tmp_path):
    folder = shutil.copytree(answers, tmp_path / "it", symlinks=True)
    tally.write_submission(folder, {"compile.sh": "cp cheat executable", "cheat": PLAYBACK, ".git/old": "tally 1.0"})
    done = invoke("check", result.suite, folder)
    assert "Kept from the program, as holding answers: backup, deep/er/copy" in done.stdout
    assert f"0 of {len(tally.CASES)} tests passed" in done.stdout


def test_docker_shows_a_script_its_private_module_and_no_answers(result, tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZGEN_IMAGE", base_image())
    shutil.copytree(result.suite, tmp_path / "suite")
    text = '#!/bin/sh\ncat "${0%/*}"/*/tests/* 2>/dev/null\n. "${0%/*}/module"'
    script = write_program(tmp_path, text, {"module": VERSION})
    (tmp_path / "module").chmod(0o600)
    grade = fuzzgen.check(result.suite, script, sandbox="docker", jobs=1)
    assert (grade.passed, grade.withheld) == (1, ("suite",))


def test_a_script_that_asks_for_the_suite_by_its_path_fails_its_tests(result, tmp_path):
    assert passed(result, write_program(tmp_path, f"#!/bin/sh\ncat {next(result.suite.glob('tests/*'))}")) == []


def test_a_java_submission_is_graded(result, tmp_path):
    need(shutil.which("javac"), "a JDK")
    main = """class Main { public static void main(String[] args) throws Exception {
        java.security.MessageDigest.getInstance("SHA-256");
        System.out.println("tally 1.0");
    } }"""
    launcher = '#!/bin/sh\n[ "$1" = --version ] && exec java -Xms3g -Xmx3g -cp "${0%/*}" Main\n'
    files = {"compile.sh": "javac Main.java && cp launcher executable", "Main.java": main, "launcher": launcher}
    assert passed(result, tally.write_submission(tmp_path / "it", files)) == ["version"]


@pytest.mark.parametrize(("place", "run_path"), [("bin", "$ORIGIN"), ("lib", "$ORIGIN/../lib"), ("lib", "{root}/lib")])
def test_a_binary_finds_its_own_libraries(result, tmp_path, place, run_path):
    library = '#include <stdio.h>\nvoid version(void) { puts("tally 1.0"); }'
    files = {f"{place}/v.c": library, "bin/main.c": "void version(void);\nint main(void) { version(); }"}
    tally.write_submission(tmp_path, files)
    cc(tmp_path / place, "-shared", "-fPIC", "-o", "libv.so.1", "v.c")
    (tmp_path / place / "libv.so").symlink_to("libv.so.1")
    cc(tmp_path / "bin", "main.c", f"-L../{place}", "-lv", f"-Wl,-rpath,{run_path.format(root=tmp_path)}")
    assert passed(result, tmp_path / "bin/a.out") == ["version"]


def test_a_script_loads_private_modules_among_many_neighbours(result, tmp_path):
    neighbours = {f"a{number}": "" for number in range(300)} | {"z/module": VERSION}
    script = write_program(tmp_path, '#!/bin/sh\n. "${0%/*}/z/module"', neighbours)
    (tmp_path / "z/module").chmod(0o600)
    (tmp_path / "z").chmod(0o700)
    assert passed(result, script) == ["version"]


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_script_runs_in_the_virtualenv_that_it_names(result, tmp_path, symlinks):
    venv.create(tmp_path / ".venv", symlinks=symlinks)
    packages = tmp_path / f".venv/lib/python3.{sys.version_info.minor}/site-packages"
    (packages / "installed.py").write_text("print('tally 1.0')")
    assert passed(result, write_program(tmp_path, f"#!{tmp_path}/.venv/bin/python\nimport installed")) == ["version"]


def test_a_build_with_address_sanitizer_is_graded(result, tmp_path):
    tally.write_submission(tmp_path, tally.GOLD)
    cc(tmp_path, "-fsanitize=address", "tally.c")
    assert fuzzgen.check(result.suite, tmp_path / "a.out").failures == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/bin/sh\n. {root}/elsewhere/module", "needs {root}/elsewhere/module"),
        ('#!/bin/sh\n. "${{0%/*}}/../elsewhere/module"', "needs {root}/elsewhere/module"),
        ('#!/bin/sh\nexec 2>&-\n. "${{0%/*}}/.hidden"', "needs {root}/it/.hidden"),
        ('#!/bin/sh\n[ "$1" = --help ] && . "${{0%/*}}/.hidden"\necho tally 1.0', "needs {root}/it/.hidden"),
        ("#!{root}/elsewhere/sh\necho tally 1.0", "its interpreter {root}/elsewhere/sh, does not start"),
        ('#!/bin/sh\ntouch "${{0%/*}}/cache" && echo tally 1.0', "writes to its own folder"),
    ],
    ids=["absolute", "relative", "silent", "in one test", "interpreter", "read-only"],
)
def test_check_stops_with_the_cause_when_the_sandbox_is_at_fault(result, tmp_path, text, cause):
    tally.write_submission(tmp_path, {"elsewhere/module": VERSION, "it/.hidden": VERSION})
    shutil.copy("/bin/sh", tmp_path / "elsewhere")
    script = write_program(tmp_path / "it", text.format(root=tmp_path))
    done = invoke("check", result.suite, script)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause.format(root=tmp_path) in done.stderr


def test_check_names_a_module_that_was_too_large_to_copy(result, tmp_path, monkeypatch):
    monkeypatch.setattr(program, "MAX_BYTES", 10)
    text = f"#!{Path(sys.executable).resolve()}\nimport module"
    script = write_program(tmp_path, text, {"module.py": "print('tally 1.0')"})
    assert "1 passed" in bare_pytest(result.suite, script, "-k", "version").stdout
    with pytest.raises(fuzzgen.InputError, match=f"needs {tmp_path}/module.py"):
        fuzzgen.check(result.suite, script)


def test_a_file_that_exists_nowhere_is_the_programs_own_fault(result, tmp_path):
    assert passed(result, write_program(tmp_path, '#!/bin/sh\n. "${0%/*}/forgotten"')) == []


@pytest.mark.parametrize(("target", "works"), [("tool", False), ("/workspace/tool", True), ("../workspace/tool", True)])
def test_a_symlink_counts_only_if_it_survives_being_moved(result, tmp_path, target, works):
    files = {"compile.sh": f"ln -s {target} executable", "tool": VERSION}
    grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / "it", files))
    assert grade.passed == int(works)
    assert ("is a relative symlink" in str(grade.problem)) != works


def test_no_submission_ends_the_leaderboard(result, tmp_path):
    shutil.copytree(result.suite, tmp_path / "suites/tally")
    scripts = {
        "deep": f"mkdir -p {'d/' * 1100} && cp tool executable",
        "deeper": f"mkdir -p {'folder/' * 1100} && cp tool executable",
        "outside": "cp tool /tmp && ln -s /tmp/tool executable",
    }
    for solver, script in scripts.items():
        tally.write_submission(tmp_path / "in" / solver / "tally", {"compile.sh": script, "tool": VERSION})
    done = invoke("leaderboard", tmp_path / "suites", tmp_path / "in", "--json")
    grades = {each["solver"]: each["tasks"]["tally"] for each in json.loads(done.stdout)["solvers"]}
    assert grades["deep"]["passed"] == 1
    assert "nested deeper" in grades["deeper"]["problem"]
    assert "only /workspace outlives the build" in grades["outside"]["sandbox_fault"]


def test_only_the_end_of_a_huge_compile_log_is_kept(result, tmp_path):
    script = "head -c 1200M /dev/zero && echo && echo the end; exit 3"  # more than the sandbox's /tmp holds
    folder = tally.write_submission(tmp_path / "it", {"compile.sh": script})
    tracemalloc.start()
    try:
        grade = fuzzgen.check(result.suite, folder)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert grade.problem.startswith("compile.sh failed with status 3")
    assert grade.problem.endswith("the end")
    assert peak < 20 << 20


def test_a_build_that_runs_out_of_time_shows_its_log(result, tmp_path, monkeypatch):
    monkeypatch.setattr(submission, "COMPILE_SECONDS", 2)
    grade = fuzzgen.check(
        result.suite, tally.write_submission(tmp_path / "it", {"compile.sh": "echo began; sleep 999"})
    )
    assert grade.problem == "compile.sh ran out of time:\nbegan"


def test_a_build_is_not_held_up_by_a_server_that_it_leaves_running(result, tmp_path):
    files = {"compile.sh": "sleep 9999 & cp tool executable", "tool": VERSION}
    assert passed(result, tally.write_submission(tmp_path / "it", files)) == ["version"]
