"""Runs without a sandbox. Programs get a clean environment and resource limits, but all of the user's access."""

from fuzzgen.sandbox.spec import HOST_PYTHON, WORKER_ARGS, ChildProcess, Connection, Mount, SandboxSpec


class NoSandbox:
    name = "none"
    isolates = False
    uses_host = True
    system = "host"
    python = HOST_PYTHON
    environment: dict[str, str] = {}

    def locate(self, mount: Mount) -> str:
        return str(mount.source)

    def connect(self, spec: SandboxSpec) -> Connection:
        return ChildProcess([HOST_PYTHON, *WORKER_ARGS])
