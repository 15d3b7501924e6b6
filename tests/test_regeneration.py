"""A suite follows its program to a new version."""

import json
import shutil

import pytest
import tally
from conftest import invoke

import fuzzgen
from fuzzgen import markdown
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

EDITS = {
    '"no entries"': '"nothing `to` <b>sum</b>"',
    "{\"version\", no_argument, NULL, 'V'},": '{"version", no_argument, NULL, \'V\'}, {"motto", no_argument, NULL, 1},',
    "case 'V': puts": "case 1: puts(\"count what counts\"); exit(EXIT_SUCCESS);\n        case 'V': puts",
}


def regenerate(folder, old, edits, **settings):
    """In another checkout, with nothing of the old run but its suite."""
    task, text = tally.copy_task(folder), tally.GOLD["tally.c"]
    for before, after in edits.items():
        assert before in text
        text = text.replace(before, after)
    (folder / "tally/tally.c").write_text(text)
    with (folder / "tally/MANUAL.md").open("a") as manual:
        manual.write("\n`--motto` prints the motto.\n")
    return fuzzgen.run(task, out=folder / "out", corpus=[old], **settings).suite


@pytest.fixture(scope="module")
def old():
    return tally.shared_result().suite


@pytest.fixture(scope="module")
def new(tmp_path_factory, old):
    return regenerate(tmp_path_factory.mktemp("new"), old, EDITS, runs=500, seed=1, jobs=1)


def test_every_id_stays_and_only_the_changed_message_is_expected_differently(old, new):
    before, after = ({test.id: test for test in read_suite(suite).tests} for suite in (old, new))
    assert before.keys() <= after.keys()
    assert [test.case.name for test in before.values() if after[test.id].expected != test.expected] == ["no entries"]
    assert any(test.expected[0].stdout == b"count what counts\n" for test in after.values())


def test_diff_names_exactly_the_affected_tests(old, new):
    found = json.loads(invoke("diff", old, new, "--json").stdout)
    before, after = ({test.id for test in read_suite(suite).tests} for suite in (old, new))
    assert {change["id"] for change in found["added"]} == after - before
    assert [change["name"] for change in found["changed"]] == ["no entries"]
    assert (found["dropped"], found["unchanged"]) == ([], len(before) - 1)
    assert found["coverage"]["lines"]["old"]["covered"] < found["coverage"]["lines"]["new"]["covered"]


def test_diff_shows_the_change_as_text_and_as_markdown(old, new):
    change = "  - tally: no entries\n  + tally: nothing `to` <b>sum</b>\n"
    assert change.replace("  ", "    ") in invoke("diff", old, new).stdout
    assert f"{change}```" in invoke("diff", old, new, "--markdown").stdout


def test_diff_says_why_a_test_was_dropped(old, tmp_path):
    dated = regenerate(tmp_path, shutil.copytree(old, tmp_path / "old"), {'"tally 1.0"': "__DATE__"}, time=0)
    (dropped,) = json.loads(invoke("diff", old, dated, "--json").stdout)["dropped"]
    assert dropped["name"] == "version"
    assert dropped["detail"].startswith("build: the gold and instrumented binaries disagree")


def test_text_cannot_leave_its_place_in_markdown():
    assert markdown.inline("a`b|@c\n") == "`` a`b\N{BROKEN BAR}@c\\n ``"
    assert markdown.block("```\n\x1b[2J") == "````\n```\n\\x1b[2J\n````"
