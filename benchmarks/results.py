"""Writes a part's table into docs/benchmarks.md, and its raw result into docs/benchmarks.json."""

import json
import os
import re
import subprocess
from dataclasses import asdict
from pathlib import Path

from benchmarks import ROOT, Table


def commit() -> str:
    """The commit that is measured. It is marked if the product's code has changes that are not committed."""
    git = ["git", "-C", str(ROOT)]
    head = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    is_changed = subprocess.check_output([*git, "status", "--porcelain", "fuzzgen"])
    return head + (" with changes" if is_changed else "")


def record(page: Path, part: str, table: Table, measured_at: str) -> None:
    """Replaces what stands between the part's two comments in the page."""
    start, end = f"<!-- {part} -->", f"<!-- end of {part} -->"
    block = f"{start}\n{table.markdown()}\n\nMeasured at {measured_at}.\n{end}"
    text, found = re.subn(f"(?s){start}.*?{end}", lambda _: block, page.read_text())
    page.write_text(text if found else f"{text}\n{block}\n")
    raw_file = page.with_suffix(".json")
    results = json.loads(raw_file.read_text()) if raw_file.exists() else {}
    results[part] = {"commit": measured_at, "cores": len(os.sched_getaffinity(0)), **asdict(table)}
    raw_file.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
