import hashlib
import json
import shutil
import xml.etree.ElementTree as ET
import zlib

import pytest
from conftest import bare_pytest, invoke, write_cases, write_task

import fuzzgen
from fuzzgen.harness import Case, Entry, Outcome, Step
from fuzzgen.manual import Manual, plain_text
from fuzzgen.suite.folder import _manifest_checksum, read_suite
from fuzzgen.suite.tags import is_opaque

SOURCE = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    char line[99];
    if (argc < 2) return fprintf(stderr, "usage: %s OPTION\n", argv[0]), 2;
    if (!strcmp(argv[1], "--motto")) return printf("motto: %s", fgets(line, sizeof line, fopen("data/motto", "r"))), 0;
    if (!strcmp(argv[1], "--secret")) return puts("found it"), 0;
    return puts("9f86d081884c7d659a2feaa0c55ad015"), 0;
}
"""
SCRIPT = """#!/bin/sh
. "$(dirname "$0")/neighbour"
case $1 in
"") echo "usage: $0 OPTION" >&2; exit 2;;
--motto) echo "motto: $(cat data/motto)";;
*) printf "$wrong";;
esac
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    files = {"tool.c": SOURCE, "README": "Use --motto or --hash.", "LICENSE": "Free.", "data/motto": "be brief\n"}
    files["data/conftest.py"] = "raise SystemExit"
    task = write_task(folder, files, more='[program]\ndocs = ["README"]\nassets = ["data"]\n')
    cases = [{"name": "usage"}, *({"name": name, "args": [f"--{name}"]} for name in ("motto", "secret", "hash"))]
    return fuzzgen.run(task, corpus=[write_cases(folder / "cases.jsonl", *cases)], time=0, out=folder / "out")


@pytest.fixture
def suite(result, tmp_path):
    return shutil.copytree(result.suite, tmp_path / "a suite")


@pytest.fixture
def script(tmp_path):
    (folder := tmp_path / "solver").mkdir()
    (folder / "neighbour").write_text(r"wrong='<b>\033[2J\377\n'")
    (folder / "tool.sh").write_text(SCRIPT)
    (folder / "tool.sh").chmod(0o700)
    return folder / "tool.sh"


def test_the_manifest_says_where_the_suite_came_from(result):
    manifest = json.loads((result.suite / "manifest.json").read_text())
    assert manifest["format"] == 1
    assert manifest["gold_sha256"] == hashlib.sha256(result.gold.read_bytes()).hexdigest()
    assert manifest["coverage"]["lines"] == {"covered": 5, "total": 5}
    assert {"trace", "clock", "user"} <= set(manifest["checks"])
    assert (result.suite / "upstream/LICENSE").read_text() == "Free."


def test_a_suite_holds_no_source_and_no_path_of_the_machine(result):
    everything = b"".join(path.read_bytes() for path in result.suite.rglob("*") if path.is_file())
    assert b"strcmp" not in everything
    assert bytes(result.suite.parents[2]) not in everything


def test_tests_are_tagged(result):
    assert {test.case.name: test.case.tags for test in read_suite(result.suite).tests} == {
        "usage": ("given",),
        "motto": ("given",),
        "secret": ("given", "undocumented"),
        "hash": ("given", "opaque"),
    }


def test_check_and_pytest_agree_and_both_can_leave_tags_out(result, suite, script):
    assert fuzzgen.check(suite, result.gold).resolved
    assert "2 failed, 2 passed" in bare_pytest(suite, script).stdout
    assert "2 passed, 2 deselected" in bare_pytest(suite, script, "-m", "not opaque and not undocumented").stdout
    assert {failure.name for failure in fuzzgen.check(suite, script).failures} == {"secret", "hash"}
    lenient = invoke("check", suite, script, "--without", "opaque", "--without", "undocumented", "--json")
    assert lenient.returncode == 0
    expected = {"passed": 2, "failed": 0, "total": 2, "pass_rate": 1, "resolved": True, "almost": True, "left_out": 2}
    assert expected.items() <= json.loads(lenient.stdout).items()


def test_failures_are_explained_as_text_and_as_junit(suite, script, tmp_path):
    done = invoke("check", suite, script, "--junit", tmp_path / "reports/junit.xml")
    assert done.returncode == 1
    assert "$ ./executable --secret" in done.stdout
    assert "- found it\n    + <b>\\x1b[2J\\xff\n" in done.stdout
    report = ET.parse(tmp_path / "reports/junit.xml")
    assert len(report.findall(".//testcase")) == 4
    assert ["<b>" in failure.text for failure in report.findall(".//failure")] == [True, True]


def test_the_candidate_runs_in_the_sandbox_and_cannot_see_the_suite(suite, tmp_path):
    (cheat := tmp_path / "cheat").write_text(f'#!/bin/sh\ntouch {tmp_path}/escaped; cat "${{0%/*}}"/*/tests/*\n')
    cheat.chmod(0o755)
    failures = fuzzgen.check(suite, cheat).failures
    assert len(failures) == 4
    assert not any('"case"' in failure.failure for failure in failures)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda suite: next(suite.glob("tests/hash*")).write_text("{}"), "was edited"),
        (lambda suite: next(suite.glob("tests/hash*")).unlink(), "was removed"),
        (lambda suite: (suite / "conftest.py").touch(), "conftest.py was added"),
        (lambda suite: (suite / "assets/data/link").symlink_to("motto"), "no symlink"),
        (
            lambda suite: (m := suite / "manifest.json").write_text(m.read_text().replace("5.0", "9.0")),
            "json was edited",
        ),
        (lambda suite: (suite / "manifest.json").write_text("[]"), "damaged"),
        (lambda suite: (suite / "manifest.json").write_text('{"format": 99}'), "upgrade fuzzgen"),
    ],
)
def test_a_suite_that_was_changed_is_refused(result, suite, change, message):
    change(suite)
    with pytest.raises(fuzzgen.InputError, match=message):
        fuzzgen.check(suite, result.gold)


@pytest.mark.parametrize("asset", [{"../../outside": ""}, {"link": {"symlink": "../.."}}])
def test_a_resealed_suite_still_cannot_reach_outside(result, suite, asset):
    (suite.parent / "outside").write_text("mine")
    manifest = json.loads((suite / "manifest.json").read_text())
    manifest["assets"] |= asset
    (suite / "manifest.json").write_text(json.dumps({**manifest, "seal": _manifest_checksum(manifest)}))
    with pytest.raises(fuzzgen.InputError, match=r"relative path|outside its folder"):
        fuzzgen.check(suite, result.gold)


@pytest.mark.parametrize(
    ("given", "output", "opaque"),
    [
        (b"hello\n", zlib.compress(b"hello\n"), True),
        (b"hello\n", hashlib.md5(b"hello\n").hexdigest().encode(), True),
        (zlib.compress(b"hello\n"), b"hello\n", False),
        (b"\x01\x02\xf3\xf4\0", b"copy: \x01\x02\xf3\xf4\0", False),
        (b"some text, in hex", b"some text, in hex".hex().encode(), False),
        (b"", "naïve ✓ 12345678901234567890".encode(), False),
    ],
)
def test_only_compressed_or_hashed_output_is_opaque(given, output, opaque):
    case = Case((Step(stdin=given),))
    assert is_opaque(case, (Outcome(0, output),), {}) == opaque
    assert is_opaque(case, (Outcome(0, effects={b"out": Entry(data=output)}),), {}) == opaque


@pytest.mark.parametrize(
    "document",
    [
        "  -v, --verbose   Say more\n  -x   Extract\n  -w, --width <N>   Columns\n",
        "* `-v`, `--verbose`:\n  Say more\n* `-x`:\n  Extract\n* `-w` _N_, `--width=N`:\n  Columns\n",
        ".TH T 1\n.TP\n\\fB\\-v\\fR, \\fB\\-\\-verbose\\fR\nSay more\n.TP\n.B \\-x\nExtract\n.TP\n"
        '.BI \\-w " width"\n.TP\n.B \\-\\-width=N\n',
        "<html><dt><b>-v</b>, <b>--verbose</b>\n<dt>-x\n<dt>-w, --width &lt;N&gt;\n</html>",
    ],
    ids=["text", "markdown", "roff", "html"],
)
def test_options_are_documented_in_any_format_and_any_spelling(document):
    manual = Manual({"doc": plain_text(document)})
    assert manual.undocumented(["-vx", "-w80", "-w", "-5", "--width=3", "--verbose", "-", "--", "--file"]) == []
    assert manual.undocumented(["-vq", "--verb", "--colour=on"]) == ["-vq", "--verb", "--colour"]
