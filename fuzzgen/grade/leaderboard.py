"""Grades many solvers on many tasks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from fuzzgen.build.unpacking import ARCHIVES, is_archive
from fuzzgen.errors import InputError
from fuzzgen.grade.check import grade, sandbox_for
from fuzzgen.grade.result import Grade
from fuzzgen.harness import Json
from fuzzgen.suite.folder import MANIFEST, read_suite

_INSTANCE = re.compile(r".+__(.+)\.[0-9a-f]{7}")  # ProgramBench's name for a task


@dataclass(frozen=True)
class Standing:
    """A solver's grades, by the name of each task's folder. Every task counts, handed in or not."""

    solver: str
    grades: Mapping[str, Grade]
    languages: Mapping[str, str]  # the originals'

    def mean(self, figure: str) -> float:
        return fmean(getattr(grade, figure) for grade in self.grades.values())

    @property
    def same_language(self) -> float | None:
        """The share of the submissions whose language is known."""
        same = [grade.language == self.languages[task] for task, grade in self.grades.items() if grade.language]
        return fmean(same) if same else None

    def as_json(self) -> dict[str, Json]:
        tasks = {task: grade.as_json(in_full=False) for task, grade in self.grades.items()}
        shares = {"resolved": self.mean("resolved"), "almost": self.mean("almost")}
        shares["mean_pass_rate"] = self.mean("pass_rate")
        return {"solver": self.solver, **shares, "same_language": self.same_language, "tasks": tasks}


def leaderboard(
    suites: Path,
    submissions: Path,
    without: Collection[str],
    sandbox: str,
    jobs: int | None,
    say: Callable[[str], None],
) -> list[Standing]:
    """The best first. Every suite is read before any is run, so that a damaged one wastes no time."""
    folders = dict(_find_suites(suites))
    if not folders:
        raise InputError(f"{suites} holds no suite: give the --out of `fuzzgen run` or the --to of `fuzzgen export`")
    manifests = {task: read_suite(folder).manifest for task, folder in folders.items()}
    names = {str(manifest.get("task")): task for task, manifest in manifests.items()} | {task: task for task in folders}
    handed_in = _find_submissions(submissions, names, say)
    grades: dict[str, dict[str, Grade]] = {solver: {} for solver in handed_in}
    for task, folder in folders.items():
        suite = read_suite(folder)
        box = sandbox_for(suite, sandbox)
        for solver, paths in handed_in.items():
            grades[solver][task] = result = grade(suite, paths.get(task), without, box, jobs)
            say(f"{solver}: {task}: {result.problem or f'{result.passed} of {result.total}'}".partition("\n")[0])
    languages = {task: str(manifest.get("language")) for task, manifest in manifests.items()}
    standings = [Standing(solver, grades[solver], languages) for solver in handed_in]
    return sorted(standings, key=lambda each: [-each.mean(figure) for figure in ("resolved", "almost", "pass_rate")])


def _listing(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _find_suites(root: Path) -> Iterator[tuple[str, Path]]:
    for child in _listing(root):
        yield from [(child.name, path) for path in (child / "suite", child) if (path / MANIFEST).is_file()][:1]


def _find_submissions(root: Path, names: Mapping[str, str], say: Callable[[str], None]) -> dict[str, dict[str, Path]]:
    """By solver and task. `root` holds a folder for each solver, or is itself one solver's."""

    def task_of(path: Path) -> str | None:
        name = next((path.name[: -len(suffix)] for suffix in ARCHIVES if path.name.endswith(suffix)), path.name)
        return names.get(name) or names.get(found[1] if (found := _INSTANCE.fullmatch(name)) else "")

    children = _listing(root)
    solvers = [root.resolve()] if any(map(task_of, children)) else [path for path in children if path.is_dir()]
    if not solvers:
        raise InputError(f"{root} holds no submission: each belongs at SOLVER/TASK/, as submission.tar.gz or unpacked")
    found: dict[str, dict[str, Path]] = {solver.name: {} for solver in solvers}
    for solver in solvers:
        for path in (path for path in _listing(solver) if path.is_dir() or is_archive(path)):
            if not (task := task_of(path)):
                say(f"{path} is left out, as no suite has that name")
            elif task in found[solver.name]:
                raise InputError(f"{solver} has two submissions for {task}: remove one")
            else:
                found[solver.name][task] = archive if (archive := path / "submission.tar.gz").is_file() else path
    return found
