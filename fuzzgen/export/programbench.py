"""Writes a task's folder, which ProgramBench's harness uses both as the task and as its blob store."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from fuzzgen.case import case_id
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.export.archives import read_folder, tar_gz
from fuzzgen.export.cleanroom import cleanroom
from fuzzgen.export.digest_suite import digest_suite
from fuzzgen.export.gold import gold_submission
from fuzzgen.export.install import install, require_replaceable
from fuzzgen.harness import Case, Entry, Json
from fuzzgen.suite.folder import MANIFEST, SUITE, Suite, Test, part_of_suite
from fuzzgen.suite.freeze import current_suite, frozen_health
from fuzzgen.suite.health import Health
from fuzzgen.suite.tags import reject_misspelled_tags
from fuzzgen.target import FuzzTarget

IMAGE_TAG = "task_cleanroom_v6"
LANGUAGES = {"c": "c", "cpp": "cpp", "rust": "rs", "go": "go"}


@dataclass(frozen=True)
class ExportResult:
    instance: str
    folder: Path
    image: str  # without the organisation
    branch: str
    tests: int
    ignored: int
    health: Health

    def as_json(self) -> dict[str, Json]:
        return {**asdict(self), "folder": str(self.folder)}


def export(
    target: FuzzTarget,
    folder: Path,
    to: Path,
    repository: str | None,
    commit: str | None,
    without: Collection[str],
    strict: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> ExportResult:
    """Exports the suite in the task's output `folder`. Tests with a tag in `without` run, but are listed as ignored.

    With `strict`, a suite that is not fit to grade raises FuzzgenError, and nothing is written.
    """
    task = target.task
    suite = current_suite(target, folder)
    health = frozen_health(suite)
    if strict and not health.fit:
        problems = "".join(f"\n  - {problem}" for problem in health.problems)
        raise FuzzgenError(f"{task.name} is not fit to grade, so --strict exports nothing:{problems}")
    frozen = folder / SUITE
    repository, commit = _repository_and_commit(target.build.revision, repository, commit)
    instance = f"{repository.lower().replace('/', '__')}.{commit[:7]}"
    require_replaceable(to / instance)
    image = f"{instance.replace('__', '_1776_')}:{IMAGE_TAG}"
    tests = {name: entry for name, entry in read_folder(frozen).items() if part_of_suite(name.decode(errors="replace"))}
    branch = hashlib.sha256(tests[MANIFEST.encode()].data).hexdigest()[:12]

    metadata = {"repository": repository, "commit": commit, "language": LANGUAGES[task.language]}
    listing = _test_listing(suite, without)
    contents = {
        "task.yaml": yaml.safe_dump(
            {**metadata, "eval_clean_hashes": [suite.manifest["gold_sha256"]]}, sort_keys=False
        ).encode(),
        "tests.json": json.dumps({"branches": {branch: listing}}, indent=2).encode() + b"\n",
    }
    files = {b"cleanroom/" + name: entry for name, entry in cleanroom(target, folder, suite, image, say).items()}
    contents[f"tests/{branch}.tar.gz"] = tar_gz(digest_suite(suite, tests, branch))
    contents["gold/submission.tar.gz"] = tar_gz(gold_submission(target))
    files |= {name.encode(): Entry(data=data) for name, data in contents.items()}
    install(files | {b"suite/" + name: entry for name, entry in tests.items()}, to / instance)
    return ExportResult(
        instance=instance,
        folder=to / instance,
        image=image,
        branch=branch,
        tests=len(suite.tests),
        ignored=len(listing["ignored_tests"]),
        health=health,
    )


def _repository_and_commit(revision: Mapping[str, str], repository: str | None, commit: str | None) -> tuple[str, str]:
    address = re.split("[/:]", revision.get("git", "").rstrip("/").removesuffix(".git"))
    repository = repository or "/".join(address[-2:])
    commit = (commit or revision.get("commit", "")).lower()
    if not repository or not commit:
        flags = [
            flag for flag, value in (("--repository OWNER/NAME", repository), ("--commit SHA", commit)) if not value
        ]
        raise InputError(f"ProgramBench names a task by its repository and commit, so give {' and '.join(flags)}")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*/[\w.-]+", repository, re.ASCII):
        raise InputError(f"--repository: {repository!r} should look like OWNER/NAME")
    if not re.fullmatch("[0-9a-f]{7,64}", commit):
        raise InputError(f"--commit: {commit!r} should be a commit's hash, of at least 7 digits")
    return repository, commit


def _test_listing(suite: Suite, without: Collection[str]) -> dict[str, Json]:
    """Returns the branch's entry in tests.json. As in ProgramBench's own tasks, "tests" includes the ignored ones."""
    reject_misspelled_tags(without, (test.case for test in suite.tests))
    inputs = {case_id(case): case for case in suite.retired}
    retired = [Test(id, inputs.get(id, Case()), ()) for id in suite.manifest["retired"]]
    reasons = {test.junit_name: [tag for tag in test.case.tags if tag in without] for test in suite.tests}
    reasons |= {test.junit_name: ["retired"] for test in retired}
    ignored = [{"name": name, "reasons": [{"id": id} for id in ids]} for name, ids in sorted(reasons.items()) if ids]
    return {"ignored": False, "ignore_reason": "", "tests": sorted(reasons), "ignored_tests": ignored}
