"""Starts a step under strace. This runs in the sandbox, so it uses only the standard library."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from dataclasses import replace

from fuzzgen.harness.v1.replay import BASE_ENV, Program, Step

# "?" makes strace ignore a system call that this architecture lacks.
TRACED_CALLS = (
    "%file,%network,%ipc,%process,mmap,mremap,fchdir,fchmod,fchown,fsetxattr,ptrace,process_vm_writev,"
    "?pidfd_open,?pidfd_send_signal,"
    "setpriority,prlimit64,sethostname,setdomainname,settimeofday,clock_settime,adjtimex,clock_adjtime,reboot,syslog,"
    "init_module,finit_module,delete_module,kexec_load,add_key,keyctl,bpf,setns,mq_open,?io_uring_setup,"
    "uname,sysinfo,?getrlimit,fstatfs,getrusage,times,getdents64,getpid,getppid,getrandom,"
    "getuid,geteuid,getresuid,getgid,getegid,getresgid,getgroups,capget,setuid,setreuid,setresuid"
)
FORMAT_OPTIONS = (
    "-y",
    "-xx",
    "-s1024",
    "--quiet=all",
    "--signal=none",
    "--status=!detached",
    "--verbose=connect,bind,sendto,sendmsg,sendmmsg,openat2",
    "--raw=getrandom",
)
# Variables that strace, bash or their loader would act on, or warn about.
_AFFECTS_LAUNCHER = re.compile(rb"(LC_|LD_|MALLOC_|BASH_)\w+|LANG|LANGUAGE|SHELL|GLIBC_TUNABLES|POSIXLY_CORRECT")
# Without these, bash would load a locale and look up the user, which doubles the cost of a short trace.
_LAUNCHER_ENV = {b"LC_ALL": b"C", b"SHELL": b"sh"}


def under_strace(step: Step, program: Program, log: bytes, hidden: tuple[str, ...]) -> tuple[Step, Program]:
    """Returns the step and program that append a trace to `log`. The program is told that `hidden` paths do not exist.

    Bash sets argv[0], which strace itself can do only from version 6.5. It also sets the variables that are withheld
    from the two of them, so that no message of theirs reaches the step's stderr.
    """
    strace, bash = (shutil.which(name, path=BASE_ENV[b"PATH"].decode()) or name for name in ("strace", "bash"))
    filter_options = [f"--trace={TRACED_CALLS}"]
    if hidden:
        filter_options = ["--trace=%file", "--inject=%file:error=ENOENT", *(f"-P{path}" for path in hidden)]
    env = {**program.env, **step.env}
    withheld = {name: value for name, value in env.items() if _AFFECTS_LAUNCHER.fullmatch(name)}
    exports = "".join(f"export {shlex.quote(os.fsdecode(name + b'=' + value))}; " for name, value in withheld.items())
    script = f'{{ export -n _ LC_ALL SHELL; {exports}}} 2>/dev/null; exec -a "$0" "$@"'
    launcher = [strace, "-f", "--seccomp-bpf", *FORMAT_OPTIONS, *filter_options, "-Ao", os.fsdecode(log)]
    if getattr(step, "actions", ()):  # the program itself must be the child that gets the signals and is waited for
        launcher.append("--daemonize=session")
    launcher += [bash, "-pc", script]
    passed = {name: value for name, value in env.items() if name not in withheld}
    return replace(step, env=passed), replace(program, env=_LAUNCHER_ENV, launcher=tuple(map(os.fsencode, launcher)))
