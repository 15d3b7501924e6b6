"""The `doctor` command."""

import textwrap
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from fuzzgen.cli.flags import ApiBase, AsJson, Effort, Price, SandboxChoice

if TYPE_CHECKING:
    from fuzzgen.doctor.result import DoctorResult, ModelCost

COLUMN = 9


def doctor(
    toolchain: Annotated[
        list[str] | None,
        Option(metavar="gcc|clang|rust|go", help="Check only this one, and require it. Repeatable."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", envvar="FUZZGEN_MODEL", help="A litellm model, for one small paid exchange.")
    ] = None,
    api_base: ApiBase = None,
    effort: Effort = None,
    price: Price = None,
    sandbox: SandboxChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Check the sandbox, the toolchains and a model."""
    from fuzzgen.cli.display import MessagePrinter
    from fuzzgen.cli.results import print_json
    from fuzzgen.doctor.exchange import check_model
    from fuzzgen.doctor.machine import check_machine
    from fuzzgen.doctor.result import DoctorResult
    from fuzzgen.fuzzer.settings import parse_settings

    settings = parse_settings(api_base=api_base, effort=effort, price=price)
    say = MessagePrinter().say
    checks = check_machine(sandbox, toolchain or (), say)
    cost = None
    if model:
        model_check, cost = check_model(model, settings, say)
        checks.append(model_check)
    result = DoctorResult(tuple(checks), cost)
    if as_json:
        print_json(result.as_json())
    else:
        print(_summary(result))
    raise Exit(1 if result.failed else 0)


def _summary(result: "DoctorResult") -> str:
    from fuzzgen.harness import printable

    lines = []
    for check in result.checks:
        detail = textwrap.indent(printable(check.detail, keep="\n"), " " * 2 * COLUMN).lstrip()
        lines.append(f"{check.name:<{COLUMN}}{check.status:<{COLUMN}}{detail}")
    lines.append("")
    if result.cost:
        lines.append(_describe_cost(result.cost))
    lines.append(f"To fix: {', '.join(result.failed)}." if result.failed else "fuzzgen is ready to run.")
    return "\n".join(lines)


def _describe_cost(cost: "ModelCost") -> str:
    usage = cost.usage
    bound = "at most " if cost.estimated else ""
    price = f"for {bound}${usage.dollars:.4f}" if cost.priced else "at an unknown price"
    return f"The model read {bound}{usage.input_tokens:,} tokens and wrote {bound}{usage.output_tokens:,}, {price}."
