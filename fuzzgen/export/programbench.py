"""Writes a task's folder, which serves the harness both as the task and as its blobs."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from fuzzgen.case import case_id
from fuzzgen.errors import InputError
from fuzzgen.export.archives import read_folder, tar_gz, write_folder
from fuzzgen.export.cleanroom import cleanroom
from fuzzgen.export.gold import gold_submission
from fuzzgen.export.rendering import fill
from fuzzgen.harness import Case, Entry, Json
from fuzzgen.suite.folder import MANIFEST, SUITE, Suite, Test, part_of_suite
from fuzzgen.suite.freeze import current_suite
from fuzzgen.suite.tags import refuse_misspelt
from fuzzgen.target import FuzzTarget

IMAGE_TAG = "task_cleanroom_v6"
LANGUAGES = {"c": "c", "cpp": "cpp", "rust": "rs", "go": "go"}


@dataclass(frozen=True)
class Exported:
    instance: str
    folder: Path
    image: str  # without the organisation
    branch: str
    tests: int
    ignored: int


def export(
    target: FuzzTarget, folder: Path, to: Path, repository: str | None, commit: str | None, without: Collection[str]
) -> Exported:
    """`folder` is the task's output. Tests with a tag in `without` are run, and listed as ignored."""
    task, suite, frozen = target.task, current_suite(target, folder), folder / SUITE
    repository, commit = _identity(target.build.revision, repository, commit)
    instance = f"{repository.lower().replace('/', '__')}.{commit[:7]}"
    image = f"{instance.replace('__', '_1776_')}:{IMAGE_TAG}"
    tests = {name: entry for name, entry in read_folder(frozen).items() if part_of_suite(name.decode(errors="replace"))}
    branch = hashlib.sha256(tests[MANIFEST.encode()].data).hexdigest()[:12]

    facts = {"repository": repository, "commit": commit, "language": LANGUAGES[task.language]}
    listing = _listing(suite, without)
    archive = {f"eval/{branch}/".encode() + name: entry for name, entry in tests.items()}
    contents = {
        "task.yaml": yaml.safe_dump(
            {**facts, "eval_clean_hashes": [suite.manifest["gold_sha256"]]}, sort_keys=False
        ).encode(),
        "tests.json": json.dumps({"branches": {branch: listing}}, indent=2).encode() + b"\n",
    }
    files = {b"cleanroom/" + name: entry for name, entry in cleanroom(target, suite, image).items()}
    contents[f"tests/{branch}.tar.gz"] = tar_gz({**archive, b"eval/run.sh": fill("run.sh", branch=branch)})
    contents["gold/submission.tar.gz"] = tar_gz(gold_submission(target))
    files |= {name.encode(): Entry(data=data) for name, data in contents.items()}
    _replace(to / instance, files | {b"suite/" + name: entry for name, entry in tests.items()})
    return Exported(instance, to / instance, image, branch, len(suite.tests), len(listing["ignored_tests"]))


def _identity(revision: Mapping[str, str], repository: str | None, commit: str | None) -> tuple[str, str]:
    address = re.split("[/:]", revision.get("git", "").rstrip("/").removesuffix(".git"))
    repository, commit = repository or "/".join(address[-2:]), (commit or revision.get("commit", "")).lower()
    if not repository or not commit:
        flags = ["--repository OWNER/NAME"] * (not repository) + ["--commit SHA"] * (not commit)
        raise InputError(f"ProgramBench names a task by its repository and commit, so give {' and '.join(flags)}")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", repository, re.ASCII):
        raise InputError(f"--repository: {repository!r} should look like OWNER/NAME")
    if not re.fullmatch("[0-9a-f]{7,64}", commit):
        raise InputError(f"--commit: {commit!r} should be a commit's hash, of at least 7 digits")
    return repository, commit


def _listing(suite: Suite, without: Collection[str]) -> dict[str, Json]:
    """As in the harness's own tasks, an ignored test is among the tests too."""
    refuse_misspelt(without)
    inputs = {case_id(case): case for case in suite.retired}
    retired = [Test(id, inputs.get(id, Case()), ()) for id in suite.manifest["retired"]]
    reasons = {test.junit_name: [tag for tag in test.case.tags if tag in without] for test in suite.tests}
    reasons |= {test.junit_name: ["retired"] for test in retired}
    ignored = [{"name": name, "reasons": [{"id": id} for id in ids]} for name, ids in sorted(reasons.items()) if ids]
    return {"ignored": False, "ignore_reason": "", "tests": sorted(reasons), "ignored_tests": ignored}


def _replace(folder: Path, files: Mapping[bytes, Entry]) -> None:
    """An earlier export stays whole until the new one is, and no other folder is ever replaced."""
    if folder.exists() and not (folder / "suite" / MANIFEST).exists():
        raise InputError(f"{folder} exists, and fuzzgen did not write it: move it away, or choose another --to")
    draft = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    write_folder(files, draft)
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
