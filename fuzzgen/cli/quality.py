"""The commands that measure a suite's quality: `mutate` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fuzzgen.cli.errors import print_error
from fuzzgen.cli.flags import (
    DEFAULT_OUT,
    ApiBase,
    AsJson,
    Cost,
    Effort,
    Examples,
    Jobs,
    ModelName,
    Out,
    Price,
    SandboxChoice,
    TaskFile,
    Tokens,
)
from fuzzgen.errors import InputError


def mutate(
    task: TaskFile,
    mutants: Annotated[int, Option(metavar="N", min=1, help="How many to score the suite on.")] = 200,
    seed: Annotated[int | None, Option(metavar="N", help="Chooses the sample.")] = None,
    strengthen: Annotated[bool, Option("--strengthen", help="Add tests that kill survivors, and score again.")] = False,
    time: Annotated[str | None, Option(metavar="90s|5m", help="How long to strengthen.  [default: 2m]")] = None,
    examples: Examples = True,
    model: ModelName = None,
    api_base: ApiBase = None,
    effort: Effort = None,
    price: Price = None,
    cost: Cost = 3.0,
    tokens: Tokens = None,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Score the suite by how many small faults it catches.

    Each mutant's result is stored, so run it again to resume.
    """
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import mutation_summary, print_json
    from fuzzgen.mutation_testing.campaign import mutate

    with ProgressDisplay() as display:
        result = mutate(
            task,
            mutants=mutants,
            strengthen=strengthen,
            watcher=display,
            seed=seed,
            time=time,
            examples=examples,
            model=model,
            api_base=api_base,
            effort=effort,
            price=price,
            cost=cost,
            tokens=tokens,
            jobs=jobs,
            sandbox=sandbox,
            out=out,
        )
    if as_json:
        print_json(result.as_json())
    else:
        print(mutation_summary(result))


def report(
    tasks: Annotated[
        list[Path] | None,
        Argument(metavar="TASK", help="Task files, or folders of them.  [default: all in --out]"),
    ] = None,
    fail_under: Annotated[
        float | None, Option(metavar="PERCENT", min=0, max=100, help="Exit 1 if a task covers fewer of its lines.")
    ] = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Write reports as HTML, LCOV, Cobertura and Markdown."""
    from fuzzgen.cli.batch import task_files
    from fuzzgen.cli.display import MessagePrinter
    from fuzzgen.cli.results import print_json, report_summary
    from fuzzgen.fuzzer.settings import parse_settings
    from fuzzgen.fuzzer.workspace import open_view
    from fuzzgen.report import PAGE, Summary, read_summaries, write_exchange_formats, write_index, write_report
    from fuzzgen.suite.freeze import frozen_suite
    from fuzzgen.task import load_task

    summaries = {} if tasks else read_summaries(out.absolute())
    for task in task_files(tasks or ()):
        with open_view(load_task(task), parse_settings(out=out, sandbox=sandbox), MessagePrinter()) as view:
            folder = write_report(view, frozen_suite(view)).parent
        summaries[folder] = Summary.load(folder)
    if not summaries:
        raise InputError(f"{out} holds no report: use `fuzzgen run` first, or name another --out")
    for folder, summary in summaries.items():
        write_exchange_formats(folder, summary)
        if as_json:
            print_json({**summary.model_dump(mode="json"), "report": str(folder / PAGE)})
    index = write_index(out.absolute())
    if not as_json:
        print(report_summary(summaries, index))
    below_threshold = [summary for summary in summaries.values() if summary.lines.percent < (fail_under or 0)]
    for summary in below_threshold:
        print_error(f"{summary.task} covers {summary.lines} of its lines, which is under {fail_under:g}%")
    raise Exit(1 if below_threshold else 0)
