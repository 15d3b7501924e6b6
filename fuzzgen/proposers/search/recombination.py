"""Combines several options and classes of input in each case, for a caller that can afford only few of them.

The sweep tries one thing at a time, which makes readable tests. A case from here covers many pairs at once.
"""

import random
from collections import defaultdict

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import is_clean_success, options_in
from fuzzgen.harness import Case, Files, from_name
from fuzzgen.interface import Command, CommandPath, Interface
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.sweep import input_classes

MAX_PARENT_SIZE = 3_000  # bytes
MAX_PARENTS = 60  # of each combination of options
MAX_INPUT = 20_000  # bytes
MAX_SUBSTITUTIONS = 4


class Recombiner:
    """Learns from cases that succeed. Not thread-safe."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        # By the subcommand and the names of the options, as an option may decide which inputs are valid.
        self._parents: dict[tuple[CommandPath, frozenset[str]], list[Execution]] = defaultdict(list)
        # By the subcommand and the option: the ways in which it has been written, with the files that those name.
        self._uses: dict[CommandPath, dict[str, dict[tuple[bytes, ...], Files]]] = defaultdict(dict)

    def learn(self, execution: Execution, interface: Interface) -> None:
        case = execution.case
        if not is_clean_success(execution.observation) or case_size(case) > MAX_PARENT_SIZE:
            return
        args = case.steps[-1].args
        command, start = interface.locate(args)
        uses = list(options_in(args, range(start, len(args)), command))
        if any(name in (*HELP_FLAGS, "--version") for name, _ in uses):
            return
        for name, span in uses:
            words = args[span.start : span.stop]
            files = {word: case.files[word] for word in words if word in case.files}
            self._uses[command.path].setdefault(name, {})[words] = files
        parents = self._parents[command.path, frozenset(name for name, _ in uses[:2])]
        if len(uses) <= 2 and MutableCase(case).main_input:
            parents.append(execution)
            if len(parents) > MAX_PARENTS:
                del parents[min(self._rng.sample(range(len(parents)), 4), key=lambda at: _richness(parents[at]))]

    def make(self, interface: Interface) -> Case | None:
        """Returns None until a case has succeeded."""
        rng = self._rng
        modes = {key: parents for key, parents in self._parents.items() if parents}
        if not modes:
            return None
        (parents,) = rng.choices(list(modes.values()), [(1, 0.5, 0.05)[len(names)] for _, names in modes])
        parent = max(rng.choices(parents, k=3), key=_richness)
        mutable = MutableCase(parent.case)
        command, start = interface.locate(mutable.args)
        uses = self._known_uses(command)
        for name in rng.sample(list(uses), min(rng.choice((0, 1, 1, 2, 2, 3)), len(uses))):
            words, files = rng.choice(list(uses[name].items()))
            mutable.args[start:start] = words
            mutable.files |= files
        for _ in range(rng.choice((0, 1, 1, 1, 2))):
            slot = max(mutable.slots(), key=lambda each: len(mutable[each]), default=None)
            mutable[slot] = self._with_input_class(mutable[slot])[:MAX_INPUT]
        return mutable.case()

    def _known_uses(self, command: Command) -> dict[str, dict[tuple[bytes, ...], Files]]:
        """An option that takes no value needs no example."""
        flags = [name for name, option in command.options.items() if not option.value]
        usable = [name for name in flags if name not in (*HELP_FLAGS, "--version")]
        return {**{name: {(from_name(name),): {}} for name in usable}, **self._uses[command.path]}

    def _with_input_class(self, data: bytes) -> bytes:
        rng = self._rng
        tokens = input_classes.find_tokens(data)
        if not tokens or rng.random() < 0.45:
            classes = [changed for _, changed in input_classes.whole_input_classes(data[:MAX_PARENT_SIZE])]
            return rng.choices(classes, [1 / (4 + rank) for rank in range(len(classes))])[0]
        replacements = []
        for token in rng.sample(tokens, min(rng.randint(1, MAX_SUBSTITUTIONS), len(tokens))):
            specials = input_classes.SPECIAL_NUMBERS if token.text.isdigit() else input_classes.SPECIAL_WORDS
            replacements.append((token, rng.choice(list(specials.values()))))
        return input_classes.substitute(data, replacements)


def _richness(execution: Execution) -> int:
    return len(execution.coverage.points) if execution.coverage else 0
