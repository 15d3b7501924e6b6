"""Finds the encoded files that one step writes and a later one reads back. Their exact bytes are then not compared."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.case import input_text
from fuzzgen.executor import Execution
from fuzzgen.harness import MARK, Case, Encoded, Entry, Observation, Rules, repository_folders, to_name
from fuzzgen.triage.strace import Syscall

SIGNATURE_SIZE = 3  # bytes. Many formats have options or a version in the fourth.
SIZE_FACTOR = 1.5
SIZE_MARGIN = 24  # bytes, for optional fields of a header
PATH_MARGIN = 120  # bytes, for each path of the case's folders that a file holds
_READ = re.compile(r"O_RDONLY|O_RDWR")
_ANEW = re.compile(r"O_TRUNC|O_EXCL")


def round_trip_rules(execution: Execution, calls: Sequence[Syscall], root: str) -> list[Rules]:
    """Returns the rules of each step. `calls` are the case's trace, and `root` holds its folders there."""
    case, observation = execution.case, execution.observation
    given = input_text(case)
    written = {name: entry for outcome in observation for name, entry in outcome.effects.items()}
    repositories = tuple(repository_folders({**case.all_files, **written}))
    rules: list[Rules] = []
    for number, outcome in enumerate(observation):
        later_results = [later.stdout for later in observation[number + 1 :] if later.succeeded]
        fed_later = {step.stdin_from for step in case.steps[number + 1 :]}
        earlier = {each.name for step_rules in rules for each in step_rules.encoded}
        encoded = tuple(
            _encoded(name, entry.data)
            for name, entry in outcome.effects.items()
            if entry and _is_encoded(entry, given) and not name.startswith(repositories)
            if name in earlier or _may_be_decoded(entry.data, later_results)
            if name in earlier or name in fed_later or _is_read(name, calls, root)
        )
        touches_repository = not case.fixture and any(name.startswith(repositories) for name in outcome.effects)
        rules.append(Rules(encoded=encoded, repositories=touches_repository))
    return rules


def _is_encoded(entry: Entry, given: bytes) -> bool:
    is_binary = b"\0" in entry.data or entry.data.decode(errors="ignore").encode() != entry.data
    return entry.kind == "file" and is_binary and entry.data not in given


def _may_be_decoded(data: bytes, later_results: Sequence[bytes]) -> bool:
    """A step that prints the same signature has only encoded the data again."""
    return any(not result.startswith(data[:SIGNATURE_SIZE]) for result in later_results)


def _is_read(name: bytes, calls: Sequence[Syscall], root: str) -> bool:
    path = f"{root}/home{to_name(name[1:])}" if name.startswith(b"~/") else f"{root}/work/{to_name(name)}"
    opens = (call for call in calls if call.name.startswith("open") and not call.error)
    reads = (call for call in opens if _READ.search(call.arguments) and not _ANEW.search(call.arguments))
    return any(operand.path == path for call in reads for operand in call.operands)


def _encoded(name: bytes, data: bytes) -> Encoded:
    margin = SIZE_MARGIN + PATH_MARGIN * data.count(MARK)
    least = max(int(len(data) / SIZE_FACTOR) - SIZE_MARGIN, 1)
    return Encoded(name, SIGNATURE_SIZE, least, int(len(data) * SIZE_FACTOR) + margin)


def decoding_cases(exact: Execution, kept: Observation) -> Iterator[Case]:
    """Yields the rest of a round trip, which starts from the bytes that the original wrote.

    `exact` is a run of the case with no rules, and `kept` is what its test expects.
    """
    case = exact.case
    number = next((at for at, outcome in enumerate(kept[:-1]) if outcome.rules.encoded), None)
    if number is None or len(exact.observation) != len(kept):
        return
    files: dict[bytes, Entry | None] = dict(case.files)
    for outcome in exact.observation[: number + 1]:
        files |= outcome.effects
    remaining = {name: entry for name, entry in files.items() if entry}
    if not any(MARK in entry.data for entry in remaining.values()):
        name = f"{case.name}, from the original's bytes"
        yield replace(case, steps=case.steps[number + 1 :], files=remaining, name=name)
