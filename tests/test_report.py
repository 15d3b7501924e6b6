"""Reports, as Chromium, genhtml and an XML parser read them."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import tally
from conftest import invoke, write_cases, write_task
from needs import need
from playwright.sync_api import expect, sync_playwright

import fuzzgen
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.gaps import GapFinder
from fuzzgen.report import pages
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

MARKUP = "</script><script>window.pwned=1</script><img src=x onerror=window.pwned=1>"
FILE = "<b>&'\x1b[31m\udcff.h"
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include "odd.h"
int main(int argc, char **argv) {
    if (argc > 1 && argv[1][0] == 'c')
        abort();
    if (argc > 1)
        printf("%s \\033[31m\\377\\n", argv[1]); /* MARKUP \x1b[31m */
    else if (getenv("NEVER"))
        puts("MARKUP");
    return odd(argc > 9);
}
""".replace("MARKUP", MARKUP)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run and a mutation score, with markup and escape codes wherever a program or a person can put them."""
    folder = tmp_path_factory.mktemp("hostile")
    files = {
        "tool.c": SOURCE,
        FILE: "static int odd(int n) {\n    return n;\n}\n",
        "odd.h": "#include ODD\n",
        "MANUAL": "usage: tool [--never-used] WORD\nIt counts from -128, -really-.\n",
    }
    command = """cc -O2 -DODD="\\"$(echo *31m*)\\"" -o tool tool.c"""
    task = write_task(folder, files, command, more='[program]\ndocs = ["MANUAL"]\n')
    given = write_cases(
        folder / "cases.jsonl",
        {"name": f"{MARKUP}\x1b[31m", "args": [MARKUP], "origin": "search", "tags": ["<i>50%</i>"]},
        {"name": f"crash {MARKUP}", "args": [f"c{MARKUP}"], "files": {"<img src=x>": MARKUP}},
        {"name": f"silent {MARKUP}"},
    )
    result = fuzzgen.run(task, out=folder / "out", corpus=[given], time=0)
    with open_workspace(load_task(task), Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        assert GapFinder(workspace.view).dismiss(["tool.c:10"], f"never set {MARKUP}") == {}
    fuzzgen.mutate(task, out=folder / "out", mutants=8, jobs=1)
    return task, result


@pytest.fixture(scope="module")
def two_tasks(hostile):
    """The output folder, with the demo's task in it too, and all formats written."""
    task, result = hostile
    demo = fuzzgen.run(tally.copy_task(task.parent), out=task.with_name("out"), runs=100)
    assert invoke("report", "--out", task.with_name("out")).returncode == 0
    return task.with_name("out"), [result, demo]


@pytest.fixture(scope="module")
def browser():
    need(bool(chromium := shutil.which("chromium")), "Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Offline. Whatever a test does with it, it must log no error, ask no server and run no stranger's script."""
    with browser.new_context(offline=True) as context:
        page, problems = context.new_page(), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.endswith(".html") or problems.append(request.url))
        yield page
        assert problems == []
        assert page.evaluate("[window.pwned, document.images.length]") == [None, 0]


def test_a_line_leads_to_the_test_that_reaches_it(page, hostile):
    page.goto(hostile[1].report.as_uri())
    page.get_by_role("link", name="Source").click()
    page.get_by_role("link", name="tool.c", exact=True).click()
    expect(page.locator(".line.uncovered", has_text="puts")).to_contain_text(MARKUP)
    page.locator(".line.covered", has_text="printf").click()
    expect(page.locator(".reach")).to_contain_text("by 1 test")
    page.locator(".reach").get_by_role("link", name=MARKUP).click()
    expect(page.locator("[data-view=test]")).to_contain_text(rf"{MARKUP} \x1b[31m\xff")
    page.get_by_role("link", name="<i>50%</i>").click()
    expect(page.locator("[data-view=tests]")).to_contain_text("1 test")


@pytest.mark.parametrize(
    ("view", "shown"),
    [
        ("overview", "Mutants killed"),
        ("files", r"<b>&'\x1b[31m"),
        ("gaps", "--never-used"),
        ("gaps", f'puts("{MARKUP}")'),
        ("gaps", f"never set {MARKUP}"),
        ("mutants", "Survivors"),
        ("refusals", f"crash {MARKUP}"),
        ("refusals", f"silent {MARKUP}"),
    ],
)
def test_each_view_shows_its_text_and_fits_a_phone(page, hostile, view, shown):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{hostile[1].report.as_uri()}#{view}")
    expect(page.locator(f"[data-view={view}]")).to_be_visible()
    expect(page.locator(f"[data-view={view}]")).to_contain_text(shown)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_numbers_and_words_with_dashes_are_not_listed_as_unused_options(hostile):
    assert not re.search(">-128<|-really", hostile[1].report.read_text())


def test_the_index_sorts_and_leads_to_each_report(page, two_tasks):
    page.goto((two_tasks[0] / "index.html").as_uri())
    for order in (["tool", "tally"], ["tally", "tool"]):
        page.get_by_role("button", name="Tests").click()
        expect(page.locator("tbody a")).to_have_text(order)
    page.get_by_role("link", name="tally").click()
    expect(page.get_by_role("img", name="Lines over time")).to_be_visible()


def test_genhtml_and_cobertura_have_the_totals_of_the_run(two_tasks, tmp_path):
    need(bool(shutil.which("genhtml")), "lcov")
    for result in two_tasks[1]:
        report = result.report.parent
        command = ["genhtml", "--branch-coverage", "--output-directory", tmp_path / result.task, "../lcov.info"]
        done = subprocess.run(command, cwd=report / "source", capture_output=True, text=True, check=True)
        totals = {
            kind: fuzzgen.Share(int(a), int(b)) for a, b, kind in re.findall(r"\((\d+) of (\d+) (\w+)", done.stdout)
        }
        assert totals == {"lines": result.lines, "branches": result.branches, "functions": result.functions}
        cobertura = ElementTree.parse(report / "cobertura.xml").getroot()
        assert fuzzgen.Share(int(cobertura.get("lines-covered")), int(cobertura.get("lines-valid"))) == result.lines
        assert f"| Lines | {result.lines.percent:.1f}% |" in (report / "summary.md").read_text()


def test_no_format_holds_an_escape_code_or_invalid_text(two_tasks):
    for path in [two_tasks[0] / "index.html", *(two_tasks[0] / "tool/report").glob("*.*")]:
        assert "\x1b" not in path.read_text(encoding="utf-8"), path


def test_fail_under_names_the_task_that_falls_short(hostile):
    task, result = hostile
    command = ("report", task, "--json", "--out", task.with_name("out"), "--fail-under")
    enough, short = invoke(*command, 10), invoke(*command, 99)
    assert (enough.returncode, short.returncode) == (0, 1)
    assert json.loads(short.stdout)["lines"] == vars(result.lines)
    assert f"tool covers {result.lines} of its lines, which is under 99%" in short.stderr


def test_a_score_is_not_shown_for_a_suite_that_has_changed_since(tmp_path):
    task = tally.copy_task(tmp_path)
    summary = tally.freeze(task, tally.CASES[:1]).report.with_name("summary.json")
    fuzzgen.mutate(task, out=tmp_path / "out", mutants=1, jobs=1)
    assert json.loads(summary.read_text())["mutants"]["total"] == 1
    tally.freeze(task, tally.CASES[:2])
    assert json.loads(summary.read_text())["mutants"] is None


def test_a_users_own_index_page_is_left_alone(two_tasks, tmp_path):
    shutil.copytree(two_tasks[0] / "tally/report", tmp_path / "tally/report")
    (tmp_path / "index.html").write_text("mine")
    assert "fuzzgen-index.html" in invoke("report", "--out", tmp_path).stdout
    assert (tmp_path / "index.html").read_text() == "mine"


def test_with_nothing_to_report_it_says_so(tmp_path):
    done = invoke("report", "--out", tmp_path)
    assert done.returncode == 2
    assert "holds no report" in done.stderr


def test_a_large_report_loads_each_source_file_when_it_is_shown(browser, hostile, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MAX_INLINE_SOURCE", 0)
    out = shutil.copytree(hostile[0].with_name("out"), tmp_path / "out", symlinks=True)
    assert invoke("report", hostile[0], "--out", out).returncode == 0
    report = out / "tool/report/index.html"
    assert "data-file-0" not in report.read_text()
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(report.as_uri() + "#files")
        page.get_by_role("link", name="tool.c", exact=True).click()
        expect(page.locator(".line.uncovered", has_text="puts")).to_contain_text(MARKUP)
        assert page.evaluate("window.pwned") is None
        shutil.rmtree(report.with_name("data"))
        page.reload()
        expect(page.locator("[data-view=source]")).to_contain_text("copy the whole report folder")
