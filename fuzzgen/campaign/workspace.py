"""A task's output folder, opened: its build, its corpus and the gate between them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from fuzzgen.build import discard_other_builds, prepare
from fuzzgen.campaign.budget import SPENT_NOTE, STRENGTHENING_NOTE
from fuzzgen.campaign.progress import Status, Watcher
from fuzzgen.campaign.settings import Settings
from fuzzgen.corpus import Corpus
from fuzzgen.corpus.history import HISTORY_NOTE
from fuzzgen.engine import Gate, Subject
from fuzzgen.engine.subject import find_checkers, make_subject
from fuzzgen.engine.upkeep import apply_retirements, retry_stale
from fuzzgen.errors import InputError
from fuzzgen.manual import Manual, read_manual
from fuzzgen.sandbox import Needs, open_sandbox
from fuzzgen.suite.freeze import recover
from fuzzgen.task import Task

CORPUS = "corpus.db"
BASIS_NOTE = "basis"  # the keys of the build and the subject that the corpus holds for
FINISHED_NOTE = "finished"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    gate: Gate
    watcher: Watcher

    @property
    def task(self) -> Task:
        return self.gate.subject.task

    @cached_property
    def manual(self) -> Manual:
        build = self.gate.subject.build
        return read_manual([build.source, build.tree], self.task.program.docs)

    def status(self, phase: str, done: float | None = None) -> Status:
        gate = self.gate
        return Status(self.task.name, phase, gate.novelty.lines, gate.novelty.branches, len(gate.kept), gate.runs, done)


@contextmanager
def open_workspace(
    task: Task,
    settings: Settings,
    watcher: Watcher,
    *,
    exclusive: bool,
    harmless: bool = False,
    as_stored: bool = False,
) -> Iterator[Workspace]:
    """Builds the task if need be, and brings the corpus up to date with it.

    Only one process may hold a task `exclusive`ly; others may add to its corpus and read it meanwhile.
    A `harmless` task goes on without a checker that is missing. With `as_stored`, a task that has changed is refused,
    and its corpus is left alone.
    """
    folder = settings.out.absolute() / task.name
    _make(folder)
    with ExitStack() as stack:
        if exclusive:
            stack.enter_context(claim_folder(folder))
        sandbox = open_sandbox(settings.sandbox, Needs.of(task), watcher.say)
        checkers = find_checkers(sandbox, forgive=watcher.say if harmless else None)
        subject = make_subject(task, prepare(task, folder, sandbox, watcher.say), sandbox, checkers)
        corpus = stack.enter_context(closing(Corpus(folder / CORPUS)))
        with ExitStack() as upkeep:
            if exclusive:
                discard_other_builds(folder, subject.build)
            elif corpus.note(BASIS_NOTE) not in (None, _basis(subject)):
                if as_stored:
                    raise InputError(
                        f"the task has changed since it was run in {folder}, or --sandbox differs: "
                        "use `fuzzgen freeze` or `run` first"
                    )
                upkeep.enter_context(_sole_run(folder, "The task has changed since it began, so wait for it to end"))
            _rebase(corpus, subject)
            gate = stack.enter_context(closing(Gate(subject, corpus, settings.reproducible)))
            if settings.fresh:
                apply_retirements(gate)
                corpus.clear(but=BASIS_NOTE)
                gate.reload()
            _renew(gate, watcher)
        yield Workspace(folder, gate, watcher)


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Holds a task's folder against other runs, and mends what one that was killed has left."""
    _make(folder)
    with _sole_run(folder, "Wait for it, or choose another --out"):
        recover(folder)
        yield


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot make {folder}: {error.strerror}. Choose another --out") from error


@contextmanager
def _sole_run(folder: Path, advice: str) -> Iterator[None]:
    try:
        held = FileLock(folder / "run.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another fuzzgen run is already working in {folder}. {advice}") from None
    with held:
        yield


def _basis(subject: Subject) -> list[str]:
    return [subject.build.key, subject.key]


def _rebase(corpus: Corpus, subject: Subject) -> None:
    if (old := corpus.note(BASIS_NOTE)) != (new := _basis(subject)):
        afresh: dict[str, object] = {SPENT_NOTE: {}, STRENGTHENING_NOTE: {}, HISTORY_NOTE: [], FINISHED_NOTE: None}
        corpus.rebase({BASIS_NOTE: new, **(afresh if old is None or old[0] != new[0] else {})})


def _renew(gate: Gate, watcher: Watcher) -> None:
    """Stale cases go first, as what only a retired test reached is known only once the others have their points."""
    if stale := gate.corpus.stale():
        watcher.say(f"the task has changed: taking {len(stale)} stored cases through the gate again")
        retry_stale(gate)
    apply_retirements(gate)
    retry_stale(gate)
