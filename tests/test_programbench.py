"""An exported task in ProgramBench's own harness and agent, on a real Docker engine."""

import json
import subprocess

import pytest
import tally
from conftest import invoke
from scripted_model import Say, scripted_model
from test_sandbox import base_image

import fuzzgen
from fuzzgen.export.programbench import IMAGE_TAG
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The task's folder. One test has been retired, so the harness must ignore it."""
    task = tally.copy_frozen_task(tmp_path_factory.mktemp("harness"))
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

    def verdicts(archive):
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
        assert (result.error_code, result.test_branch_errors, result.warnings) == (None, {}, [])
        return {test.name: test.status for test in result.without_ignored(ignored)}

    constants.DOCKER_RUN_ARGS[:] = ["--network", "none"]
    yield verdicts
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
    assert evaluate(archive) == ours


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
