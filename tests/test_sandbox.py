"""What every sandbox that isolates must promise."""

import io
import os
import pickle
import shutil
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import cli, processes_naming, write_task
from needs import need

from fuzzgen.harness import Case, Program, Step
from fuzzgen.sandbox import SCRATCH, Mount, ReplayRequest, SandboxSpec, SystemRequirements, Worker, open_sandbox
from fuzzgen.sandbox.alteration import LARGE
from fuzzgen.sandbox.messages import Alteration, Limits, receive, send


def bash(worker, script, **options):
    return worker.replay(ReplayRequest(Program(b"/bin/bash"), [Case((Step((b"-c", script.encode())),))], **options))[0]


def base_image():
    """The name of the tests' Docker image, which is made if need be."""
    need(shutil.which("docker") and not subprocess.run(["docker", "info"], capture_output=True).returncode, "Docker")
    return subprocess.check_output([Path(__file__).parent.parent / "scripts/make-base-image"], text=True).strip()


@pytest.fixture(scope="module", params=["bwrap", pytest.param("docker", marks=pytest.mark.slow)])
def sandbox(request):
    return open_sandbox(request.param, SystemRequirements(image=base_image() if request.param == "docker" else None))


@pytest.fixture
def worker(sandbox, monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "hunter2")
    with Worker(sandbox, SandboxSpec(limits=Limits(memory=256 << 20, processes=40))) as worker:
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


@pytest.mark.parametrize(("user", "name", "cpus"), [(0, "root", 1), (4242, "user4242", 48)])
def test_the_spec_decides_who_and_where_a_program_is(sandbox, user, name, cpus):
    with Worker(sandbox, SandboxSpec(user=user, hostname="a.example", cpus=cpus)) as worker:
        (outcome,) = bash(worker, "echo $(id -u) $(id -un) $HOSTNAME $(getconf _NPROCESSORS_ONLN)").observation
    assert outcome.stdout.decode() == f"{user} {name} a.example {cpus}\n"


def test_a_programs_parent_is_not_init(worker):
    assert int(bash(worker, "echo $PPID").observation[0].stdout) > 1


def test_root_has_power_over_its_own_files_only(sandbox, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "kept").write_text("as it was")
    script = "echo own >a; chmod 0 a; cat a; echo >/shown/kept; rm /shown/kept; touch /usr/lib/a /a; ls /usr/lib/a /a"
    with Worker(sandbox, SandboxSpec((Mount(tmp_path, "/shown"),), user=0)) as worker:
        assert bash(worker, script).observation[0].stdout == b"own\n"
        status = dict(
            line.split(b":") for line in bash(worker, "cat /proc/$$/status").observation[0].stdout.splitlines()
        )
    assert (tmp_path / "kept").read_text() == "as it was"
    assert int(status[b"CapEff"], 16) & ~0b1110 == 0  # DAC_OVERRIDE, DAC_READ_SEARCH and FOWNER
    assert int(status[b"NoNewPrivs"])


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_case_can_run_a_program_that_it_wrote(sandbox, tmp_path, on_disk):
    script = "for place in . /tmp /dev/shm; do cp /bin/echo $place && $place/echo -n ran; done"
    with Worker(sandbox, SandboxSpec((Mount(tmp_path, SCRATCH, writable=True),) * on_disk)) as worker:
        assert bash(worker, script).observation[0].stdout == b"ran" * 3


def test_addresses_can_be_fixed(worker):
    def stacks(**options):
        return {bash(worker, "grep stack /proc/self/maps", **options).observation[0].stdout for _ in range(3)}

    assert len(stacks(fixed_addresses=True)) == 1 < len(stacks())


def test_a_trace_shows_attempts_that_the_sandbox_refuses(worker):
    run = bash(worker, "/usr/sbin/chroot / true; hostname other", trace=True)
    assert b"chroot(" in run.trace
    assert b"sethostname(" in run.trace


def test_a_step_can_have_a_terminal(worker):
    step = Step((b"-c", b"test -t 1 && echo -n yes"), tty=("stdout",))
    assert worker.replay(ReplayRequest(Program(b"/bin/bash"), [Case((step,))]))[0].observation[0].stdout == b"yes"


def test_memory_and_processes_are_limited(worker):
    assert bash(worker, "dd if=/dev/zero of=/dev/null bs=512M count=1").observation[0].status != 0
    many = bash(worker, "sh -c 'for i in $(seq 100); do sleep 5 >/dev/null 2>&1 & done'")
    assert b"fork" in many.observation[0].stderr


def test_nothing_is_left_for_the_next_case(worker):
    assert bash(worker, "touch /tmp/a /dev/shm/b $TMPDIR/c ~/d; setsid sleep 4321 & sleep 0.1").lingered
    assert bash(worker, "find /tmp /dev/shm $TMPDIR ~ -mindepth 1").observation[0].stdout == b""
    assert not processes_naming("sleep 4321")


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize(
    "script",
    [
        "touch ../a /scratch/b; mkdir /scratch/c /scratch/counters/d; touch /scratch/trace",
        "touch ../a /tmp/b /scratch/c; chmod 0 .. /tmp /dev/shm /scratch/counters /scratch",
        "cd /scratch; mv case moved; ln -s moved case; rmdir counters",
        "cd /; rm -rf /scratch/*",
    ],
)
def test_the_folders_around_a_case_are_put_back(worker, script, fresh):
    listing = "find /scratch /tmp /dev/shm -printf '%p %y %m\\n' | sort"
    before = bash(worker, listing, fresh=fresh).observation
    assert not bash(worker, script, fresh=fresh).harness_error
    assert bash(worker, listing, fresh=fresh).observation == before


@pytest.mark.parametrize("folder", ["/tmp", SCRATCH])
def test_a_mount_below_an_emptied_folder_stays(tmp_path, folder):
    tmp_path.chmod(0o755)
    (tmp_path / "a").write_text("mounted")
    script = f"cat {folder}/deep/down/a; ls {folder}/left {folder}/deep/left; touch {folder}/left {folder}/deep/left"
    with Worker(open_sandbox("bwrap"), SandboxSpec((Mount(tmp_path, f"{folder}/deep/down"),))) as worker:
        assert [bash(worker, script).observation[0].stdout for _ in range(2)] == [b"mounted"] * 2


def test_a_worker_survives_what_signals_it_can(worker):
    script = "for name in TERM INT HUP USR1 STOP; do kill -$name $PPID; done; kill -9 1; echo alive"
    assert bash(worker, script).observation[0].stdout == b"alive\n"


def test_a_program_that_kills_its_parent_is_blamed_and_the_worker_is_replaced(worker):
    run = bash(worker, "kill -9 $PPID")
    assert run.killed_parent and not run.harness_error
    assert bash(worker, "echo alive").observation[0].stdout == b"alive\n"


def test_the_kernels_answers_can_be_altered(worker):
    run = bash(
        worker, "uname -r; echo $$; kill -0 $$ && echo found", alteration=Alteration(frozenset({"kernel", "pid"}))
    )
    assert run.observation[0].stdout == b"%s\n%d\nfound\n" % (LARGE.release, LARGE.pid)
    assert not run.lingered


def test_the_tracing_tools_add_nothing_to_stderr(worker):
    env = {b"LC_ALL": b"xx_YY.UTF-8", b"BASH_COMPAT": b"it's wrong", b"LD_PRELOAD": b"/missing.so"}
    request = ReplayRequest(Program(b"/usr/bin/printenv"), [Case((Step(tuple(env), env=env),))])
    (plain,) = worker.replay(request)
    (traced,) = worker.replay(replace(request, trace=True))
    assert traced.trace and traced.observation == plain.observation


def test_with_no_sandbox_a_killed_worker_is_replaced():
    with Worker(open_sandbox("none"), SandboxSpec()) as worker:
        assert "it was killed" in bash(worker, "kill -9 $PPID").harness_error
        assert bash(worker, "setsid sleep 4322 & sleep 0.1").lingered
        assert not processes_naming("sleep 4322")


def test_a_message_cannot_run_code():
    stream = io.BytesIO()
    send(stream, os.getcwd)
    stream.seek(0)
    with pytest.raises(pickle.UnpicklingError):
        receive(stream)


@pytest.mark.slow
def test_where_no_sandbox_works_only_the_demo_goes_on(tmp_path):
    bare = {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    refused = cli("run", write_task(tmp_path, {"tool.c": ""}), "--out", tmp_path / "out", env=bare)
    assert refused.returncode == 2
    assert "apt-get install bubblewrap" in refused.stderr
    demo = cli("demo", "--runs", "20", "--out", tmp_path / "out", env=bare)
    assert demo.returncode == 0, demo.stderr
    assert "goes on with no sandbox" in demo.stderr
