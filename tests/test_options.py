"""Reading options, their spellings and their values from help texts."""

import pytest

from fuzzgen.options import find_options
from fuzzgen.proposers.search.documented_values import DocumentedValues
from fuzzgen.proposers.search.examples import Invocation


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("Usage: tool gap [-l 50] <file>", "-l", "50"),
        ("Usage: tool [-w width] [-q]", "-w", "width"),
        ("Usage: tool [-w width] [-q]", "-q", None),
        ("  -o, --output <FILE>  where to write", "-o", "FILE"),
        ("Give -q 5 times to see nothing.", "-q", None),
    ],
)
def test_whether_an_option_takes_a_value(text, name, value):
    assert find_options(text)[name].value == value


@pytest.mark.parametrize("listed", ["[aliases: size] [short aliases: c]", "[aliases: --size, -c]"])
def test_aliases_that_follow_a_description(listed):
    options = find_options(f"  -n, --count <N>\n      How many to show.\n\n      {listed}\n\n  -q\n      Quiet.\n")
    assert set(options["-n"].aliases) == {"--count", "--size", "-c"}
    assert options["-q"].aliases == ()


def test_values_in_the_text_are_shared_by_options_with_the_same_placeholder():
    text = "  -f <bounds>  Fields, as in -f 1,3:4 or -f '{1} {2}'. Use -f often.\n  -b <bounds>\n  -n <N>  As -n 5.\n"
    options = find_options(text)
    values = DocumentedValues([Invocation((b"-f", b"-2", b"-b", b"-n"), b"")])
    values.learn(text, options.values())
    assert values.of(options["-b"]) == values.of(options["-f"]) == [b"-2", b"1,3:4", b"{1} {2}"]
    assert values.of(options["-n"]) == [b"5"]


def test_two_spellings_on_lines_of_their_own_are_one_option():
    text = (
        "--quiet\n\n-q\nSay less.\n\n-w cols\n--width cols\n    Wrap.\n\n--show\nname\n\n--sh\nname\nShow it.\n\n"
        "--color\n--color-moved\nPaint.\n\n--all\n-b\n--count\nThree flags.\n\n--dry\n-e   Echo."
    )
    options = find_options(text)
    aliases = {name: option.aliases for name, option in options.items() if option.aliases}
    pairs = {"--quiet": "-q", "-w": "--width", "--show": "--sh"}
    assert aliases == {name: (other,) for pair in pairs.items() for name, other in (pair, pair[::-1])}
    assert "less" in options["--quiet"].words
