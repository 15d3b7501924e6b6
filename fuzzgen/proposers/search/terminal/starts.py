"""Finds out whether a program is interactive, and with which arguments and files it is best started."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.harness import FOLDER, Case, Entry, Files, Step, from_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.proposers.search import stock
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.starts import NOTES, best_starts
from fuzzgen.triage.screens import animates_piped_input

SIZE = (80, 24)
MAX_INPUTS = 12
MAX_MODES = 60  # subcommands and flags that are tried

TREE: Files = {
    b"docs/guide.md": Entry(data=b"# Guide\n\nRead the notes first.\n"),
    b"docs/old/draft.txt": Entry(data=b"A draft\n"),
    b"empty": FOLDER,
    b".hidden": Entry(data=b"hidden\n"),
    b"data.csv": Entry(data=b"name,year\nAda,1815\nEmmy,1882\n"),
    b"file10.log": Entry(data=b"ten\n" * 30),
    b"file2.log": Entry(),
    b"link": Entry("symlink", b"notes.txt"),
    b"notes.txt": Entry(data=NOTES),
    b"run.sh": Entry(data=b"#!/bin/sh\necho hello\n", mode=0o755),
    b"Two Words.c": Entry(data=b"int main(void) { return 0; }\n"),
}


def is_interactive(execution: Execution) -> bool:
    """Whether the program shows something, and waits."""
    last = execution.observation[-1]
    return last.running and not last.fault and bool(last.shown.strip())


def find_starts(
    dictionary: Dictionary, manual_text: str, may_be_interactive: bool, repository: Files
) -> Stage[list[Execution]]:
    """Returns the best first. A binary with no sign of terminal code is tried only without arguments.

    `repository` is a fixture to try as well, if the program may need one.
    """
    if not may_be_interactive:
        return list(filter(is_interactive, (yield [_start()])))
    tried = list((yield [_start(), _start(files=TREE), *_with_inputs(dictionary, manual_text)]))
    if tried[0].observation == tried[1].observation:
        del tried[1]
    if repository:
        in_repository = replace(_start(), fixture=repository)
        tried += yield [with_arguments(in_repository, words) for words in ([], *_first_words(dictionary))]
    if not any(map(is_interactive, tried)):
        with_input = [case for case in _with_inputs(dictionary, manual_text) if case.files][:2]
        forms = [_start(files=TREE), *with_input]
        tried += yield [with_arguments(form, mode) for mode in modes(dictionary)[:MAX_MODES] for form in forms]
    return best_starts([each for each in tried if is_interactive(each) and not animates_piped_input(each)])


def with_arguments(case: Case, words: Sequence[bytes]) -> Case:
    step = case.steps[-1]
    return replace(case, steps=(*case.steps[:-1], replace(step, args=(*words, *step.args))))


def _start(*args: bytes, files: Files | None = None, stdin: bytes = b"") -> Case:
    return Case((Step(args, stdin, terminal=SIZE),), files or {}, origin="search")


def _with_inputs(dictionary: Dictionary, manual_text: str) -> Iterator[Case]:
    yield _start(b"notes.txt", files={b"notes.txt": Entry(data=NOTES)})
    yield _start(b"notes.txt", b"data.csv", files={name: TREE[name] for name in (b"notes.txt", b"data.csv")})
    yield _start(b".", files=TREE)
    yield _start(stdin=NOTES)
    likely = [(each.suffix, each.data) for each in dictionary.inputs.candidates(manual_text) if each.likely]
    in_source = [
        (suffix, each.samples[0].data)
        for each in stock.formats()
        for suffix in each.suffixes[:1]
        if suffix.lstrip(b".") in dictionary.literals.strings
    ]
    for suffix, data in list(dict.fromkeys([*likely[1:4], *in_source, *likely[4:]]))[:MAX_INPUTS]:
        yield _start(b"in" + suffix, files={b"in" + suffix: Entry(data=data)})


def _first_words(dictionary: Dictionary) -> list[list[bytes]]:
    """Each subcommand, whether the help lists it or only the docs' commands start with it."""
    documented = [call.args[:1] for call in dictionary.examples.invocations if call.args[0].isalpha()]
    paths = [tuple(map(from_name, command.path)) for command in dictionary.interface.subcommands]
    return [list(words) for words in dict.fromkeys([*paths, *documented])][:MAX_MODES]


def modes(dictionary: Dictionary) -> list[list[bytes]]:
    """Subcommands and flags. Those that the docs call interactive come first."""
    flags = [each for each in dictionary.options if not each.value and each.name not in (*HELP_FLAGS, "--version")]
    flags.sort(key=lambda each: not re.search(r"(?i)interact|tui|curses|watch", " ".join([each.name, *each.words])))
    commands = [list(map(from_name, command.path)) for command in dictionary.interface.subcommands]
    return [*commands, *([from_name(each.name)] for each in flags)]
