"""Replays each test in tests/ on $FUZZGEN_EXECUTABLE (default ./executable), and compares what it does."""

import json
import os
import time
from pathlib import Path

import pytest
from fuzzgen_harness.v1.records import decode_program, read_assets
from fuzzgen_harness.v2.mismatch import explain
from fuzzgen_harness.v2.model import without_styles
from fuzzgen_harness.v2.records import decode_case, decode_observation, join_fixture
from fuzzgen_harness.v2.replay import Stage, comparable, temporary_root

HERE = Path(__file__).parent
MANIFEST = json.loads((HERE / "manifest.json").read_bytes())
PROGRAM = decode_program(MANIFEST["program"], os.path.abspath(os.environ.get("FUZZGEN_EXECUTABLE", "executable")))
ASSETS = read_assets(MANIFEST["assets"], HERE / "assets")
MARKS = "undocumented opaque argv0 challenge terminal colour masked unordered roundtrip network".split()
TESTS = [
    pytest.param(name, marks=[getattr(pytest.mark, tag) for tag in tags if tag in MARKS], id=name)
    for name, tags in MANIFEST["tests"].items()
]
TEXT_ONLY = os.environ.get("FUZZGEN_TEXT_ONLY") == "1"
DEADLINE = time.monotonic() + float(os.environ.get("FUZZGEN_DEADLINE", "3000"))


@pytest.mark.parametrize("name", TESTS)
def test(name):
    if time.monotonic() > DEADLINE:
        pytest.fail("it was not run, as the suite's time was up: see FUZZGEN_DEADLINE in README.md", pytrace=False)
    record = json.loads((HERE / "tests" / f"{name}.json").read_bytes())
    case = decode_case(join_fixture(record["case"], HERE))
    expected = decode_observation(record["expect"])
    expected = comparable(case, without_styles(expected) if TEXT_ONLY else expected, PROGRAM)
    with temporary_root(case) as root:
        actual = comparable(case, Stage(root, ASSETS).run(case.expecting(expected), PROGRAM), PROGRAM)
    if actual != expected:
        pytest.fail(explain(case, expected, actual, PROGRAM.invoked_as), pytrace=False)
