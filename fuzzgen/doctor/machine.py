"""Checks the sandbox, the tools of triage and the toolchains, by using them as a run does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzzgen.coverage import TOOLCHAINS
from fuzzgen.doctor.result import Check
from fuzzgen.doctor.samples import SAMPLES
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.harness import Case, Step
from fuzzgen.proposers import policies
from fuzzgen.sandbox import NoSandboxAvailable, Sandbox, SystemRequirements, open_sandbox
from fuzzgen.target import find_triage_tools

Logger = Callable[[str], None]


def check_machine(sandbox_choice: str, toolchains: Sequence[str], say: Logger) -> list[Check]:
    """Each of `toolchains` must work. If none is given, all that are installed must work, and at least one must be."""
    for name in toolchains:
        if name not in SAMPLES:
            raise InputError(f"there is no toolchain {name!r}: choose from {', '.join(SAMPLES)}")
    names = list(dict.fromkeys(toolchains or SAMPLES))
    try:
        sandbox = open_sandbox(sandbox_choice, say=say)
    except NoSandboxAvailable as error:
        skipped = [Check(name, "skipped", "it needs a sandbox") for name in ("triage", *names)]
        return [Check("sandbox", "failed", str(error)), *skipped]
    found = [_check_toolchain(name, sandbox, name in toolchains, say) for name in names]
    if all(check.status == "warning" for check in found):
        found = [replace(check, status="failed") for check in found]
    return [_describe_sandbox(sandbox), _check_triage(sandbox), *found]


def _describe_sandbox(sandbox: Sandbox) -> Check:
    if sandbox.isolates:
        return Check("sandbox", "ok", f"{sandbox.name} runs programs")
    return Check("sandbox", "warning", "none: programs have all of your access, and a model's generators are not run")


def _check_triage(sandbox: Sandbox) -> Check:
    try:
        tools = find_triage_tools(sandbox)
    except FuzzgenError as error:
        return Check("triage", "failed", str(error))
    if not tools.ptrace:
        limit = "system calls cannot be altered, which takes Linux 5.3 on x86-64 or ARM64"
        return Check("triage", "warning", f"strace and faketime are there, but {limit}")
    return Check("triage", "ok", "strace, faketime and ptrace are there")


def _check_toolchain(name: str, sandbox: Sandbox, required: bool, say: Logger) -> Check:
    if not (sandbox.uses_host or required or name == "gcc"):
        return Check(name, "skipped", f"its image takes minutes to make: fuzzgen doctor --toolchain {name}")
    say(f"checking {name}")
    try:
        version = TOOLCHAINS[name](open_sandbox(sandbox.name, SystemRequirements(compiler=name), say)).version
    except FuzzgenError as error:
        return Check(name, "failed" if required else "warning", str(error))
    try:
        tool = _measure_sample(name, sandbox)
    except (FuzzgenError, OSError) as error:
        return Check(name, "failed", f"{version} is installed, but {error}")
    return Check(name, "ok", f"{version} builds a program, and {tool} measures a test of it")


def _measure_sample(name: str, sandbox: Sandbox) -> str:
    """Builds the toolchain's sample, admits a case, and returns the name of the official tool that measured it."""
    with TemporaryDirectory(prefix="fuzzgen-doctor-") as folder:
        task = SAMPLES[name].write(Path(folder, "source"))
        settings = Settings(out=Path(folder, "out"), sandbox=sandbox.name)
        with open_workspace(task, settings, Watcher(), exclusive=True, allow_missing_tools=True) as workspace:
            verdict = workspace.evaluator.evaluate_one(policies.single(Case((Step((b"one",)),))))
            if not verdict.kept:
                raise FuzzgenError(f"a fair case was {verdict}")
            report = workspace.executor.official_coverage([verdict.case])
    if not 0 < report.lines.covered < report.lines.total:
        raise FuzzgenError(f"{report.tool} measures {report.lines} of the lines, for a case that runs only some")
    return report.tool
