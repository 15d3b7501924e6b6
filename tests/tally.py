"""The demo's program with a small fixed suite, and submissions for it."""

import shutil
import tarfile

from conftest import once_per_run, write_cases

import fuzzgen
from fuzzgen.demo import DEMO

LEDGER = "2024-01-05 food 10.01\n2024-01-09 food 10.02\n2024-02-01 rent 500\n2024-02-03 fun -3.5\n"
CASES = [
    {"name": "totals", "stdin": LEDGER},
    {"name": "help", "args": ["--help"]},
    {"name": "version", "args": ["--version"]},
    {"name": "by month", "args": ["--group", "month"], "stdin": LEDGER},
    {"name": "average", "args": ["--average"], "stdin": LEDGER},
    {"name": "bars", "args": ["--bars"], "stdin": LEDGER},
    {"name": "csv", "args": ["--csv"], "stdin": LEDGER},
    {"name": "csv quotes", "args": ["--csv"], "stdin": '2024-01-05 a,"b 1\n'},
    {"name": "to a file", "args": ["--output", "sums", "book"], "files": {"book": LEDGER}},
    {"name": "bad date", "args": ["--from", "soon"]},
    {"name": "no entries", "stdin": "# nothing yet\n"},
    {"name": "bad amount", "stdin": "2024-01-05 food lots\n"},
]
LOOKALIKE_FAILS = {"average", "bad date"}

COPY_SCRIPT = "#!/bin/sh\ncp solution.py executable\nchmod +x executable\n"
GOLD = {"compile.sh": "#!/bin/sh\ncc -o executable tally.c\n", "tally.c": (DEMO / "tally/tally.c").read_text()}
LOOKALIKE = {"compile.sh": COPY_SCRIPT, "solution.py": (DEMO / "lookalike.py").read_text()}
DUMMY = {"compile.sh": "#!/bin/sh\nprintf '#!/bin/sh\\n' > executable\nchmod +x executable\n"}


def copy_task(folder):
    shutil.copytree(DEMO / "tally", folder / "tally")
    return folder / shutil.copy(DEMO / "tally.toml", folder)


def freeze(task, cases=CASES):
    """Makes the suite of just these cases, below `out` beside the task."""
    corpus = write_cases(task.with_name("cases.jsonl"), *cases)
    return fuzzgen.run(task, out=task.with_name("out"), corpus=[corpus], time=0)


def shared_result():
    """The run that froze CASES. All tests share its files, so none may change them."""
    return once_per_run("tally", lambda folder: freeze(copy_task(folder)))


def copy_frozen_task(folder):
    """Like `copy_task` followed by `freeze`, but copies the shared run's output."""
    shutil.copytree(shared_result().suite.parents[1], folder / "out", symlinks=True)
    return copy_task(folder)


def write_submission(path, files):
    """Writes a submission: an archive if `path` is named like one, or else a folder."""
    folder = path.with_name(f".{path.name}") if path.name.endswith(".tar.gz") else path
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if folder != path:
        with tarfile.open(path, "w:gz") as archive:
            archive.add(folder, ".")
    return path
