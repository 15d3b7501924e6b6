"""Names a case in the terms of someone who uses the program: its subcommand, its options, its input and its result."""

import re

from fuzzgen.harness import Case, Observation, Step, describe_action, repository_folders, to_name, with_parents
from fuzzgen.interface import Interface

MAX_WORDS = 5
MAX_MESSAGE = 50  # characters
_OPTION = re.compile(r"--?[A-Za-z0-9?#][\w-]{0,24}")
_SHORT_VALUE = re.compile(r"[\w.,:+-]{1,12}", re.ASCII)


def describe(case: Case, observation: Observation, interface: Interface, program: str) -> str:
    """Returns a name such as "seq -r reads a gzipped file" or "list --date fails: invalid date"."""
    step = case.steps[-1]
    subject = " ".join([*map(to_name, list(step.env)[:1]), *command_words(step, interface, program)])
    last = observation[-1]
    if step.terminal or step.actions:
        actions = " ".join(map(describe_action, step.actions))[:MAX_MESSAGE]
        return subject + (" on a screen" if step.terminal else "") + (f", then {actions}" if actions else "")
    if last.requests:
        return f"{subject} sends {_message(last.requests[0]) or 'data'}" + (" and fails" if last.status else "")
    if last.status:
        message = _message(last.stderr or last.stdout)
        return f"{subject} fails: {message}" if message else f"{subject} exits with {last.status}"
    what = _input(case)
    action = f"reads {what}" if what else "prints" if last.stdout or not last.stderr else "warns"
    if any(outcome.effects for outcome in observation):
        action = f"{action} and changes files" if what else "changes files"
    return f"{subject} {action}" + (" on a terminal" if step.tty else "")


def command_words(step: Step, interface: Interface, program: str) -> list[str]:
    """The subcommand, or else the program's name, and the first options with their values where those are short."""
    command, _ = interface.locate(step.args)
    words: list[str] = []
    takes_value = False
    for arg in map(to_name, step.args):
        if takes_value and _SHORT_VALUE.fullmatch(arg):
            words[-1] += f" {arg}"
        elif not takes_value and (found := _OPTION.match(arg)):
            words.append(found[0])
        takes_value = not takes_value and arg in command.options and command.options[arg].value is not None
    if not command.name and step.args[1:] == (b"--help",) and step.args[0].isalpha():
        return [to_name(step.args[0]), "--help"]  # a request for help is how a subcommand becomes known
    if not command.name and len(step.args) == 1 and step.args[0].isalpha():
        return [program, to_name(step.args[0])[:MAX_MESSAGE]]
    return [command.name or program, *list(dict.fromkeys(words))[:MAX_WORDS]]


def _input(case: Case) -> str:
    files = [entry.data for entry in case.files.values() if entry.kind == "file"]
    if len(files) > 1:
        return f"{len(files)} files"
    data = files[0] if files else case.steps[-1].stdin
    if not data and repository_folders(with_parents(case.fixture)):
        return "a repository"
    if not data:
        return "an empty file" if files else ""
    quality = "gzipped " if data.startswith(b"\x1f\x8b") else "binary " if b"\0" in data else ""
    return f"a {quality}file" if files else f"{quality}stdin"


def _message(output: bytes) -> str:
    """The words of the first line, without the program's name in front."""
    line = output.strip().partition(b"\n")[0].decode(errors="replace")
    words = re.findall(r"[A-Za-z][A-Za-z'-]*", re.sub(r"(?i)^(\S*executable\S*:|error:?)\s*", "", line))
    return " ".join(words)[:MAX_MESSAGE].strip()
