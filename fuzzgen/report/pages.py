"""Writes the HTML pages. Each needs no network and runs only its own script. Only a large one has further files."""

import base64
import hashlib
import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from fuzzgen.corpus import RefusedCase
from fuzzgen.corpus.blocked import find_blocked
from fuzzgen.corpus.history import HISTORY, lines_by_origin
from fuzzgen.gaps import GapFinder
from fuzzgen.harness import Json, decode_case, from_name, to_name
from fuzzgen.report.charts import draw_charts
from fuzzgen.report.files import MeasuredFile
from fuzzgen.report.payload import case_payload, source_payloads, tests_payload
from fuzzgen.report.summary import Summary, load_challenge, load_score, read_summaries
from fuzzgen.suite.folder import Suite
from fuzzgen.templating import Templates
from fuzzgen.triage import FINDINGS
from fuzzgen.view import TaskView

PAGE = "index.html"
GENERATOR_TAG = b'<meta name="generator" content="fuzzgen">'
MAX_GAPS = 10
MAX_INLINE_SOURCE = 4 << 20  # bytes. With more, each source file is loaded when it is shown.
DATA = "data"
TEMPLATES = Path(__file__).parent / "templates"
_PAGES = Templates("fuzzgen.report", html=True, grouped="{:,.0f}".format, percent="{:.1f}%".format)


def write_task_page(
    report: Path, view: TaskView, suite: Suite, files: Sequence[MeasuredFile], summary: Summary
) -> None:
    history = view.corpus.metadata.get(HISTORY)
    first_lines = lines_by_origin(view.corpus.entries, view.corpus.coverage.all_lines)
    origins = sorted(
        {*first_lines, *(origin for moment in history for origin in moment.lines)}, key=lambda o: o != "search"
    )
    refused: dict[str, list[RefusedCase]] = defaultdict(list)
    for row in view.corpus.refusals():
        refused[row.reason].append(row)
    invoked_as = from_name(suite.manifest["program"]["invoked_as"])
    commands = ([to_name(arg) for arg in step.args] for test in suite.tests for step in test.case.steps)
    finder = GapFinder(view)
    sources = source_payloads(view, suite, files)
    is_large = sum(len(file.text) for file in files) > MAX_INLINE_SOURCE
    if is_large:
        _write_sources_apart(report / DATA, sources)
    page = _render(
        "task",
        ["tables.js", "browse.js"],
        summary=summary,
        manifest=suite.manifest,
        files=files,
        file_numbers={file.name: number for number, file in enumerate(files)},
        origins=origins,
        first_lines=first_lines,
        origin_tests=Counter(test.case.origin or "given" for test in suite.tests),
        charts=draw_charts(history, origins, view.corpus.coverage.lines.total),
        gaps=finder.find(MAX_GAPS),
        dismissals=finder.dismissals(),
        options=view.manual.options,
        unused=view.manual.unused(commands),
        tags=Counter(tag for test in suite.tests for tag in test.case.tags),
        refusals={reason: rows for reason, rows in refused.items() if reason not in FINDINGS},
        findings={reason: rows for reason, rows in refused.items() if reason in FINDINGS},
        causes=find_blocked(view.corpus).causes,
        inputs_of=lambda case: case_payload(case, (), invoked_as),
        score=load_score(view),
        challenge=load_challenge(view),
        decode_case=decode_case,
        test_ids={test.id for test in suite.tests},
        sources=() if is_large else sources,
        tests=tests_payload(suite),
    )
    (report / PAGE).write_text(page, encoding="utf-8")


def _write_sources_apart(folder: Path, sources: Iterable[Json]) -> None:
    """A page that is opened from disk cannot fetch JSON, but it can load a script."""
    folder.mkdir()
    for number, source in enumerate(sources):
        (folder / f"file-{number}.js").write_text(f'parsed["file-{number}"] = {json.dumps(source)};\n')


def write_index(out: Path, failures: dict[str, str] | None = None) -> Path:
    """Writes an index of the reports below `out` and of the failed tasks.

    It never replaces a page that fuzzgen did not write.
    """
    tasks = {quote(os.fsencode(report.relative_to(out) / PAGE)): each for report, each in read_summaries(out).items()}
    index = out / PAGE
    if index.exists() and GENERATOR_TAG not in index.read_bytes():
        index = out / f"fuzzgen-{PAGE}"
    with tempfile.TemporaryDirectory(dir=out) as scratch:  # another run may be writing it too
        draft = Path(scratch, PAGE)
        draft.write_text(_render("index", ["tables.js"], tasks=tasks, failures=failures or {}), encoding="utf-8")
        return draft.replace(index)


def _render(template: str, scripts: Sequence[str], **values: object) -> str:
    script = "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in scripts)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _PAGES.render(template, **values, script=Markup(script), script_hash=script_hash)
