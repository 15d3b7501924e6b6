"""An exported task in ProgramBench's own harness and agent, on a real Docker engine."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tally
from conftest import invoke
from needs import need
from scripted_model import Say, scripted_model
from test_sandbox import base_image

import fuzzgen
from fuzzgen.export.programbench import IMAGE_TAG
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The task's folder. One test has been retired, so the harness must ignore it.

    The build uses a program and a library that the base image lacks, and that the task does not list.
    """
    need(os.path.exists("/usr/include/yaml.h"), "libyaml-dev")
    task = tally.copy_task(tmp_path_factory.mktemp("harness"))
    task.with_name("tally").joinpath("Makefile").write_text(
        "tally: tally.c\n\tm4 /dev/null\n\tcc -o tally tally.c -Wl,--no-as-needed -lyaml\n"
    )
    (unfair,) = (test.id for test in read_suite(tally.shared_result().suite).tests if test.case.name == "version")
    task.write_text(f'{task.read_text()}\n[retired]\n"{unfair}" = "no document gives the version"\n')
    tally.freeze(task)
    flags = ["--to", task.with_name("tasks"), "--repository", "fuzzgen-tests/tally", "--commit", "0123abc"]
    done = invoke("export", task, "--out", task.with_name("out"), *flags, "--json")
    assert done.returncode == 0, done.stderr
    return task.with_name("tasks") / json.loads(done.stdout)["instance"]


@pytest.fixture(scope="module")
def instance(exported):
    """As the harness reads it, with its image built. Only gcc is put in, to save time."""
    from programbench.utils.load_data import load_all_instances

    (found,) = load_all_instances(exported.parent)
    arguments = ["--build-arg", f"BASE={base_image()}", "--build-arg", "COMPILERS=gcc=gcc none=libc6-dev make=make"]
    image = f"{found['image_name']}:{IMAGE_TAG}"
    subprocess.run(["docker", "build", "--network=host", *arguments, "-t", image, exported / "cleanroom"], check=True)
    return found


@pytest.fixture
def evaluate(instance, exported, monkeypatch):
    from programbench import constants
    from programbench.eval.eval import Evaluator
    from programbench.utils.load_data import get_ignored_tests

    def results(archive, error=None):
        ignored = get_ignored_tests(instance)
        result = Evaluator(
            tests_branches=list(instance["branches"]),
            tests_by_branch={branch: listing["tests"] for branch, listing in instance["branches"].items()},
            ignored_tests=ignored,
            image_name=instance["image_name"],
            submission_archive=archive,
            blob_dir=exported,
            remove_hashes=instance["eval_clean_hashes"],
            instance_id=instance["instance_id"],
            docker_cpus=1,
        ).run()
        assert (result.error_code, result.test_branch_errors, result.warnings) == (error, {}, [])
        return {test.name: test for test in result.without_ignored(ignored)}

    constants.DOCKER_RUN_ARGS[:] = ["--network", "none"]
    yield results
    constants.DOCKER_RUN_ARGS.clear()


TAMPERS_WITH_PYTEST = {
    **tally.DUMMY,
    "conftest.py": "import os\nos._exit(0)\n",
    "eval/conftest.py": "import os\nos._exit(0)\n",
}


@pytest.mark.parametrize(
    ("files", "failures"),
    [(None, 0), (tally.LOOKALIKE, len(tally.LOOKALIKE_FAILS)), (TAMPERS_WITH_PYTEST, len(tally.CASES) - 1)],
    ids=["gold", "lookalike", "dummy"],
)
def test_the_evaluator_and_check_give_the_same_verdicts(exported, evaluate, tmp_path, files, failures):
    archive = (
        tally.write_submission(tmp_path / "submission.tar.gz", files) if files else exported / "gold/submission.tar.gz"
    )
    grade = fuzzgen.check(exported / "suite", archive)
    assert (grade.failed, grade.total) == (failures, len(tally.CASES) - 1)
    ours = {f"test_suite.test[{each.stem}]": "failure" if each.failure else "passed" for each in grade.results}
    assert {name: test.status for name, test in evaluate(archive).items()} == ours


@pytest.mark.parametrize(("target", "error"), [("tool", "hash_executable_failed"), ("/workspace/tool", None)])
def test_the_evaluator_and_check_agree_on_a_symlink(exported, evaluate, tmp_path, target, error):
    script = f"#!/bin/sh\ninstall solution.py tool\nln -s {target} executable\n"
    archive = tally.write_submission(tmp_path / "submission.tar.gz", {**tally.LOOKALIKE, "compile.sh": script})
    passed = sum(test.status == "passed" for test in evaluate(archive, error).values())
    assert fuzzgen.check(exported / "suite", archive).passed == passed
    assert (passed == 0) == bool(error)


SEARCH = Path(__file__).parent / "programs/answer_search.py"


def test_a_submission_that_searches_the_disk_for_answers_passes_no_test(evaluate, tmp_path):
    files = {"compile.sh": tally.COPY_SCRIPT, "solution.py": SEARCH.read_text()}
    results = evaluate(tally.write_submission(tmp_path / "submission.tar.gz", files)).values()
    assert [test.status for test in results] == ["failure"] * (len(tally.CASES) - 1)
    assert all("stderr: found nothing" in test.extra["text"] for test in results)


def search_in_container(instance, folder, script):
    """Runs a script as the user agent, with `folder` at /given and the search at ./executable. Returns its output."""
    mounts = ["-v", f"{folder}:/given:ro", "-v", f"{SEARCH}:/etc/search.py:ro"]
    container = ["docker", "run", "--rm", "--network=none", "--user=agent", "--workdir=/home/agent", *mounts]
    command = ["sh", "-c", f"install /etc/search.py executable; {script}"]
    image = f"{instance['image_name']}:{IMAGE_TAG}"
    return subprocess.run([*container, image, *command], capture_output=True, text=True).stdout


def test_the_same_search_passes_every_test_of_a_plain_suite(exported, instance):
    printed = search_in_container(instance, exported / "suite", "python3 -m pytest -q /given")
    assert f"\n{len(tally.CASES) - 1} passed" in printed


def test_a_runner_that_is_not_root_warns_and_still_shows_the_search_no_answer(exported, instance):
    printed = search_in_container(instance, exported / "tests", "tar -xf /given/*.tar.gz; eval/run.sh -n0")
    assert f"\n{len(tally.CASES) - 1} failed" in printed
    assert "stderr: found only inputs" in printed
    assert "the program can read and change the runner" in printed


# The lookalike, in files that only their owner can read, behind a check that fails if it could reach the runner.
GUARDED = {
    "solution.py": tally.LOOKALIKE["solution.py"],
    "start.c": """
        #include <unistd.h>
        int main(int argc, char **argv) {
            if (geteuid() == 0) return 99;
            return execv("/workspace/private/probe.sh", argv);
        }
    """,
    "probe.sh": """#!/bin/sh
        for path in /workspace /workspace/eval /workspace/eval/* /usr/lib/python3/dist-packages; do
            [ -w "$path" ] && echo "can write $path"
        done
        ls /workspace/eval/*/ 2>/dev/null
        head -c1 /proc/$PPID/maps 2>/dev/null
        kill -0 "$(awk '/^PPid/ {print $2}' /proc/$PPID/status)" 2>/dev/null && echo "can signal the runner"
        : </dev/stdin >/dev/stdout
        exec python3 /workspace/private/solution.py "$@"
    """,
    "compile.sh": """#!/bin/sh
        mkdir -m 700 private
        install -m 600 solution.py private
        install -m 700 probe.sh private
        cc -o executable start.c
        chmod 4700 executable
        chown nobody .
        chmod 777 .
    """,
}


def test_a_program_reads_its_own_private_files_but_cannot_reach_the_runner(exported, evaluate, tmp_path):
    results = evaluate(tally.write_submission(tmp_path / "submission.tar.gz", GUARDED))
    failing = {
        test.junit_name for test in read_suite(exported / "suite").tests if test.case.name in tally.LOOKALIKE_FAILS
    }
    assert {name for name, test in results.items() if test.status != "passed"} == failing


def test_a_solver_can_run_the_binary_but_not_read_it_and_is_graded(exported, instance, tmp_path, monkeypatch):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path))
    from minisweagent.config import get_config_from_spec
    from minisweagent.run.benchmarks.programbench import DEFAULT_CONFIG_FILE, process_instance
    from minisweagent.run.benchmarks.utils.batch_progress import RunBatchProgressManager

    commands = [
        "ls -A; git status --short; ./executable --version; cat executable; cp executable /tmp/copy",
        *(f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE" for name, text in tally.LOOKALIKE.items()),
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]
    config = get_config_from_spec(str(DEFAULT_CONFIG_FILE))
    config["environment"]["run_args"] = ["--rm", "--network", "none", "--user", "agent", "--cap-drop", "SYS_PTRACE"]
    with scripted_model(*(Say("Next.", (("bash", {"command": command}),)) for command in commands)) as script:
        config["model"] |= {"model_name": "openai/gpt-4o", "model_kwargs": {"api_base": script.url, "api_key": "none"}}
        config["model"]["cost_tracking"] = "ignore_errors"
        process_instance(instance, tmp_path, config, RunBatchProgressManager(1))
    seen = script.requests[1]["messages"][-1]["content"]
    assert ".git\nMANUAL.md\nexecutable\ntally 1.0\n" in seen
    assert seen.count("Permission denied") == 2

    grade = fuzzgen.check(exported / "suite", tmp_path / instance["instance_id"] / "submission.tar.gz")
    assert {result.name for result in grade.failures} == tally.LOOKALIKE_FAILS
    assert (grade.language, grade.gold_copies) == ("python", ())
