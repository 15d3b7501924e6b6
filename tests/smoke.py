"""Uses each dependency once. `scripts/smoke-test` runs this on other versions of them and of Python.

It needs no tool for developing fuzzgen, and its name keeps it out of `make test`.
"""

import importlib
import json
import pkgutil
import shutil
import subprocess

import docker
import pytest
from conftest import VERBS, cli, invoke, write_task
from distributed import LocalCluster
from needs import need
from scripted_model import Fail, Say, scripted_model

import fuzzgen
from fuzzgen.cli.commands import app
from fuzzgen.proposers.agent.connection import connect
from fuzzgen.proposers.agent.model import ModelError, Request

NOT_IMPORTED = ("fuzzgen.__main__", "fuzzgen.harness.v1.")  # these are run, or copied into suites


def test_every_module_can_be_imported():
    names = [module.name for module in pkgutil.walk_packages(fuzzgen.__path__, "fuzzgen.")]
    assert "fuzzgen.batch.cluster" in names
    for name in names:
        if not name.startswith(NOT_IMPORTED):
            importlib.import_module(name)


def test_every_command_has_help_and_reports_bad_usage():
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        assert f"Usage: fuzzgen {name}" in invoke(name, "--help").stdout
    assert "Missing argument" in cli("gaps").stderr
    assert cli("--version").stdout.startswith("fuzzgen ")


def test_the_demo_makes_a_suite_and_grades_a_rewrite(tmp_path):
    done = cli("demo", "--runs", 5, "--minimal", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["check"]["total"] == result["tests"] > 0


@pytest.mark.parametrize("name", ["openai/gpt-4o", "anthropic/claude-sonnet-4-5"])
def test_a_model_is_called_and_priced_and_its_errors_are_told_apart(name, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-scripted")
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}
    request = Request([{"role": "user", "content": "Look"}], 100, {"tools": [tool]})
    with scripted_model(Say(calls=(("look", {}),)), Fail(429, retry_after=7), Fail(401)) as script:
        model = connect(name, script.url)
        reply = model.complete(request, 60)
        assert reply.message["tool_calls"][0]["function"]["name"] == "look"
        assert reply.spend.dollars > 0
        for expected in (("outage", 7), ("bad-key", 0)):
            with pytest.raises(ModelError) as failure:
                model.complete(request, 60)
            assert (failure.value.kind, failure.value.retry_after) == expected


def test_the_docker_engine_answers():
    need(shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0, "Docker")
    assert "SecurityOptions" in docker.from_env().info()


def test_a_task_runs_on_a_cluster(tmp_path):
    task = write_task(tmp_path, {"tool.c": VERBS})
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, local_directory=tmp_path, **on_loopback) as cluster:
        result = fuzzgen.run(task, cluster=cluster.scheduler_address, runs=5, minimal=True, out=tmp_path / "out")
    assert fuzzgen.check(result.suite, result.gold).resolved
