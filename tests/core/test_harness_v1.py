"""The harness of format 1 is frozen. Never edit it: a fix wraps it, or starts a new format."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from conftest import cli

from fuzzgen.harness.formats import HARNESSES
from fuzzgen.suite.folder import read_suite

STORED_SUITE = Path(__file__).parent.parent / "stored/1/out/tally/suite"
SHA256 = {
    "README.md": "75f93df5048c821a72f771152b88ab8eff94b63658bf53763ca2ebf03dfe9545",
    "fuzzgen_harness/__init__.py": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "fuzzgen_harness/mismatch.py": "f2997ce9606e3b2ad78e5c3c4e216fa996c1d655e168bd6a751491ab746c7aa8",
    "fuzzgen_harness/records.py": "dc8dea71991618bc114564e5351c26e7f76b3a6cf154cd297440ac218111252c",
    "fuzzgen_harness/replay.py": "43b3898297aaafce3a9148850ec1ca9c2983e4eff665e44673c817577b2b0131",
    "pytest.ini": "c4e90aeef75beb7095060b48099aac3700580c896b42da3e89ab037b65675964",
    "test_suite.py": "98d6cce58bf4ea118beedd284b28a160ff11d3368c860a0bd4b1870a61925aaf",
}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_files_that_go_into_a_suite_have_not_changed():
    assert {name: sha256(data) for name, data in HARNESSES[1].files().items()} == SHA256


def test_a_released_suite_holds_the_same_files():
    assert {name: sha256((STORED_SUITE / name).read_bytes()) for name in SHA256} == SHA256


def test_a_suites_manifest_chooses_its_harness():
    assert read_suite(STORED_SUITE).harness is HARNESSES[1]


@pytest.mark.parametrize("format", [99, "1"])
def test_a_suite_of_an_unknown_format_is_refused_with_advice(tmp_path, format):
    suite = shutil.copytree(STORED_SUITE, tmp_path / "suite")
    manifest = json.loads((suite / "manifest.json").read_text())
    (suite / "manifest.json").write_text(json.dumps({**manifest, "format": format}))
    done = cli("check", suite, "/bin/true")
    assert done.returncode == 2
    assert f"has format {format!r}" in done.stderr
    assert "upgrade fuzzgen" in done.stderr
