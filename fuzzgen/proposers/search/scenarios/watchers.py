"""Programs that stay running, and react when a file changes."""

import itertools
import re
from collections.abc import Iterator

from fuzzgen.executor import Execution
from fuzzgen.harness import (
    SIGNALS,
    Action,
    Case,
    Chmod,
    Entry,
    FileAction,
    Keys,
    Remove,
    Rename,
    Signal,
    Step,
    Write,
    describe_action,
    to_name,
)
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.scenarios.scenario import Variant, with_last_step
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.terminal.starts import SIZE, modes
from fuzzgen.target import TargetInfo

MAX_MODES = 30
FILES = {
    b"a.txt": Entry(data=b"first\n"),
    b"b.txt": Entry(data=b"other\n"),
    b"dir/c.txt": Entry(data=b"deep\n"),
    b"link": Entry("symlink", b"a.txt"),
}
CHANGE = Write(((b"a.txt", b"first\nsecond\n"),))
COMMAND = (b"cat", b"a.txt")
# What a watcher may be told to run. All are among the standard programs.
OTHER_COMMANDS = (
    (b"cat a.txt",),
    (b"false",),
    (b"tail", b"-f", b"b.txt"),
    (b"sh", b"-c", b"cat a.txt; exit 3"),
    (b"sh", b"-c", b"echo stopping; kill $$"),
    (b"./missing",),
    (b"cp", b"a.txt", b"copy.txt"),
)
LISTS = (
    b"a.txt\nb.txt\ndir/c.txt\n",
    b"dir\na.txt\n",
    b".\n",
    b"link\n",
    b"a.txt\nmissing\n",
    b"\na.txt",
    b"missing\n",
)
SEQUENCES: tuple[tuple[Action, ...], ...] = (
    (CHANGE, Write(((b"a.txt", b"third\n"),))),
    (Write(((b"new.txt", b"new\n"),)),),
    (Write(((b"dir/new.txt", b"new\n"),)),),
    (Write(((b"b.txt", b"changed\n"),)), CHANGE),
    (Write(((b"a.tmp", b"replaced\n"),)), Rename(b"a.tmp", b"a.txt")),
    (Chmod(b"a.txt", 0o755),),
    (Write(((b"dir/c.txt", b"changed\n"),)),),
    (Write(((b".hidden", b"new\n"),)), CHANGE),
    (Remove(b"b.txt"), CHANGE),
    (Remove(b"a.txt"),),
    *((CHANGE, Signal(name)) for name in SIGNALS[:3]),
)
_WATCHES = re.compile(r"(?i)watch|follow")


class Watchers:
    def __init__(self, target: TargetInfo, dictionary: Dictionary) -> None:
        self._target = target
        self._dictionary = dictionary

    def owns(self, case: Case) -> bool:
        return any(isinstance(action, FileAction) for action in case.steps[-1].actions)

    def find_starts(self) -> Stage[list[Execution]]:
        named = [mode for mode in modes(self._dictionary) if _WATCHES.search(to_name(mode[-1]))]
        if not self._target.may_watch_files and not named:
            return []
        found = list(filter(_reacts, (yield [case for mode in ([], *named) for case in _forms(mode)])))
        if found or not self._target.may_watch_files:
            return found
        cases = [case for mode in modes(self._dictionary)[:MAX_MODES] for case in _forms(mode)[:3]]
        return list(filter(_reacts, (yield cases)))

    def variants(self, execution: Execution) -> Iterator[Variant]:
        case = execution.case
        step = case.steps[-1]
        by_actions = ((" ".join(map(describe_action, each)), with_last_step(case, actions=each)) for each in SEQUENCES)
        by_command = (
            (to_name(b" ".join(command)), with_last_step(case, args=(*step.args[: -len(COMMAND)], *command)))
            for command in self._commands()
            if step.args[-len(COMMAND) :] == COMMAND
        )
        by_list = ((to_name(each), with_last_step(case, stdin=each)) for each in LISTS if step.stdin)
        return interleave(by_actions, by_command, by_list, self._at_terminal(case))

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None:
        rng = context.rng
        roll = rng.random()
        if roll < 0.5:
            mutable.actions[rng.randrange(len(mutable.actions) + 1) :] = rng.choice(SEQUENCES)
        elif roll < 0.65 and mutable.stdin:
            mutable.stdin = rng.choice(LISTS)
        elif roll < 0.85 and tuple(mutable.args[-len(COMMAND) :]) == COMMAND:
            mutable.args[-len(COMMAND) :] = rng.choice(self._commands())
        elif flags := [arg for arg in mutable.args if re.fullmatch(rb"-\w", arg)]:
            mutable.args.insert(0, rng.choice(flags))

    def _commands(self) -> list[tuple[bytes, ...]]:
        """A short string of the source that is not a word may stand for the file that changed."""
        marks = [each for each in self._dictionary.strings.items if re.fullmatch(rb"[{/@$%][\w{}]{0,6}", each)]
        marks = [each for each in marks if to_name(each) in self._dictionary.interface.documentation.text]
        return [*OTHER_COMMANDS, *((b"cat", mark) for mark in marks[:4])]

    def _at_terminal(self, case: Case) -> Iterator[Variant]:
        """A flag that it needed without a terminal may turn off its keys, so it is also tried without the first."""
        step = case.steps[-1]
        keys = [" ", "q", "Enter", "C-c"]
        for args, key in itertools.product(dict.fromkeys([step.args[1:], step.args]), keys):
            changed = with_last_step(case, args=args, terminal=SIZE, tty=(), actions=(CHANGE, Keys((key,))))
            yield f"{len(args)} arguments at a terminal, then {key}", changed


def _forms(mode: list[bytes]) -> list[Case]:
    """The files are listed on stdin, named as operands, or are all that the folder holds."""
    operands = [(COMMAND, b"a.txt\n"), ((b"a.txt",), b""), (COMMAND, b""), ((b".",), b""), ((b"a.txt", *COMMAND), b"")]
    steps = (Step((*mode, *args), stdin, actions=(CHANGE,)) for args, stdin in operands)
    return [Case((step,), FILES, origin="search") for step in steps]


def _reacts(execution: Execution) -> bool:
    """Whether it still runs, and has printed or written more since the change."""
    outcome = execution.observation[-1]
    if not outcome.stopped:
        return False
    before, after = outcome.progress
    return after[:2] != before[:2] or b"second" in b"".join(entry.data for entry in outcome.effects.values() if entry)
