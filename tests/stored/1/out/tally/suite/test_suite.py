"""Replays each test in tests/ on $FUZZGEN_EXECUTABLE (default ./executable), and compares what it does."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from fuzzgen_harness.mismatch import explain
from fuzzgen_harness.records import decode_case, decode_observation, decode_program, read_assets
from fuzzgen_harness.replay import Stage, comparable, empty

HERE = Path(__file__).parent
MANIFEST = json.loads((HERE / "manifest.json").read_bytes())
PROGRAM = decode_program(MANIFEST["program"], os.path.abspath(os.environ.get("FUZZGEN_EXECUTABLE", "executable")))
ASSETS = read_assets(MANIFEST["assets"], HERE / "assets")
MARKS = ("undocumented", "opaque", "argv0")
TESTS = [
    pytest.param(name, marks=[getattr(pytest.mark, tag) for tag in tags if tag in MARKS], id=name)
    for name, tags in MANIFEST["tests"].items()
]


@pytest.mark.parametrize("name", TESTS)
def test(name):
    record = json.loads((HERE / "tests" / f"{name}.json").read_bytes())
    case = decode_case(record["case"])
    with tempfile.TemporaryDirectory() as root:
        try:
            observation = Stage(os.fsencode(root), ASSETS).run(case, PROGRAM)
        finally:
            empty(os.fsencode(root))
    expected, actual = (comparable(case, seen, PROGRAM) for seen in (decode_observation(record["expect"]), observation))
    if actual != expected:
        pytest.fail(explain(case, expected, actual, PROGRAM.invoked_as), pytrace=False)
