"""One plain build in the sandbox, to learn what a command makes before a task has to name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from fuzzgen.build import cache, trees
from fuzzgen.build.compiling import BUILD_TIMEOUT, GOLD, end_of_log
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH
from fuzzgen.errors import FuzzgenError
from fuzzgen.init.project import Name, Project, lies_in
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker

PROBES = frozenset({"cmakefiles", "meson-private"})  # where build systems try out the compiler


@contextmanager
def rehearse(command: str, source: Snapshot, folder: Path, sandbox: Sandbox) -> Iterator[Path]:
    """Yields the built tree, which is safe to read, and then removes it."""
    tree, log = Mount(folder / "rehearsal", "/rehearsal", writable=True), folder / "rehearsal.log"
    cache.remove(tree.source)
    try:
        trees.copy(source.tree, trees.walk(source.tree), tree.source)
        for name, target in source.outward_links.items():
            (tree.source / name).symlink_to(target)
        trees.backdate(tree.source, GOLD.moment.timestamp())
        root = sandbox.locate(tree)
        with Worker(sandbox, SandboxSpec((tree,), limits=BUILD_LIMITS)) as worker:
            env = {"HOME": worker.scratch, "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
            finished = worker.run(Command(["sh", "-c", 'exec sh -ec "$0" 2>&1', command], root, env, BUILD_TIMEOUT))
        log.write_bytes(output := finished.stdout + finished.stderr)
        if finished.status != 0:
            raise FuzzgenError(f"the build failed:\n{end_of_log(output)}")
        trees.confine(tree.source, root)
        yield tree.source
    finally:
        cache.remove(tree.source)


def programs_made(built: Project) -> list[Name]:
    """The compiled programs that are newer than the source, largest first."""
    made = [
        name
        for name in built.files
        if (built.root / name).stat().st_mtime > GOLD.moment.timestamp()
        if not lies_in(name, PROBES) and _is_program(built.root / name)
    ]
    return sorted(made, key=lambda name: -built.files[name])


def _is_program(path: Path) -> bool:
    """A shared library has the same type as most executables, but names no loader."""
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            return elf["e_type"] == "ET_EXEC" or any(elf.iter_segments("PT_INTERP"))
        except ELFError:
            return False
