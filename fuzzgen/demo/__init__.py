"""The packaged demo: a run on a small C tool, then a check of a re-implementation that is subtly wrong."""

from pathlib import Path

from fuzzgen.api import run_task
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


def run_demo(settings: Settings, watcher: Watcher) -> tuple[RunResult, Grade]:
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

    lookalike = result.suite.with_name("lookalike") / "executable"
    lookalike.parent.mkdir(exist_ok=True)
    shebang, code = (DEMO / "lookalike.py").read_text().split("\n", 1)
    # The system may have no Python, but a sandbox on the host exposes the interpreter that runs fuzzgen.
    lookalike.write_text(
        f"#!{HOST_PYTHON} -IS\n{code}" if uses_host and " " not in HOST_PYTHON else f"{shebang}\n{code}"
    )
    lookalike.chmod(0o755)
    return result, check(result.suite, lookalike, sandbox=settings.sandbox, jobs=settings.jobs)
