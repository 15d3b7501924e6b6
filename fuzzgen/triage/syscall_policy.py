"""Judges a traced case: what it tried to change or read outside its own folders.

Attempts count, not successes. The sandbox's refusal looks like any other error, but a suite runs with no sandbox.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fuzzgen.case import WORKING_FOLDER
from fuzzgen.harness import from_name, printable, to_name
from fuzzgen.triage.processes import calls_outside, child_of, program_of
from fuzzgen.triage.reads import is_installed, is_listed, is_public, suggested_reads, within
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
    r"|(shm|sem|msg)(get|ctl)|mq_open|io_uring_setup|ptrace|process_vm_writev"
)
_ACTS_ON_PROCESS = re.compile(r"t?g?kill|rt_(tg)?sigqueueinfo|prlimit64|setpriority")
_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|std(in|out|err)|(fd|pts)/\d+)|/proc/self/(exe|fd/\d+)")

# What the loader, libc and the runtimes of Rust and Go read by themselves. These reads are allowed: the reruns under
# other conditions catch any effect on the output.
_READ_BY_RUNTIMES = re.compile(
    r"/etc/(ld\.so\..*|nsswitch\.conf|passwd|group|localtime|locale\.alias|selinux/config)|(/var)?/run/nscd/socket"
    r"|/usr/(lib|share)/locale(-langpack)?(/.*)?|/usr/lib.*/gconv/.*|/usr/share/zoneinfo/(Etc/)?UTC|/(sys/fs/)?selinux"
    r"|/proc/(self|thread-self|\d+)(/.*)?|/sys/(devices/system/cpu|fs/cgroup|kernel/mm)(/.*)?"
    r"|(/etc|(/usr)?/lib|/usr/share)/terminfo(/(x|78)(/xterm(-256color)?)?)?|/proc/sys/net/core/somaxconn"
)
# The exceptions: figures that no rerun varies. A case that reads one is run again without it, as for any host file.
_PROCESS_FIGURES = re.compile(r"/proc/(self|thread-self|\d+)/(stat|statm|status|limits|mounts|io|sched|smaps.*|oom_.*)")
# Programs that every grader has, and that behave alike on all of them when they succeed.
STANDARD_PROGRAMS = frozenset(
    {"sh", "cat", "echo", "printf", "true", "false", "test", "head", "tail", "tr", "sort", "cp", "mv", "rm", "mkdir"}
)
# Programs that run whatever they are told to. Listing one does not allow what it starts.
_SHELLS = frozenset({"sh", "dash", "bash", "zsh", "ksh", "fish", "env", "xargs", "nice", "nohup", "timeout"})
# What a tool passes through on the way to its own parts.
_INSTALLATION_FOLDER = re.compile(
    r"/usr|/etc(/alternatives(/.*)?)?|(/usr(/local)?)?(/(s?bin|share|libexec|lib(32|64)?(/[^/]+-linux-[^/]+)?))?"
    r"|/usr/[^/]+-linux-[^/]+(/.*)?"
)
_NOT_FOUND = ("ENOENT", "ENOTDIR", "ENAMETOOLONG")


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
        return not path or within(path, own)

    def encloses(self, path: str) -> bool:
        return within(self.root, [path]) or within(self.program, [path])

    def names(self, text: str) -> bool:
        return from_name(text) in self.inputs

    def lists(self, path: str) -> bool:
        return is_listed(path, self.reads)

    def is_other_program(self, path: str) -> bool:
        return not self.owns(path) and path not in (self.program, "/proc/self/exe")

    def allows_program(self, path: str) -> bool:
        return posixpath.basename(path) in STANDARD_PROGRAMS or self.lists(path)

    def is_helper(self, path: str) -> bool:
        return self.is_other_program(path) and not self.allows_program(path)

    def is_listed_tool(self, path: str) -> bool:
        """Whether the program may start other programs and read installed files, as a compiler's driver does."""
        return self.lists(path) and posixpath.basename(path) not in _SHELLS | STANDARD_PROGRAMS


def forbid_escapes(calls: Sequence[Syscall], bounds: CaseBounds) -> None:
    own_pids = {call.pid for call in calls} | set(filter(None, map(child_of, calls)))
    opens_other_process = any(call.name == "pidfd_open" and not _acts_on_own_process(call, own_pids) for call in calls)
    for call in calls:
        if _SYSTEM_WIDE.fullmatch(call.name):
            raise Refusal(RefusalReason.ESCAPES, f"it calls {call.name}, which reaches beyond the case", call.name)
        by_id = _ACTS_ON_PROCESS.fullmatch(call.name) and not _acts_on_own_process(call, own_pids)
        # A descriptor for a process comes from starting it, from pidfd_open, or from opening its folder in /proc.
        by_descriptor = call.name == "pidfd_send_signal" and (opens_other_process or _has_a_path(call))
        if by_id or by_descriptor:
            raise Refusal(RefusalReason.ESCAPES, f"it calls {call.name} on a process that is not its own", call.name)
        if call.name in ("mmap", "mremap") and call.error == "ENOMEM":
            raise Refusal(
                RefusalReason.MACHINE, "it runs out of memory, and a grader may have more", "the amount of memory"
            )
        if "chown" in call.name and call.error in (
            "EINVAL",
            "EPERM",
        ):  # this fails in the sandbox, but not for a real root
            raise Refusal(RefusalReason.USER, "it gives a file to another user, which only root may do", call.name)
        if call.name.startswith("mknod") and re.search("S_IF(CHR|BLK)", call.arguments):
            raise Refusal(RefusalReason.USER, "it makes a device, which only root may do", call.name)
        for operand in call.operands:
            if not bounds.owns(operand.path) and _changes(call, operand, bounds):
                raise Refusal(
                    RefusalReason.ESCAPES,
                    f"it tries to change {_shown(operand)} ({call.name}), outside its own folders",
                    _shown(operand),
                )


def forbid_unknown_surroundings(calls: Sequence[Syscall], bounds: CaseBounds) -> None:
    """Refuses a case that lists a folder of the host, or that does not find a program which it wants to start.

    On a grader, its later keys would act on whatever that machine has there.
    """
    started = set(map(posixpath.basename, filter(None, map(program_of, calls))))
    for call in without_helper_calls(calls, bounds):
        path = call.operands[0].path if call.name == "execve" and call.error and call.operands else ""
        name = posixpath.basename(path)
        if bounds.is_helper(path) and name not in started and not bounds.names(name):
            raise Refusal(RefusalReason.HOST_FILE, f"it tries to start {name}, which a grader may have", name)
    listed = _listed_folders(calls)
    for _, operand in _host_lookups(without_helper_calls(calls, bounds), bounds):
        if operand.path in listed:
            detail = f"it lists {_shown(operand)}, outside its own folders"
            raise Refusal(RefusalReason.ESCAPES, detail, "a folder outside its own")


def _listed_folders(calls: Sequence[Syscall]) -> set[str]:
    return {operand.path for call in calls if call.name == "getdents64" for operand in call.operands}


def _has_a_path(call: Syscall) -> bool:
    return any(operand.path for operand in call.operands)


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
    """Returns the paths of the host's programs that the case started."""
    return tuple(sorted({path for path in map(program_of, calls) if path and bounds.is_other_program(path)}))


def helpers_started(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[str, ...]:
    """Returns the programs that are not allowed. What they start, and what a listed tool starts, is part of them."""
    direct = calls_outside(calls, lambda path: bounds.is_helper(path) or bounds.is_listed_tool(path))
    return tuple(filter(bounds.is_helper, programs_started(direct, bounds)))


def without_helper_calls(calls: Sequence[Syscall], bounds: CaseBounds) -> list[Syscall]:
    helpers = helpers_started(calls, bounds)
    return calls_outside(calls, helpers.__contains__)


def host_files(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[str, ...]:
    """Returns the host's files that the case found. Refuses a case that looked for one that a grader may have."""
    found = set()
    for call, operand in _host_lookups(calls, bounds):
        if call.error not in _NOT_FOUND:
            found.add(operand.written)
        elif _may_exist(operand, bounds) and not _is_unshown_config_file(operand.path, bounds):
            raise host_refusal("it looks for", [operand.written])
    return tuple(sorted(found))


def unshown_config_files(calls: Sequence[Syscall], bounds: CaseBounds) -> tuple[str, ...]:
    """Returns the public files of /etc that the program looked for unasked, and that only the sandbox lacks."""
    missing = {operand.path for call, operand in _host_lookups(calls, bounds) if call.error in _NOT_FOUND}
    return tuple(sorted(path for path in missing if _is_unshown_config_file(path, bounds)))


def _is_unshown_config_file(path: str, bounds: CaseBounds) -> bool:
    if not bounds.on_host or not within(path, ["/etc"]) or bounds.names(posixpath.basename(path)):
        return False
    return os.path.isfile(path) and is_public(path)


def _host_lookups(calls: Sequence[Syscall], bounds: CaseBounds) -> Iterator[tuple[Syscall, PathOperand]]:
    """Yields each use of a host path that the task does not allow, and that is not routine."""
    libraries = {
        posixpath.basename(operand.path).partition(".so")[0]
        for call in calls
        if call.name == "execve" or (call.name == "mmap" and "PROT_EXEC" in call.arguments)
        for operand in call.operands
    }
    not_by_tools = set(calls_outside(calls, bounds.is_listed_tool))
    listed = _listed_folders(calls)
    for call, operand in ((each, operand) for each in calls for operand in each.operands if operand.written):
        path = operand.path
        if bounds.owns(path) or path == bounds.program or _DEVICES.fullmatch(path) or bounds.lists(path):
            continue
        if call.name == "execve" or "O_TMPFILE" in call.arguments:
            continue
        is_parent = bounds.encloses(path) or any(is_listed(entry, [path]) for entry in bounds.reads)
        is_parent |= path in ("/proc", "/proc/self") and bounds.names(to_name(WORKING_FOLDER))
        is_parent_lookup = is_parent and not call.name.startswith("open")  # as realpath does
        is_library = posixpath.basename(path).partition(".so")[0] in libraries
        is_routine = _READ_BY_RUNTIMES.fullmatch(path) and not _PROCESS_FIGURES.fullmatch(path)
        is_routine = is_routine or (path == "/tmp" and path not in listed)  # every grader has it
        is_part_of_tool = call not in not_by_tools and (is_installed(path) or _INSTALLATION_FOLDER.fullmatch(path))
        is_expected = is_parent_lookup or is_library or is_routine or is_part_of_tool
        if not is_expected or _case_names_exact_path(operand.written, bounds):
            yield call, operand


def allowed_files_used(calls: Sequence[Syscall], bounds: CaseBounds) -> set[str]:
    """Returns the listed paths that the case found, and the installed files that listed tools opened or started."""
    calls = without_helper_calls(calls, bounds)
    not_by_tools = set(calls_outside(calls, bounds.is_listed_tool))
    used = set()
    for call in calls:
        is_use_by_tool = call not in not_by_tools and call.name.startswith(("open", "execve"))
        for path in (operand.path for operand in call.operands if operand.written and not call.error):
            if bounds.lists(path) or (is_use_by_tool and is_installed(path) and not _READ_BY_RUNTIMES.fullmatch(path)):
                used.add(path)
    return used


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


def host_refusal(relation: str, paths: Sequence[str]) -> Refusal:
    """`relation` says what the case does with the paths, such as "it starts"."""
    causes = suggested_reads(paths) or paths
    advice = "which may differ on a grader's machine; if every grader has it, list it in program.reads"
    detail = f"{relation} {_shown_paths(paths)}, {advice}"
    return Refusal(RefusalReason.HOST_FILE, detail, _shown_paths(causes), tuple(paths))


def _shown_paths(paths: Sequence[str]) -> str:
    return ", ".join(printable(from_name(path))[:200] for path in paths[:3])
