"""Describes the public interface of whichever fuzzgen is first on the path, and runs commands with it.

usage: release_probe.py COMMAND_LINE...

It prints one JSON object. All the commands run in this process, so that imports are paid for once.
"""

import dataclasses
import inspect
import io
import json
import shlex
import sys
from contextlib import redirect_stdout

import typer

import fuzzgen
from fuzzgen.cli import app, main


def describe_command(command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    return {
        "flags": {
            spelling: {"takes_value": not option.is_flag, "repeats": option.multiple, "variable": option.envvar}
            for option in options
            for spelling in (*option.opts, *option.secondary_opts)
        },
        "required_flags": [option.opts[0] for option in options if option.required],
        "arguments": [{"count": argument.nargs, "required": argument.required} for argument in arguments],
    }


def describe_parameters(function):
    return [
        {"name": each.name, "kind": each.kind.name, "required": each.default is each.empty}
        for each in inspect.signature(function).parameters.values()
    ]


def describe_public_name(value):
    """`calls` has the parameters of the function or constructor under "", and those of each method under its name."""
    if not inspect.isclass(value):
        return {"attributes": [], "bases": [], "calls": {"": describe_parameters(value)}}
    members = {name: member for name, member in inspect.getmembers(value) if not name.startswith("_")}
    calls = {name: describe_parameters(member) for name, member in members.items() if inspect.isfunction(member)}
    fields = []
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value)]
        calls[""] = describe_parameters(value)
    bases = [base.__name__ for base in value.__mro__ if base.__name__ in fuzzgen.__all__]
    return {"attributes": [*members, *fields], "bases": bases, "calls": calls}


def run(command_line):
    """Returns the exit status, and the JSON value on each line of stdout."""
    sys.argv = ["fuzzgen", *shlex.split(command_line)]
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    status = 0
    try:
        with redirect_stdout(stdout):
            main()
    except SystemExit as end:
        status = end.code or 0
    return {"status": status, "lines": [json.loads(line) for line in stdout.buffer.getvalue().splitlines()]}


if __name__ == "__main__":
    top = typer.main.get_command(app)
    description = {
        "file": fuzzgen.__file__,
        "commands": {name: describe_command(command) for name, command in {"": top, **top.commands}.items()},
        "names": {name: describe_public_name(getattr(fuzzgen, name)) for name in fuzzgen.__all__},
        "results": {line.split()[0]: run(line) for line in sys.argv[1:]},
    }
    print(json.dumps(description))
