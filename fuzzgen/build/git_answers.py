"""Records what git tells the gold build, so that the exported source builds the same without a repository."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.build import trees

ROOT = "<root>"  # stands for the source's root, in questions and answers
MAX_ANSWER_BYTES = 1 << 16
FIND_GIT = "command -v git"

RECORDING_SHIM = """#!/bin/bash
root={root} question="$PWD $*"
mkdir -p {folder} && record=$(mktemp -d {folder}/XXXXXXXX) || exec {git} "$@"
{git} "$@" >"$record/output"
status=$?
printf '%s %s' $status "${{question//"$root"/{placeholder}}}" >"$record/question"
cat "$record/output"
exit $status
"""


@dataclass(frozen=True)
class GitAnswer:
    question: str  # the working folder and the arguments
    status: int
    output: str


def recording_shim(git: str, root: str, folder: str) -> str:
    paths = {"git": git, "root": root, "folder": folder, "placeholder": ROOT}
    return RECORDING_SHIM.format_map({key: shlex.quote(path) for key, path in paths.items()})


def read_answers(folder: Path, root: str) -> list[GitAnswer]:
    """Returns the last answer to each question, unless it is long or binary. `folder` must have been confined."""
    answers = {}
    records = [folder / name for name, _ in trees.walk(folder) if name.endswith("/question")]
    for record in sorted(filter(Path.is_file, records), key=os.path.getmtime):
        status, _, question = record.read_text(errors="replace").partition(" ")
        output = record.with_name("output")
        if status.isdecimal() and output.is_file() and output.stat().st_size <= MAX_ANSWER_BYTES:
            text = output.read_text(errors="replace").replace(root, ROOT)
            answers[question] = GitAnswer(question, int(status), text)
    return [answer for _, answer in sorted(answers.items()) if "\0" not in answer.output]
