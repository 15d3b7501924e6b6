"""Notices when a new suite is much worse than the one that it replaces."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from fuzzgen.harness import Json
from fuzzgen.suite.folder import DRAFT, MANIFEST, PREVIOUS, SUITE

# Two runs with other seeds or a small change to the source stay well within these.
MAX_LOST_TESTS = 0.25  # as a share of the old suite's tests
MAX_LOST_COVERAGE = 5.0  # percentage points


def regression_warning(folder: Path) -> str | None:
    """Compares a task's draft with its suite. If it is much worse, returns what to say after installing it."""
    try:
        old, new = (json.loads((folder / name / MANIFEST).read_bytes()) for name in (SUITE, DRAFT))
        losses = list(_losses(old, new))
    except (OSError, ValueError, LookupError, TypeError):  # there is no old suite, or it is damaged
        return None
    if not losses:
        return None
    return (
        f"warning: the new suite is much worse than the one that it replaces: {'; '.join(losses)}. "
        f"The old one is in {folder / PREVIOUS} for now: pass it as --corpus to take its tests back"
    )


def _losses(old: Mapping[str, Json], new: Mapping[str, Json]) -> Iterator[str]:
    if len(new["tests"]) < (1 - MAX_LOST_TESTS) * len(old["tests"]) and not _asked_for_fewer(old, new):
        yield f"tests fall from {len(old['tests'])} to {len(new['tests'])}"
    for kind in ("lines", "branches"):
        before, after = (_percent(manifest["coverage"][kind]) for manifest in (old, new))
        if before - after > MAX_LOST_COVERAGE:
            yield f"coverage of {kind} falls from {before:.1f}% to {after:.1f}%"


def _asked_for_fewer(old: Mapping[str, Json], new: Mapping[str, Json]) -> bool:
    """Whether --minimal or a smaller --tests explains the new suite's size."""
    if new["size"] is None:
        return old.get("size") is not None
    return bool(len(new["tests"]) >= new["size"] and new["size"] < (old.get("size") or 0))


def _percent(share: Json) -> float:
    """NaN, which compares as no loss, where the toolchain has no such figure."""
    return 100 * share["covered"] / share["total"] if share and share["total"] else math.nan
