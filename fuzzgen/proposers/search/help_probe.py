"""The first stage of search: asks the program and each of its subcommands for help."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Outcome, Step, from_name, to_name
from fuzzgen.interface import CommandPath
from fuzzgen.interface.help_text import (
    HELP_FLAGS,
    clean_help,
    listed_subcommands,
    reports_unknown_option,
    subcommands_in_usage,
)
from fuzzgen.options import find_options
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.stages import Stage

NOT_A_COMMAND = "qzxv"  # a word is a subcommand only if the program treats it differently from this one
MAX_OWN_HELP_FLAGS = 4  # such as --long-help
MAX_DEPTH = 2
MAX_COMMANDS = 150
MAX_MANUAL_OPTIONS = 200


def probe_help(dictionary: Dictionary, manual_text: str) -> Stage[dict[str, str]]:
    """Returns the help text of the program and of each subcommand that it really has, by the words of the path."""
    in_source = [option.name for option in dictionary.source_options if re.search(r"[-_]help$", option.name)]
    flags = list(dict.fromkeys([*HELP_FLAGS, *in_source[:MAX_OWN_HELP_FLAGS]]))
    executions = yield [*_help_requests(flags=flags), _command("--version")]
    root_help = _best_help(executions, limit=2)
    texts = {"": root_help}
    pending: list[tuple[CommandPath, Iterable[str]]] = [((), _candidates(dictionary, root_help, manual_text))]
    while pending and len(texts) < MAX_COMMANDS:
        parent, names = pending.pop(0)
        found = yield from _probe_subcommands(parent, list(dict.fromkeys(names))[:MAX_COMMANDS])
        for name, text in found.items():
            texts[" ".join([*parent, name])] = text
            children = [child for child in listed_subcommands(text) if child not in found]
            if children and len(parent) + 1 < MAX_DEPTH:
                pending.append(((*parent, name), children))
    return texts


def probe_unknown_options(in_manual: Iterable[str], help_texts: Mapping[str, str]) -> Stage[list[str]]:
    """Returns the options that only the manual has, and that the program calls unknown, such as -1 in a sentence."""
    in_help = find_options(help_texts[""])
    names = [name for name in in_manual if name not in in_help and len(help_texts) == 1][:MAX_MANUAL_OPTIONS]
    executions = yield [_command(name) for name in names]
    return [
        name
        for name, execution in zip(names, executions, strict=True)
        if reports_unknown_option(execution.observation[-1].stderr)
    ]


def _candidates(dictionary: Dictionary, root_help: str, manual_text: str) -> list[str]:
    """The subcommands that the texts name, and then any word that the source uses in the same way as most of those."""
    names = [*listed_subcommands(root_help), *subcommands_in_usage(root_help, dictionary.names)]
    if not names and not re.search(r"(?i)usage\W[^\n]*command", root_help):
        return []
    in_manual = [*listed_subcommands(manual_text), *subcommands_in_usage(manual_text, dictionary.names)]
    names += [name for name in in_manual if from_name(name) in dictionary.literals.strings]
    known = set(map(from_name, names))
    for siblings in dictionary.literals.by_identifier.values():
        if len(known.intersection(siblings)) > max(len(known), len(set(siblings))) / 2:
            names += [to_name(word) for word in siblings if re.fullmatch(rb"[a-z][\w-]+", word)]
    return [name for name in names if name != "help"]


def _probe_subcommands(parent: CommandPath, names: Sequence[str]) -> Stage[dict[str, str]]:
    if not names:
        return {}
    requests = [_help_requests(*parent, name) for name in (NOT_A_COMMAND, *names)]
    executions = iter((yield [case for cases in requests for case in cases]))
    unknown, *answers = ([next(executions) for _ in cases] for cases in requests)
    return {
        name: _best_help(answer, limit=1)
        for name, answer in zip(names, answers, strict=True)
        if any(_differs(name, each, control) for each, control in zip(answer, unknown, strict=True))
    }


def _differs(name: str, execution: Execution, control: Execution) -> bool:
    """Compares the start of the output only, as an error may go on to suggest a command with a similar name."""
    start = _output(control).replace(NOT_A_COMMAND.encode(), from_name(name)).strip().partition(b"\n")[0]
    if not _output(execution).strip().startswith(start):
        return True
    return _output(execution) != _output(control) and NOT_A_COMMAND.encode() not in _output(control)


def _best_help(executions: Sequence[Execution], limit: int) -> str:
    """Joins the `limit` different outputs that look most like help. A complaint about the request is a last resort."""
    outcomes = [execution.observation[-1] for execution in executions]
    understood = [outcome for outcome in outcomes if not reports_unknown_option(outcome.stderr)]
    return _most_like_help(understood, limit) or _most_like_help(outcomes, limit)


def _most_like_help(outcomes: Sequence[Outcome], limit: int) -> str:
    texts = dict.fromkeys(clean_help(outcome.stdout) + clean_help(outcome.stderr) for outcome in outcomes)
    scores = {text: len(find_options(text)) + 2 * ("usage" in text.lower()) for text in texts}
    best = sorted((text for text in texts if scores[text] >= 2), key=lambda text: -scores[text])
    return "\n\n".join(best[:limit])


def _output(execution: Execution) -> bytes:
    last = execution.observation[-1]
    return last.stdout + last.stderr


def _help_requests(*path: str, flags: Sequence[str] = ("--help", "-h")) -> list[Case]:
    """A filter may print its usage only when it has no arguments and stdin is a terminal."""
    return [*(_command(*path, flag) for flag in flags), _command(*path), _command(*path, tty=("stdin",))]


def _command(*args: str, tty: tuple[str, ...] = ()) -> Case:
    return Case((Step(tuple(map(from_name, args)), tty=tty),), origin="search")
