"""The command that writes a task file."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fuzzgen.cli.errors import print_error
from fuzzgen.cli.flags import DEFAULT_OUT, ApiBase, AsJson, Effort, Out, Price, SandboxChoice

if TYPE_CHECKING:
    from fuzzgen.init.init import InitResult

MAX_PATHS = 12  # of a list in the summary
MAX_OTHER_EXECUTABLES = 8


def init(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A folder, a git URL[#REF], an archive's URL, crate:NAME[@VERSION], debian:NAME[=VERSION] "
            "or a ProgramBench task's folder.",
        ),
    ],
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The task file.  [default: NAME.toml]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the task file if it exists.")] = False,
    executable: Annotated[str | None, Option(metavar="NAME", help="Which of several programs to test.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", envvar="FUZZGEN_MODEL", help="A litellm model, to repair a failed build.")
    ] = None,
    api_base: ApiBase = None,
    effort: Effort = None,
    price: Price = None,
    cost: Annotated[float, Option(metavar="USD", help="The most that the model may cost.")] = 3.0,
    tokens: Annotated[int | None, Option(metavar="N", help="The most that it may read and write.")] = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Write a task file for a program, and prove that it builds.

    If it does not build, the file is a draft, and the exit status is 1.
    """
    from dataclasses import asdict

    from fuzzgen.cli.display import MessagePrinter
    from fuzzgen.cli.results import print_json
    from fuzzgen.fuzzer.settings import parse_settings
    from fuzzgen.init import init as task_init
    from fuzzgen.init.repair import RepairBudget
    from fuzzgen.proposers.agent import connect

    settings = parse_settings(effort=effort, price=price, cost=cost, tokens=tokens)
    say = MessagePrinter().say
    budget = RepairBudget(settings.cost, settings.tokens)
    repair_model = connect(model, api_base, effort=settings.effort, price=settings.price, say=say) if model else None
    written = task_init.init(
        source, task_init.InitOptions(file, force, executable, out, sandbox), repair_model, budget, say
    )
    attempt = written.attempt
    spent = asdict(budget.spent)
    dollars = spent.pop("dollars")
    spent["cost"] = dollars if repair_model is None or repair_model.priced else None
    if attempt.failure:
        print_error(f"{attempt.failure}\n\n{_advice(written, has_model=repair_model is not None)}")
    elif written.repaired:
        say(f"{model} repaired the build, for {budget.spent.input_tokens + budget.spent.output_tokens:,} tokens")
    if as_json:
        print_json(
            {
                "task": attempt.task.name,
                "file": str(written.file),
                "built": attempt.failure is None,
                "language": attempt.task.language,
                "system": attempt.plan.system,
                "executable": attempt.task.build.executable,
                "other_executables": list(attempt.others),
                "missing_packages": list(written.missing),
                "reads": list(attempt.task.program.reads),
                "repaired": written.repaired,
                "failure": attempt.failure,
                **spent,
            }
        )
    elif not attempt.failure:
        print(_summary(written, out))
    raise Exit(1 if attempt.failure else 0)


def _summary(written: "InitResult", out: Path) -> str:
    from fuzzgen.harness import printable

    task = written.attempt.task
    others = written.attempt.others
    out_flag = [] if out == DEFAULT_OUT else ["--out", str(out)]
    rows = {
        "executable": task.build.executable,
        "not chosen": others and f"{_first(others, MAX_OTHER_EXECUTABLES)} (choose one with --executable NAME)",
        "packages": ", ".join(task.build.packages),
        "docs": ", ".join(task.program.docs) or "none found: name some in program.docs",
        "assets": ", ".join(task.program.assets),
        "reads": ", ".join(task.program.reads),
        "examples": _first(task.program.examples, MAX_PATHS),
        "excluded": _first(task.coverage.exclude, MAX_PATHS),
        "next": shlex.join(["fuzzgen", "run", str(written.file), *out_flag]),
    }
    lines = [f"  {label:<12}{value}" for label, value in rows.items() if value]
    return printable(
        "\n".join([f"{written.file}: {task.name} builds ({written.attempt.plan.system})", *lines]), keep="\n"
    )


def _first(names: Sequence[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")


def _advice(written: "InitResult", has_model: bool) -> str:
    draft = f"{written.file} is a draft."
    diagnosis = written.diagnosis
    if diagnosis.missing:
        draft += f" The build could not find {', '.join(map(str, diagnosis.missing))}."
    if diagnosis.no_index:
        draft += f"\ninit could name the packages, but {diagnosis.no_index}\n"
    else:
        draft += "\n" if diagnosis.missing else " "
    if written.missing:
        install = f"apt-get install {' '.join(written.missing)}"
        draft += f"The build may need packages that are not installed: {install}\n"
    if written.missing or diagnosis.no_index:
        return f"{draft}Then run init again with --force."
    return f"{draft}Fix its [build]" + ("." if has_model else ", or run init again with --force and --model NAME.")
