"""The digests of exported tests, and how an export replaces an earlier one."""

import itertools
import multiprocessing
import os
import signal
import sys
from dataclasses import replace

import pytest

from fuzzgen.export import install as installing
from fuzzgen.export.archives import read_folder
from fuzzgen.export.runner.digest import digest
from fuzzgen.harness import Entry, Outcome, with_parents

OUTCOME = Outcome(0, b"out", b"", {b"a": Entry(data=b"x")})


def test_a_digest_depends_on_the_inputs_and_on_every_field_of_every_step():
    effects = [
        {},
        {b"a": None},
        {b"b": Entry(data=b"x")},
        {b"a": Entry(data=b"y")},
        {b"a": Entry(data=b"x", mode=0o600)},
        {b"a": Entry("symlink", b"x")},
    ]
    outcomes = [
        OUTCOME,
        replace(OUTCOME, status=1),
        replace(OUTCOME, fault="hang"),
        replace(OUTCOME, stdout=b"out\n"),
        replace(OUTCOME, stderr=b"t"),
        replace(OUTCOME, stdout=b"ou", stderr=b"t"),
        *(replace(OUTCOME, effects=each) for each in effects),
    ]
    digests = [digest(b"{}", (outcome,)) for outcome in outcomes]
    digests += [digest(b"{}", (OUTCOME, OUTCOME)), digest(b'{"args": ["-v"]}', (OUTCOME,))]
    assert len(set(digests)) == len(digests)


def test_a_digest_ignores_the_order_in_which_effects_were_found():
    effects = [(b"a", None), (b"b", Entry())]
    first, second = (digest(b"{}", (Outcome(0, effects=dict(each)),)) for each in (effects, effects[::-1]))
    assert first == second


def task_files(text):
    return with_parents(dict.fromkeys((b"task.yaml", b"suite/manifest.json", b"tests/a.tar.gz"), Entry(data=text)))


OLD = task_files(b"old")
NEW = task_files(b"new")


def install_until_killed(folder, changes):
    """Installs NEW in a process that dies after so many changes to files. Returns whether it died before the end."""

    def install():
        counter = itertools.count()

        def die_in_time(event, _):
            if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and next(counter) == changes:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(die_in_time)
        installing.install(NEW, folder)

    child = multiprocessing.get_context("fork").Process(target=install)
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_moment_leaves_a_whole_task_and_the_next_export_cleans_up(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(installing, "_exchange", lambda *_: False)
    folder = tmp_path / "task"
    left = []
    for changes in itertools.count():
        installing.install(OLD, folder)
        assert os.listdir(tmp_path) == ["task"]
        if not install_until_killed(folder, changes):
            break
        assert list(tmp_path.glob("*/task.yaml")) in ([folder / "task.yaml"], [])
        left.append(read_folder(folder) if folder.exists() else None)
    states = [state for state, _ in itertools.groupby(left)]
    assert states == ([OLD, NEW] if can_exchange else [OLD, None, NEW])


def test_an_export_that_fails_puts_back_the_task_that_a_killed_one_had_moved_away(tmp_path, monkeypatch):
    monkeypatch.setattr(installing, "_exchange", lambda *_: False)
    folder = tmp_path / "task"
    changes = itertools.count()
    while not (tmp_path / ".task.part/old").exists():
        installing.install(OLD, folder)
        assert install_until_killed(folder, next(changes))
    assert not folder.exists()
    with pytest.raises(OSError, match="too long"):
        installing.install({b"x" * 300: Entry()}, folder)
    assert read_folder(folder) == OLD
