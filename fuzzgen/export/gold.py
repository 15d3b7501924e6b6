"""The original source as a submission, which must score 100%."""

import os

from fuzzgen.build import network, trees
from fuzzgen.build.compiling import BUILD_TIMEOUT, GOLD, end_of_log
from fuzzgen.build.unpacking import scratch_folder
from fuzzgen.coverage import Occasion, Toolchain, find_toolchain
from fuzzgen.errors import FuzzgenError
from fuzzgen.export.archives import read_folder
from fuzzgen.export.rendering import fill
from fuzzgen.harness import Files
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, SandboxSpec, Worker
from fuzzgen.target import FuzzTarget


def gold_submission(target: FuzzTarget) -> Files:
    task, source = target.task, target.build.source
    toolchain = find_toolchain(task, target.sandbox)
    with scratch_folder() as scratch:
        copy = Mount(scratch / "source", "/source", writable=True)
        trees.copy(source, trees.walk(source), copy.source)
        if script := toolchain.vendor(task.build.command, source):
            _vendor(script, copy, target, toolchain)
        files = read_folder(copy.source, b"source/")
    stale = files.get(executable := b"source/" + os.fsencode(task.build.executable))
    if stale and stale.data.startswith(trees.COMPILED):
        del files[executable]
    offline = toolchain.recipe(Occasion(False, GOLD.moment, "", "", "", True)).offline
    return files | {
        b"compile.sh": fill("compile.sh", build=task.build, env=offline, epoch=int(GOLD.moment.timestamp()))
    }


def _vendor(script: str, source: Mount, target: FuzzTarget, toolchain: Toolchain) -> None:
    sandbox = target.sandbox
    root, (certificates, settings) = sandbox.locate(source), network.access(sandbox)
    room = SandboxSpec((source, *certificates, *toolchain.mounts), network=True, limits=BUILD_LIMITS)
    with Worker(sandbox, room) as worker:
        recipe = toolchain.recipe(Occasion(False, GOLD.moment, root, worker.scratch, worker.scratch, True))
        env = {"HOME": worker.scratch, **recipe.env, **settings}
        finished = worker.run(Command(["sh", "-ec", script], root, env, BUILD_TIMEOUT))
    if finished.status != 0:
        raise FuzzgenError(f"cannot put the dependencies into the gold submission:\n{end_of_log(finished.stderr)}")
    trees.confine(source.source)
