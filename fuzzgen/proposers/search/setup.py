"""A setup: the files and earlier steps that a program needs before most of its commands do anything."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Self

from fuzzgen.case import WORKING_FOLDER
from fuzzgen.harness import FOLDER, Case, Entry, Files, Outcome, Step, to_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.proposers.search.dictionary import Dictionary

MAX_CALLS = 60

_COMPLAINT = re.compile(rb"(?i)\b(warning|error|invalid|ignoring|cannot|could not|failed|unable|usage)")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")


@dataclass(frozen=True, eq=False)
class Setup:
    steps: tuple[Step, ...] = ()
    files: Files = field(default_factory=dict)
    data_files: tuple[bytes, ...] = ()  # those of `files` that hold data, and not settings

    def __bool__(self) -> bool:
        return bool(self.steps or self.files)

    def before(self, case: Case) -> Case:
        return replace(case, steps=(*self.steps, *case.steps), files={**self.files, **case.files})

    def then(self, case: Case) -> Self:
        """This setup, followed by a case's steps."""
        return replace(self, steps=(*self.steps, *case.steps), files={**self.files, **case.files})

    def with_files(self, files: Files, data_files: tuple[bytes, ...] = ()) -> Self:
        return replace(self, files={**self.files, **files}, data_files=(*self.data_files, *data_files))


NO_SETUP = Setup()


def complaints(outcome: Outcome) -> set[bytes]:
    """The words in the output that suggest an error. Some programs exit with 0 after one."""
    text = _COLOUR.sub(b"", outcome.stdout[:2_000] + b"\n" + outcome.stderr[:2_000])
    return {word.lower() for word in _COMPLAINT.findall(text)}


def documented_calls(dictionary: Dictionary) -> list[Case]:
    """The docs' commands in their order, and then each subcommand alone, without usage lines and requests for help.

    A shell would make a path that starts with ~/ absolute, so it becomes an absolute path in the working folder.
    """
    inputs = {call.args: call.stdin for call in dictionary.examples.invocations[:MAX_CALLS]}
    for command in dictionary.interface.subcommands:
        inputs.setdefault(tuple(map(os.fsencode, command.path)), b"")
    return [_call(args, stdin) for args, stdin in inputs.items() if not any(map(_is_help_or_placeholder, args))]


def _is_help_or_placeholder(arg: bytes) -> bool:
    return to_name(arg) in HELP_FLAGS or bool(re.match(rb"\[[A-Za-z-]", arg))


def _call(args: tuple[bytes, ...], stdin: bytes) -> Case:
    files: dict[bytes, Entry] = {}
    words = []
    for arg in args:
        in_home = re.fullmatch(rb"~/(\w[\w-]*)/?", arg)
        if in_home:
            files[in_home[1]] = FOLDER
        words.append(WORKING_FOLDER + b"/" + in_home[1] if in_home else arg.replace(b"\0", b""))
    return Case((Step(tuple(words), stdin),), files, origin="search")
