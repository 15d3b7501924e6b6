"""Many tasks on this machine."""

import json
import re
import signal
from itertools import islice

import pytest
from conftest import VERBS, cli, invoke, processes_naming, running, stored, until, write_cases, write_tasks
from scripted_model import Say, scripted_model

from fuzzgen.batch.cost_allocator import CostAllocator
from fuzzgen.fuzzer.settings import Settings

pytestmark = pytest.mark.slow

UNREACHABLE = VERBS.replace("return 0;", 'if (argc > 5000)\n        puts("so many");\n    return 0;')


def results(done):
    return {line["task"]: line for line in map(json.loads, done.stdout.splitlines())}


def test_a_task_that_fails_stops_no_other_and_running_again_does_only_what_is_left(tmp_path):
    tasks, out = write_tasks(tmp_path / "tasks", a=VERBS, b="not C", c=VERBS), tmp_path / "out"
    first = cli("run", tasks, "--runs", 50, "--json", "--out", out)
    assert first.returncode == 1
    assert results(first).keys() == {"a", "c"}
    assert "2 done, 1 failed" in first.stderr
    assert "not C" in (out / "index.html").read_text()

    frozen = (out / "a/suite/manifest.json").stat().st_mtime_ns
    write_tasks(tasks, b=VERBS)
    second = cli("run", *tasks.glob("*.toml"), "--runs", 50, "--json", "--out", out)
    assert second.returncode == 0
    assert {task: line["executions"] for task, line in results(second).items()} == {"a": 50, "b": 50, "c": 50}
    assert (out / "a/suite/manifest.json").stat().st_mtime_ns == frozen
    assert not re.search("a: (building|copying the build)", second.stderr)
    assert "a: nothing is left to explore, as earlier runs tried 50 cases" in second.stderr


def test_a_bad_task_file_stops_no_other_and_each_task_takes_its_own_corpus(tmp_path):
    tasks = write_tasks(tmp_path / "tasks", a=VERBS, b=VERBS)
    (tasks / "bad.toml").write_text("nmae = 1")
    (tmp_path / "corpora").mkdir()
    write_cases(tmp_path / "corpora/a.jsonl", {"args": ["one"]})
    done = cli("run", tasks, "--time", 0, "--corpus", tmp_path / "corpora", "--json", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "did you mean 'name'" in done.stderr
    assert {task: line["tests"] for task, line in results(done).items()} == {"a": 1, "b": 0}


def test_duplicate_task_names_and_an_empty_folder_are_refused(tmp_path):
    tasks = write_tasks(tmp_path / "tasks", a=VERBS)
    (tasks / "copy.toml").write_text((tasks / "a.toml").read_text())
    for given, message in ((tasks, "two tasks are named a"), (tmp_path, "holds no task file")):
        done = invoke("run", given, "--out", tmp_path / "out")
        assert done.returncode == 2
        assert message in done.stderr


def test_ctrl_c_freezes_what_has_begun_and_begins_no_more(tmp_path):
    tasks, out = write_tasks(tmp_path / "tasks", a=VERBS, b=VERBS), tmp_path / "out"
    with running("run", tasks, "--time", "5m", "--jobs", 1, "--json", "--out", out) as process:
        until(lambda: stored(out, "a"))
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert json.loads(stdout)["stop_reason"] == "interrupted"
    assert "run the same command again" in stderr
    assert (process.returncode, (out / "b").exists()) == (1, False)


def test_no_task_outlives_a_killed_batch(tmp_path):
    tasks, out = write_tasks(tmp_path / "tasks", a=VERBS, b=VERBS), tmp_path / "out"
    with running("run", tasks, "--time", "5m", "--jobs", 2, "--out", out):
        until(lambda: stored(out, "a") and stored(out, "b"))
        assert processes_naming(str(out / "a"))
    until(lambda: not processes_naming(str(out)))


def test_total_spend_holds_across_tasks_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    tasks = write_tasks(tmp_path / "tasks", a=UNREACHABLE, b=UNREACHABLE)
    with scripted_model(Say("words " * 2000)) as script:
        command = ("run", tasks, "--model", "openai/gpt-4o", "--api-base", script.url, "--total-cost", 0.1)
        for _ in ("a first run", "and one that resumes it"):
            with running(*command, "--time", "5m", "--jobs", 2, "--json", "--out", tmp_path / "out") as process:
                assert len(list(islice((line for line in process.stderr if "model has finished" in line), 2))) == 2
                until(lambda: stored(tmp_path / "out", "a") and stored(tmp_path / "out", "b"))
                process.send_signal(signal.SIGINT)
                lines = list(map(json.loads, process.communicate(timeout=120)[0].splitlines()))
            assert [(line["model_stop_reason"], line["cost"] > 0.01) for line in lines] == [("cost", True)] * 2
            assert sum(line["cost"] for line in lines) <= 0.1
        (tasks / "b.toml").unlink()  # each task takes seconds to import litellm
        unpriced = cli(*command, "--model", "openai/scripted", "--out", tmp_path / "out")
    assert unpriced.returncode == 2
    assert "price of openai/scripted is unknown" in unpriced.stderr


def test_what_a_task_leaves_of_its_share_goes_to_those_that_follow(tmp_path):
    ledger = CostAllocator("abcd", Settings(out=tmp_path, total_cost=8, cost=2.5))
    assert [ledger.grant("a"), ledger.grant("b"), ledger.grant("a")] == [2, 2, 2]
    ledger.settle("a")
    assert [ledger.grant("c"), ledger.grant("d")] == [2.5, 2.5]
