"""An optional folder of finished builds that several output folders share, so that each build is made only once.

Builds are copied in and out, never linked, so removing the folder or an output folder cannot harm the other.
"""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fuzzgen.build import cache, trees
from fuzzgen.errors import InputError

VARIABLE = "FUZZGEN_BUILD_CACHE"


def copy_or_build(key: str, home: Path, build: Callable[[], None], say: Callable[[str], None]) -> None:
    """Fills the empty folder `home` with the shared build for `key`. If there is none, calls `build` and shares that.

    Processes that need the same key take turns, so only the first one builds.
    """
    folder = os.environ.get(VARIABLE)
    if not folder:
        build()
        return
    entry = Path(folder) / key / "build"
    with ExitStack() as stack:
        try:
            stack.enter_context(
                cache.locked(entry.parent, lambda: say(f"waiting for another fuzzgen to add this build to {folder}"))
            )
        except OSError as error:
            raise InputError(f"{VARIABLE}: cannot write to {folder}: {error.strerror}. Name another folder") from error
        if cache.is_usable(entry, say, needs_checksums=True):
            say(f"copying the build from {folder}")
            _copy(entry, home)
            return
        build()
        try:
            cache.start(entry)
            _copy(home, entry)
            cache.finish(entry)
        except OSError as error:
            say(f"could not add the build to {folder}: {error.strerror}")


def _copy(source: Path, target: Path) -> None:
    """Copies a build without its mark, so that an interrupted copy does not count as finished.

    `shutil.copytree` is not used, as it hides the number of an error such as a full disk.
    """
    for name, mode in trees.walk(source, lambda path: path == source / cache.FINISHED):
        if stat.S_ISDIR(mode):
            (target / name).mkdir()
            shutil.copymode(source / name, target / name)
        else:
            shutil.copy2(source / name, target / name, follow_symlinks=False)
