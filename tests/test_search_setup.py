"""Search finds the steps and files that a program needs before its commands do anything."""

import pytest
from conftest import cli, write_cases, write_task

import fuzzgen
from fuzzgen.interface.help_text import listed_subcommands
from fuzzgen.options import find_options
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

# It keeps boxes in a depot, which must be given by an absolute path. It exits with 0 after an error.
DEPOT = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static int fail(const char *why) {
    printf("error: %s\n", why);
    return 0;
}
int main(int argc, char **argv) {
    char depot[4096], line[200];
    const char *command = argc > 1 ? argv[1] : "";
    FILE *file;
    if (!strcmp(command, "open")) {
        if (argc < 3 || argv[2][0] != '/' || !realpath(argv[2], depot))
            return fail("give the absolute path of a folder");
        fputs(depot, fopen("current", "w"));
        return puts("opened"), 0;
    }
    if (strcmp(command, "put") && strcmp(command, "show") && strcmp(command, "count"))
        return puts("Usage: tool <command>\n\nCommands:\n\nto begin\n  open  a depot\n\nboxes\n  put   one\n"
                    "  show  all\n  count  them"), 2;
    if (!(file = fopen("current", "r")) || !fgets(depot, sizeof depot, file) || chdir(depot))
        return fail("no depot is open");
    if (!strcmp(command, "put")) {
        if (argc < 3 || !(file = fopen("boxes", "a")))
            return fail("name a box");
        fprintf(file, "%s\n", argv[2]);
        return printf("put %s\n", argv[2]), 0;
    }
    int count = 0;
    for (file = fopen("boxes", "r"); file && fgets(line, sizeof line, file); count++)
        if (!strcmp(command, "show"))
            printf("box %d: %s", count + 1, line);
    printf("%d in all\n", count);
    return 0;
}
"""
DEPOT_MANUAL = "# Use\n\n```\n$ tool open ~/yard\n$ tool put apples\n$ tool show\n$ tool count\n```\n"

# It needs a settings file that names a folder, and reads its pages from there.
PAGES = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    char folder[100], path[300], line[200];
    int numbered = argc > 2 && !strcmp(argv[1], "-n"), count = 0;
    FILE *file = fopen("pages.ini", "r");
    if (!file)
        return fputs("no settings\n", stderr), 1;
    if (fscanf(file, "[pages] folder = %99[a-z]", folder) != 1)
        return fputs("bad settings\n", stderr), 1;
    if (!fopen(folder, "r"))
        return fprintf(stderr, "the folder %s is missing\n", folder), 1;
    if (argc < 2 || strlen(argv[argc - 1]) > 100)
        return fputs("name a page\n", stderr), 1;
    sprintf(path, "%s/%s", folder, argv[argc - 1]);
    if (!(file = fopen(path, "r")))
        return fputs("no such page\n", stderr), 1;
    printf("page %s\n", argv[argc - 1]);
    while (fgets(line, sizeof line, file)) {
        if (numbered)
            printf("line %d: ", ++count);
        fputs(line, stdout);
    }
    return 0;
}
"""
PAGES_USAGE = "# Use\n\n```\n$ tool ferry\n$ tool harbour\n$ tool -n ferry\n```\n\n  -n  numbers the lines\n\n"
PAGES_SETTINGS = "[pages]\nfolder = shelf\n"
DOCS = '[program]\ndocs = ["README.md"]\n'


def suite_of(folder, files, more=DOCS, runs=900):
    task = write_task(folder, files, more=more)
    return read_suite(fuzzgen.run(task, seed=1, jobs=1, runs=runs, tests=40, out=folder / "out").suite).tests


def test_the_docs_first_commands_become_the_setup_of_the_others(tmp_path):
    tests = suite_of(tmp_path, {"tool.c": DEPOT, "README.md": DEPOT_MANUAL})
    with_two_boxes = [test for test in tests if b"box 2: " in test.expected[-1].stdout]
    assert with_two_boxes
    assert {test.case.steps[0].args for test in with_two_boxes} == {(b"open", b"/proc/self/cwd/yard")}


def test_a_settings_file_from_the_docs_and_the_folder_that_it_names_become_the_setup(tmp_path):
    manual = f"{PAGES_USAGE}Its settings are in pages.ini:\n\n```ini\n{PAGES_SETTINGS}```\n"
    tests = suite_of(tmp_path, {"tool.c": PAGES, "README.md": manual})
    assert sum(b"line 2: " in test.expected[-1].stdout for test in tests) >= 3


def test_an_example_project_becomes_the_setup(tmp_path):
    project = {"pages.ini": PAGES_SETTINGS, "shelf/ferry": "It leaves\nat noon.\n", "shelf/harbour": "It is calm.\n"}
    files = {"tool.c": PAGES, "README.md": PAGES_USAGE} | {
        f"samples/one/{name}": text for name, text in project.items()
    }
    tests = suite_of(tmp_path, files, more=f'{DOCS}examples = ["samples"]\n')
    assert b"page ferry\nline 1: It leaves\nline 2: at noon.\n" in [test.expected[-1].stdout for test in tests]


def test_the_absolute_path_of_the_working_folder_does_not_lead_out_of_it(tmp_path):
    task = write_task(tmp_path, {"tool.c": DEPOT})
    steps = [{"args": ["open", "/proc/self/cwd/.."]}, {"args": ["put", "apples"]}]
    done = cli("add", task, write_cases(tmp_path / "cases.jsonl", {"steps": steps}), "--out", tmp_path / "out")
    assert "refused (escapes)" in done.stdout


def test_subcommands_are_found_under_the_titles_of_groups():
    text = "Commands:\n\nto begin\n  open, op  a depot\n\nBoxes (daily):\n    put   one\n\nOptions:\n  quiet  less\n"
    assert list(listed_subcommands(text)) == ["open", "op", "put"]


# It prints names only if stdin is a terminal. Each letter of its option runs a line that changes no output.
NAMER = r"""
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[200];
    volatile int level = 0;
    FILE *file = argc > 1 ? fopen(argv[argc - 1], "r") : NULL;
    if (!file)
        return fputs("usage: tool [-p] [-q] FILE\n", stderr), 2;
    if (argv[1][0] == '-' && argv[1][1] == 'p')
        level = 1;
    if (argv[1][0] == '-' && argv[1][1] == 'q')
        level = 2;
    const char *prefix = isatty(0) ? "named: " : "> ";
    if (fgets(line, sizeof line, file))
        printf("%s%s", prefix, line);
    return 0;
}
"""


@pytest.fixture(scope="module")
def namer_tests(tmp_path_factory):
    return suite_of(tmp_path_factory.mktemp("namer"), {"tool.c": NAMER, "README.md": "usage: tool [-p] [-q] FILE\n"})


def test_a_base_has_a_terminal_as_stdin_if_that_changes_its_result(namer_tests):
    at_terminal = [test for test in namer_tests if test.expected[-1].stdout.startswith(b"named: ")]
    assert len(at_terminal) > len(namer_tests) / 2


def test_a_test_that_is_kept_only_for_its_code_gets_a_result_of_its_own(namer_tests):
    results = [test.expected for test in namer_tests]
    with_option = [test for test in namer_tests if test.case.steps[-1].args[:1] in ((b"-p",), (b"-q",))]
    assert {test.case.steps[-1].args[0] for test in with_option if results.count(test.expected) == 1} == {b"-p", b"-q"}


def test_an_option_with_an_optional_prefix_has_both_spellings():
    assert list(find_options("  --[no]color  colours\n  --[no-]wrap  wraps\n")) == [
        "--nocolor",
        "--color",
        "--no-wrap",
        "--wrap",
    ]
