"""Reads from a trace what a case asked about the machine. Only a case that asked pays for runs with other answers."""

import re
from collections import Counter
from collections.abc import Sequence

from fuzzgen.sandbox import Fact
from fuzzgen.triage.strace import Syscall
from fuzzgen.triage.syscall_policy import CaseBounds

_FACTS: dict[str, tuple[Fact, ...]] = {
    "uname": ("kernel",),
    "sysinfo": ("uptime", "load", "memory"),
    "statfs": ("disk",),
    "fstatfs": ("disk",),
    "getrusage": ("elapsed", "memory"),
    "times": ("elapsed", "uptime"),
    "getdents64": ("listing",),
    "getppid": ("pid",),
}
_LIMIT_READ_AT_START = re.compile(r"RLIMIT_(STACK|NOFILE)")  # by libc and by Go
_STAT = re.compile(r"l?stat|newfstatat|statx")
_IDENTITY = re.compile(r"[gs]et(e|re|res)?[ug]id|getgroups|capget")
_PROCESS_BY_NUMBER = re.compile(r"/proc/\d+(/|$)")

# How often a case used each source of random numbers, with the bytes that it took where the trace shows them.
RandomSources = frozenset[tuple[str, int]]


def facts_asked(calls: Sequence[Syscall], bounds: CaseBounds) -> frozenset[Fact]:
    facts = {fact for call in calls for fact in _FACTS.get(call.name, ())}
    if any(
        call.name in ("prlimit64", "getrlimit") and not _LIMIT_READ_AT_START.search(call.arguments) for call in calls
    ):
        facts.add("limits")
    counts = Counter(call.name for call in calls)
    if counts["getpid"] > counts["tgkill"]:  # Go's scheduler asks each time that it signals one of its threads
        facts.add("pid")
    made = {operand.path for call in calls if _makes_a_file(call) for operand in call.operands}
    examined = {
        operand.path for call in calls if _STAT.fullmatch(call.name) for operand in call.operands if operand.written
    }
    if any(map(bounds.owns, made & examined)):
        facts.add("file times")
    if any(_PROCESS_BY_NUMBER.match(operand.written) for call in calls for operand in call.operands):
        facts.discard("pid")  # /proc has no entry for an altered id
    return frozenset(facts)


def _makes_a_file(call: Syscall) -> bool:
    return not call.error and (call.name.startswith(("mkdir", "creat", "rename")) or "O_CREAT" in call.arguments)


def may_differ_for_root(calls: Sequence[Syscall]) -> bool:
    """Whether the case asked who it is, or was denied something that root may be allowed."""
    return any(
        _IDENTITY.fullmatch(call.name)
        or call.error in ("EACCES", "EPERM")
        or any(operand.path == "/proc/self/status" for operand in call.operands)
        for call in calls
    )


def random_sources(calls: Sequence[Syscall]) -> RandomSources | None:
    """Returns None for a case with threads or child processes, whose timing is a source that no trace shows."""
    sources: Counter[str] = Counter()
    for call in calls:
        if call.name.startswith(("clone", "fork", "vfork")):
            return None
        if call.name == "getrandom":
            sources[f"getrandom {call.result}"] += 1
        elif call.name == "getpid":
            sources["getpid"] += 1
        sources.update(operand.path for operand in call.operands if operand.path in ("/dev/random", "/dev/urandom"))
    return frozenset(sources.items())
