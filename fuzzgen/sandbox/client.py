"""The client that starts a worker and sends it requests."""

import pickle
from dataclasses import replace
from typing import Any, Self

from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox.asset_pack import AssetPack, pack_if_large
from fuzzgen.sandbox.messages import (
    PARENT_KILLED,
    Command,
    CommandResult,
    ForkedRun,
    ForkRequest,
    InitRequest,
    ReplayRequest,
    Run,
    receive,
    send,
)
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
    """A long-lived worker process, started on first use and restarted if a program kills it. Not thread-safe."""

    def __init__(self, sandbox: Sandbox, spec: SandboxSpec) -> None:
        self.sandbox = sandbox
        self.spec = spec
        self._connection: Connection | None = None
        self._scratch = ""
        self._pack: AssetPack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def scratch(self) -> str:
        """The worker's temporary folder, as a path in the sandbox. It is removed when the worker exits."""
        self._connect()
        return self._scratch

    @property
    def counters_folder(self) -> str:
        """The folder whose files are returned as a run's coverage counters."""
        return f"{self.scratch}/counters"

    def run(self, command: Command) -> CommandResult:
        command = replace(command, env=tool_environment(self.sandbox, command.env))
        result: CommandResult = self._request(self._connect(), command)
        return result

    def replay(self, request: ReplayRequest) -> list[Run]:
        """Returns a run for each case. If the worker dies, each case is tried again alone, on a new worker."""
        connection = self._connect()
        try:
            runs: list[Run] = self._request(connection, request)
        except WorkerDied:
            if request.accumulate:
                raise
            return [self._replay_alone(replace(request, cases=[case])) for case in request.cases]
        return runs

    def fork(self, request: ForkRequest) -> list[ForkedRun | str]:
        try:
            runs: list[ForkedRun | str] = self._request(self._connect(), request)
        except WorkerDied as error:
            return [str(error)] * len(request.cases)
        return runs

    def _replay_alone(self, request: ReplayRequest) -> Run:
        connection = self._connect()
        try:
            run: Run = self._request(connection, request)[0]
        except WorkerDied as error:
            observation = (Outcome(NOT_RUN_STATUS, stderr=f"fuzzgen: {error}\n".encode()),)
            if str(error).endswith(f"ended: {PARENT_KILLED}"):
                return Run(observation, killed_parent=True)
            return Run(observation, harness_error=str(error))
        return run

    def close(self) -> str:
        connection = self._connection
        self._connection = None
        self._pack = None
        return connection.close() if connection else ""

    def _connect(self) -> Connection:
        if self._connection is None:
            spec = self.spec
            scratch = SCRATCH if self.sandbox.isolates else None
            shared = SHARED_FOLDERS if self.sandbox.isolates else ()
            init_request = InitRequest(
                scratch, spec.limits, spec.assets, spec.order, spec.cpus, shared, spec.fork_setup
            )
            self._pack = pack = pack_if_large(spec.assets)
            if pack:
                path = self.sandbox.locate(pack.mount)
                init_request = replace(init_request, assets=pack.listing, pack=path, spans=pack.spans)
                spec = replace(spec, mounts=(*spec.mounts, pack.mount))
            self._connection = self.sandbox.connect(spec)
            self._scratch = self._request(
                self._connection, init_request, preamble=worker_modules(self.sandbox.uses_host)
            )
        return self._connection

    def _request(self, connection: Connection, request: object, preamble: bytes = b"") -> Any:
        try:
            connection.requests.write(preamble)
            send(connection.requests, request)
            return receive(connection.replies)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise WorkerDied(f"the {self.sandbox.name} worker ended: {self.close() or 'it was killed'}") from error
        except BaseException:  # the pending reply must not be taken as the reply to the next request
            self.close()
            raise
