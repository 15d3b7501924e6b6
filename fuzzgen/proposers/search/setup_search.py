"""The second stage of search: finds a setup, if most of the documented commands fail or do the same without one.

The candidates are the docs' own first commands, example projects, and the files that the program looked for. Each is
judged by probes: a few documented commands that run after it.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyroaring import BitMap

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, to_bitmap
from fuzzgen.feedback.behaviour import is_clean_success
from fuzzgen.feedback.noise import may_differ_by_chance
from fuzzgen.harness import Case, Entry
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.formats import PLAIN_INPUTS
from fuzzgen.proposers.search.setup import NO_SETUP, Setup, complaints, documented_calls
from fuzzgen.proposers.search.stages import Stage

MAX_PROBES = 12
SCREENING_PROBES = 2  # that every candidate gets. Only the best candidates get the others.
FINALISTS = 2
MAX_CANDIDATES = 20  # in one round
MAX_ROUNDS = 4  # each adds one file, folder or project
MAX_STEPS = 4
MAX_PROJECTS = 4
MAX_CONTENTS = 3  # that are tried for one file
MAX_FOLDERS = 3
MAX_FILES_IN_FOLDER = 4
MIN_NEW_POINTS = 5

_PLAIN_PATH = re.compile(rb"\w[\w.-]{0,30}(/\w[\w.-]{0,30})?")


@dataclass(frozen=True)
class _Trial:
    setup: Setup
    executions: Sequence[Execution]  # of the probes

    @cached_property
    def successes(self) -> int:
        """How many different results the probes that succeed have."""
        working = (execution.observation[-1] for execution in self.executions if works(execution))
        return len({(outcome.stdout, *outcome.effects) for outcome in working})

    @cached_property
    def points(self) -> BitMap:
        return BitMap().union(*(to_bitmap(CoverageFeedback().features(each)) for each in self.executions))

    @property
    def score(self) -> tuple[int, int]:
        return self.successes, len(self.points)


def works(execution: Execution) -> bool:
    """Whether every step ran, and the last one has a result and does not start with a complaint."""
    last = execution.observation[-1]
    first_line = replace(last, stdout=last.stdout.lstrip().partition(b"\n")[0])
    is_complete = len(execution.observation) == len(execution.case.steps)
    return is_complete and is_clean_success(execution.observation) and not complaints(first_line)


def find_setup(dictionary: Dictionary, looked_for: Collection[bytes]) -> Stage[Setup]:
    """`looked_for` has the files that kept cases did not find. It grows while this stage runs."""
    calls = documented_calls(dictionary)
    probes = _choose_probes(calls, dictionary)
    (without,) = yield from _try([NO_SETUP], probes)
    if len(probes) < 2 or 2 * without.successes > len(probes):
        return NO_SETUP
    best = yield from _add_files(without, probes, dictionary, looked_for)
    best = max(best, (yield from _add_steps(without, probes, calls)), key=lambda trial: trial.score)
    is_needed = best.successes >= max(without.successes + 2, 1.5 * without.successes)
    return best.setup if is_needed else NO_SETUP


def _choose_probes(calls: Sequence[Case], dictionary: Dictionary) -> list[Case]:
    """One call for each subcommand or first argument. A call that names an input file would fail under any setup."""
    by_kind: dict[object, Case] = {}
    for call in calls:
        args = call.steps[0].args
        if not any(re.search(rb"\w\.[a-z]\w{0,5}$", arg) for arg in args):
            by_kind.setdefault(dictionary.interface.locate(args)[0].path or args[:1], call)
    return list(by_kind.values())[:MAX_PROBES]


def _try(setups: Sequence[Setup], probes: Sequence[Case]) -> Stage[list[_Trial]]:
    executions = iter((yield [setup.before(probe) for setup in setups for probe in probes]))
    return [_Trial(setup, [next(executions) for _ in probes]) for setup in setups]


def _add_steps(start: _Trial, probes: Sequence[Case], calls: Sequence[Case]) -> Stage[_Trial]:
    """Takes the first calls that each create or change a file, and then drops those that help no probe."""
    always_written = _commonest_effects(start.executions)
    steps: list[Case] = []
    while calls and len(steps) < MAX_STEPS:
        executions = yield [_setup_of(steps).before(call) for call in calls]
        position = next((at for at, each in enumerate(executions) if _builds_state(each, always_written)), None)
        if position is None:
            break
        steps.append(calls[position])
        calls = calls[position + 1 :]
    if not steps:
        return start
    (best,) = yield from _try([_setup_of(steps)], probes)
    if best.successes <= start.successes or not _is_repeatable(best):
        return start
    for step in steps[::-1]:
        fewer = [each for each in steps if each is not step]
        (trial,) = yield from _try([_setup_of(fewer)], probes)
        if trial.successes >= best.successes and len(best.points - trial.points) < MIN_NEW_POINTS:
            steps = fewer
            best = trial
    return best


def _setup_of(calls: Sequence[Case]) -> Setup:
    setup = NO_SETUP
    for call in calls:
        setup = setup.then(call)
    return setup


def _commonest_effects(executions: Sequence[Execution]) -> object:
    """What the program writes whatever it is asked, such as a default configuration."""
    effects = [execution.observation[-1].effects for execution in executions]
    return max(effects, key=effects.count)


def _builds_state(execution: Execution, always_written: object) -> bool:
    last = execution.observation[-1]
    only_adds = bool(last.effects) and None not in last.effects.values()
    return works(execution) and only_adds and last.effects != always_written


def _is_repeatable(trial: _Trial) -> bool:
    first, *others = (execution.observation[: len(trial.setup.steps)] for execution in trial.executions)
    return all(other == first or may_differ_by_chance(other, first) for other in others)


def _add_files(
    best: _Trial, probes: Sequence[Case], dictionary: Dictionary, looked_for: Collection[bytes]
) -> Stage[_Trial]:
    """Adds the best candidate in each round. One that only reaches new code may lead to the next needed file."""
    screening = _with_commonest_result(probes, best.executions)[:SCREENING_PROBES]
    for _ in range(MAX_ROUNDS):
        candidates = [*_projects(best.setup, dictionary), *_supplied(best.setup, probes, dictionary, looked_for)]
        screened = yield from _try(candidates[:MAX_CANDIDATES], screening)
        promising = [trial for trial in screened if len(trial.points - best.points) >= MIN_NEW_POINTS]
        promising.sort(key=lambda trial: trial.score, reverse=True)
        finalists = yield from _try([trial.setup for trial in promising[:FINALISTS]], probes)
        winner = max([best, *finalists], key=lambda trial: trial.score)
        if winner is best:
            break
        best = winner
        if 2 * best.successes > len(probes):
            break
    return best


def _with_commonest_result(probes: Sequence[Case], executions: Sequence[Execution]) -> list[Case]:
    """The probes that give the same result are likely to be stopped by the same missing file."""
    results = [execution.observation[-1] for execution in executions]
    commonest = max(results, key=results.count)
    return [probe for probe, result in zip(probes, results, strict=True) if result == commonest]


def _projects(setup: Setup, dictionary: Dictionary) -> Iterator[Setup]:
    """A file that the source names holds settings. The others hold data."""
    for project in dictionary.examples.projects[:MAX_PROJECTS] if not setup else ():
        data = [name for name in project if os.path.basename(name) not in dictionary.literals.strings]
        yield setup.with_files(project, tuple(sorted(data, key=lambda name: -len(project[name].data))))


def _supplied(
    setup: Setup, probes: Sequence[Case], dictionary: Dictionary, looked_for: Collection[bytes]
) -> Iterator[Setup]:
    """Supplies each file that the source or the setup names. One without a suffix is taken for a folder.

    A program may look only for the first missing part of a path, so the setup's whole paths are supplied for it.
    """
    settings = b"\n".join(entry.data for entry in setup.files.values())
    seen = set(map(os.path.basename, setup.files))
    for name in list(looked_for):
        base_name = os.path.basename(name)
        in_settings = re.findall(rb"(?<![\w./-])" + re.escape(name) + rb"(?:/\w[\w.-]*)*(?![\w.-])", settings)
        is_named = base_name in dictionary.literals.strings or in_settings
        is_supplied = any(name == other or other.startswith(name + b"/") for other in setup.files)
        if not is_named or is_supplied or base_name in seen:
            continue
        seen.add(base_name)
        if os.path.splitext(base_name)[1]:
            contents = [*dictionary.inputs.all_for_file_name(name)[:MAX_CONTENTS], b""]
            yield from (setup.with_files({name: Entry(data=data)}) for data in contents)
        else:
            folders = list(dict.fromkeys(in_settings))[:MAX_FOLDERS] or [name]
            files = {path: entry for each in folders for path, entry in _folder(each, probes, dictionary).items()}
            yield setup.with_files(files, tuple(files))


def _folder(name: bytes, probes: Sequence[Case], dictionary: Dictionary) -> dict[bytes, Entry]:
    """Its files are named after the operands of the probes, and hold the docs' samples or plain text."""
    operands: list[bytes] = []
    for args in (probe.steps[0].args for probe in probes):
        first_operand = args[dictionary.interface.locate(args)[1] :][:1]
        operands += filter(_PLAIN_PATH.fullmatch, first_operand)
    names = list(dict.fromkeys([*operands, b"notes", b"more/items"]))[:MAX_FILES_IN_FOLDER]
    samples = [block.text for block in dictionary.examples.blocks if not block.suffix][:2]
    contents = itertools.cycle([*samples, PLAIN_INPUTS[0]])
    return {name + b"/" + each: Entry(data=next(contents)) for each in names}
