"""Grades many solvers on many tasks."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from fuzzgen.build.archives import ARCHIVES, is_archive
from fuzzgen.errors import InputError
from fuzzgen.grade.check import grade, sandbox_for
from fuzzgen.grade.result import Grade
from fuzzgen.harness import Json
from fuzzgen.suite.folder import MANIFEST, read_suite

_INSTANCE = re.compile(r".+__(.+)\.[0-9a-f]{7}")  # ProgramBench's name for a task


@dataclass(frozen=True)
class Standing:
    """A solver's grades, by the name of each task's folder. Every task counts, even without a submission."""

    solver: str
    grades: Mapping[str, Grade]
    languages: Mapping[str, str]  # the language of each task's original program

    def mean(self, metric: str) -> float:
        return fmean(getattr(grade, metric) for grade in self.grades.values())

    @property
    def same_language(self) -> float | None:
        """The fraction of submissions written in the original's language, among those whose language is known."""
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
    text_only: bool = False,
) -> list[Standing]:
    """Returns the standings, best first. Every suite is read before any is run, so a damaged one fails early."""
    folders = dict(_find_suites(suites))
    if not folders:
        raise InputError(f"{suites} holds no suite: give the --out of `fuzzgen run` or the --to of `fuzzgen export`")
    manifests = {task: read_suite(folder).manifest for task, folder in folders.items()}
    names = {str(manifest.get("task")): task for task, manifest in manifests.items()} | {task: task for task in folders}
    submitted = _find_submissions(submissions, names, say)
    grades: dict[str, dict[str, Grade]] = {solver: {} for solver in submitted}
    for task, folder in folders.items():
        suite = read_suite(folder).without_styles() if text_only else read_suite(folder)
        opened_sandbox = sandbox_for(suite, sandbox)
        for solver, paths in submitted.items():
            result = grade(suite, paths.get(task), without, opened_sandbox, jobs)
            grades[solver][task] = result
            outcome = result.sandbox_fault or result.problem or f"{result.passed} of {result.total}"
            say(f"{solver}: {task}: {outcome}".partition("\n")[0])
    languages = {task: str(manifest.get("language")) for task, manifest in manifests.items()}
    standings = [Standing(solver, grades[solver], languages) for solver in submitted]
    return sorted(standings, key=lambda each: [-each.mean(metric) for metric in ("resolved", "almost", "pass_rate")])


def _list_folder(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _find_suites(root: Path) -> Iterator[tuple[str, Path]]:
    for child in _list_folder(root):
        yield from [(child.name, path) for path in (child / "suite", child) if (path / MANIFEST).is_file()][:1]


def _find_submissions(root: Path, names: Mapping[str, str], say: Callable[[str], None]) -> dict[str, dict[str, Path]]:
    """Returns the submissions by solver and task. `root` has a folder per solver, or is one solver's folder."""

    def task_of(path: Path) -> str | None:
        name = next((path.name[: -len(suffix)] for suffix in ARCHIVES if path.name.endswith(suffix)), path.name)
        instance = _INSTANCE.fullmatch(name)
        return names.get(name) or names.get(instance[1] if instance else "")

    children = _list_folder(root)
    solvers = [root.resolve()] if any(map(task_of, children)) else [path for path in children if path.is_dir()]
    if not solvers:
        raise InputError(f"{root} holds no submission: each belongs at SOLVER/TASK/, as submission.tar.gz or unpacked")
    found: dict[str, dict[str, Path]] = {solver.name: {} for solver in solvers}
    for solver in solvers:
        for path in (path for path in _list_folder(solver) if path.is_dir() or is_archive(path)):
            task = task_of(path)
            if not task:
                say(f"{path} is left out, as no suite has that name")
            elif task in found[solver.name]:
                raise InputError(f"{solver} has two submissions for {task}: remove one")
            else:
                archive = path / "submission.tar.gz"
                found[solver.name][task] = archive if archive.is_file() else path
    return found
