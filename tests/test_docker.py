"""Docker, on a real engine. What it has in common with bubblewrap is held by test_sandbox.py."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest
from conftest import cli, invoke, run_awkward, write_cases, write_task
from hypothesis import given
from hypothesis import strategies as st
from test_sandbox import base_image, bash

import fuzzgen
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Command, Mount, SandboxSpec, SystemRequirements, Worker, open_sandbox
from fuzzgen.sandbox.client import WorkerDied
from fuzzgen.sandbox.docker_container import FRAME, OWNER, AttachStream
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def base():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZGEN_IMAGE", name := base_image())
        yield name


@pytest.fixture(scope="module")
def engine(base):
    return docker.from_env()


@pytest.fixture(scope="module")
def docker_sandbox(base):
    return open_sandbox("docker")


def owner(pid):
    return f"{pid}@{socket.gethostname()}"


def containers_of(engine, pid):
    return engine.api.containers(all=True, filters={"label": f"{OWNER}={owner(pid)}"})


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_same_cases_give_the_same_tests_as_under_bubblewrap(engine, awkward_result, tmp_path):
    def outcome(result, sandbox):
        assert result.sandbox == sandbox
        lists = (result.suite.with_name(name).read_text() for name in ("refusals.jsonl", "findings.jsonl"))
        reasons = {row["case"]["name"]: row["reason"] for text in lists for row in map(json.loads, text.splitlines())}
        suite = read_suite(result.suite)
        return {test.id: test.expected for test in suite.tests}, reasons, suite.manifest["checks"], result.lines

    tests, reasons, *_ = in_docker = outcome(run_awkward(tmp_path, "docker"), "docker")
    assert in_docker == outcome(awkward_result, "bwrap")
    assert (len(tests), len(reasons)) == (12, 13)
    assert not containers_of(engine, os.getpid())


def test_a_task_builds_in_its_own_image_whose_variables_cases_never_see(engine, docker_sandbox, tmp_path):
    compilers = open_sandbox("docker", SystemRequirements(compiler="gcc")).system
    recipe = f"""FROM {compilers}
        RUN mkdir /opt/own && printf '#!/bin/sh\\necho $WORD' >/opt/own/word && chmod +x /opt/own/word
        ENV PATH=/opt/own:$PATH WORD=ahoy
        ENTRYPOINT ["false"]"""
    engine.images.build(fileobj=io.BytesIO(recipe.encode()), tag="fuzzgen-test-own", network_mode="none", rm=True)
    source = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { printf("%s %d\\n", SAID, !getenv("WORD")); }\n'
    command = 'cc -o tool tool.c -DSAID=\\"$(word)\\"'
    task = write_task(tmp_path, {"tool.c": source}, command, more='image = "fuzzgen-test-own"\n')
    result = fuzzgen.run(task, corpus=[write_cases(tmp_path / "cases.jsonl", {})], time=0, out=tmp_path / "out")
    assert result.sandbox == "docker"
    assert [test.expected[0].stdout for test in read_suite(result.suite).tests] == [b"ahoy 1\n"]
    assert fuzzgen.check(result.suite, result.gold, sandbox="docker").resolved


def test_packages_are_added_once(base):
    first, messages = open_sandbox("docker", SystemRequirements(packages=("hello",))), []
    with Worker(first, SandboxSpec()) as worker:
        assert worker.run(Command(["hello"])).status == 0
        assert worker.run(Command(["python3", "-c", "import hypothesis"])).status == 0
    assert open_sandbox("docker", SystemRequirements(packages=("hello",)), messages.append).system == first.system
    assert not messages


def test_a_package_that_cannot_be_installed_is_named(base):
    with pytest.raises(InputError, match="Unable to locate package fuzzgen-has-no-such-package"):
        open_sandbox("docker", SystemRequirements(packages=("fuzzgen-has-no-such-package",)))


def test_without_bubblewrap_auto_means_docker(docker_sandbox, tmp_path, monkeypatch):
    assert open_sandbox().name == "bwrap"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert open_sandbox().name == "docker"


def test_root_writes_to_the_host_as_an_ordinary_user(docker_sandbox, tmp_path):
    with Worker(docker_sandbox, SandboxSpec((Mount(tmp_path, "/tree", writable=True),), user=0)) as worker:
        assert bash(worker, "mkdir -m 700 /tree/made && whoami >/tree/made/name").observation[0].status == 0
    assert (tmp_path / "made/name").read_text() == "root\n"
    assert (tmp_path / "made").stat().st_uid == (os.geteuid() or 65534)


def test_closing_a_worker_ends_its_command(engine, docker_sandbox):
    with ThreadPoolExecutor(1) as pool, Worker(docker_sandbox, SandboxSpec()) as worker:
        assert worker.scratch
        sleeping = pool.submit(worker.run, Command(["sleep", "600"]))
        (container,) = containers_of(engine, os.getpid())
        wait_until(lambda: "sleep 600" in str(engine.api.top(container)))
    assert isinstance(sleeping.exception(), WorkerDied)
    assert not containers_of(engine, os.getpid())


def test_after_kill_9_a_busy_container_ends_by_itself_and_takes_its_volume(engine, docker_sandbox, tmp_path):
    script = f"""
from fuzzgen.sandbox import *
Worker(open_sandbox("docker"), SandboxSpec((Mount({str(tmp_path)!r}, SCRATCH, True),))).run(Command(["sleep", "600"]))
"""

    def on_disk():
        mounts = ((each, mount) for each in containers_of(engine, owner_process.pid) for mount in each["Mounts"])
        return [(each, mount["Name"]) for each, mount in mounts if mount["Destination"] == "/scratch"]

    with subprocess.Popen([sys.executable, "-c", script]) as owner_process:
        try:
            wait_until(lambda: any(each["State"] == "running" for each, _ in on_disk()))
            ((container, volume),) = on_disk()
            wait_until(lambda: "sleep 600" in str(engine.api.top(container)))
        finally:
            owner_process.kill()
    wait_until(lambda: not containers_of(engine, owner_process.pid))
    wait_until(lambda: not engine.volumes.list(filters={"name": volume}))


def test_the_next_run_removes_a_container_that_never_started(engine, docker_sandbox):
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            engine.containers.create(docker_sandbox.system, "true", labels={OWNER: owner(process.pid)})
            open_sandbox("docker")
            assert containers_of(engine, process.pid)
        finally:
            process.kill()
    open_sandbox("docker")
    assert not containers_of(engine, process.pid)


def test_a_missing_image_is_named(base, tmp_path):
    with socket.socket() as not_listening:  # a registry of the test's own, which refuses the pull
        not_listening.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{not_listening.getsockname()[1]}/absent"
        done = invoke("run", write_task(tmp_path, {"tool.c": ""}, more=f'image = "{image}"'), "--out", tmp_path / "out")
    assert done.returncode == 2
    assert f"Docker has no image {image}" in " ".join(done.stderr.split())


def test_a_missing_engine_is_named(tmp_path):
    task = write_task(tmp_path, {"tool.c": ""}, more='image = "any"')
    done = cli("run", task, "--out", tmp_path / "out", env={**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert done.returncode == 2
    assert "no Docker engine answers (No such file or directory)" in " ".join(done.stderr.split())


@pytest.mark.parametrize("choice", ["bwrap", "none"])
def test_a_sandbox_on_the_host_says_that_it_ignores_the_image(choice):
    messages = []
    open_sandbox(choice, SystemRequirements(image="any"), messages.append)
    assert "ignores build.image" in messages[0]


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=40))), st.integers(1, 50))
def test_output_is_separated_from_errors_however_it_is_framed(frames, buffer_size):
    output = AttachStream(io.BytesIO(b"".join(FRAME.pack(stream, len(data)) + data for stream, data in frames)))
    reader = io.BufferedReader(output, buffer_size)
    assert b"".join(iter(lambda: reader.read(7), b"")) == b"".join(data for stream, data in frames if stream == 1)
    assert output.errors == b"".join(data for stream, data in frames if stream == 2)
