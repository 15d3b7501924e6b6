"""What a maintainer reads of a suite: a page for each task, an index of all, and coverage for other tools."""

import shutil
from pathlib import Path

from fuzzgen.engine import Gate
from fuzzgen.manual import Manual
from fuzzgen.report.exchange import write_exchange_formats, write_tracefile
from fuzzgen.report.files import measured_files
from fuzzgen.report.pages import PAGE, write_index, write_task_page
from fuzzgen.report.summary import REPORT, Summary, read_summaries, remember_score
from fuzzgen.suite.folder import Suite

__all__ = [
    "PAGE",
    "REPORT",
    "Summary",
    "read_summaries",
    "remember_score",
    "write_exchange_formats",
    "write_index",
    "write_report",
]


def write_report(gate: Gate, suite: Suite, manual: Manual, folder: Path) -> Path:
    """Replaces the report below a task's `folder`, and returns its page. `suite` is the last that was frozen."""
    files, summary, draft = measured_files(gate), Summary.of(gate, suite), folder / f"draft-{REPORT}"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    write_task_page(draft, gate, suite, manual, files, summary)
    write_tracefile(draft, files)
    summary.save(draft)
    shutil.rmtree(folder / REPORT, ignore_errors=True)
    return draft.rename(folder / REPORT) / PAGE
