"""Batches on a real Dask scheduler and real workers, on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import pytest
from conftest import VERBS, cli, running, stored, until, write_task, write_tasks
from distributed import Client
from needs import need
from scripted_model import cases, scripted_model

import fuzzgen
from fuzzgen.batch.core_share import cores_per_task
from fuzzgen.corpus import CorpusStore, MetadataKey
from fuzzgen.corpus.mirror import Mirror
from fuzzgen.cpus import cores
from fuzzgen.harness import Case, Step
from fuzzgen.suite.folder import read_suite

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask(*args, prefix=(), log=subprocess.DEVNULL, **env):
    command = [*map(str, prefix), sys.executable, "-m", "dask", *map(str, args), *ON_LOOPBACK]
    with subprocess.Popen(command, env={**os.environ, **env}, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_scheduler(folder, *options, **env):
    file = folder / "scheduler.json"
    with (
        (folder / "scheduler.log").open("w") as log,
        dask("scheduler", "--port", 0, "--scheduler-file", file, *options, log=log, **env),
    ):
        yield until(lambda: file.exists() and re.search(r"tcp://[\d.:]+", file.read_text()))[0]


@pytest.fixture
def scheduler(tmp_path):
    with start_scheduler(tmp_path) as address:
        yield address


@pytest.fixture
def strict_scheduler(tmp_path):
    """It gives up on a task at the first death of a worker that has it."""
    with start_scheduler(tmp_path, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0") as address:
        yield address


def next_line(process, pattern):
    """Reads stderr up to the first line that matches, and returns the match."""
    printed = ""
    for line in process.stderr:
        printed += line
        if match := re.search(pattern, line):
            return match
    pytest.fail(f"{pattern!r} is not in:\n{printed}")


def worker(scheduler, folder, hidden=(), **env):
    """It sees nothing in the `hidden` folders, as if it were on another machine."""
    hiding = "".join(f"mount -t tmpfs none '{each}' && " for each in hidden)
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    prefix = [*unshare, "sh", "-c", f'{hiding} exec "$@"', "sh"] if hidden else []
    options = ["--no-nanny", "--nthreads", 1, "--name", folder.name, "--local-directory", folder]
    return dask("worker", scheduler, *options, prefix=prefix, **env)


@pytest.mark.slow
def test_six_tasks_on_two_workers_one_of_which_is_killed(tmp_path, scheduler):
    home = tmp_path / "coordinator"
    tasks = write_tasks(home / "tasks", **dict.fromkeys(["t1", "t2", "t3", "t4", "t5"], VERBS), broken="not C")
    out, worker_of, printed = home / "out", {}, ""
    command = ("run", tasks, "--cluster", scheduler, "--time", "3s", "--jobs", 1, "--json", "--out", out)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(worker(scheduler, tmp_path / name, [home])) for name in ("w1", "w2")}
        process = stack.enter_context(running(*command))
        for line in process.stderr:
            printed += line
            worker_of |= dict(re.findall(r"(\w+): begins at (\w+)", line))
            if len(set(worker_of.values())) == 2 and (exploring := re.match(r"(\w+): exploring", line)):
                break
        else:
            pytest.fail(printed)
        victim = exploring[1]
        reported = until(lambda: stored(out, victim))
        workers[worker_of[victim]].kill()
        stdout, rest = process.communicate(timeout=200)

        results = {line["task"]: line for line in map(json.loads, stdout.splitlines())}
        assert process.returncode == 1
        assert results.keys() == {"t1", "t2", "t3", "t4", "t5"}, printed + rest
        assert f"{victim}: its worker was lost" in rest
        assert reported <= stored(out, victim)
        for task, result in results.items():
            assert {test.id for test in read_suite(out / task / "suite").tests} <= stored(out, task)
            assert fuzzgen.check(result["suite"], result["gold"]).resolved
        with open(re.search(r"The whole log is in (.*)", printed + rest)[1]) as log:
            assert "not C" in log.read()
        assert (out / "t1/report/index.html").exists()

        again = cli(*command)
        assert re.findall(r"(\w+): begins at", again.stderr) == ["broken"]
        assert sorted(again.stdout.splitlines()) == sorted(stdout.splitlines())
    assert "TimeoutError" not in (tmp_path / "scheduler.log").read_text()


@pytest.mark.slow
def test_a_task_goes_on_with_its_budget_and_the_key_of_its_worker(tmp_path, scheduler):
    task = write_tasks(tmp_path / "tasks", a=VERBS.replace("argc > 1", "argc > 5000", 1)) / "a.toml"
    out, keyless = tmp_path / "out", {name: value for name, value in os.environ.items() if "API_KEY" not in name}
    long_reply = cases({"args": ["two"], "comment": "words " * 2000})  # so that the budget ends before the model stalls
    with scripted_model(long_reply) as script, ExitStack() as stack:
        first = stack.enter_context(worker(scheduler, tmp_path / "w1", OPENAI_API_KEY="sk-of-the-worker"))
        flags = ("--time", "60s", "--jobs", 1, "--fresh", "--json", "--out", out)
        model = ("--model", "openai/gpt-4o", "--api-base", script.url, "--tokens", 20_000)
        command = ("run", task, "--cluster", scheduler, *model, *flags)
        process = stack.enter_context(running(*command, env=keyless))
        until(lambda: len(script.requests) >= 3)
        first.kill()
        stack.enter_context(worker(scheduler, tmp_path / "w2", OPENAI_API_KEY="sk-of-the-worker"))
        for awaited in ("goes on at w2", "the model has finished"):
            assert any(awaited in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=200)[0])
    assert script.keys == {"Bearer sk-of-the-worker"}
    assert result["model_stop_reason"] == "tokens"
    key_check = 50  # tokens. The second worker makes that call whatever is left of the budget.
    assert script.tokens <= result["input_tokens"] + result["output_tokens"] <= 20_000 + key_check
    assert len((out / "a/exchanges.jsonl").read_text().splitlines()) >= len(script.requests)


@pytest.mark.slow
def test_a_worker_with_another_version_is_named(tmp_path, scheduler):
    (tmp_path / "other/fuzzgen-9.9.dist-info").mkdir(parents=True)
    (tmp_path / "other/fuzzgen-9.9.dist-info/METADATA").write_text("Name: fuzzgen\nVersion: 9.9\n")
    task = write_tasks(tmp_path / "tasks", a=VERBS) / "a.toml"
    with worker(scheduler, tmp_path / "w1", PYTHONPATH=str(tmp_path / "other")):
        for _ in ("whether it joins late", "or is there already"):
            done = cli("run", task, "--cluster", scheduler, "--out", tmp_path / "out")
            assert done.returncode == 2
            assert "has fuzzgen 9.9, and this machine has" in done.stderr


@pytest.mark.slow
def test_a_task_that_only_waited_for_a_worker_that_died_is_submitted_again(tmp_path, strict_scheduler):
    tasks = write_tasks(tmp_path / "tasks", a=VERBS, b=VERBS)
    flags = ("--runs", 5, "--minimal", "--jobs", 1, "--json", "--out", tmp_path / "out")
    with running("run", tasks, "--cluster", strict_scheduler, *flags) as process:
        next_line(process, "waiting for a worker to join")
        with worker(strict_scheduler, tmp_path / "w1"):
            begun = next_line(process, r"(\w+): begins at w1")[1]
        with worker(strict_scheduler, tmp_path / "w2"):
            stdout, stderr = process.communicate(timeout=200)
    assert {json.loads(line)["task"] for line in stdout.splitlines()} == {"a", "b"} - {begun}, stderr
    assert "every worker that began it died" in stderr


@pytest.mark.slow
def test_a_task_is_not_submitted_for_ever_to_workers_that_die_before_it_begins(tmp_path, strict_scheduler, monkeypatch):
    monkeypatch.setattr("fuzzgen.batch.cluster.MAX_SILENT_RESUBMISSIONS", 1)
    monkeypatch.setattr("fuzzgen.batch.cluster.run_remote_task", lambda *_: os._exit(1))
    task = write_tasks(tmp_path / "tasks", a=VERBS) / "a.toml"
    with worker(strict_scheduler, tmp_path / "w1") as first, worker(strict_scheduler, tmp_path / "w2") as second:
        with Client(strict_scheduler, set_as_default=False) as client:
            client.wait_for_workers(2)
        with pytest.raises(fuzzgen.FuzzgenError, match="workers keep dying before they begin any task"):
            fuzzgen.run(task, cluster=strict_scheduler, out=tmp_path / "out")
        assert (first.wait(60), second.wait(60)) == (1, 1)


@pytest.mark.slow
def test_a_worker_is_free_once_its_coordinator_has_left_and_a_run_that_waits_says_so(tmp_path, scheduler):
    task = write_task(tmp_path, {"tool.c": VERBS}, command="sleep 1000")
    command = ("run", task, "--cluster", scheduler, "--jobs", 1, "--out")
    with worker(scheduler, tmp_path / "w1"), running(*command, tmp_path / "first") as first:
        next_line(first, "begins at w1")
        (copy,) = until(lambda: list((tmp_path / "w1").rglob("corpus.db")))
        with running(*command, tmp_path / "second") as second:
            next_line(second, "waiting for a worker of the scheduler at .* to be free")
            first.send_signal(signal.SIGINT)
            next_line(first, "Press Ctrl-C again")
            first.send_signal(signal.SIGINT)
            until(lambda: not copy.exists())
            next_line(second, "begins at w1")
        with Client(scheduler, set_as_default=False) as client:  # the second run has been killed
            assert client.submit(abs, -1).result(timeout=90) == 1
    assert "TimeoutError" not in (tmp_path / "scheduler.log").read_text()


ANOTHER_PYTHON = """
import os
from distributed.versions import get_versions

def versions(packages=None):
    report = get_versions(packages)
    report["packages"]["python"] = "3.99.1.final.0"
    return report

def dask_setup(scheduler):
    scheduler.handlers["versions"] = versions
    scheduler.handlers["run_function"] = lambda **_: os._exit(1)  # as foreign bytecode may crash it
"""


@pytest.mark.slow
def test_a_scheduler_on_another_python_is_named_and_is_sent_no_code(tmp_path):
    (tmp_path / "another_python.py").write_text(ANOTHER_PYTHON)
    task = write_tasks(tmp_path / "tasks", a=VERBS) / "a.toml"
    with (
        start_scheduler(tmp_path, "--preload", tmp_path / "another_python.py") as address,
        pytest.raises(fuzzgen.InputError, match=r"the scheduler has Python 3\.99, and this machine has 3\.\d+:"),
    ):
        fuzzgen.run(task, cluster=address, out=tmp_path / "out")


@pytest.mark.slow
def test_workers_share_the_cores_that_they_have_in_common(tmp_path, scheduler):
    need(cores() >= 2, "two cores")
    with (
        worker(scheduler, tmp_path / "w1"),
        worker(scheduler, tmp_path / "w2") as neighbour,
        Client(scheduler, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        assert client.submit(cores_per_task, workers=["w1"], pure=False).result() == cores() // 2
        os.sched_setaffinity(neighbour.pid, [min(os.sched_getaffinity(0))])
        assert client.submit(cores_per_task, workers=["w1"], pure=False).result() == cores()


@pytest.mark.slow
def test_an_unreachable_scheduler_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzgen.batch.cluster.CONNECTING_SECONDS", 1)
    task = write_tasks(tmp_path / "tasks", a=VERBS) / "a.toml"
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(fuzzgen.InputError, match="cannot reach a Dask scheduler"):
            fuzzgen.run(task, cluster=f"tcp://127.0.0.1:{not_listening.getsockname()[1]}", out=tmp_path / "out")


def test_a_mirror_sends_only_what_has_changed_removals_too(tmp_path):
    first, second = (Case((Step((word,)),)) for word in (b"one", b"two"))
    with closing(CorpusStore(tmp_path / "here")) as here, closing(CorpusStore(tmp_path / "there")) as there:
        sender, receiver = Mirror(here), Mirror(there)
        here.retire(first, None)
        here.metadata.set(constant := MetadataKey("constant", int), 1)
        receiver.apply(sender.changes())
        here.remove(here.retired()[0].id)
        here.retire(second, None)
        receiver.apply(changes := sender.changes())
        assert [retired.case for retired in there.retired()] == [second]
        assert (there.metadata.get(constant), changes.rows["metadata"]) == (1, [])
