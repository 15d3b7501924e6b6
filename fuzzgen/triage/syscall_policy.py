"""Judges a traced case: what it tried to change or read outside its own folders.

Attempts count, not successes. The sandbox's refusal looks like any other error, but a suite runs with no sandbox.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fuzzgen.harness import from_name, printable
from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.strace import PathOperand, Syscall

_CHANGES = re.compile(
    r"(unlink|mkdir|mknod|rename|link|symlink|f?chmod|[fl]?chown|futimes|utimens)(at2?)?"
    r"|rmdir|truncate|creat|utimes?|[fl]?(set|remove)xattr|bind|connect|sendto"
)
_WRITE_FLAGS = re.compile(r"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_SYSTEM_WIDE = re.compile(
    r"u?mount2?|move_mount|fsopen|chroot|pivot_root|swapo(n|ff)|acct|quotactl|reboot|syslog|set(host|domain)name"
    r"|settimeofday|clock_(settime|adjtime)|adjtimex|f?init_module|delete_module|kexec_load|add_key|keyctl|bpf|setns"
    r"|(shm|sem|msg)(get|ctl)|mq_open|io_uring_setup|pidfd_send_signal|ptrace|process_vm_writev"
)
_ACTS_ON_PROCESS = re.compile(r"t?g?kill|rt_(tg)?sigqueueinfo|prlimit64|setpriority")
_NETWORK = re.compile(r"AF_(INET|PACKET|VSOCK|BLUETOOTH)|sun_path=@")
_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|std(in|out|err)|(fd|pts)/\d+)|/proc/self/(exe|fd/\d+)")

# What the loader, libc and the runtimes of Rust and Go read by themselves. These reads are allowed: the reruns under
# other conditions catch any effect on the output.
_READ_BY_RUNTIMES = re.compile(
    r"/etc/(ld\.so\..*|nsswitch\.conf|passwd|group|localtime|locale\.alias|selinux/config)|(/var)?/run/nscd/socket"
    r"|/usr/(lib|share)/locale(-langpack)?(/.*)?|/usr/lib.*/gconv/.*|/usr/share/zoneinfo/(Etc/)?UTC|/(sys/fs/)?selinux"
    r"|/proc/(self|thread-self|\d+)(/.*)?|/sys/(devices/system/cpu|fs/cgroup|kernel/mm)(/.*)?"
)
# The exceptions: figures that no rerun varies. A case that reads one is run again without it, as for any host file.
_PROCESS_FIGURES = re.compile(r"/proc/(self|thread-self|\d+)/(stat|statm|status|limits|mounts|io|sched|smaps.*|oom_.*)")
# Programs that every grader has, and that behave alike on all of them when they succeed.
STANDARD_PROGRAMS = frozenset(
    {"sh", "cat", "echo", "printf", "true", "false", "test", "head", "tail", "tr", "sort", "cp", "mv", "rm", "mkdir"}
)


@dataclass(frozen=True)
class CaseBounds:
    """What a case may touch."""

    root: str  # the folder that holds the case's own folders
    program: str
    reads: Sequence[str]  # the host paths that the task allows
    inputs: bytes  # all of the case's text, to tell a path that it names from one that the program looks at unasked
    on_host: bool  # whether what is missing from the sandbox may still exist on this machine

    def owns(self, path: str) -> bool:
        own = (f"{self.root}/{folder}" for folder in ("work", "home", "tmp", "bin"))
        return not path or _within(path, own)

    def encloses(self, path: str) -> bool:
        return _within(self.root, [path]) or _within(self.program, [path])

    def names(self, text: str) -> bool:
        return from_name(text) in self.inputs


def _within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


def forbid_escapes(calls: Sequence[Syscall], bounds: CaseBounds) -> None:
    own_pids = {call.pid for call in calls} | {int(call.result) for call in calls if _started_a_process(call)}
    for call in calls:
        if _SYSTEM_WIDE.fullmatch(call.name):
            raise Refusal(RefusalReason.ESCAPES, f"it calls {call.name}, which reaches beyond the case")
        if call.name in ("socket", "connect", "bind", "sendto") and _NETWORK.search(call.arguments):
            raise Refusal(RefusalReason.ESCAPES, "it tries to use the network")
        if _ACTS_ON_PROCESS.fullmatch(call.name) and not _acts_on_own_process(call, own_pids):
            raise Refusal(RefusalReason.ESCAPES, f"it calls {call.name} on a process that is not its own")
        if call.name in ("mmap", "mremap") and call.error == "ENOMEM":
            raise Refusal(RefusalReason.MACHINE, "it runs out of memory, and a grader may have more")
        if "chown" in call.name and call.error in (
            "EINVAL",
            "EPERM",
        ):  # this fails in the sandbox, but not for a real root
            raise Refusal(RefusalReason.USER, "it gives a file to another user, which only root may do")
        if call.name.startswith("mknod") and re.search("S_IF(CHR|BLK)", call.arguments):
            raise Refusal(RefusalReason.USER, "it makes a device, which only root may do")
        for operand in call.operands:
            if not bounds.owns(operand.path) and _changes(call, operand, bounds):
                raise Refusal(
                    RefusalReason.ESCAPES,
                    f"it tries to change {_shown(operand)} ({call.name}), outside its own folders",
                )


def _started_a_process(call: Syscall) -> bool:
    return call.name.startswith(("clone", "fork", "vfork")) and call.result.isdigit()


def _acts_on_own_process(call: Syscall, own_pids: set[int]) -> bool:
    pid = re.match(r"(?:PRIO_PROCESS, )?(-?\d+)", call.arguments)
    return pid is not None and abs(int(pid[1])) in {0, *own_pids}


def _changes(call: Syscall, operand: PathOperand, bounds: CaseBounds) -> bool:
    if call.name.startswith("open"):
        nameless = "O_TMPFILE" in call.arguments and operand.path == "/tmp"
        return bool(_WRITE_FLAGS.search(call.arguments)) and not nameless and not _DEVICES.fullmatch(operand.path)
    if call.name.startswith("mkdir") and bounds.encloses(operand.path):  # as `mkdir -p` does on its way down
        return False
    if call.name == "connect" and operand.path.endswith("/nscd/socket"):  # as libc does to look up a user
        return False
    return bool(_CHANGES.fullmatch(call.name))


def _shown(operand: PathOperand) -> str:
    return printable(from_name(operand.written or operand.path))[:200]


def programs_started(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[str, ...]:
    started = {call.operands[0].path for call in calls if call.name == "execve" and call.operands and not call.error}
    others = {path for path in started if not bounds.owns(path) and path not in (bounds.program, "/proc/self/exe")}
    for path in sorted(others):
        if posixpath.basename(path) not in STANDARD_PROGRAMS and not _within(path, bounds.reads):
            raise Refusal(RefusalReason.HOST_FILE, _unlisted(f"it starts {printable(path)}"), reads=(path,))
    return tuple(sorted({posixpath.basename(path) for path in others}))


def host_files(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[str, ...]:
    """Returns the host's files that the case found. Refuses a case that looked for one that a grader may have."""
    libraries = {
        posixpath.basename(operand.path).partition(".so")[0]
        for call in calls
        if call.name == "execve" or (call.name == "mmap" and "PROT_EXEC" in call.arguments)
        for operand in call.operands
    }
    found = set()
    for call, operand in ((each, operand) for each in calls for operand in each.operands if operand.written):
        path = operand.path
        if bounds.owns(path) or path == bounds.program or _DEVICES.fullmatch(path) or _within(path, bounds.reads):
            continue
        if call.name == "execve" or "O_TMPFILE" in call.arguments:
            continue
        is_parent_lookup = bounds.encloses(path) and not call.name.startswith("open")  # as realpath does
        is_library = posixpath.basename(path).partition(".so")[0] in libraries
        is_routine = _READ_BY_RUNTIMES.fullmatch(path) and not _PROCESS_FIGURES.fullmatch(path)
        if (is_parent_lookup or is_library or is_routine) and not _case_names_exact_path(operand.written, bounds):
            continue
        if call.error not in ("ENOENT", "ENOTDIR", "ENAMETOOLONG"):
            found.add(operand.written)
        elif _may_exist(operand, bounds):
            raise Refusal(RefusalReason.HOST_FILE, _unlisted(f"it looks for {_shown(operand)}"), reads=(path,))
    return tuple(sorted(found))


def missing_files(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[bytes, ...]:
    """Returns the files that the case did not find in its working folder and its home, named as in a case."""
    prefixes = {f"{bounds.root}/work/": "", f"{bounds.root}/home/": "~/"}
    paths = (operand.path for call in calls if call.error == "ENOENT" for operand in call.operands)
    names = (prefixes[folder] + path[len(folder) :] for path in paths for folder in prefixes if path.startswith(folder))
    return tuple(dict.fromkeys(map(from_name, names)))


def _case_names_exact_path(written: str, bounds: CaseBounds) -> bool:
    """Whether the case holds this very path, rather than a longer one that starts with it."""
    return bounds.names(written) and bool(re.search(re.escape(from_name(written)) + rb"(?![\w/.-])", bounds.inputs))


def _may_exist(operand: PathOperand, bounds: CaseBounds) -> bool:
    """Whether a path that the sandbox lacks is on this machine, or is the case's own guess in a system folder."""
    if bounds.on_host and os.path.lexists(operand.path):
        return True
    top = "/" + operand.path.split("/")[1]
    if not operand.written.startswith("/"):
        return bounds.names("..")
    return bounds.names(top) and top in ("/tmp", "/var", "/etc", "/home", "/root", "/usr", "/proc", "/sys", "/dev")


def depends_on(paths: Sequence[str]) -> Refusal:
    detail = _unlisted(f"its result depends on {printable(', '.join(paths[:3]))}")
    return Refusal(RefusalReason.HOST_FILE, detail, reads=tuple(paths))


def _unlisted(what: str) -> str:
    return f"{what}, which may differ on a grader's machine; if every grader has it, list it in program.reads"
