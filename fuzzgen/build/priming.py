"""A compiler's cache that already holds what every build needs, such as Go's standard library.

It is filled once for a user, with no task's code in sight. Each build gets a copy, so that none can affect another.
"""

from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from fuzzgen.build import cache
from fuzzgen.coverage import Recipe, Toolchain
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker


def primed_cache(toolchain: Toolchain, sandbox: Sandbox, recipe_at: Callable[[str], Recipe]) -> Path | None:
    """`recipe_at` takes the path of the cache. None if there is no such cache: a build then fills its own."""
    if not (usual := recipe_at("/cache")).primer:
        return None
    key = cache.digest(toolchain.version, sandbox.system, dict(usual.env), usual.primer)
    entry = user_cache_path("fuzzgen") / "primed" / key
    folder = Mount(entry / "cache", "/cache", writable=True)
    try:
        with cache.locked(entry.parent, lambda: None):
            if not cache.is_finished(entry):
                cache.start(entry)
                folder.source.mkdir()
                if not _fill(folder, recipe_at(sandbox.locate(folder)), toolchain, sandbox):
                    return None
                cache.finish(entry)
    except OSError:  # not every user has a home to write to
        return None
    return folder.source


def _fill(folder: Mount, recipe: Recipe, toolchain: Toolchain, sandbox: Sandbox) -> bool:
    with Worker(sandbox, SandboxSpec((folder, *toolchain.mounts), limits=BUILD_LIMITS)) as worker:
        env = {**recipe.env, **recipe.offline, "HOME": worker.scratch}
        return worker.run(Command(["sh", "-ec", recipe.primer], worker.scratch, env)).status == 0
