"""What the README, the guides and the notebooks tell a reader to run."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import kinds
import pytest
import tally
from conftest import VERBS, invoke, write_tasks

import fuzzgen

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands(page):
    """Its `sh` blocks, with less time to explore and fewer mutants."""
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL))
    return re.sub(r"--mutants \d+", "--mutants 2", re.sub(r"--time \w+", "--time 1s", script))


def run_script(script, folder):
    """Returns what it printed. What it has started in the background ends with it."""
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (folder / "printed").open("w") as printed:
        shell = subprocess.Popen(
            ["sh", "-exc", script], cwd=folder, env=env, stdout=printed, stderr=printed, start_new_session=True
        )
    try:
        status = shell.wait(timeout=300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, (folder / "printed").read_text()
    return (folder / "printed").read_text()


@pytest.mark.slow
def test_the_readme(tmp_path):
    demo, test, rest = commands("README.md").split("\n", 2)
    assert test.startswith("make test")  # which is what runs this test
    printed = run_script(f"cd '{ROOT}'; {demo.partition('#')[0]} ARGS='--time 2s --out {tmp_path}/demo'", tmp_path)
    assert "Checking a rewrite" in printed
    (tmp_path / "fuzzgen").symlink_to(ROOT / "fuzzgen")
    printed = run_script(rest.replace(". .venv/bin/activate", ""), tmp_path)
    assert re.search(r"\(100.0%\): resolved.*\d+ passed", printed, re.DOTALL)


@pytest.mark.slow
def test_the_guides_in_turn(tmp_path):
    tally.copy_task(tmp_path).unlink()
    tally.write_submission(tmp_path / "submissions/first/tally", tally.GOLD)
    expectations = {
        "seed": "docker build",
        "trust": "of the mutants",
        "regenerate": "0 dropped, 0 changed",
        "grade": "(100.0%): resolved",
        "challenge": "no difference found",
    }
    for guide, expected in expectations.items():
        assert expected in run_script(commands(f"docs/guides/{guide}.md"), tmp_path)
    assert {page.stem for page in ROOT.glob("docs/guides/*.md")} == {*expectations, "batch", "kinds"}


def test_the_guide_to_kinds_shows_cases_that_are_tested():
    shown = map(json.loads, re.findall(r"^```json\n(.*)", (ROOT / "docs/guides/kinds.md").read_text(), re.MULTILINE))
    tested = [case for cases in kinds.CASES.values() for case in cases.values()]
    assert [case.get("steps", case) in [each.get("steps", each) for each in tested] for case in shown] == [True] * 6


@pytest.mark.slow
def test_the_guide_to_batches_with_its_cluster_under_tls(tmp_path):
    write_tasks(tmp_path / "tasks", a=VERBS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    printed = run_script(commands("docs/guides/batch.md").replace("8786", str(port)), tmp_path)
    assert printed.count("1 done, 0 failed") == 3
    assert "begins at tls://127.0.0.1" in printed


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_notebook_runs_and_draws(path, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.source = re.sub(r"(?m)^MUTANTS = .*", "MUTANTS = 2", re.sub(r"(?m)^RUNS = .*", "RUNS = 100", cell.source))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, target


def test_the_reference_names_every_command_flag_and_public_name():
    reference = (ROOT / "docs/commands.md").read_text()
    listing = invoke("--help").stdout.partition("Commands:")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert "run" in names
    flags = {
        flag for name in names for flag in re.findall(r"^  (--[\w-]+)", invoke(name, "--help").stdout, re.MULTILINE)
    }
    assert [name for name in (*names, *flags, *fuzzgen.__all__) if not re.search(rf"[` ]{name}\b", reference)] == []
