"""Which options and operands belong to which subcommand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.harness import to_name
from fuzzgen.interface.help_text import Usage, usage_lines
from fuzzgen.manual import Manual
from fuzzgen.options import Option, find_options, merge_options

CommandPath = tuple[str, ...]  # the words that name a subcommand. Empty for the program itself.


@dataclass(frozen=True)
class Command:
    path: CommandPath
    options: Mapping[str, Option]  # by each spelling
    usages: tuple[Usage, ...]
    help: str


class Interface:
    def __init__(self, manual: Manual, program_names: Sequence[str], help_texts: Mapping[str, str]) -> None:
        """`help_texts` has what the program and each real subcommand print as help, by the words of the path."""
        self.commands: dict[CommandPath, Command] = {}
        for words, text in {"": "", **help_texts}.items():
            path = tuple(words.split())
            options = find_options(text)
            if len(help_texts) <= 1:  # with subcommands, the manual does not say reliably whose an option is
                options = merge_options(options, manual.options)
            usages = usage_lines(text, program_names, path) or usage_lines(manual.text, program_names, path)
            self.commands[path] = Command(path, options, usages, text)

    @property
    def root(self) -> Command:
        return self.commands[()]

    @property
    def subcommands(self) -> list[Command]:
        return [command for path, command in self.commands.items() if path]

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
