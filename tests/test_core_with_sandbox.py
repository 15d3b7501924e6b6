"""What the fakes in `core/` cannot show: real workers that die, a real clock, and whole commands."""

import json
import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from conftest import VERBS, cli, write_cases, write_task, write_tasks

import fuzzgen
from fuzzgen.case import parse_case
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.proposers import policies
from fuzzgen.sandbox import ReplayRequest, Worker
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

PUPPET = {"puppet.c": (Path(__file__).parent / "programs/puppet.c").read_text()}


def puppet_case(*args):
    return parse_case({"args": list(args)})


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Its time limit is long, so that a busy machine makes no case too slow to be a test."""
    folder = tmp_path_factory.mktemp("puppet")
    task = load_task(write_task(folder, PUPPET, more="[program]\ntimeout = 30\n"))
    with open_workspace(task, Settings(out=folder / "out", sandbox="bwrap"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def verbs(tmp_path_factory):
    """A task with a suite of two tests in `out` beside it, and what `run --verbose` printed while it made them."""
    folder = tmp_path_factory.mktemp("verbs")
    task = write_task(folder, {"tool.c": VERBS})
    cases = write_cases(folder / "cases.jsonl", *({"name": verb, "args": [verb]} for verb in ("one", "two")))
    done = cli("run", task, "--corpus", cases, "--time", 0, "--out", folder / "out", "--json", "--verbose")
    assert done.returncode == 0, done.stderr
    return task, json.loads(done.stdout), done.stderr


@pytest.fixture
def kill_workers(monkeypatch):
    """Returns a function that arranges for a worker to be killed whenever it is sent a request that `dooms` it."""
    ask = Worker._request

    def arrange(dooms):
        def kill_and_ask(worker, connection, request, **options):
            if isinstance(request, ReplayRequest) and dooms(request):
                sandbox = psutil.Process(connection._process.pid)
                for process in (*sandbox.children(recursive=True), sandbox):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            return ask(worker, connection, request, **options)

        monkeypatch.setattr(Worker, "_request", kill_and_ask)

    return arrange


def test_a_workers_death_is_a_harness_error_and_spares_the_rest_of_the_batch(workspace, kill_workers):
    doomed = puppet_case("greet", "doomed")
    kill_workers(lambda request: doomed in request.cases)
    lost, spared = workspace.evaluator.evaluate([policies.bulk(doomed), policies.bulk(puppet_case("greet", "you"))])
    assert lost.reason == "harness-error"
    assert "signal 9" not in lost.detail
    assert spared.kept
    assert [row.reason for row in workspace.corpus.refusals() if row.case == doomed] == ["harness-error"]


@pytest.mark.parametrize(
    "dooms",
    [lambda request: request.trace, lambda request: request.folder == "z"],
    ids=["screening", "deflaking"],
)
def test_a_workers_death_in_triage_is_a_harness_error(workspace, kill_workers, dooms):
    kill_workers(dooms)
    verdict = workspace.evaluator.evaluate_one(policies.single(puppet_case("greet", "triage"), "inherited"))
    assert verdict.reason == "harness-error"


def test_a_case_whose_worker_dies_only_once_is_kept(workspace, kill_workers):
    deaths = iter([True])
    kill_workers(lambda request: next(deaths, False))
    assert workspace.evaluator.evaluate_one(policies.single(puppet_case("greet", "again"), "inherited")).kept


def test_check_does_not_blame_the_program_for_a_workers_death(verbs, kill_workers):
    _, result, _ = verbs
    kill_workers(lambda request: request.cases[0].name == "one")
    with pytest.raises(fuzzgen.InputError, match="cannot be graded: one: fuzzgen could not run the test") as stopped:
        fuzzgen.check(result["suite"], result["gold"], sandbox="bwrap", jobs=1)
    assert "signal 9" not in str(stopped.value)


def test_search_keeps_a_valid_slow_case_after_a_batch_of_quick_ones(workspace):
    workspace.executor.run_batch([puppet_case("unknown")] * 16)
    (verdict,) = workspace.evaluator.evaluate([policies.bulk(puppet_case("nap", "400"))])
    assert verdict.kept, verdict


def test_a_run_that_ctrl_c_interrupts_resumes_with_the_same_command(verbs, tmp_path):
    class CtrlC(Watcher):
        def show(self, status):
            if status.phase == "exploring":
                raise KeyboardInterrupt

    class Resumed(Exception):
        pass

    class StopOnceExploring(Watcher):
        def show(self, status):
            if status.phase == "exploring":
                raise Resumed

    task, _, _ = verbs
    flags = {"out": tmp_path, "corpus": [task.with_name("cases.jsonl")], "jobs": 2}
    assert fuzzgen.run(task, watcher=CtrlC(), **flags).stop_reason == "interrupted"
    with pytest.raises(Resumed):
        fuzzgen.run(task, watcher=StopOnceExploring(), **flags)


def test_report_needs_no_sandbox(verbs, tmp_path):
    task, result, _ = verbs
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/missing.sock"}
    assert "no sandbox works here" in cli("freeze", task, "--out", task.with_name("out"), env=env).stderr
    page = Path(result["report"])
    page.unlink()
    done = cli("report", task, "--out", task.with_name("out"), "--json", env=env)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["lines"] == result["lines"]
    assert "tool.c" in page.read_text()
    assert page.with_name("lcov.info").exists()


def test_verbose_logs_kept_cases_and_the_time_in_each_stage(verbs):
    _, _, log = verbs
    stages = set(re.findall(r"time in (.+): \d+\.\d\d s", log))
    assert stages >= {"build", "execute", "minimize", "screen", "deflake", "select", "report"}
    assert re.findall(r"kept \w{16} .*: (\w+)", log) == ["one", "two"]


@pytest.mark.parametrize("verbose", [True, False])
def test_a_batch_logs_under_the_tasks_name_only_if_verbose(tmp_path, verbose):
    tasks = write_tasks(tmp_path / "tasks", first=VERBS)
    done = cli("run", tasks, "--time", 0, "--out", tmp_path / "out", *(["--verbose"] if verbose else []))
    assert done.returncode == 0, done.stderr
    assert ("first: time in build" in done.stderr) == verbose, done.stderr
