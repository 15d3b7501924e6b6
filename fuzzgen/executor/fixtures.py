"""Runs a case's setup script, once and in the sandbox, and freezes the files that it leaves as the case's fixture."""

import threading
from dataclasses import replace

from fuzzgen.case import check_case
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import (
    FIXTURE_TIME,
    MARK,
    Case,
    Entry,
    Files,
    Step,
    ending,
    excerpt,
    from_name,
    repository_folders,
    to_name,
    without_file_status,
)
from fuzzgen.pool import Pool

TIMEOUT = 60.0
MAX_CACHED = 64
# With these, git makes the same commits on any day and machine.
ENVIRONMENT = {
    **{f"GIT_{role}_NAME": "Tester" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tester@example.org" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": f"{FIXTURE_TIME} +0000" for role in ("AUTHOR", "COMMITTER")},
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TEMPLATE_DIR": "",
    "SOURCE_DATE_EPOCH": str(FIXTURE_TIME),
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "init.defaultBranch",
    "GIT_CONFIG_VALUE_0": "main",
}


class FixtureMaker:
    """Thread-safe."""

    def __init__(self, runners: Pool[Runner]) -> None:
        self._runners = runners
        self._made: dict[object, Files] = {}
        self._lock = threading.Lock()

    def prepare(self, case: Case) -> Case:
        """The case's files become a part of its fixture. Raises ValueError if the script fails."""
        if not case.setup or case.fixture:
            return case
        key = (case.setup, *sorted(case.files.items()))
        with self._lock:
            if key not in self._made:
                if len(self._made) >= MAX_CACHED:
                    self._made.clear()
                self._made[key] = self._make(check_case(case))
            fixture = self._made[key]
        return check_case(replace(case, files={}, fixture=fixture))

    def _make(self, case: Case) -> Files:
        env = {from_name(name): from_name(value) for name, value in ENVIRONMENT.items()}
        script = Case((Step((b"-ec", from_name(case.setup)), env=env, argv0=b"sh"),), case.files)
        with self._runners.borrow() as runner:
            (outcome,) = runner.run_system_program(script, "/bin/sh", TIMEOUT).observation
        if outcome.status or outcome.fault:
            advice = ". List the tool's package in build.packages, and install it" if outcome.status == 127 else ""
            raise ValueError(f"setup {ending(outcome)}: {excerpt(outcome.stderr.strip()[-200:])}{advice}")
        files = {name: entry for name, entry in {**case.files, **outcome.effects}.items() if entry}
        for name, entry in outcome.effects.items():
            if entry and MARK + b"work" in entry.data:
                raise ValueError(f"setup wrote the working folder's path into {to_name(name)!r}: use relative paths")
        for index in (folder + b"index" for folder in repository_folders(files)):
            files |= {index: Entry(data=without_file_status(files[index].data))} if index in files else {}
        if not files:
            raise ValueError("setup made no file")
        return files
