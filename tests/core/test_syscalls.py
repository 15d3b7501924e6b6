"""Parsing strace's log, and judging the calls in it. The logs are written here, and none of their calls is made."""

import re

import pytest

from fuzzgen.triage import Refusal
from fuzzgen.triage.network_policy import forbid_network
from fuzzgen.triage.questions import facts_asked
from fuzzgen.triage.strace import read_trace
from fuzzgen.triage.syscall_policy import CaseBounds, forbid_escapes, helpers_started, host_files, programs_started

ROOT = "/scratch/case"
WORK = f"{ROOT}/work"
PROGRAM = "/opt/gold/executable"
MISSING = "-1 ENOENT (No such file or directory)"
READ_ONLY = "-1 EROFS (Read-only file system)"


def launch(pid):
    """What a step's log starts with: bash, which sets argv[0] and then becomes the program."""
    return [
        f'{pid} execve("/bin/bash", 0x7ffc10, 0x7ffc20) = 0',
        f'{pid} openat(AT_FDCWD<{WORK}>, "/dev/tty", O_RDWR) = -1 ENXIO (No such device or address)',
        f'{pid} execve("{PROGRAM}", 0x5510, 0x5520) = 0',
    ]


def calls(*lines, links=None):
    """Parses a step's log, after writing its strings and paths in hex as `strace -xx` does."""

    def in_hex(found):
        return found[0][0] + "".join(f"\\x{byte:02x}" for byte in found[0][1:-1].encode()) + found[0][-1]

    log = re.sub(r'"[^"]*"|<[^>]*>', in_hex, "\n".join([*launch(7), *lines, ""]))
    return list(read_trace(log.encode(), {PROGRAM}, WORK, links or {}))


def paths(*lines, **options):
    return [[operand.path for operand in call.operands] for call in calls(*lines, **options)]


def bounds(inputs=b"", reads=(), on_host=False):
    return CaseBounds(ROOT, PROGRAM, reads, inputs, on_host)


def opening(path, flags="O_RDONLY", result="3"):
    return f'7 openat(AT_FDCWD<{WORK}>, "{path}", {flags}) = {result}'


def test_a_call_is_read_with_its_process_result_and_error_and_the_launcher_is_left_out():
    (call,) = calls(opening("in.txt", result=MISSING))
    assert (call.pid, call.name, call.result, call.error) == (7, "openat", "-1", "ENOENT")
    assert [(operand.written, operand.path) for operand in call.operands] == [("in.txt", f"{WORK}/in.txt")]


def test_a_file_name_that_looks_like_a_call_is_only_a_name():
    name = "a) = 0\n7 reboot() = 0"
    assert paths(opening(name)) == [[f"{WORK}/{name}"]]


def test_a_path_is_resolved_from_its_descriptor_or_the_last_successful_chdir():
    lines = ['7 chdir("sub") = 0', f'7 chdir("gone") = {MISSING}', '7 unlink("a") = 0']
    assert paths(*lines, '7 unlinkat(3</srv>, "b", 0) = 0')[2:] == [[f"{WORK}/sub/a"], ["/srv/b"]]


def test_each_step_starts_in_the_working_folder():
    assert paths('7 chdir("sub") = 0', *launch(9), '9 unlink("a") = 0') == [[f"{WORK}/sub"], [f"{WORK}/a"]]


def test_a_child_starts_in_its_parents_folder():
    assert paths('7 chdir("sub") = 0', "7 vfork() = 8", '8 unlink("a") = 0')[-1] == [f"{WORK}/sub/a"]


def test_the_cases_symlinks_are_followed():
    assert paths(opening("link/a"), links={f"{WORK}/link": "sub"}) == [[f"{WORK}/sub/a"]]


def test_a_symlink_is_followed_after_the_program_makes_and_renames_it():
    lines = ['7 symlink("/srv", "link") = 0', '7 rename("link", "moved") = 0', opening("moved/a")]
    assert paths(*lines)[-1] == ["/srv/a"]


def test_a_pipe_has_no_path():
    assert paths("7 fchmod(1<pipe:[42]>, 0600) = 0") == [[""]]


@pytest.mark.parametrize(
    ("line", "reason", "detail"),
    [
        (opening("/srv/a", "O_WRONLY|O_CREAT, 0666", READ_ONLY), "escapes", "change /srv/a"),
        (f'7 unlink("../../a") = {MISSING}', "escapes", "change ../../a"),
        (f'7 mkdir("{WORK}-other", 0777) = 0', "escapes", "outside its own folders"),
        (f'7 rename("a", "/srv/a") = {READ_ONLY}', "escapes", "change /srv/a"),
        (f'7 connect(3<socket:[9]>, {{sa_family=AF_UNIX, sun_path="/srv/s"}}, 110) = {MISSING}', "escapes", "/srv/s"),
        ("7 kill(99, SIGTERM) = -1 ESRCH (No such process)", "escapes", "not its own"),
        ('7 sethostname("a", 1) = -1 EPERM (Operation not permitted)', "escapes", "sethostname"),
        ("7 mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, -1, 0) = -1 ENOMEM (Cannot allocate memory)", "machine", "memory"),
        ('7 chown("a", 5, 5) = -1 EINVAL (Invalid argument)', "user", "another user"),
        ('7 mknod("a", S_IFCHR|0600, makedev(0x1, 0x3)) = -1 EPERM (Operation not permitted)', "user", "device"),
    ],
)
def test_an_attempt_to_reach_outside_the_case_is_refused_even_if_it_failed(line, reason, detail):
    with pytest.raises(Refusal) as refused:
        forbid_escapes(calls(line), bounds())
    assert refused.value.reason == reason
    assert detail in refused.value.detail


def addressed(call, host, port):
    if ":" in host:
        address = f'sa_family=AF_INET6, sin6_port=htons({port}), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "{host}")'
    else:
        address = f'sa_family=AF_INET, sin_port=htons({port}), sin_addr=inet_addr("{host}")'
    return f"7 {call}(3<socket:[9]>, {{{address}}}, 16) = 0"


@pytest.mark.parametrize(
    ("line", "ports", "detail"),
    [
        ("7 socket(AF_INET, SOCK_STREAM, IPPROTO_IP) = 3<socket:[9]>", (), "network"),
        ("7 socket(AF_INET, SOCK_RAW, IPPROTO_ICMP) = 3<socket:[9]>", (20_001,), "network"),
        (addressed("connect", "192.0.2.1", 20_001), (20_001,), "not the case's own"),
        (addressed("sendto", "127.0.0.1", 53), (20_001,), "not the case's own"),
        (addressed("bind", "::", 20_001), (20_001,), "not loopback"),
        (addressed("bind", "::1", 8080), (20_001,), "fixed port"),
    ],
)
def test_a_case_may_use_only_its_own_ports_of_loopback(line, ports, detail):
    allowed = [addressed("bind", "::ffff:127.0.0.1", 0), *(addressed("connect", "127.0.0.1", each) for each in ports)]
    forbid_network(calls(*allowed[: 2 * len(ports)]), ports)
    with pytest.raises(Refusal, match=f"escapes: .*{detail}"):
        forbid_network(calls(line), ports)


@pytest.mark.parametrize(
    "lines",
    [
        [opening("new", "O_WRONLY|O_CREAT, 0666")],
        [opening(f"{ROOT}/home/.rc", "O_RDWR")],
        [opening("/dev/null", "O_WRONLY")],
        [opening("/tmp", "O_RDWR|O_TMPFILE, 0600")],
        ['7 mkdir("/scratch", 0777) = -1 EEXIST (File exists)'],
        ["7 vfork() = 8", "7 kill(8, SIGTERM) = 0"],
        [opening("/etc/ld.so.cache"), opening("/etc/passwd")],
        [
            opening("/lib/libz.so.1"),
            "7 mmap(NULL, 4096, PROT_READ|PROT_EXEC, MAP_PRIVATE, 3</lib/libz.so.1.2>, 0) = 0x7f",
        ],
        [opening("/etc/toolrc", result=MISSING)],
    ],
)
def test_ordinary_calls_neither_escape_nor_count_as_host_files(lines):
    parsed = calls(*lines)
    assert len(parsed) == len(lines)
    forbid_escapes(parsed, bounds())
    assert host_files(parsed, bounds()) == ()


def test_a_host_file_that_is_read_is_reported_unless_the_task_allows_it():
    parsed = calls(opening("/usr/share/dict/words"))
    assert host_files(parsed, bounds()) == ("/usr/share/dict/words",)
    assert host_files(parsed, bounds(reads=["/usr/share/dict"])) == ()


def test_a_file_that_libc_reads_counts_as_a_host_file_if_the_case_names_it():
    assert host_files(calls(opening("/etc/group")), bounds(inputs=b"--input /etc/group")) == ("/etc/group",)


def test_a_cases_own_guess_in_a_system_folder_is_refused():
    with pytest.raises(Refusal, match="host-file: it looks for /etc/toolrc"):
        host_files(calls(opening("/etc/toolrc", result=MISSING)), bounds(inputs=b"--config /etc/toolrc"))


def test_a_file_that_only_the_sandbox_hides_is_refused(tmp_path):
    parsed = calls(opening(tmp_path, result=MISSING))
    assert host_files(parsed, bounds(on_host=False)) == ()
    with pytest.raises(Refusal, match="host-file: it looks for"):
        host_files(parsed, bounds(on_host=True))


def test_a_program_is_a_helper_unless_it_is_standard_or_listed():
    shell = ["7 vfork() = 8", '8 execve("/bin/sh", 0x10, 0x20) = 0']
    parsed = calls(*shell, '8 execve("/usr/bin/less", 0x10, 0x20) = 0')
    assert programs_started(parsed, bounds()) == ("/bin/sh", "/usr/bin/less")
    assert helpers_started(parsed, bounds(reads=["/bin/less"])) == ()
    assert helpers_started(parsed, bounds()) == ("/usr/bin/less",)
    assert helpers_started(parsed, bounds(reads=["/bin/sh"])) == ("/usr/bin/less",)


def test_a_listed_tool_may_use_what_is_installed_but_not_what_describes_the_machine():
    parsed = calls(
        '8 execve("/usr/bin/cc", 0x10, 0x20) = 0',
        "7 vfork() = 8",
        '9 execve("/usr/lib/gcc/cc1", 0x10, 0x20) = 0',
        "8 vfork() = 9",
        *(opening(path).replace("7", "9", 1) for path in ("/usr/include/stdio.h", "/proc/meminfo")),
        opening("/usr/include/time.h"),
    )
    assert helpers_started(parsed, bounds()) == ("/usr/bin/cc",)
    assert helpers_started(parsed, bounds(reads=["/usr/bin/cc"])) == ()
    assert host_files(parsed, bounds(reads=["/usr/bin/cc"])) == ("/proc/meminfo", "/usr/include/time.h")


def test_a_signal_through_a_descriptor_may_reach_only_the_cases_own_processes():
    def signalling(descriptor):
        return f"7 pidfd_send_signal(3<{descriptor}>, SIGTERM, NULL, 0) = 0"

    forbid_escapes(calls("7 pidfd_open(7, 0) = 3", signalling("anon_inode:[pidfd]")), bounds())
    for lines in (["7 pidfd_open(99, 0) = 3", signalling("anon_inode:[pidfd]")], [signalling("/proc/99")]):
        with pytest.raises(Refusal, match="escapes: it calls pidfd_send_signal on a process that is not its own"):
            forbid_escapes(calls(*lines), bounds())


def test_what_runtimes_ask_for_themselves_calls_for_no_further_run():
    routine = ["7 prlimit64(0, RLIMIT_STACK, NULL, 0x7f) = 0", "7 getpid() = 7", "7 tgkill(7, 8, SIGURG) = 0"]
    assert facts_asked(calls(*routine), bounds()) == set()
    assert facts_asked(calls(*routine, "7 getpid() = 7", "7 uname(0x7f) = 0"), bounds()) == {"pid", "kernel"}
