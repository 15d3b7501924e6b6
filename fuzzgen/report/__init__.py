"""What a maintainer reads of a suite: a page for each task, an index of all, and coverage for other tools."""

import shutil
from pathlib import Path

from fuzzgen.report.exchange import write_exchange_formats, write_tracefile
from fuzzgen.report.files import measured_files
from fuzzgen.report.pages import PAGE, write_index, write_task_page
from fuzzgen.report.summary import REPORT, Summary, read_summaries, remember_score
from fuzzgen.suite.folder import Suite
from fuzzgen.view import TaskView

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


def write_report(view: TaskView, suite: Suite) -> Path:
    """Replaces the report below the task's folder, and returns its page. `suite` is the last that was frozen."""
    files = measured_files(view)
    summary = Summary.of(view, suite)
    draft = view.folder / f"draft-{REPORT}"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    write_task_page(draft, view, suite, files, summary)
    write_tracefile(draft, files)
    summary.save(draft)
    shutil.rmtree(view.folder / REPORT, ignore_errors=True)
    return draft.rename(view.folder / REPORT) / PAGE
