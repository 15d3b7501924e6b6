"""Which options and operands belong to which subcommand."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fuzzgen.harness import to_name
from fuzzgen.interface.help_text import Usage, usage_lines
from fuzzgen.manual import Manual
from fuzzgen.options import Option, find_options, is_lookalike, merge_options

CommandPath = tuple[str, ...]  # the words that name a subcommand. Empty for the program itself.


@dataclass(frozen=True)
class Command:
    path: CommandPath
    options: Mapping[str, Option]  # by each spelling
    usages: tuple[Usage, ...]
    help: str

    @property
    def name(self) -> str:
        return " ".join(self.path)

    @property
    def distinct_options(self) -> list[Option]:
        """One spelling of each option, without what only looks like one, such as -1 in prose or the example -xvf."""
        distinct: dict[str, Option] = {}
        for name, option in self.options.items():
            if not any(alias in distinct for alias in option.aliases) and not is_lookalike(name, self.options):
                distinct[name] = option
        return list(distinct.values())


class Interface:
    def __init__(
        self, manual: Manual, program_names: Sequence[str], help_texts: Mapping[str, str], unknown: Collection[str] = ()
    ) -> None:
        """`help_texts` has what the program and each real subcommand print as help, by the words of the path.

        `unknown` has the options that the manual seems to mention, and that the program says it does not have.
        """
        in_manual = {name: option for name, option in manual.options.items() if name not in unknown}
        self._manual = manual
        self.commands: dict[CommandPath, Command] = {}
        for words, text in {"": "", **help_texts}.items():
            path = tuple(words.split())
            options = find_options(text)
            if len(help_texts) <= 1:  # with subcommands, the manual does not say reliably whose an option is
                options = merge_options(options, in_manual)
            usages = usage_lines(text, program_names, path) or usage_lines(manual.text, program_names, path)
            self.commands[path] = Command(path, options, usages, text)

    @property
    def root(self) -> Command:
        return self.commands[()]

    @property
    def subcommands(self) -> list[Command]:
        return [command for path, command in self.commands.items() if path]

    @cached_property
    def documentation(self) -> Manual:
        """All that a solver can read: the manual, and the help that the program prints."""
        return Manual(
            {**self._manual.documents, **{f"{each.name} --help": each.help for each in self.commands.values()}}
        )

    @cached_property
    def documented_features(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each documented subcommand and option, as its command's name and its spellings. A subcommand has ("",).

        An option that the manual only mentions may belong to another program. It must be in the help, or be defined.
        """
        features: list[tuple[str, tuple[str, ...]]] = []
        for command in self.commands.values():
            if command.path and self.mentions(command.path[-1]):
                features.append((command.name, ("",)))
            in_help = find_options(command.help)
            for option in command.distinct_options:
                spellings = (option.name, *option.aliases)
                is_shared_help = command.path and not {"-h", "--help", "--version"}.isdisjoint(spellings)
                if (option.name in in_help or option.words) and not is_shared_help:
                    features.append((command.name, spellings))
        return features

    def mentions(self, word: str) -> bool:
        """Whether the documentation has this whole word."""
        return word in self._words

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w[\w-]*", self.documentation.text))

    def locate(self, args: Sequence[bytes]) -> tuple[Command, int]:
        """Returns the command that the arguments run, and the position at which that command's own arguments start."""
        command = self.root
        start = 0
        is_value = False
        for position, arg in enumerate(map(to_name, args) if len(self.commands) > 1 else ()):
            if is_value:
                is_value = False
            elif arg.startswith("-"):
                is_value = arg in command.options and command.options[arg].value is not None
            elif (*command.path, arg) in self.commands:
                command = self.commands[(*command.path, arg)]
                start = position + 1
            else:
                break
        return command, start
