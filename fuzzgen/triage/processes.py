"""Tells from a trace which program made each call."""

from collections.abc import Callable, Sequence

from fuzzgen.triage.strace import Syscall


def child_of(call: Syscall) -> int | None:
    """The id of the process or thread that the call started, if it started one."""
    is_start = call.name.startswith(("clone", "fork", "vfork")) and call.result.isdigit()
    return int(call.result) if is_start else None


def program_of(call: Syscall) -> str | None:
    """The path of the program that the call started, if it started one."""
    return call.operands[0].path if call.name == "execve" and call.operands and not call.error else None


def calls_outside(calls: Sequence[Syscall], is_program: Callable[[str], bool]) -> list[Syscall]:
    """Leaves out the calls of the programs that `is_program` accepts, and of their descendants. Their starts stay."""
    last_kept: dict[int, int] = {}  # by process: the index after which its calls are left out
    for index, call in enumerate(calls):
        program = program_of(call)
        if program and is_program(program):
            last_kept.setdefault(call.pid, index)
    # A child's calls can come before the call that started it, so the starts are followed apart.
    starts: dict[int, list[tuple[int, int]]] = {}
    for index, call in enumerate(calls):
        if child := child_of(call):
            starts.setdefault(call.pid, []).append((index, child))
    pending = list(last_kept)
    while pending:
        parent = pending.pop()
        for index, child in starts.get(parent, ()):
            if index > last_kept[parent] and last_kept.get(child) != -1:
                last_kept[child] = -1
                pending.append(child)
    return [call for index, call in enumerate(calls) if index <= last_kept.get(call.pid, index)]
