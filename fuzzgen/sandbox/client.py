"""fuzzgen's side of a worker."""

import pickle
from dataclasses import replace
from typing import Any, Self

from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox.messages import Command, CommandResult, InitRequest, ReplayRequest, Run, receive, send
from fuzzgen.sandbox.spec import (
    SCRATCH,
    SHARED_FOLDERS,
    Connection,
    Sandbox,
    SandboxSpec,
    tool_environment,
    worker_modules,
)

NOT_RUN_STATUS = 127  # as for a program that cannot be started


class WorkerDied(FuzzgenError):
    pass


class Worker:
    """One long-lived worker, started when first needed and again if a program brings it down. Not thread-safe."""

    def __init__(self, sandbox: Sandbox, room: SandboxSpec) -> None:
        self.sandbox, self.room = sandbox, room
        self._connection: Connection | None = None
        self._scratch = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def scratch(self) -> str:
        """A folder, as the worker sees it, that is gone when the worker ends."""
        self._connect()
        return self._scratch

    @property
    def counters_folder(self) -> str:
        """Files that a case writes here come back as its run's counters."""
        return f"{self.scratch}/counters"

    def run(self, command: Command) -> CommandResult:
        command = replace(command, env=tool_environment(self.sandbox, command.env))
        finished: CommandResult = self._ask(self._connect(), command)
        return finished

    def replay(self, request: ReplayRequest) -> list[Run]:
        """Returns a run for each case. If the worker dies, each case is tried again alone, on a new worker."""
        connection = self._connect()
        try:
            runs: list[Run] = self._ask(connection, request)
        except WorkerDied:
            if request.accumulate:
                raise
            return [self._replay_alone(replace(request, cases=[case])) for case in request.cases]
        return runs

    def _replay_alone(self, request: ReplayRequest) -> Run:
        connection = self._connect()
        try:
            run: Run = self._ask(connection, request)[0]
        except WorkerDied as error:
            return Run((Outcome(NOT_RUN_STATUS, stderr=f"fuzzgen: {error}\n".encode()),), harness_error=str(error))
        return run

    def close(self) -> str:
        connection, self._connection = self._connection, None
        return connection.close() if connection else ""

    def _connect(self) -> Connection:
        if self._connection is None:
            room = self.room
            scratch, shared = (SCRATCH, SHARED_FOLDERS) if self.sandbox.isolates else (None, ())
            settle = InitRequest(scratch, room.limits, room.assets, room.order, room.cpus, shared)
            self._connection = self.sandbox.connect(room)
            self._scratch = self._ask(self._connection, settle, preamble=worker_modules(self.sandbox.uses_host))
        return self._connection

    def _ask(self, connection: Connection, request: object, preamble: bytes = b"") -> Any:
        try:
            connection.requests.write(preamble)
            send(connection.requests, request)
            return receive(connection.replies)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise WorkerDied(f"the {self.sandbox.name} worker ended: {self.close() or 'it was killed'}") from error
        except BaseException:  # a reply is still on its way, and must not answer the next request
            self.close()
            raise
