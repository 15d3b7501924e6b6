"""A prewarmed compiler cache, which holds what every build needs, such as Go's standard library.

It is filled once for each user, with no access to any task's code. Each build gets a copy, so that none can affect
another.
"""

from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

from fuzzgen.build import cache
from fuzzgen.coverage import Recipe, Toolchain
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker


def prewarmed_cache(toolchain: Toolchain, sandbox: Sandbox, recipe_at: Callable[[str], Recipe]) -> Path | None:
    """Returns the prewarmed cache, or None if there is none, in which case each build fills its own.

    `recipe_at` returns the recipe for a given cache path.
    """
    canonical = recipe_at("/cache")
    if not canonical.primer:
        return None
    key = cache.digest(toolchain.version, sandbox.system, dict(canonical.env), canonical.primer)
    entry = user_cache_path("fuzzgen") / "primed" / key
    folder = Mount(entry / "cache", "/cache", writable=True)
    try:
        with cache.locked(entry.parent, lambda: None):
            if not cache.is_usable(entry):
                cache.start(entry)
                folder.source.mkdir()
                if not _run_primer(folder, recipe_at(sandbox.locate(folder)), toolchain, sandbox):
                    return None
                cache.finish(entry)
    except OSError:  # not every user has a home to write to
        return None
    return folder.source


def _run_primer(folder: Mount, recipe: Recipe, toolchain: Toolchain, sandbox: Sandbox) -> bool:
    with Worker(sandbox, SandboxSpec((folder, *toolchain.mounts), limits=BUILD_LIMITS)) as worker:
        env = {**recipe.env, **recipe.offline, "HOME": worker.scratch}
        return worker.run(Command(["sh", "-ec", recipe.primer], worker.scratch, env)).status == 0
