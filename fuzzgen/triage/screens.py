"""Learns which parts of a case's screens vary, and masks them. A case with too little left is refused."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from fuzzgen.case import input_text
from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import VARIATIONS, Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import MAX_SIZE, TRAITS, Area, Mask, Observation, Screen, cells_of, traits_of
from fuzzgen.sandbox import SCRATCH, Alteration
from fuzzgen.triage.masking import learn_masks
from fuzzgen.triage.refusal import Refusal, RefusalReason

MAX_MASKED_SHARE = 0.5  # of a still screen's text
MIN_STABLE_WORD = 3  # cells in a row that an animation must keep, for them to count as a fixed text
ALTERED = Conditions(
    alteration=Alteration(frozenset({"date", "uptime", "file times", "cpus", "disk", "memory", "load", "kernel"}))
)
# What any plain text has, and so what does not tell a screen from an unrelated one.
PLAIN_TRAITS = {"attributes": {"none"}, "characters": {"ASCII"}, "colours": {"white"}, "columns": {"even", "odd"}}

Cell = tuple[str, str]  # its text and its look
BLANK = (" ", "")


def mask_what_varies(runner: Runner, execution: Execution) -> Observation:
    """Records the case on other machines and dates. Returns its observation with a mask over what differed.

    If anything but the cells of a screen differs, nothing is masked, and the later checks find the cause.
    """
    if animates_piped_input(execution):
        detail = "its screen moves while it reads piped input, so a busy grader may miss the state that was recorded"
        raise Refusal(RefusalReason.FLAKY, detail, "a screen that varies")
    conditions = [*VARIATIONS[:2], ALTERED if runner.target.tools.ptrace else VARIATIONS[2]]
    samples = [execution.observation, *(runner.run_gold([execution.case], each)[0].observation for each in conditions)]
    if any(_outline(sample) != _outline(execution.observation) for sample in samples):
        return execution.observation
    observation = tuple(
        replace(outcomes[0], screens=tuple(map(_stable_part, zip(*(each.screens for each in outcomes), strict=True))))
        for outcomes in zip(*samples, strict=True)
    )
    shown = b"".join(outcome.shown for outcome in observation)
    if SCRATCH.encode() in shown and SCRATCH.encode() not in input_text(execution.case):
        raise Refusal(RefusalReason.PLACE, "a screen shows a part of the working folder's path", "the working folder")
    return observation


def animates_piped_input(execution: Execution) -> bool:
    pairs = zip(execution.case.steps, execution.observation, strict=False)
    return any(step.stdin and screen.moving for step, outcome in pairs for screen in outcome.screens)


def _outline(observation: Observation) -> list[object]:
    return [(outcome.fault, [(each.running, each.moving) for each in outcome.screens]) for outcome in observation]


def _stable_part(samples: Sequence[Screen]) -> Screen:
    first = samples[0]
    if not first.moving and all(sample == first for sample in samples):
        return first
    frames = [sample.frame or sample for sample in samples]
    typed = Mask(texts=learn_masks([[line.encode() for line in frame.lines] for frame in frames]))
    if not first.moving and typed.texts and all(frame.masked(typed) == first.masked(typed) for frame in frames):
        return first.masked(typed)
    grids = list(map(_cells, frames))
    differing = {place for grid in grids for place in grid if any(each.get(place) != grid[place] for each in grids)}
    cursor_varies = len({frame.cursor for frame in frames}) > 1
    if not first.moving:
        other_text = {place for place in differing if len({grid.get(place, BLANK)[0] for grid in grids}) > 1}
        rests = tuple(_rests_of_rows(other_text, grids[0]))
        if _text_size(first.masked(Mask(rests))) >= (1 - MAX_MASKED_SHARE) * _text_size(first):
            starts = {row: left for row, _, left, _ in rests}
            other_look = [(row, column) for row, column in differing if column < starts.get(row, MAX_SIZE)]
            return first.masked(Mask(tuple(sorted([*rests, *_spans(other_look)])), cursor=cursor_varies))
    fixed = list(_fixed_words(grids[0], differing))
    richest = max(samples, key=lambda each: sum(len(values) for _, values in traits_of(each.frame or each)))
    traits = tuple(_stable_traits(richest.frame or richest, frames, can_wait=first.moving))
    masked = richest.masked(Mask(tuple(_areas_around(fixed)), cursor=True, traits=traits))
    is_distinctive = fixed or any(values and set(values) != PLAIN_TRAITS[name] for name, values in masked.traits)
    if not is_distinctive:
        detail = "its screen varies from run to run, and what stays the same would not tell it from any other text"
        raise Refusal(RefusalReason.FLAKY, detail, "a screen that varies")
    return masked


def _cells(screen: Screen) -> dict[tuple[int, int], Cell]:
    """The cells that are not blank and plain, by row and column."""
    looks = {(row, column): name for row, start, end, name in screen.styles for column in range(start, end)}
    texts = {
        (row, column): text
        for row, line in enumerate(screen.lines)
        for column, text in enumerate(cells_of(line))
        if text != " "
    }
    return {place: (texts.get(place, " "), looks.get(place, "")) for place in texts.keys() | looks.keys()}


def _text_size(screen: Screen) -> int:
    return len("".join(screen.text.split()))


def _rests_of_rows(differing: set[tuple[int, int]], grid: dict[tuple[int, int], Cell]) -> Iterator[Area]:
    """A value of another width moves all that follows it, so a row is masked from the word that differs to its end."""
    for row, places in groupby(sorted(differing), lambda place: place[0]):
        _, column = next(places)
        while grid.get((row, column - 1), BLANK)[0] != " ":
            column -= 1
        yield row, row + 1, column, MAX_SIZE


def _fixed_words(grid: dict[tuple[int, int], Cell], differing: set[tuple[int, int]]) -> Iterator[Area]:
    stable = [place for place, (text, _) in grid.items() if place not in differing and text != " "]
    return (area for area in _spans(stable) if area[3] - area[2] >= MIN_STABLE_WORD)


def _spans(places: list[tuple[int, int]]) -> Iterator[Area]:
    """Joins the cells that are next to each other in a row."""
    for (row, _), group in groupby(enumerate(sorted(places)), lambda each: (each[1][0], each[1][1] - each[0])):
        columns = [column for _, (_, column) in group]
        yield row, row + 1, columns[0], columns[-1] + 1


def _areas_around(kept: Sequence[Area]) -> Iterator[Area]:
    """Covers the whole screen but for some spans of single rows, which are in order."""
    top = 0
    for row, spans in groupby(kept, lambda area: area[0]):
        if top < row:
            yield top, row, 0, MAX_SIZE
        left = 0
        for _, _, start, end in spans:
            if left < start:
                yield row, row + 1, left, start
            left = end
        yield row, row + 1, left, MAX_SIZE
        top = row + 1
    yield top, MAX_SIZE, 0, MAX_SIZE


def _stable_traits(richest: Screen, frames: Sequence[Screen], can_wait: bool) -> Iterator[str]:
    """A test can wait for an animation to show a value that some frames still lacked, if most frames had it."""
    wanted = dict(traits_of(richest))
    found = [dict(traits_of(frame)) for frame in frames]
    for name in TRAITS:
        agreeing = sum(each[name] == wanted[name] for each in found)
        is_superset = all(set(each[name]) <= set(wanted[name]) for each in found)
        if agreeing == len(found) or (can_wait and is_superset and agreeing >= len(found) / 2):
            yield name
