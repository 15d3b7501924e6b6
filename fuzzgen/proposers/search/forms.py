"""Forms of command line: the ways in which a command might be given its input."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fuzzgen.harness import Case, Entry, Step, from_name, to_name
from fuzzgen.interface import Command
from fuzzgen.interface.help_text import HELP_FLAGS, Parameter
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.folders import folder_around
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.option_values import Kind, kind_of, values_of_kind
from fuzzgen.proposers.search.setup import NO_SETUP, Setup, documented_calls

MAX_FORMS_OF_A_KIND = 4


class Place(Enum):
    """A part of a command line that depends on the input."""

    FILE = auto()  # the name of a file that holds the input
    SECOND_FILE = auto()
    FOLDER = auto()  # the name of a folder that holds it
    TREE = auto()  # the name of a folder with other files beside it, for a program that lists or walks folders
    WORD = auto()  # a word from it
    UNNAMED_FILE = auto()  # the input lies in the working folder, and no argument names it
    NO_INPUT = auto()  # the command works on its setup alone


Word = bytes | Place | Input  # an `Input` stands for the name of a further file with that content


@dataclass(frozen=True)
class Form:
    """A command line with places for an input. If it has no place for a file, the input is on stdin."""

    words: tuple[Word, ...]
    variable: bytes | None = None  # an environment variable that names the input file
    setup: Setup = NO_SETUP
    input_name: bytes | None = None  # of the setup's file that the input replaces
    typed_at_terminal: bool = False  # whether stdin is one. Some programs behave as a filter if it is not.

    @property
    def names_input(self) -> bool:
        places = {Place.FILE, Place.FOLDER, Place.TREE, Place.UNNAMED_FILE, Place.NO_INPUT}
        return bool(self.variable) or not places.isdisjoint(self.words)

    @property
    def option_count(self) -> int:
        return sum(isinstance(word, bytes) and len(word) > 1 and word.startswith(b"-") for word in self.words)

    def case(self, content: Input, data: bytes | None = None) -> Case:
        """`data` replaces the input's own data, and leaves the command line as it is."""
        data = content.data if data is None else data
        name = self.input_name or b"in" + content.suffix
        args = []
        files = {name: Entry(data=data)} if self.variable or Place.UNNAMED_FILE in self.words else {}
        for word in self.words:
            if isinstance(word, Input):
                args.append(b"extra" + word.suffix)
                files[args[-1]] = Entry(data=word.data)
            elif word in (Place.FILE, Place.SECOND_FILE):
                args.append(name if word is Place.FILE else b"more" + content.suffix)
                files[args[-1]] = Entry(data=data)
            elif word is Place.FOLDER:
                args.append(b"dir")
                files[b"dir/" + name] = Entry(data=data)
            elif word is Place.TREE:
                args.append(b"dir")
                files |= folder_around(name, data, b"dir")
            elif word is Place.WORD:
                args.append(next(values_of_kind(Kind.TEXT, content.data)))
            elif isinstance(word, bytes):
                args.append(word)
        env = {self.variable: name} if self.variable else {}
        tty = ("stdin",) if self.typed_at_terminal and self.names_input else ()
        step = Step(tuple(args), b"" if self.names_input else data, env, tty=tty)
        return self.setup.before(Case((step,), files, origin="search"))


_USUAL_OPERANDS: tuple[tuple[Word, ...], ...] = (
    (Place.WORD,),
    (Place.WORD, Place.FILE),
    (Place.FILE, Place.SECOND_FILE),
    (b"2", Place.FILE),
    (Place.FILE, b"2"),
    (Place.WORD, b"2", Place.FILE),
    (Place.FOLDER,),
    (Place.UNNAMED_FILE,),
)


def likely_forms(command: Command, dictionary: Dictionary) -> list[Form]:
    """The forms of the usage lines, then stdin, a file operand, and a file given to an option of the program.

    A command whose only operand is a folder may care for names and not for contents, so it gets a whole tree too.
    """
    path = tuple(map(from_name, command.path))
    documented = _documented_operands(command, dictionary)
    trees = [(Place.TREE,)] if (Place.FOLDER,) in documented else []
    forms = [Form((*path, *words)) for words in (*documented, *trees, (), (Place.FILE,))]
    for option in _file_options(dictionary.interface.root)[:2] if path else ():
        forms += [Form((option, Place.FILE, *path, *words)) for words in _without_input(documented)]
    return list(dict.fromkeys(forms))


def other_forms(command: Command, dictionary: Dictionary) -> list[Form]:
    """The forms to try if no likely one works: usual operands, the docs' examples, file options and variables."""
    path = tuple(map(from_name, command.path))
    forms = [Form((*path, *words)) for words in _USUAL_OPERANDS]
    forms += list(dict.fromkeys(_example_forms(command, dictionary)))[:MAX_FORMS_OF_A_KIND]
    variables = [name for name in dictionary.variables.items if re.search(rb"_(FILE|PATH|DB|CONFIG)$", name)]
    for words in _without_input(_documented_operands(command, dictionary)):
        forms += [Form((*path, option, Place.FILE, *words)) for option in _file_options(command)]
        forms += [Form((*path, *words), variable) for variable in variables[:2]]
    likely = likely_forms(command, dictionary)
    return [form for form in dict.fromkeys(forms) if form not in likely]


def forms_on_setup(command: Command, dictionary: Dictionary, setup: Setup) -> list[Form]:
    """The docs' calls of the command as they stand, with the input in one of the setup's files if it has any."""
    calls = [
        call for call in documented_calls(dictionary) if dictionary.interface.locate(call.steps[0].args)[0] is command
    ]
    calls.sort(key=lambda call: Form(call.steps[0].args).option_count)
    place = Place.UNNAMED_FILE if setup.data_files else Place.NO_INPUT
    input_name = next(iter(setup.data_files), None)
    return [
        Form((*call.steps[0].args, place), setup=setup.with_files(call.files), input_name=input_name)
        for call in calls[: 2 * MAX_FORMS_OF_A_KIND]
    ]


def _documented_operands(command: Command, dictionary: Dictionary) -> list[tuple[Word, ...]]:
    """Each usage line, without its optional operands and with them."""
    return [
        tuple(_words([each for each in usage if with_optional or not each.optional], command, dictionary))
        for usage in command.usages
        for with_optional in (False, True)
    ]


def _without_input(documented: Sequence[tuple[Word, ...]]) -> list[tuple[Word, ...]]:
    return [words for words in dict.fromkeys([*documented, ()]) if not Form(words).names_input][:2]


def _words(parameters: Sequence[Parameter], command: Command, dictionary: Dictionary) -> Iterator[Word]:
    """The first file gets the input. A later one gets a sample of its own format, if its name gives another."""
    first_file: bytes | None = None
    for parameter in parameters:
        if parameter.option:
            yield from_name(parameter.option)
        if not parameter.name:
            continue
        name = from_name(parameter.name)
        kind = kind_of(parameter.name)
        if choice := _first_choice(parameter, command):
            yield from_name(choice)
        elif kind is Kind.FILE and first_file is None:
            first_file = name
            yield Place.FILE
        elif kind is Kind.FILE:
            is_same_format = os.path.splitext(name)[1] == os.path.splitext(first_file or b"")[1]
            yield Place.SECOND_FILE if is_same_format else dictionary.inputs.for_file_name(name) or Place.SECOND_FILE
        elif kind is Kind.FOLDER:
            yield Place.FOLDER
        elif kind is Kind.TEXT:
            yield Place.WORD
        else:
            yield next(values_of_kind(kind, b""))


def _first_choice(parameter: Parameter, command: Command) -> str | None:
    """The first of the values that the help lists for an operand, or for a required option."""
    entry = rf"(?m)^\s+(?:-[-\w, ]+ )?[<\[]{re.escape(parameter.name)}[>\]](?:\.\.\.)?\s[^<]{{0,300}}?"
    listed = re.search(entry + r"possible values: ([\w-]+)", command.help)
    return listed[1] if listed else None


def _example_forms(command: Command, dictionary: Dictionary) -> Iterator[Form]:
    """The docs' own commands, shortest first, with the input in place of the first file that each names."""
    for call in sorted(dictionary.examples.invocations, key=lambda call: len(call.args)):
        asks_for_help = any(to_name(arg) in HELP_FLAGS for arg in call.args)
        has_operand = any(not arg.startswith(b"-") for arg in call.args)
        has_variable = any(re.match(rb"\$\w", arg) for arg in call.args)
        is_usable = has_operand and not asks_for_help and not has_variable
        if dictionary.interface.locate(call.args)[0] is not command or not is_usable:
            continue
        words: list[Word] = []
        for arg in call.args:
            if arg in dictionary.asset_names or not re.fullmatch(rb"[\w/.-]*\w\.[a-z]\w{0,5}", arg):
                words.append(arg.replace(b"\0", b""))
            elif Place.FILE not in words:
                words.append(Place.FILE)
            else:
                words.append(dictionary.inputs.for_file_name(arg) or os.path.basename(arg))
        yield Form(tuple(words))


def _file_options(command: Command) -> list[bytes]:
    """One spelling of each option that takes a file, other than a file to write to."""
    names: list[bytes] = []
    for option in command.options.values():
        is_known = any(to_name(name) in option.aliases for name in names)
        is_output = re.match(r"--?o(ut|$)", option.name)
        if option.value and kind_of(option.value) is Kind.FILE and not is_known and not is_output:
            names.append(from_name(option.name))
    return names[:MAX_FORMS_OF_A_KIND]
