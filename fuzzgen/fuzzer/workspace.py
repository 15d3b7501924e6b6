"""Opens a task's output folder: builds the task, loads its corpus, and connects the parts of the fuzzer."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from fuzzgen.build import BuildRecord, discard_other_builds, load_build, prepare
from fuzzgen.corpus import Corpus, CorpusStore, MetadataKey
from fuzzgen.corpus.blocked import REFUSAL_TALLIES, REFUSED_POINTS, Blocked, find_blocked
from fuzzgen.corpus.history import HISTORY
from fuzzgen.errors import InputError
from fuzzgen.executor.fixtures import FixtureMaker
from fuzzgen.executor.forking import ForkingExecutor
from fuzzgen.executor.sandboxed import SandboxExecutor
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.feedback.behaviour import BehaviourFeedback
from fuzzgen.fuzzer.admit import Admission
from fuzzgen.fuzzer.budget import SPENT, SPENT_STRENGTHENING
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.fuzzer.repair import CORPUS, WAS_REPAIRED, open_store
from fuzzgen.fuzzer.result import LAST_RUN
from fuzzgen.fuzzer.revalidate import apply_retirements, revalidate
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.proposers.proposer import Budget, ProposerContext
from fuzzgen.sandbox import SystemRequirements, open_sandbox
from fuzzgen.suite.install import is_half_installed, recover
from fuzzgen.target import FuzzTarget, TargetInfo, find_triage_tools, load_assets, make_target
from fuzzgen.task import Task
from fuzzgen.timing import StageTimes
from fuzzgen.triage.checks import SandboxTriage, Triage
from fuzzgen.view import TaskView

# The keys of the build and of the target that the stored verdicts are valid for.
VALID_FOR = MetadataKey[tuple[str, str] | None]("basis", tuple[str, str] | None)
# What `open_view` needs in order to describe that target without a sandbox: its build, and the names of its checks.
TARGET_RECORD = MetadataKey[tuple[BuildRecord, tuple[str, ...]] | None](
    "target", tuple[BuildRecord, tuple[str, ...]] | None
)


@dataclass(frozen=True)
class Workspace:
    """A task that is built and ready to evaluate cases."""

    folder: Path
    target: FuzzTarget
    corpus: Corpus
    executor: SandboxExecutor
    triage: Triage
    evaluator: Evaluator
    watcher: Watcher

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def view(self) -> TaskView:
        return TaskView(self.folder, self.target, self.corpus)

    def proposer_context(
        self, budget: Budget, seed: int, examples: bool, suite_size: int | None = None
    ) -> ProposerContext:
        say = self.watcher.say
        return ProposerContext(self.folder, self.target, self.corpus, budget, seed, examples, say, suite_size)

    def blocked(self) -> Blocked:
        """Saves the refusals so far, and returns what they withhold."""
        self.evaluator.admission.refusal_counter.save()
        return find_blocked(self.corpus)

    def status(self, phase: str, done: float | None = None) -> Status:
        coverage = self.corpus.coverage
        cases = len(self.corpus.entries)
        return Status(self.task.name, phase, coverage.lines, coverage.branches, cases, self.executor.runs, done)


@contextmanager
def open_workspace(
    task: Task,
    settings: Settings,
    watcher: Watcher,
    *,
    exclusive: bool,
    allow_missing_tools: bool = False,
    require_unchanged: bool = False,
    may_fork: bool = False,
) -> Iterator[Workspace]:
    """Builds the task if necessary, and brings the corpus up to date with it.

    Only one process may open a task as `exclusive`. Others may read its corpus and add to it meanwhile.
    With `allow_missing_tools`, triage goes on without strace or libfaketime.
    With `require_unchanged`, a task that has changed since its last run raises InputError. Its corpus is left alone.
    `may_fork` allows a fork server, which is not for callers that compare other programs with a batch's results.
    """
    folder = settings.out.absolute() / task.name
    _make_folder(folder)
    times = StageTimes()
    with ExitStack() as stack:
        stack.callback(times.log)
        if exclusive:
            stack.enter_context(claim_folder(folder))
        with times.measure("build"):
            sandbox = open_sandbox(settings.sandbox, SystemRequirements.of(task), watcher.say)
            tools = find_triage_tools(sandbox, warn=watcher.say if allow_missing_tools else None)
            target = make_target(task, prepare(task, folder, sandbox, watcher.say), sandbox, tools)
        store = open_store(folder, watcher.say) if exclusive else _open_shared_store(folder, watcher)
        stack.callback(store.close)
        executor_class = ForkingExecutor if may_fork else SandboxExecutor
        executor = stack.enter_context(closing(executor_class(target, settings.deterministic)))
        with ExitStack() as while_revalidating:
            if exclusive:
                discard_other_builds(folder, target.build)
            elif store.metadata.get(VALID_FOR) not in (None, _keys(target)):
                if require_unchanged:
                    raise _task_changed(folder)
                advice = "The task has changed since it began, so wait for it to end"
                while_revalidating.enter_context(_run_lock(folder, advice))
            _switch_to_target(store, target)
            corpus = Corpus(store, target.build.points)
            triage = stack.enter_context(closing(SandboxTriage(executor.runners)))
            feedback = CoverageFeedback()
            view = TaskView(folder, target, corpus)
            behaviour_feedback = BehaviourFeedback(executor, lambda: view.interface)
            admission = Admission(
                executor,
                feedback,
                behaviour_feedback,
                triage,
                corpus,
                program=task.name,
                retired=task.retired,
                times=times,
                deterministic=settings.deterministic,
            )
            stack.callback(admission.refusal_counter.save)
            fixtures = FixtureMaker(executor.runners)
            evaluator = Evaluator(
                executor, feedback, behaviour_feedback, corpus, admission, target.check_case, times, fixtures.prepare
            )
            if settings.fresh:
                _start_fresh(evaluator, target)
            revalidate(evaluator, task.retired, watcher.say)
        yield Workspace(folder, target, corpus, executor, triage, evaluator, watcher)


@contextmanager
def open_view(task: Task, settings: Settings, watcher: Watcher) -> Iterator[TaskView]:
    """Opens the results of a task's last run for reading. Raises InputError if the task has changed since.

    It needs a sandbox only if the build is missing or was not recorded, as after a run on a cluster.
    """
    folder = settings.out.absolute() / task.name
    if (folder / CORPUS).exists():
        with closing(_open_shared_store(folder, watcher)) as store:
            target = None if store.metadata.get(WAS_REPAIRED) else _recorded_target(task, folder, store, watcher)
            if target:
                yield TaskView(folder, target, Corpus(store, target.build.points))
                return
    with open_workspace(task, settings, watcher, exclusive=False, require_unchanged=True) as workspace:
        yield workspace.view


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Locks a task's folder against other runs, and repairs what a killed run has left."""
    _make_folder(folder)
    with _run_lock(folder, "Wait for it, or choose another --out"):
        recover(folder)
        yield


def _open_shared_store(folder: Path, watcher: Watcher) -> CorpusStore:
    """Takes the task's lock only for as long as something needs repair."""
    if is_half_installed(folder):
        with suppress(InputError), claim_folder(folder):  # if a run holds the lock, it is installing the suite now
            pass
    advice = "The corpus is damaged, and can be repaired when that has ended"
    return open_store(folder, watcher.say, partial(_run_lock, folder, advice))


def _recorded_target(task: Task, folder: Path, store: CorpusStore, watcher: Watcher) -> TargetInfo | None:
    recorded = store.metadata.get(TARGET_RECORD)
    if recorded is None:
        return None
    record, checks = recorded
    build = load_build(task, folder, record, watcher.say)
    if build is None:
        return None
    if build.inputs_key != record.inputs_key:
        raise _task_changed(folder)
    target = TargetInfo(task, build, load_assets(build.source, task.program.assets), checks)
    if store.metadata.get(VALID_FOR) != _keys(target):
        raise _task_changed(folder)
    return target


def _switch_to_target(store: CorpusStore, target: TargetInfo) -> None:
    """If the stored verdicts are for another target, marks them stale. A new build also resets the budgets."""
    with store.database.transaction():
        old_keys = store.metadata.get(VALID_FOR)
        if old_keys != _keys(target):
            store.mark_all_stale()
            store.metadata.delete(REFUSAL_TALLIES, REFUSED_POINTS)
        if old_keys is None or old_keys[0] != target.build.key:
            store.metadata.delete(SPENT, SPENT_STRENGTHENING, HISTORY, LAST_RUN)
        _record_target(store, target)


def _start_fresh(evaluator: Evaluator, target: TargetInfo) -> None:
    store = evaluator.corpus.store
    apply_retirements(evaluator, target.task.retired)  # while the cases that they name are still there
    with store.database.transaction():
        store.clear()
        _record_target(store, target)
    evaluator.corpus.reload()


def _record_target(store: CorpusStore, target: TargetInfo) -> None:
    store.metadata.set(VALID_FOR, _keys(target))
    store.metadata.set(TARGET_RECORD, (BuildRecord.of(target.build), target.checks))


def _keys(target: TargetInfo) -> tuple[str, str]:
    return target.build.key, target.key


def _task_changed(folder: Path) -> InputError:
    return InputError(
        f"the task has changed since it was run in {folder}, or --sandbox differs: use `fuzzgen freeze` or `run` first"
    )


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot make {folder}: {error.strerror}. Choose another --out") from error


@contextmanager
def _run_lock(folder: Path, advice: str) -> Iterator[None]:
    try:
        held = FileLock(folder / "run.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another fuzzgen run is already working in {folder}. {advice}") from None
    with held:
        yield
