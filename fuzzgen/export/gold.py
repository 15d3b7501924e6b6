"""Packages the original source as a submission, which must score 100%."""

import os

from fuzzgen.build import git_answers, network, trees
from fuzzgen.build.archives import scratch_folder
from fuzzgen.build.builder import BUILD_TIMEOUT, GOLD, LINK_IN, log_tail
from fuzzgen.build.executables import UNWRAP
from fuzzgen.build.facts import load_facts
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import BuildContext, Toolchain, find_toolchain
from fuzzgen.errors import FuzzgenError
from fuzzgen.export.archives import read_folder
from fuzzgen.export.renderer import render
from fuzzgen.harness import Entry, Files
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, SandboxSpec, Worker
from fuzzgen.target import FuzzTarget


def gold_submission(target: FuzzTarget) -> Files:
    task = target.task
    source = target.build.source
    toolchain = find_toolchain(task, target.sandbox)
    with scratch_folder() as scratch:
        copy = Mount(scratch / "source", "/source", writable=True)
        trees.copy(source, trees.walk(source), copy.source)
        if script := toolchain.vendor(task.build.command, source):
            _vendor(script, copy, target, toolchain)
        files = read_folder(copy.source, b"source/")
    executable = b"source/" + os.fsencode(task.build.executable)
    prebuilt = files.get(executable)
    if prebuilt and prebuilt.data.startswith(trees.COMPILED):
        del files[executable]
    offline = toolchain.recipe(_gold_context(root="", scratch="")).offline
    for name, text in Snapshot.of_tree(source).lfs_pointers.items():  # the build had them, and may copy them
        files[b"source/" + os.fsencode(name)] = Entry(data=text.encode())
    facts = load_facts(target.build.gold.parent)
    if facts.has_shared_libraries:
        files[b"link_in.py"] = Entry(data=LINK_IN.read_bytes())
    if facts.commit:
        files[b"recorded/git"] = render("git", answers=facts.git_answers, placeholder=git_answers.ROOT)
    epoch = int(GOLD.build_time.timestamp())
    files[b"compile.sh"] = render("compile.sh", build=task.build, env=offline, epoch=epoch, facts=facts, unwrap=UNWRAP)
    return files


def _gold_context(root: str, scratch: str) -> BuildContext:
    return BuildContext(
        instrumented=False, build_time=GOLD.build_time, root=root, cache=scratch, counters=scratch, threaded=True
    )


def _vendor(script: str, source: Mount, target: FuzzTarget, toolchain: Toolchain) -> None:
    sandbox = target.sandbox
    root = sandbox.locate(source)
    (certificates, settings) = network.access(sandbox)
    spec = SandboxSpec((source, *certificates, *toolchain.mounts), network=True, limits=BUILD_LIMITS)
    with Worker(sandbox, spec) as worker:
        recipe = toolchain.recipe(_gold_context(root, worker.scratch))
        env = {"HOME": worker.scratch, **recipe.env, **settings}
        result = worker.run(Command(["sh", "-ec", script], root, env, BUILD_TIMEOUT))
    if result.status != 0:
        raise FuzzgenError(f"cannot put the dependencies into the gold submission:\n{log_tail(result.stderr)}")
    trees.confine(source.source)
