"""The packaged demo: a run on a small C tool, a check of a wrong rewrite, and a challenge of one that passes."""

import re
import shutil
from pathlib import Path

from fuzzgen.api import run_task
from fuzzgen.build.archives import scratch_folder
from fuzzgen.differential.campaign import challenge_task
from fuzzgen.differential.result import ChallengeResult
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.grade.check import check
from fuzzgen.grade.result import Grade
from fuzzgen.sandbox import NoSandboxAvailable, open_sandbox
from fuzzgen.sandbox.spec import HOST_PYTHON
from fuzzgen.task import load_task

DEMO = Path(__file__).parent
DEMO_SECONDS = 15.0
CHALLENGE_SECONDS = 6.0


def run_demo(settings: Settings, watcher: Watcher) -> tuple[RunResult, Grade, ChallengeResult]:
    if settings.time is None and settings.runs is None:
        settings = settings.model_copy(update={"time": DEMO_SECONDS})
    try:
        uses_host = open_sandbox(settings.sandbox).uses_host
    except NoSandboxAvailable as error:
        if settings.sandbox != "auto":
            raise
        watcher.say(f"{error}\nThe demo is harmless, so it goes on with no sandbox")
        settings = settings.model_copy(update={"sandbox": "none"})
        uses_host = True
    result = run_task(load_task(DEMO / "tally.toml"), settings, watcher, allow_missing_tools=True)
    lookalike = _write_rewrite(result.suite.with_name("lookalike"), "(1, 2, 3)", uses_host)
    grade = check(result.suite, lookalike, sandbox=settings.sandbox, jobs=settings.jobs)
    nearly_right = _write_rewrite(result.suite.with_name("nearly-right"), "(4,)", uses_host)
    return result, grade, _challenge_minimal_suite(result, nearly_right, settings, watcher)


def _write_rewrite(folder: Path, slips: str, uses_host: bool) -> Path:
    program = folder / "executable"
    folder.mkdir(exist_ok=True)
    shebang, code = (DEMO / "lookalike.py").read_text().split("\n", 1)
    # The system may have no Python, but a sandbox on the host exposes the interpreter that runs fuzzgen.
    if uses_host and " " not in HOST_PYTHON:
        shebang = f"#!{HOST_PYTHON} -IS"
    program.write_text(f"{shebang}\n" + re.sub(r"(?m)^SLIPS = .*", f"SLIPS = {slips}", code))
    program.chmod(0o755)
    return program


def _challenge_minimal_suite(run: RunResult, rewrite: Path, settings: Settings, watcher: Watcher) -> ChallengeResult:
    """Works on a copy of the run's folder, in which the suite has only the tests that coverage needs."""
    with scratch_folder() as out:
        shutil.copytree(run.suite.parent, out / run.task, symlinks=True)
        seconds = min(CHALLENGE_SECONDS, settings.time or CHALLENGE_SECONDS)
        options = Settings(out=out, minimal=True, time=seconds, sandbox=settings.sandbox, jobs=settings.jobs)
        return challenge_task(load_task(DEMO / "tally.toml"), [rewrite], options, watcher, allow_missing_tools=True)
