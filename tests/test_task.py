from pathlib import Path

import pytest
from conftest import cli

from fuzzgen.errors import InputError
from fuzzgen.task import load_task

CLEAN = '''name = "tool"
language = "c"

[source]
path = "mein Quelltext ü"

[build]
command = """
cc -c tool.c
cc -o tool tool.o
"""
executable = "tool"
'''


@pytest.fixture
def load(tmp_path):
    (tmp_path / "mein Quelltext ü").mkdir()

    def load(text):
        (tmp_path / "a task.toml").write_bytes(text.encode())
        return load_task(tmp_path / "a task.toml")

    return load


@pytest.mark.parametrize("path", sorted((Path(__file__).parent.parent / "instrumented_builds").glob("*.toml")), ids=str)
def test_the_task_files_of_real_programs_load(path):
    assert load_task(path).name.startswith(path.stem)


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param("\n\n" + CLEAN + " \n\n", id="blank lines"),
        pytest.param(CLEAN.rstrip(), id="no last newline"),
        pytest.param(CLEAN.replace('executable = "tool"', 'executable\t=  "./tool"  '), id="stray spaces"),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(load, tmp_path, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved).source.path == tmp_path / "mein Quelltext ü"


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("executable", "exectuable", "build: unknown key 'exectuable': did you mean 'executable'?"),
        ('language = "c"', "", "language: is missing"),
        ('"c"', '"pascal"', "language: should be 'c', 'cpp', 'rust' or 'go'"),
        ('"c"', "c", "line 2"),
        ('name = "tool"', 'name = "../tool"', "name: '../tool' should look like"),
        ('name = "tool"', 'name = "tool"\nformat = 2', "upgrade fuzzgen"),
        ("path =", 'debian = "xz"\npath =', "exactly one of"),
        ("path =", "git =", "git and commit go together"),
        ("mein", "dein", "relative to the task file"),
        ('executable = "tool"', 'executable = "../tool"', "build.executable: '../tool' must be relative"),
        ("[build]", '[program]\ndocs = "README"\n[build]', "program.docs: should be a list"),
        ("[build]", '[program.env]\nLD_PRELOAD = "x"\n[build]', "belongs to the loader"),
        ("[build]", '[retired]\nsome_name = "x"\n[build]', "a test's id"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, old, new, advice):
    with pytest.raises(InputError) as error:
        load(CLEAN.replace(old, new))
    assert "a task.toml: " in str(error.value)
    assert advice in str(error.value)


def test_bad_input_exits_2(tmp_path):
    missing = cli("run", tmp_path / "none.toml")
    assert (missing.returncode, missing.stdout) == (2, "")
    assert "none.toml: cannot read the task file" in missing.stderr
    (tmp_path / "some.toml").touch()
    assert "Did you mean some.toml?" in cli("run", "some", cwd=tmp_path).stderr
    duration = cli("demo", "--time", "soon")
    assert duration.returncode == 2
    assert "such as 90s" in duration.stderr
