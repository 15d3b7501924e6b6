"""A model's case must test one behaviour; and a corpus can be published without what it copies from upstream."""

import json
from pathlib import Path

import pytest
from conftest import emptied, invoke, write_cases, write_task

from fuzzgen.case import read_cases
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.proposers import policies
from fuzzgen.proposers.agent.drafts import read_draft
from fuzzgen.task import load_task

CORPORA = Path(__file__).parent.parent / "corpora"
COMMANDS = "".join(f'        if (!strcmp(line, "command {n}\\n"))\n            puts("did {n}");\n' for n in range(40))
INTERPRETER = f"""#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {{
    char line[99];
    int count = 0;
    while (fgets(line, sizeof line, stdin)) {{
{COMMANDS}
        if (++count == 60)
            puts("a long input");
        if (argc > 1)
            fputs(line, fopen(argv[1], "a"));
    }}
}}
"""
SAMPLE = "command 3\nand a sentence that upstream wrote, word for word\n"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("packing"), {"main.c": INTERPRETER, "sample": SAMPLE})


@pytest.fixture(scope="module")
def shared_workspace(task):
    with open_workspace(load_task(task), Settings(out=task.parent / "shared"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("".join(f"command {n}\n" for n in range(40)), "packed"),
        ("".join(f"command {n}\n" for n in range(3)), None),
        ("command 1\n" * 70, None),
    ],
    ids=["many checks", "a few", "long data"],
)
def test_a_script_of_many_checks_is_refused_but_long_data_is_not(shared_workspace, script, reason):
    workspace = emptied(shared_workspace)
    assert workspace.evaluator.evaluate_one(policies.single(read_draft({"stdin": script}, ()))).reason == reason


def test_a_text_that_the_program_stores_is_data(shared_workspace):
    draft = {"args": ["copy.txt"], "stdin": "".join(f"command {n}\n" for n in range(40))}
    assert emptied(shared_workspace).evaluator.evaluate_one(policies.single(read_draft(draft, ()))).kept


def test_published_cases_can_leave_out_copies_and_keep_to_a_size(task, tmp_path):
    given = [{"name": "short", "stdin": "command 1\n"}, {"name": "copied", "stdin": SAMPLE, "origin": "search"}]
    given += [{"name": "long", "stdin": "command 2\n" * 70}]
    invoke("add", task, write_cases(tmp_path / "given.jsonl", *given), "--out", tmp_path / "out")

    def names(*flags):
        lines = invoke("cases", task, "--out", tmp_path / "out", *flags).stdout.splitlines()
        return [json.loads(line)["name"] for line in lines]

    assert names() == ["short", "copied", "long"]
    assert names("--original") == ["short", "long"]
    assert names("--max-size", 250) == ["short", "copied"]


@pytest.mark.parametrize("path", sorted(CORPORA.glob("*.jsonl")), ids=lambda path: path.stem)
def test_a_published_corpus_opens_and_is_small(path):
    assert {case.origin for case in read_cases(path)} == {"agent", "search"}
    assert path.stat().st_size < 1_000_000


def test_a_models_small_case_is_not_minimized_into_printing_something_else(tmp_path):
    source = '#include <stdio.h>\nint n;\nint main(void) {\n while (getchar() != EOF) n++;\n printf("%d", n);\n}\n'
    task = load_task(write_task(tmp_path, {"main.c": source}))
    with open_workspace(task, Settings(out=tmp_path / "out"), Watcher(), exclusive=True) as workspace:
        verdict = workspace.evaluator.evaluate_one(
            policies.single(read_draft({"name": "counts 300 bytes", "stdin": "ab\n" * 100}, ()))
        )
    assert (verdict.kept, verdict.observation[0].stdout) == (True, b"300")
