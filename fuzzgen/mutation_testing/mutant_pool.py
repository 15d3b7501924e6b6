"""The builder and the runner of a task's mutants, checked against its tests."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice

from fuzzgen.build import cache as build_cache
from fuzzgen.build.sources import snapshot
from fuzzgen.corpus import CorpusEntry
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.mutation_testing.mutant_builder import Binary, MutantBuilder
from fuzzgen.mutation_testing.mutant_runner import MutantRunner
from fuzzgen.mutation_testing.mutants import Mutant

MAX_FAILING_SHARE = 0.02


class MutantPool:
    def __init__(self, workspace: Workspace, tests: Sequence[CorpusEntry], jobs: int, stack: ExitStack) -> None:
        """Builds the unchanged source. `stack` closes what this opens, and removes its files."""
        folder = workspace.folder.resolve() / "mutants"
        say = cache(workspace.watcher.say)  # every copy of the build would print the same messages
        say("building the mutants")
        build_cache.start(folder)
        stack.callback(build_cache.remove, folder)
        source = snapshot(workspace.task, folder.parent, say)
        self.builder = stack.enter_context(closing(MutantBuilder(workspace.target, source, folder, say)))
        self.runner = stack.enter_context(closing(MutantRunner(workspace.target, self.builder.binaries)))
        self._tests = tests
        self._jobs = jobs

    def build_together(self, mutants: Iterable[Mutant]) -> None:
        self.builder.build_together(mutants, self._is_sound)

    def require_sound_build(self) -> None:
        """If the unchanged source failed a test, every mutant that is built alone would seem killed."""
        failures = self._failures(self.builder.unchanged(), limit=1)
        if failures:
            message = f"the unchanged source, built again, fails the test {failures[0].id}: retire it, and run again"
            raise FuzzgenError(message)

    def _is_sound(self, binary: Binary) -> bool:
        """A few tests may fail on a shared binary, as through undefined behaviour. They kill none of its mutants."""
        allowed = int(MAX_FAILING_SHARE * len(self._tests))
        failures = self._failures(binary, limit=allowed + 1)
        self.runner.leave_out(binary, failures)
        return len(failures) <= allowed

    def _failures(self, binary: Binary, limit: int) -> list[CorpusEntry]:
        threads = ThreadPoolExecutor(self._jobs)
        try:
            results = threads.map(partial(self.runner.fails_unchanged, binary), self._tests)
            return list(islice((test for test, fails in zip(self._tests, results, strict=True) if fails), limit))
        finally:
            threads.shutdown(cancel_futures=True)
