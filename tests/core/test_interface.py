"""Help texts in the styles of the common argument parsers are read as a tree of commands."""

import pytest

from fuzzgen.interface import Interface
from fuzzgen.interface.help_text import Parameter, clean_help, listed_subcommands, reports_unknown_option, usage_lines
from fuzzgen.manual import Manual
from fuzzgen.options import find_options


@pytest.mark.parametrize(
    "text",
    [
        "SUBCOMMANDS:\n    add      adds a note\n    list     lists, and\n             wraps\n\nSee also\n  other  x",
        "Usage: tool <command>\n\nCommand: add     adds a note\n\n         list    lists them\n",
        "Available Commands:\n  add\tadds a note\n  list [<tag>]  lists them\n\nFlags:\n  -h  help\n",
        "The commands are:\n\n\tadd   adds a note\n\tlist  lists them\n",
    ],
)
def test_subcommands_are_read_from_their_section(text):
    assert list(listed_subcommands(text)) == ["add", "list"]


def test_aliases_of_a_subcommand_are_subcommands():
    assert list(listed_subcommands("Commands:\n  remove, rm  removes a note\n")) == ["remove", "rm"]


def test_a_usage_line_gives_operands_and_required_options():
    text = "USAGE:\n    tool add [OPTIONS] [-n count] --tag <TAG> <in.csv>|<list> [OUT]\n\nOPTIONS:\n"
    assert usage_lines(text, ["tool"], ["add"]) == (
        (Parameter("TAG", option="--tag"), Parameter("in.csv"), Parameter("OUT", optional=True)),
    )


@pytest.mark.parametrize(
    "line", ["-w, --width <N>  columns", "-w N, --width=N  columns", "  -w|--width N\tcolumns", "`-w`, `--width` N"]
)
def test_the_spellings_of_an_option_share_its_value(line):
    options = find_options(line)
    assert [(options[name].value, options[name].aliases) for name in ("-w", "--width")] == [
        ("N", ("--width",)),
        ("N", ("-w",)),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "--sort <KEY>  the order [possible values: name, size]",
        "--sort {name,size}  the order",
        "--sort=KEY  either 'name' or 'size'",
        "--sort KEY  one of: name, size",
    ],
)
def test_listed_values_are_choices(line):
    assert find_options(line)["--sort"].choices == ("name", "size")


def test_arguments_are_located_past_the_programs_own_options():
    texts = {"": "-f FILE  the notes", "tag": "", "tag add": "-c  colour", "list": "-n N  at most"}
    interface = Interface(Manual({}), ["tool"], texts)
    command, start = interface.locate([b"-f", b"list", b"tag", b"add", b"list"])
    assert (command.path, start, list(command.options)) == (("tag", "add"), 4, ["-c"])
    assert interface.locate([b"word", b"list"]) == (interface.root, 0)


def test_a_complaint_about_the_help_flag_is_not_part_of_the_help():
    output = b"tool: invalid option -- 'h'\n\x1b[1mUsage:\x1b[0m tool [-v]\n"
    assert reports_unknown_option(output)
    assert clean_help(output) == "Usage: tool [-v]\n"
