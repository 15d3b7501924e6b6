"""Opens a task's workspace without the exclusive lock, so that a command can share it with a run."""

from contextlib import AbstractContextManager
from pathlib import Path

from fuzzgen.cli.display import MessagePrinter
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import parse_settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.task import load_task


def open_shared_workspace(
    task: Path, out: Path, sandbox: str, watcher: Watcher | None = None, require_unchanged: bool = False
) -> AbstractContextManager[Workspace]:
    settings = parse_settings(out=out, sandbox=sandbox)
    return open_workspace(
        load_task(task), settings, watcher or MessagePrinter(), exclusive=False, require_unchanged=require_unchanged
    )
