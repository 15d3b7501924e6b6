"""Writes a suite's reports: an HTML page per task, an index of all tasks, and coverage files for other tools."""

import shutil
from pathlib import Path

from fuzzgen.report.files import measured_files
from fuzzgen.report.formats import write_exchange_formats, write_tracefile
from fuzzgen.report.pages import PAGE, write_index, write_task_page
from fuzzgen.report.summary import REPORT, Summary, read_summaries, save_challenge, save_score
from fuzzgen.suite.folder import Suite
from fuzzgen.view import TaskView

__all__ = [
    "PAGE",
    "REPORT",
    "Summary",
    "read_summaries",
    "save_challenge",
    "save_score",
    "write_exchange_formats",
    "write_index",
    "write_report",
]


def write_report(view: TaskView, suite: Suite) -> Path:
    """Replaces the report in the task's folder, and returns the path of its page. `suite` is the last frozen one."""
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
