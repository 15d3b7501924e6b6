"""The parent's side of the job processes: starts them, and passes their candidates and verdicts on."""

import gc
import logging
import os
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import NoReturn

from fuzzgen.corpus import CorpusEntry
from fuzzgen.fuzzer.job import Job, Judged, Round, RoundEnd
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.command_search import BATCH
from fuzzgen.proposers.search.delegation import ProgramUsage
from fuzzgen.proposers.search.dictionary import Dictionary

ROUND_SECONDS = 0.25  # A run may end this much after its time.


class _JobEnded(Exception):
    pass


@dataclass
class _Process:
    pid: int
    connection: Connection
    known_ids: set[str]  # of the corpus's entries
    has_started: bool = False

    def exchange(self, message: Round | Judged) -> Sequence[Candidate] | RoundEnd:
        """Raises the job's own error, if it has had one."""
        try:
            self.connection.send(message)
            answer: Sequence[Candidate] | RoundEnd | Exception = self.connection.recv()
        except (EOFError, OSError) as error:
            raise _JobEnded from error
        if isinstance(answer, Exception):
            raise answer
        return answer


class JobProcesses:
    """The real `Jobs`. If a process ends, as when memory runs out, search goes on without any."""

    def __init__(self, workspace: Workspace, processes: Sequence[_Process]) -> None:
        self._workspace = workspace
        self._size = BATCH
        self._has_failed = False
        self._idle: SimpleQueue[_Process] = SimpleQueue()
        for process in processes:
            self._idle.put(process)

    @property
    def round_size(self) -> int:
        return 0 if self._has_failed else self._size

    def mutate(self, count: int, usage: ProgramUsage) -> Proposals[list[Verdict]]:
        process = self._idle.get()
        verdicts: list[Verdict] = []
        try:
            seconds = yield from self._run_round(process, count, usage, verdicts)
            self._size = min(max(int(count * ROUND_SECONDS / seconds), BATCH), 2 * self._size)
        except _JobEnded:
            if not self._has_failed:
                self._workspace.watcher.say("a job's process has ended, so search goes on in one process")
            self._has_failed = True
        except BaseException:  # the job is in the middle of a round, so no other thread may start one
            self._has_failed = True
            process.connection.close()
            raise
        finally:
            self._idle.put(process)
        self._workspace.evaluator.admission.count_bulk_cases(count - len(verdicts))
        return verdicts

    def _run_round(
        self, process: _Process, count: int, usage: ProgramUsage, verdicts: list[Verdict]
    ) -> Proposals[float]:
        """Adds to `verdicts`. Returns the seconds that the round took."""
        started = time.perf_counter()
        message = process.exchange(Round(count, self._new_entries(process), None if process.has_started else usage))
        process.has_started = True
        while not isinstance(message, RoundEnd):
            latest = yield message
            verdicts += latest
            message = process.exchange(Judged(latest, self._new_entries(process)))
        self._workspace.executor.runs_in_jobs += message.runs
        return time.perf_counter() - started

    def _new_entries(self, process: _Process) -> list[CorpusEntry]:
        entries = self._workspace.corpus.entries
        is_known = len(entries) == len(process.known_ids)
        new = [] if is_known else [entry for entry in entries if entry.id not in process.known_ids]
        process.known_ids.update(entry.id for entry in new)
        return new


@contextmanager
def job_processes(
    workspace: Workspace, context: ProposerContext, dictionary: Dictionary, jobs: int
) -> Iterator[JobProcesses]:
    """Call it before the loop's threads start. The processes are forked, so they share the dictionary's memory."""
    processes: list[_Process] = []
    share = context.suite_size and max(context.suite_size // jobs, 1)
    try:
        for number in range(1, jobs + 1):
            ours, theirs = Pipe()
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about the display's thread
                pid = os.fork()
            if not pid:
                _run_job(replace(context, seed=context.seed + (number << 20), suite_size=share), dictionary, theirs)
            theirs.close()
            processes.append(_Process(pid, ours, {entry.id for entry in context.corpus.entries}))
        yield JobProcesses(workspace, processes)
    finally:
        for process in processes:
            process.connection.close()
        for process in processes:
            with suppress(ChildProcessError):
                os.waitpid(process.pid, 0)


def _run_job(context: ProposerContext, dictionary: Dictionary, parent: Connection) -> NoReturn:
    """Ends when the parent closes the connection, or dies."""
    try:
        os.setsid()  # Ctrl-C is for the parent
        gc.freeze()
        logging.disable()
        _release_descriptors(but=parent.fileno())
        request = parent.recv()
        with closing(Job(context, dictionary, parent)) as job:
            while True:
                job.run_round(request)
                request = parent.recv()
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        error.add_note(f"In a job's process:\n{traceback.format_exc()}")
        parent.send(error)
    finally:
        os._exit(0)


def _release_descriptors(but: int) -> None:
    """The parent's locks and pipes must end with it. Their numbers stay taken, as inherited objects still have them."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {but, null}:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)
