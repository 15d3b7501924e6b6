import io
import os
import pickle
import socket
from pathlib import Path

import pytest
from conftest import cli, processes_naming, write_task

from fuzzgen.replay import Case, Program, Step
from fuzzgen.sandbox import Replay, Room, Worker, open_sandbox
from fuzzgen.sandbox.messages import Limits, receive, send


def bash(worker, script):
    return worker.replay(Replay(Program(b"/bin/bash"), [Case((Step((b"-c", script.encode())),))]))[0]


@pytest.fixture
def worker(sandbox, monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "hunter2")
    with Worker(sandbox, Room(limits=Limits(memory=256 << 20, processes=40))) as worker:
        yield worker


def test_programs_see_none_of_the_users_environment_or_files(worker, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    (outcome,) = bash(worker, f"env; cat /proc/*/environ {tmp_path}/secret {Path(__file__)}; echo end").observation
    assert outcome.stdout.endswith(b"end\n")
    assert b"hunter2" not in outcome.stdout


def test_programs_cannot_reach_a_server_on_this_machine(worker):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (outcome,) = bash(worker, f"echo hi >/dev/tcp/127.0.0.1/{server.getsockname()[1]}").observation
        assert outcome.status != 0
        with pytest.raises(BlockingIOError):
            server.accept()


def test_programs_do_not_own_the_systems_files(worker):
    assert (
        bash(worker, "test -O /dev/null || test -w /usr || test -w / || echo safe").observation[0].stdout == b"safe\n"
    )


def test_memory_and_processes_are_limited(worker):
    assert bash(worker, "dd if=/dev/zero of=/dev/null bs=512M count=1").observation[0].status != 0
    many = bash(worker, "sh -c 'for i in $(seq 100); do sleep 5 >/dev/null 2>&1 & done'")
    assert b"fork" in many.observation[0].stderr


def test_nothing_is_left_for_the_next_case(worker):
    assert bash(worker, "touch /tmp/a /dev/shm/b $TMPDIR/c ~/d; setsid sleep 4321 & sleep 0.1").lingered
    assert bash(worker, "find /tmp /dev/shm $TMPDIR ~ -mindepth 1").observation[0].stdout == b""
    assert not processes_naming("sleep 4321")


def test_a_program_cannot_kill_its_worker(worker):
    assert bash(worker, "kill -9 $PPID; kill $PPID; echo alive").observation[0].stdout == b"alive\n"


def test_with_no_sandbox_a_killed_worker_is_replaced():
    with Worker(open_sandbox("none"), Room()) as worker:
        assert bash(worker, "kill -9 $PPID").observation[0].status == -9
        assert bash(worker, "setsid sleep 4322 & sleep 0.1").lingered
        assert not processes_naming("sleep 4322")


def test_a_message_cannot_run_code():
    stream = io.BytesIO()
    send(stream, os.getcwd)
    stream.seek(0)
    with pytest.raises(pickle.UnpicklingError):
        receive(stream)


def test_where_no_sandbox_works_only_the_demo_goes_on(tmp_path):
    bare = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    refused = cli("run", write_task(tmp_path, {"tool.c": ""}), "--out", tmp_path / "out", env=bare)
    assert refused.returncode == 2
    assert "apt-get install bubblewrap" in refused.stderr
    demo = cli("demo", "--runs", "20", "--out", tmp_path / "out", env=bare)
    assert demo.returncode == 0, demo.stderr
    assert "goes on with no sandbox" in demo.stderr
