"""Submissions, and the leaderboard."""

import json
import shutil
import socket
import tarfile

import pytest
import tally
from conftest import invoke
from needs import need

import fuzzgen

pytestmark = pytest.mark.slow

VERSION_IN = {
    "rust": {"compile.sh": "rustc -o executable main.rs", "main.rs": 'fn main() { println!("tally 1.0"); }'},
    "go": {
        "compile.sh": "go build -o executable main.go",
        "main.go": 'package main\nimport "os"\nfunc main() { os.Stdout.WriteString("tally 1.0\\n") }\n',
    },
    "shell": {"compile.sh": "printf '#!/bin/sh\\n. \"${0%%/*}/lib.sh\"' > executable", "lib.sh": "echo tally 1.0"},
}


@pytest.fixture(scope="module")
def result():
    return tally.shared_result()


@pytest.mark.parametrize("name", ["folder", "submission.tar.gz"])
def test_a_submission_is_built_in_a_copy_and_graded(result, tmp_path, name):
    grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / name, tally.GOLD))
    assert (grade.resolved, grade.language, grade.gold_copies) == (True, "c", ())
    assert not list(tmp_path.rglob("executable"))


@pytest.mark.parametrize("language", VERSION_IN)
def test_a_submission_may_be_in_any_language(result, tmp_path, language):
    need(language == "shell" or shutil.which({"rust": "rustc"}.get(language, language)), language)
    grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / "it", VERSION_IN[language]))
    assert (grade.problem, grade.language) == (None, language)
    assert [each.name for each in grade.results if not each.failure] == ["version"]


def test_a_zip_keeps_its_execute_bits(result, tmp_path):
    folder = tally.write_submission(tmp_path / "it", {**tally.GOLD, "configure": tally.GOLD["compile.sh"]})
    (folder / "compile.sh").write_text("./configure\n")
    (folder / "configure").chmod(0o755)
    assert fuzzgen.check(result.suite, shutil.make_archive(folder, "zip", folder)).resolved


def test_failures_are_grouped_by_behaviour(result, tmp_path):
    no_csv = {**tally.GOLD, "tally.c": tally.GOLD["tally.c"].replace("settings.csv = true;", "")}
    done = invoke("check", result.suite, tally.write_submission(tmp_path / "it", no_csv))
    assert done.returncode == 1
    assert done.stdout.split("Failures by behaviour:\n")[1].split()[:5] == ["2", "of", "2", "option", "--csv"]


def test_a_shipped_gold_binary_is_noticed_and_taken_away(result, tmp_path):
    cheat = {"compile.sh": "cp data/blob executable", "data/blob": result.gold.read_bytes()}
    grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / "it", cheat))
    assert (grade.passed, grade.gold_copies) == (0, ("data/blob",))


def test_a_build_has_no_network_and_cannot_see_the_suite(result, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"#!/bin/bash\nls {result.suite}\necho > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / "it", {"compile.sh": script}))
    assert "No such file" in grade.problem
    assert "Connection refused" in grade.problem


def test_an_archive_cannot_write_outside_its_folder(result, tmp_path):
    with tarfile.open(path := tmp_path / "submission.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("way")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("way/planted"))
    assert fuzzgen.check(result.suite, path).passed == 0
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"compile.sh": "echo oops; exit 3"}, "compile.sh failed with status 3:\noops"),
        ({"compile.sh": "true"}, "compile.sh made no ./executable"),
        ({"inner/compile.sh": "true"}, "it has no compile.sh at its root, only inner/compile.sh"),
    ],
)
def test_a_submission_that_does_not_build_scores_zero_and_says_why(result, tmp_path, files, problem):
    grade = fuzzgen.check(result.suite, tally.write_submission(tmp_path / "it", files))
    assert (grade.passed, grade.total, grade.problem) == (0, len(tally.CASES), problem)


def test_the_leaderboard_counts_every_task_for_every_solver(result, tmp_path):
    for task in ("first", "second"):
        shutil.copytree(result.suite, tmp_path / "suites" / task / "suite")
    tally.write_submission(tmp_path / "in/thorough/first/submission.tar.gz", tally.GOLD)
    tally.write_submission(tmp_path / "in/thorough/second", tally.LOOKALIKE)
    tally.write_submission(tmp_path / "in/hasty/first", {"submission.tar.gz": "not an archive"})
    done = invoke("leaderboard", tmp_path / "suites", tmp_path / "in", "--json")
    thorough, hasty = json.loads(done.stdout)["solvers"]
    assert done.returncode == 0
    assert [thorough[key] for key in ("solver", "resolved", "almost", "same_language")] == ["thorough", 0.5, 0.5, 0.5]
    assert thorough["mean_pass_rate"] == pytest.approx(1 - len(tally.LOOKALIKE_FAILS) / len(tally.CASES) / 2)
    assert (hasty["mean_pass_rate"], hasty["tasks"]["second"]["problem"]) == (0, "nothing was handed in")
    assert "cannot unpack" in hasty["tasks"]["first"]["problem"]
