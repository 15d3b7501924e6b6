import json

import kinds
import pytest
import tally
from conftest import invoke

import fuzzgen
from fuzzgen.adopt.exchanges import actions_for, service_for
from fuzzgen.adopt.invocations import _with_placeholder_for_zero
from fuzzgen.adopt.sockets import Connection, read_connections
from fuzzgen.harness import Send, Turn
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

RUN_SH = """#!/bin/bash
pip install --quiet pytest pytest-timeout
cd "$(dirname "$0")/.."
python3 -m pytest eval/tests --junitxml=eval/results.xml --timeout=30 -n 2
"""
TESTS = """
import os, subprocess
from pathlib import Path

BOOK = Path(__file__).parent.parent / "resources/book.ledger"

def tally(*args, **options):
    return subprocess.run(["/workspace/executable", *args], capture_output=True, text=True, **options)

def test_sums_stdin():
    assert "food" in tally(input="2024-01-05 food 3\\n").stdout

def test_reads_a_resource():
    assert "2024-02" in tally("--group", "month", str(BOOK)).stdout

def test_replaces_a_report(tmp_path):
    (tmp_path / "sums").write_text("old")
    tally("--csv", "-o", "sums", str(BOOK), cwd=tmp_path)
    assert "rent" in (tmp_path / "sums").read_text()

def test_currency():
    assert "$" in tally("--bars", str(BOOK), env={**os.environ, "TALLY_CURRENCY": "$"}).stdout

def test_writes_outside():
    assert tally("--average", "-o", "/nonexistent/sums", str(BOOK)).returncode == 4
"""
ARCHIVE = {"eval/run.sh": RUN_SH, "eval/tests/test_tally.py": TESTS, "eval/resources/book.ledger": tally.LEDGER}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return tally.copy_task(tmp_path_factory.mktemp("adopt"))


def adopt(task, *args):
    return invoke("adopt", task, *args, "--out", task.with_name("out"))


def test_a_programbench_archive_is_measured_and_its_invocations_become_tests(task, tmp_path):
    found = json.loads(
        adopt(task, tally.write_submission(tmp_path / "tests.tar.gz", ARCHIVE), "--all", "--json").stdout
    )
    assert (found["status"], found["invocations"], found["kept"]) == (0, 5, 4)
    assert [(each["name"], each["reason"]) for each in found["untaken"]] == [("writes outside", "escapes")]
    lost = found["original_lines"]["covered"] - found["adopted_lines"]["covered"]
    assert found["lost_lines"] == {"escapes": lost}

    suite = read_suite(fuzzgen.run(task, out=task.with_name("out"), time=0).suite)
    tests = {test.case.name: test for test in suite.tests}
    assert tests["sums stdin"].case.steps[0].stdin == b"2024-01-05 food 3\n"
    assert b"2024-02" in tests["reads a resource"].expected[0].stdout
    assert tests["replaces a report"].case.files[b"sums"].data == b"old"
    assert tests["currency"].case.steps[0].env == {b"TALLY_CURRENCY": b"$"}


def test_any_command_can_be_adopted(task):
    command = "./tally --top 1 examples/home.ledger && ./tally --sort total < examples/trip.ledger"
    found = json.loads(adopt(task, "--command", command, "--json").stdout)
    assert (found["status"], found["kept"], found["lost_lines"]) == (0, 2, {})
    assert found["adopted_lines"] == found["original_lines"]


def test_tests_that_never_start_the_program_are_reported_with_their_output(task):
    done = adopt(task, "--command", "./missing-script")
    assert done.returncode == 1
    assert "missing-script: No such file" in done.stderr


def test_an_archive_in_another_layout_is_refused_with_advice(task, tmp_path):
    done = adopt(task, tally.write_submission(tmp_path / "tests", {"run.sh": "true"}))
    assert done.returncode == 2
    assert "--command" in done.stderr


SERVER_TESTS = """
import subprocess, urllib.request
import pytest

@pytest.mark.parametrize(("stop", "port"), [("terminate", 8123), ("kill", 8124)])
def test_serves_a_file(tmp_path, stop, port):
    (tmp_path / "a.txt").write_text("hello, " + stop)
    command = ["/workspace/executable", "--bind", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
    server.stdout.readline()
    assert stop.encode() in urllib.request.urlopen(f"http://127.0.0.1:{port}/a.txt").read()
    getattr(server, stop)()
    server.communicate()
"""
CLIENT_TESTS = """
import http.server, subprocess, threading

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200 if self.path == "/b" else 301)
        self.send_header("Location", "/b") if self.path == "/a" else None
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"moved\\n")

def test_follows_a_redirect():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    subprocess.run(["/workspace/executable", "-L", f"http://127.0.0.1:{server.server_port}/a"], check=True)
"""


def adopted_tests(name, text, folder):
    task = kinds.task_for(folder, name)
    archive = tally.write_submission(
        folder / "tests.tar.gz", {"eval/run.sh": RUN_SH.replace(" -n 2", ""), "eval/tests/test_it.py": text}
    )
    found = json.loads(adopt(task, archive, "--all", "--json").stdout)
    assert (found["status"], found["untaken"]) == (0, [])
    return read_suite(fuzzgen.run(task, out=task.with_name("out"), time=0).suite).tests


def test_a_servers_case_gets_the_requests_and_the_signal_of_its_test(tmp_path):
    killed, terminated = sorted(adopted_tests("shelf", SERVER_TESTS, tmp_path), key=lambda test: test.case.name)
    assert killed.case.steps[0].args[-1] == kinds.PORT.encode()
    assert killed.expected[0].running and killed.expected[0].replies[0].endswith(b"hello, kill")
    assert terminated.expected[0].stdout.endswith(b"GET /a.txt 200\nstopped by signal 15\n")


def test_a_clients_case_is_served_what_its_test_served(tmp_path):
    (test,) = adopted_tests("fetch", CLIENT_TESTS, tmp_path)
    assert [(route, response.status) for route, response in test.case.serve.routes] == [
        ("GET /a", 301),
        ("GET /b", 200),
    ]
    assert test.expected[0].stdout == b"status 200\nmoved\n" and len(test.expected[0].requests) == 2


def test_another_protocol_becomes_a_script_or_a_list_of_sends():
    parts = [(False, b"220 ready\r\n"), (True, b"HELO a\r\n"), (False, b"250 ok\r\n"), (True, b"QUIT\r\n")]
    turns = service_for([Connection(25, False, parts)]).tcp
    assert turns == (Turn(b"220 ready\r\n"), Turn(b"250 ok\r\n", read=8), Turn(read=6))
    assert actions_for([Connection(25, True, parts)]) == [Send(b"220 ready\r\n"), Send(b"250 ok\r\n")]


def test_datagrams_are_left_out_and_a_port_of_zero_changes_no_other_zero():
    def shown(text):
        return "".join(f"\\x{byte:02x}" for byte in text.encode())

    udp, tcp, accepted = (f"<{shown(f'socket:[{inode}]')}>" for inode in range(3))
    trace = [
        f"7 socket(AF_INET, SOCK_DGRAM, 0) = 3{udp}",
        f"7 connect(3{udp}, {{sin_port=htons(53)}}, 16) = 0",
        f'7 write(3{udp}, "{shown("a")}", 1) = 1',
        f"7 socket(AF_INET, SOCK_STREAM|SOCK_CLOEXEC, 0) = 4{tcp}",
        f"7 bind(4{tcp}, {{sin_port=htons(0)}}, 16) = 0",
        f"7 accept4(4{tcp}, NULL, NULL, 0) = 5{accepted}",
        f'7 read(5{accepted}, "{shown("hi")}", 9) = 2',
    ]
    assert read_connections(trace) == [Connection(0, True, [(False, b"hi")])]
    args = _with_placeholder_for_zero((b"--depth", b"0", b"--port", b"0", b"127.0.0.1:0"))
    assert args == (b"--depth", b"0", b"--port", kinds.PORT.encode(), b"127.0.0.1:" + kinds.PORT.encode())
