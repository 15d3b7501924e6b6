"""Turns a suite into the files of a test archive, which has each test's inputs and a digest of what it expects."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fuzzgen.export import runner
from fuzzgen.export.renderer import render
from fuzzgen.export.runner.digest import digest
from fuzzgen.harness import (
    Entry,
    Files,
    Json,
    decode_program,
    dumps,
    encode_files,
    encode_guidance,
    encode_inputs,
    split_fixture,
)
from fuzzgen.suite.folder import Suite

# What is taken from the suite's folder as it is. Any other file there may quote an expectation.
_COPIED = (b"assets/", b"fixtures/", b"upstream/", b"fuzzgen_harness/", b"pytest.ini")


def digest_suite(suite: Suite, frozen: Files, branch: str) -> Files:
    """Returns the files of a branch's test archive. `frozen` has the files of the suite's folder."""
    program = decode_program(suite.manifest["program"], f"{runner.WORKSPACE}/executable")
    contents = _runner_files(suite.harness.format)
    tests: dict[str, Json] = {}
    for test in suite.tests:
        inputs = dumps(split_fixture(encode_inputs(test.case))[0]) + b"\n"
        contents[f"inputs/{test.stem}.json"] = inputs
        expected = suite.harness.normalize(test.case, test.expected, program)
        tests[test.stem] = {"tags": list(test.case.tags), "digest": digest(inputs, expected)}
        if any(outcome.guidance for outcome in expected):
            tests[test.stem]["guidance"] = [encode_guidance(outcome.guidance) for outcome in expected]
    contents["index.json"] = dumps(_index(suite, tests), 1) + b"\n"

    files = {name: entry for name, entry in frozen.items() if name.startswith(_COPIED)}
    files |= {name.encode(): Entry(data=data) for name, data in contents.items()}
    archive = {f"eval/{branch}/".encode() + name: entry for name, entry in files.items()}
    return {**archive, b"eval/run.sh": render("run.sh", branch=branch, workspace=runner.WORKSPACE)}


def _runner_files(format: int) -> dict[str, bytes]:
    folder = Path(runner.__file__).parent
    modules = {f"fuzzgen_runner/{path.name}": path.read_bytes() for path in folder.glob("*.py")}
    return {**modules, "test_suite.py": (folder / f"test_suite_{format}.py.txt").read_bytes()}


def _index(suite: Suite, tests: Mapping[str, Json]) -> dict[str, Json]:
    assets = {name: replace(entry, data=b"") if entry.kind == "file" else entry for name, entry in suite.assets.items()}
    return {
        "runner": runner.VERSION,
        "format": suite.harness.format,
        "program": suite.manifest["program"],
        "assets": encode_files(assets),
        "tests": tests,
    }
