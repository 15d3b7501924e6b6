"""Programs with one subcommand that writes a binary store, and others that read it. Only a round trip can test them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.case import WORKING_FOLDER
from fuzzgen.executor import Execution
from fuzzgen.harness import FOLDER, Case, Entry, Step, from_name, to_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.option_values import likely_values
from fuzzgen.proposers.search.scenarios.scenario import Variant
from fuzzgen.proposers.search.stages import Stage

MAX_COMMANDS = 16
MAX_WRITERS = 2
MAX_STEPS = 5
FILES = {
    b"fruit/apples": FOLDER,
    b"fruit/Pears": FOLDER,
    b"nuts": FOLDER,
    b"link": Entry("symlink", b"nuts"),
    b"notes.txt": Entry(data=b"apples\npears\n"),
}
STORED = ((b"fruit/apples", b"fruit/Pears", b"nuts"), (b"notes.txt",), (b"fruit", b"apples"))
ASKED = ((), (b"apples",), (b"fruit", b"pears"), (b"nuts",), (b"fruit/apples",), (b"missing",), (b"link",))
OTHER_OPERANDS = (b"fruit", b".", b"nuts/../fruit", WORKING_FOLDER + b"/nuts", b"notes.txt")


class Stores:
    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary

    def owns(self, case: Case) -> bool:
        return len(case.steps) > 1 and FILES.keys() <= case.files.keys()

    def find_starts(self) -> Stage[list[Execution]]:
        commands = self._commands()
        tried = yield [_case(Step((*command, *operands))) for operands in STORED for command in commands]
        writers = [each.case.steps[0] for each in tried if _writes_a_store(each)][:MAX_WRITERS]
        readers = [Step(args) for args in self._calls(ASKED[:2])] if writers else []
        alone = yield list(map(_case, readers))
        after = yield [_case(writer, reader) for writer in writers for reader in readers]
        pairs = zip(after, itertools.cycle(alone))
        reading = [each for each, control in pairs if each.observation[-1].stdout != control.observation[-1].stdout]
        working = [each for each in reading if each.observation[-1].succeeded and not each.observation[-1].effects]
        return sorted(working, key=lambda each: -len(each.observation[-1].stdout))

    def variants(self, execution: Execution) -> Iterator[Variant]:
        """Puts another command last, or between the first and the last, where the last shows what it has changed."""
        case = execution.case
        first, *_, last = case.steps
        for args in self._calls(ASKED):
            step = replace(last, args=args)
            description = to_name(b" ".join(args))
            yield f"{description} in between", replace(case, steps=(first, step, last), name="")
            yield description, replace(case, steps=(first, step), name="")

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None:
        rng = context.rng
        if context.chance(0.3) and context.dictionary.variables.items:
            name = context.dictionary.variables.pick(rng, b"")
            mutable.env[name] = rng.choice((b"1", b"2", b"0", b"*/nuts", b"*", *OTHER_OPERANDS))
            mutable.earlier = [replace(step, env=dict(mutable.env)) for step in mutable.earlier]
        elif context.chance(0.6) and len(mutable.earlier) + 1 < MAX_STEPS:
            args = rng.choice(list(self._calls([*ASKED, *((operand,) for operand in OTHER_OPERANDS)])))
            mutable.earlier.append(Step(args, env=dict(mutable.env)))
        else:
            mutable.args.append(rng.choice([word for words in ASKED for word in words]))

    def _commands(self) -> list[tuple[bytes, ...]]:
        return [tuple(map(from_name, each.path)) for each in self._dictionary.interface.subcommands[:MAX_COMMANDS]]

    def _calls(self, operands: Sequence[tuple[bytes, ...]]) -> Iterator[tuple[bytes, ...]]:
        """Each command with each list of operands, and then with each of its options and the first two lists."""
        yield from ((*command, *words) for words in operands for command in self._commands())
        for command in self._dictionary.interface.subcommands[:MAX_COMMANDS]:
            for option in (each for each in command.distinct_options if each.name not in HELP_FLAGS):
                values = [each.text for each in likely_values(option, b"", self._dictionary)[:1] if option.value]
                start = (*map(from_name, (*command.path, option.name)), *values)
                yield from ((*start, *words) for words in (*operands[:2], STORED[0][-1:]))


def _case(*steps: Step) -> Case:
    return Case(steps, FILES, origin="search")


def _writes_a_store(execution: Execution) -> bool:
    outcome = execution.observation[-1]
    return outcome.succeeded and any(entry and b"\0" in entry.data for entry in outcome.effects.values())
