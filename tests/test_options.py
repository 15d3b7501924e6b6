"""Reading options, their spellings and their values from help texts."""

import pytest

from fuzzgen.options import find_options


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
