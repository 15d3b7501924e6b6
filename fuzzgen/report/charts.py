"""Coverage against what was spent, as stacked areas in a square of 100 by 100."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fuzzgen.corpus.history import Moment


@dataclass(frozen=True)
class Chart:
    title: str
    ticks: Sequence[str]  # evenly spaced along the bottom
    areas: Sequence[tuple[int, str]]  # each origin's number and outline, in the order of painting


def draw_charts(history: Sequence[Moment], origins: Sequence[str], total: int) -> list[Chart]:
    """`total` is the number of lines. A chart of spend has dollars if the price is known, or else tokens."""

    def chart(title: str, spent: Callable[[Moment], float], label: str) -> Chart:
        most = max(map(spent, history))
        areas = []
        for number in reversed(range(len(origins))):
            corners, height, x = ["0,100"], 100.0, 0.0
            for moment in history:
                x = max(x, 100 * spent(moment) / most)  # a call is booked at its worst, so spend may fall again
                corners.append(f"{x:.2f},{height:.2f}")
                height = 100 - 100 * sum(moment.lines.get(origin, 0) for origin in origins[: number + 1]) / total
                corners.append(f"{x:.2f},{height:.2f}")
            areas.append((number, " ".join([*corners, "100,100"])))
        return Chart(title, [label.format(most * part / 4) for part in range(5)], areas)

    if not history or not history[-1].seconds:
        return []
    seconds = "{:,.0f} s" if history[-1].seconds >= 10 else "{:.1f} s"
    charts = [chart("Lines over time", lambda moment: moment.seconds, seconds)]
    if history[-1].dollars:
        charts.append(chart("Lines over spend", lambda moment: moment.dollars, "${:.2f}"))
    elif history[-1].tokens:
        charts.append(chart("Lines over tokens", lambda moment: moment.tokens, "{:,.0f}"))
    return charts
