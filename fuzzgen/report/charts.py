"""Charts coverage against time and spend, as stacked areas in a 100 by 100 square."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fuzzgen.corpus.history import Moment


@dataclass(frozen=True)
class Chart:
    title: str
    ticks: Sequence[str]  # the labels of the x axis, evenly spaced
    areas: Sequence[tuple[int, str]]  # each origin's index and polygon points, in drawing order


def draw_charts(history: Sequence[Moment], origins: Sequence[str], total: int) -> list[Chart]:
    """Returns the charts.

    `total` is the number of lines. Spend is in dollars if the price is known, and otherwise in tokens.
    """

    def chart(title: str, spent: Callable[[Moment], float], label: str) -> Chart:
        maximum = max(map(spent, history))
        areas = []
        for number in reversed(range(len(origins))):
            vertices = ["0,100"]
            height = 100.0
            x = 0.0
            for moment in history:
                # Spend can fall, as calls are first charged their worst case.
                x = max(x, 100 * spent(moment) / maximum)
                vertices.append(f"{x:.2f},{height:.2f}")
                height = 100 - 100 * sum(moment.lines.get(origin, 0) for origin in origins[: number + 1]) / total
                vertices.append(f"{x:.2f},{height:.2f}")
            areas.append((number, " ".join([*vertices, "100,100"])))
        return Chart(title, [label.format(maximum * part / 4) for part in range(5)], areas)

    if not history or not history[-1].seconds:
        return []
    seconds = "{:,.0f} s" if history[-1].seconds >= 10 else "{:.1f} s"
    charts = [chart("Lines over time", lambda moment: moment.seconds, seconds)]
    if history[-1].dollars:
        charts.append(chart("Lines over spend", lambda moment: moment.dollars, "${:.2f}"))
    elif history[-1].tokens:
        charts.append(chart("Lines over tokens", lambda moment: moment.tokens, "{:,.0f}"))
    return charts
