"""Masks, clients, servers, watchers, round trips and repositories, from a case to a graded rewrite."""

import re
import shutil
import tarfile

import kinds
import pytest
from conftest import bare_pytest, invoke, processes_naming
from scripted_model import Say, cases, scripted_model

import fuzzgen
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


def suite_of(name):
    return kinds.frozen(name)[0] / "out/tool/suite"


def frozen_tests(name):
    return {test.case.name: test for test in read_suite(suite_of(name)).tests}


REFUSED = {
    ("diary", "only a date"): ("date", "date"),
    ("diary", "random"): ("flaky", "varies"),
    ("fetch", "another port"): ("escapes", "port 9 of 127.0.0.1 is not the case's own"),
    ("fetch", "no server"): ("escapes", "the network"),
    ("shelf", "every address"): ("escapes", "binds 0.0.0.0, which is not loopback"),
    ("shelf", "fixed port"): ("escapes", "fixed port 8080"),
    ("mark", "failing setup"): ("invalid", "no-such-tool: not found"),
}


@pytest.mark.parametrize("name", kinds.CASES)
def test_fair_cases_are_kept_and_the_others_are_refused_with_the_cause(name):
    for title, verdict in kinds.frozen(name)[1].items():
        reason, cause = REFUSED.get((name, title), (None, ""))
        assert verdict["reason"] == reason and cause in verdict["detail"], verdict
        assert (title in frozen_tests(name)) == (reason is None)


@pytest.mark.parametrize("name", kinds.CASES)
def test_a_faithful_rewrite_passes(name, tmp_path):
    program = kinds.rewrite(tmp_path / "rewrite", name)
    assert [each.failure for each in fuzzgen.check(suite_of(name), program).failures] == []
    done = bare_pytest(suite_of(name), program)
    assert done.returncode == 0, done.stdout
    assert not processes_naming(str(program))


@pytest.mark.parametrize(("name", "mistake"), [(name, each) for name in kinds.CASES for each in kinds.MISTAKES[name]])
def test_each_wrong_rewrite_fails(name, mistake, tmp_path):
    program = kinds.rewrite(tmp_path, name, mistake)
    assert "1 failed" in bare_pytest(suite_of(name), program, "-x").stdout
    assert not processes_naming(str(program))


@pytest.mark.parametrize("name", ["shelf", "watch"])
def test_a_program_that_only_stays_alive_passes_nothing(name, tmp_path):
    (tmp_path / "dummy").write_text("#!/bin/sh\nexec sleep 1000\n")
    (tmp_path / "dummy").chmod(0o755)
    assert fuzzgen.check(suite_of(name), tmp_path / "dummy", jobs=8).passed == 0


def test_masks_are_typed_narrow_and_tagged():
    tests = frozen_tests("diary")
    (note,), (count,), (screen,) = (tests[title].expected for title in ("note", "count", "note on a screen"))
    assert (
        note.stdout.startswith(b"{{fuzzgen:date weekday month N N:N:N NNNN}}: noted") and b"2019-05-06" in note.stdout
    )
    assert note.effects[b"diary-{{fuzzgen:date NNNN-N-N}}.txt"].data == b"{{fuzzgen:time N:N:N}} lunch\n"
    assert count.stdout == b"process {{fuzzgen:process id}} has counted 2 words in {{fuzzgen:duration}}\n"
    assert screen.screens[0].lines[0].startswith("{{fuzzgen:date") and "2019-05-06" in screen.screens[0].lines[0]
    assert "masked" in tests["draft"].case.tags and tests["shuffle"].case.tags == ("agent", "unordered")


def test_a_garbled_mask_fails_on_a_stream_and_on_a_screen(tmp_path):
    failures = fuzzgen.check(suite_of("diary"), kinds.rewrite(tmp_path, "diary", "garbage")).failures
    assert {each.name for each in failures} == {"note", "note on a screen"}


def test_messages_are_observed_as_text_with_the_port_as_a_placeholder():
    (post,) = frozen_tests("fetch")["post"].expected
    assert post.requests == (b"POST /a\nhost: 127.0.0.1:{{fuzzgen:port}}\nuser-agent: fetch/1\n\nx=1",)
    assert post.stdout == b"status 201\nat http://127.0.0.1:{{fuzzgen:port}}/a/1\n"
    tests = frozen_tests("shelf")
    (get,), (daemon,) = (tests[title].expected for title in ("get", "daemon"))
    assert (
        get.running
        and get.replies[0] == b"200\ncontent-type: text/plain\nx-served-at: {{fuzzgen:time N:N:N}}\n\nhello\n"
    )
    assert not daemon.running and daemon.replies == (b"status 0\n/a.txt has status 200\n",)
    assert not tests["changed file"].expected[0].effects and "network" in tests["get"].case.tags


def test_a_round_trip_gets_a_test_that_starts_from_the_originals_bytes():
    tests = frozen_tests("pack")
    assert re.search(rb"starting with 524c45, \d+ to \d+ bytes", tests["files"].expected[0].effects[b"a.rle"].data)
    assert "roundtrip" in tests["files"].case.tags and "opaque" not in tests["files"].case.tags
    assert tests["files, from the original's bytes"].case.files[b"a.rle"].data.startswith(b"RLE\0\xffa")


def test_a_fixture_is_frozen_once_and_is_the_same_when_it_is_made_again(tmp_path):
    assert len(list((suite_of("mark") / "fixtures").iterdir())) == 1
    assert list(frozen_tests("mark")["tag"].expected[0].effects) == [b".git/refs/tags/v1"]
    folder = kinds.frozen("mark")[0]
    again = fuzzgen.run(folder / "tool.toml", out=tmp_path, corpus=[folder / "cases.jsonl"], time=0)
    assert frozen_tests("mark")["tag"].id in {test.id for test in read_suite(again.suite).tests}


@pytest.mark.parametrize(
    ("name", "answer", "mistake"),
    [
        ("diary", b"has counted", "garbage"),
        ("shelf", b"there is no /b", "garbage"),
        ("mark", b"is at commit", "commit"),
    ],
)
def test_exported_tests_hold_no_answer_and_still_grade(name, answer, mistake, tmp_path):
    folder = kinds.frozen(name)[0]
    options = ("--out", folder / "out", "--to", tmp_path, "--repository", "a/b", "--commit", "1234567")
    assert invoke("export", folder / "tool.toml", *options).returncode == 0
    with tarfile.open(next(tmp_path.glob("a__b*/tests/*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "workspace", filter="data")
    (tests,) = (path for path in (tmp_path / "workspace/eval").iterdir() if path.is_dir())
    assert not any(answer in path.read_bytes() for path in tests.rglob("*") if path.is_file())
    done = bare_pytest(tests, kinds.rewrite(tmp_path / "workspace", name))
    assert done.returncode == 0, done.stdout
    assert "1 failed" in bare_pytest(tests, kinds.rewrite(tmp_path / "workspace", name, mistake), "-x").stdout


DOCS = {
    "fetch": "Fetches a URL.\n\n    fetch -L https://example.org/a\n",
    "shelf": "Serves files.\n",
    "watch": "Watches a file.\n",
    "mark": "Tags a commit of a git branch. The commit is the last one.\n\n    tool v2\n",
}


@pytest.mark.parametrize("name", DOCS)
def test_search_finds_the_surroundings_that_a_program_needs(name, tmp_path):
    task = kinds.task_for(tmp_path, name, DOCS[name].replace("fetch -L", "tool -L"))
    result = fuzzgen.run(task, out=tmp_path / "out", time=90, target=70, seed=1, minimal=True)
    assert result.lines.percent >= 70
    assert any(test.case.is_live or test.case.serve or test.case.fixture for test in read_suite(result.suite).tests)


def test_a_model_is_told_of_servers_and_sees_the_reply(tmp_path, stops_with_the_model):
    case = {"name": "get", **kinds.CASES["shelf"]["get"]}
    task = kinds.task_for(tmp_path, "shelf")
    with scripted_model(cases(case), Say("DONE")) as script:
        result = fuzzgen.run(task, out=tmp_path, time=120, model="openai/scripted", api_base=script.url)
    assert kinds.PORT in script.request_text(0) and "last reply: 404" in script.request_text(1)
    assert "there is no /b" in "".join(path.read_text() for path in result.report.parent.glob("*.html"))


def test_challenge_mutate_and_diff_work_on_servers(tmp_path):
    folder = kinds.frozen("shelf")[0]
    out = shutil.copytree(folder / "out", tmp_path / "out", symlinks=True)
    assert fuzzgen.mutate(folder / "tool.toml", out=out, mutants=8).score > 0.3
    wrong = kinds.rewrite(tmp_path / "wrong", "shelf", "type")
    result = fuzzgen.challenge(folder / "tool.toml", wrong, out=out, runs=96, jobs=1, dry_run=True)
    assert any("text/html" in each.diff for each in result.rewrites[0].differences)
    assert "4 added" in invoke("diff", suite_of("mark"), suite_of("shelf")).stdout
