"""Mutates a case that runs at a terminal: mostly its actions, and now and then its command line and files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fuzzgen.harness import MOUSE_BUTTONS, Action, Case, Keys, Mouse, Paste, Resize
from fuzzgen.proposers.search import argument_mutators
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, random_input
from fuzzgen.proposers.search.terminal.vocabulary import OTHER_ACTIONS, Vocabulary, typed_line

MAX_ACTIONS = 10
MAX_KEYS = 40  # of one action
SIZES = ((80, 24), (40, 10), (132, 43), (20, 6), (10, 3), (81, 25))


@dataclass(frozen=True)
class TerminalMutator:
    context: MutationContext  # whose scheduler holds only cases at a terminal
    vocabulary: Vocabulary

    def mutate(self, case: Case) -> Case:
        rng = self.context.rng
        mutable = MutableCase(case)
        mutators: dict[Callable[[MutableCase], None], float] = {
            self._append: 8,
            self._insert: 4,
            self._change: 2,
            self._delete: 1,
            self._splice: 5,
            self._change_command: 3,
            self._change_input: 0.7,
            self._change_size: 0.5,
        }
        for mutator in rng.choices(list(mutators), list(mutators.values()), k=rng.choice((1, 1, 2, 2, 3))):
            mutator(mutable)
        del mutable.actions[MAX_ACTIONS:]
        return mutable.case()

    def _append(self, mutable: MutableCase) -> None:
        mutable.actions += [self._new_action(mutable) for _ in range(self.context.rng.choice((1, 1, 2, 3)))]

    def _insert(self, mutable: MutableCase) -> None:
        mutable.actions.insert(self._position(mutable.actions), self._new_action(mutable))

    def _delete(self, mutable: MutableCase) -> None:
        at = self._position(mutable.actions)
        del mutable.actions[at : at + 1]

    def _change(self, mutable: MutableCase) -> None:
        at = self._position(mutable.actions)
        mutable.actions[at : at + 1] = [self._changed(action, mutable) for action in mutable.actions[at : at + 1]]

    def _splice(self, mutable: MutableCase) -> None:
        """Puts another case's actions before or after these. They may need its options."""
        other = MutableCase(self.context.scheduler.pick().case)
        at = self.context.rng.choice((0, len(mutable.actions), len(mutable.actions)))
        mutable.actions[at:at] = other.actions
        if self.context.chance(0.3):
            argument_mutators.splice_arguments(mutable, self.context)
            mutable.env |= other.env

    def _change_command(self, mutable: MutableCase) -> None:
        choices = [argument_mutators.add_option] * 4 + [argument_mutators.change_value, argument_mutators.add_operand]
        self.context.rng.choice(choices)(mutable, self.context)

    def _change_input(self, mutable: MutableCase) -> None:
        if self.context.chance(0.5) and self.context.dictionary.variables.items:
            name = self.context.dictionary.variables.pick(self.context.rng, b"")
            mutable.env[name] = argument_mutators.random_value(mutable, self.context, argument_mutators.OPERAND)
        elif slots := [slot for slot in mutable.slots() if not isinstance(slot, int)]:
            mutable[self.context.rng.choice(slots)] = random_input(self.context)

    def _change_size(self, mutable: MutableCase) -> None:
        mutable.terminal = self.context.rng.choice(SIZES)

    def _new_action(self, mutable: MutableCase) -> Action:
        rng = self.context.rng
        roll = rng.random()
        if roll < 0.08:
            return rng.choice(OTHER_ACTIONS)
        if roll < 0.22:
            text = self._text(mutable)
            return typed_line(text) if self.context.chance(0.6) else Keys(tuple(text))
        keys, weights = zip(*self.vocabulary.weights(), strict=True)
        return Keys(tuple(rng.choices(keys, weights)) * rng.choice((1, 1, 1, 1, 1, 2, 3, 9)))

    def _changed(self, action: Action, mutable: MutableCase) -> Action:
        rng = self.context.rng
        if isinstance(action, Mouse):
            return Mouse(rng.choice(list(MOUSE_BUTTONS)), rng.randrange(30), rng.randrange(24))
        if isinstance(action, Resize):
            return Resize(*rng.choice(SIZES))
        if isinstance(action, Paste):
            return Paste(self._text(mutable))
        if isinstance(action, Keys) and self.context.chance(0.4):
            return replace(action, keys=(action.keys * rng.choice((2, 4, 30)))[:MAX_KEYS])
        return self._new_action(mutable)

    def _text(self, mutable: MutableCase) -> str:
        generator = self.context.generator
        names = [name for name in mutable.files if b"/" not in name]
        made = self.context.rng.choice([generator.word(), generator.number(), generator.call(), *names[:3]])
        text = made.decode(errors="replace")[: MAX_KEYS - 1]
        is_usable = text and text.isprintable() and self.context.chance(0.5)
        return text if is_usable else self.context.rng.choice(self.vocabulary.texts)

    def _position(self, actions: Sequence[Action]) -> int:
        return self.context.rng.randrange(len(actions) or 1)
