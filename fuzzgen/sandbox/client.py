"""fuzzgen's side of a worker."""

import pickle
from dataclasses import replace
from typing import Any, Self

from fuzzgen.errors import FuzzgenError
from fuzzgen.replay import Outcome
from fuzzgen.sandbox.messages import Command, Finished, Replay, Run, Settle, receive, send
from fuzzgen.sandbox.room import SCRATCH, SHARED_FOLDERS, Connection, Room, Sandbox, tool_environment, worker_modules


class WorkerDied(FuzzgenError):
    pass


class Worker:
    """One long-lived worker, started when first needed and again if a program brings it down. Not thread-safe."""

    def __init__(self, sandbox: Sandbox, room: Room) -> None:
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

    def run(self, command: Command) -> Finished:
        command = replace(command, env=tool_environment(self.sandbox, command.env))
        finished: Finished = self._ask(self._connect(), command)
        return finished

    def replay(self, request: Replay) -> list[Run]:
        """A run for each case. A case that takes its worker down with it reads as killed."""
        connection = self._connect()
        try:
            runs: list[Run] = self._ask(connection, request)
        except WorkerDied as death:
            if request.accumulate:
                raise
            if len(request.cases) == 1:
                return [Run((Outcome(-9, stderr=str(death).encode()),))]
            return [run for case in request.cases for run in self.replay(replace(request, cases=[case]))]
        return runs

    def close(self) -> str:
        connection, self._connection = self._connection, None
        return connection.close() if connection else ""

    def _connect(self) -> Connection:
        if self._connection is None:
            room = self.room
            scratch, shared = (SCRATCH, SHARED_FOLDERS) if self.sandbox.isolates else (None, ())
            settle = Settle(scratch, room.limits, room.assets, room.order, room.cpus, shared)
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
