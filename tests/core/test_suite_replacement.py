"""Replacing a suite: a kill at any step loses no suite and brings back no older one, and a worse suite is noticed."""

import itertools
import json
import os
from contextlib import suppress

import pytest

from fuzzgen.suite.install import install, recover
from fuzzgen.suite.regression import regression_warning


def write(folder, **manifests):
    for name, manifest in manifests.items():
        path = folder / ("suite" if name == "suite" else f"{name}-suite")
        path.mkdir(parents=True)
        for file in ("manifest.json", "test.json"):
            (path / file).write_text(manifest)


def contents(folder):
    return {path.name: sorted(file.read_text() for file in path.iterdir()) for path in folder.iterdir()}


def finishes_within(steps, action, folder):
    """Runs `action`, and ends it as a kill would if it makes more than `steps` changes to the disk."""
    changes = itertools.count()

    def counted(function):
        def call(*args, **options):
            if next(changes) >= steps:
                raise KeyboardInterrupt
            return function(*args, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        for name in ("rename", "unlink", "rmdir"):
            patch.setattr(os, name, counted(getattr(os, name)))
        action(folder)
        return True
    return False


@pytest.mark.parametrize(("draft", "previous"), [("current", "older"), ("newer", "current")])
def test_a_kill_at_any_step_of_installing_or_recovering_leaves_the_old_state_or_the_new(tmp_path, draft, previous):
    old = {"suite": ["current"] * 2, "previous-suite": ["older"] * 2}
    new = {"suite": [draft] * 2, "previous-suite": [previous] * 2}
    for installing, recovering in itertools.product(range(8), repeat=2):
        folder = tmp_path / f"{installing}-{recovering}"
        write(folder, previous="older", suite="current", draft=draft)
        finished = finishes_within(installing, install, folder)
        finishes_within(recovering, recover, folder)
        recover(folder)
        assert contents(folder) == (new if installing else old)
    assert finished


def test_an_unfinished_draft_does_not_bring_back_the_previous_suite(tmp_path):
    write(tmp_path, previous="older", draft="partial")
    recover(tmp_path)
    assert contents(tmp_path) == {"previous-suite": ["older"] * 2}


def manifest(tests=100, lines=80, size=500):
    coverage = {"lines": {"covered": lines, "total": 100}, "branches": None}
    return json.dumps({"tests": dict.fromkeys(range(tests)), "coverage": coverage, "size": size})


@pytest.mark.parametrize(
    ("new", "loss"),
    [
        (manifest(tests=40), "tests fall from 100 to 40"),
        (manifest(tests=10, size=50), "tests fall from 100 to 10"),
        (manifest(lines=60, size=None), "coverage of lines falls from 80.0% to 60.0%"),
    ],
    ids=["tests", "fewer than asked", "coverage"],
)
def test_a_much_worse_suite_gets_a_warning(tmp_path, new, loss):
    write(tmp_path, suite=manifest(), draft=new)
    assert loss in regression_warning(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (manifest(), manifest(tests=90, lines=78)),
        (manifest(), manifest(tests=10, size=None)),
        (manifest(), manifest(tests=50, size=50)),
        ("[]", manifest()),
    ],
    ids=["slightly worse", "minimal", "fewer asked", "damaged"],
)
def test_no_other_suite_gets_a_warning(tmp_path, old, new):
    write(tmp_path, suite=old, draft=new)
    assert regression_warning(tmp_path) is None
