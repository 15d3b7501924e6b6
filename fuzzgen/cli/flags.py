"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fuzzgen.process import enable_verbose_logging

DEFAULT_OUT = Path("fuzzgen-out")

TaskFile = Annotated[Path, Argument(metavar="TASK", help="A task file.")]
Out = Annotated[Path, Option(metavar="DIR", help="Everything is kept under DIR/<task name>.")]
SandboxChoice = Annotated[str, Option(metavar="auto|bwrap|docker|none", help="Where programs are built and run.")]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Programs to run at once; one a core unless given.")]
Examples = Annotated[bool, Option(help="Whether to start from program.examples.", show_default=False)]
ModelName = Annotated[
    str | None, Option(metavar="NAME", envvar="FUZZGEN_MODEL", help="A litellm model, to work beside search.")
]
ApiBase = Annotated[str | None, Option(metavar="URL", envvar="FUZZGEN_API_BASE", help="Its endpoint.")]
Effort = Annotated[
    str | None,
    Option(metavar="none|low|medium|high", help="How much it thinks.  [default: medium, if it is known to think]"),
]
Price = Annotated[
    str | None, Option(metavar="IN,OUT", help="Its price, in dollars for a million tokens, in place of the listed one.")
]
Cost = Annotated[float, Option(metavar="USD", help="The most that the model may cost for a task.")]
Tokens = Annotated[int | None, Option(metavar="N", help="The most that it may read and write for a task.")]
Tests = Annotated[
    int | None,
    Option(metavar="N", help="How many tests to aim at.  [default: as for the last suite, or else 800]"),
]
Minimal = Annotated[bool, Option("--minimal", help="Select only the tests that line and branch coverage need.")]
TextOnly = Annotated[bool, Option("--text-only", help="Compare screens without their colours and attributes.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Without = Annotated[
    list[str] | None, Option(metavar="TAG", help="Do not count tests with a tag, such as opaque. Repeatable.")
]


def parse_tags(without: list[str] | None) -> list[str]:
    return [tag.strip() for given in without or () for tag in given.split(",")]


def _run_flags(
    time: Annotated[str | None, Option(metavar="90s|5m", help="How long to explore; 0 explores nothing.")] = None,
    runs: Annotated[int | None, Option(metavar="N", help="How many cases to try.")] = None,
    target: Annotated[float | None, Option(metavar="PERCENT", help="Stop at this line coverage.")] = None,
    tests: Tests = None,
    minimal: Minimal = False,
    corpus: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A cases file, an earlier suite, or a folder of either by task. Repeatable."),
    ] = None,
    examples: Examples = True,
    model: ModelName = None,
    api_base: ApiBase = None,
    effort: Effort = None,
    price: Price = None,
    cost: Cost = 3.0,
    total_cost: Annotated[float | None, Option(metavar="USD", help="The same, for all tasks together.")] = None,
    tokens: Tokens = None,
    seed: Annotated[int | None, Option(metavar="N", help="With --runs and --jobs 1, fixes the suite.")] = None,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, to run the tasks on.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Forget the stored cases and what has been spent.")] = False,
    out: Out = DEFAULT_OUT,
) -> None: ...


def takes_verbose(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --verbose to a command."""
    flag = Annotated[bool, Option("--verbose", help="Log each kept or refused case, and the time in each stage.")]
    parameter = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=flag)

    def with_verbose(verbose: bool = False, **given: Any) -> None:
        if verbose:
            enable_verbose_logging()
        command(**given)

    return _with_parameters(with_verbose, command, [*inspect.signature(command).parameters.values(), parameter])


def takes_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `**flags` with the flags of `run`, in the signature that typer reads."""
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(_run_flags).parameters.values()]
    return _with_parameters(lambda **given: command(**given), command, parameters)


def _with_parameters(
    wrapper: Callable[..., None], command: Callable[..., None], parameters: list[inspect.Parameter]
) -> Callable[..., None]:
    """Gives a wrapper the name and help of `command`, and the parameters that typer is to see."""
    functools.update_wrapper(wrapper, command)
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
