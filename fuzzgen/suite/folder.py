"""Writes a suite as plain files, and reads one, which may be untrusted."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from fuzzgen.case import case_id, check_files, parse_case, read_cases
from fuzzgen.corpus import KeepReason
from fuzzgen.errors import InputError
from fuzzgen.harness import (
    Case,
    Files,
    Json,
    Observation,
    decode_files,
    decode_observation,
    dumps,
    encode_case,
    encode_files,
    encode_observation,
    join_fixture,
    printable,
    read_assets,
    split_fixture,
    with_parents,
    without_styles,
)
from fuzzgen.harness.formats import HARNESSES, Harness
from fuzzgen.schema import Table
from fuzzgen.task import Package, ProgramSettings

SUITE = "suite"
PREVIOUS = "previous-suite"
DRAFT = "draft-suite"
MANIFEST = "manifest.json"
SHARES = ("lines", "branches", "functions", "statements")  # the keys of the manifest's coverage
MAX_JSON_BYTES = 256 << 20
# Files that running or storing a suite leaves in its folder, and that are not part of it.
IGNORED_NAMES = frozenset({"__pycache__", ".pytest_cache", ".git", ".DS_Store"})


@dataclass(frozen=True)
class Test:
    __test__ = False  # or pytest would collect this class

    id: str
    case: Case
    expected: Observation
    reason: KeepReason = "coverage"

    @property
    def stem(self) -> str:
        """The test's file name without the suffix, which is also its name under pytest."""
        return f"{re.sub(r'[^A-Za-z0-9]+', '_', self.case.name)[:60].strip('_') or 'test'}-{self.id}"

    @property
    def junit_name(self) -> str:
        return f"test_suite.test[{self.stem}]"


@dataclass(frozen=True)
class Suite:
    manifest: Mapping[str, Json]  # as written, without the keys that are derived from the fields below
    tests: Sequence[Test]
    assets: Files
    retired: Sequence[Case] = ()  # their inputs let the next regeneration measure what they reached
    harness: Harness = HARNESSES[1]

    def without_styles(self) -> "Suite":
        """The same suite, for grading screens on their text alone."""
        return replace(self, tests=[replace(test, expected=without_styles(test.expected)) for test in self.tests])


class _BuildEnvironment(Table):
    image: str | None
    packages: tuple[Package, ...]
    compiler: Literal["gcc", "clang", "rust", "go"]


def write_suite(suite: Suite, folder: Path, licences: Mapping[str, bytes]) -> None:
    files = suite.harness.files()
    files[".gitattributes"] = b"* -text\n"  # or a checkout on Windows would rewrite line ends
    files |= {f"upstream/{name}": text for name, text in licences.items()}
    files |= {f"assets/{os.fsdecode(name)}": entry.data for name, entry in suite.assets.items() if entry.kind == "file"}
    for test in suite.tests:
        case, fixture_files = split_fixture(encode_case(test.case, by_line=True))
        files |= fixture_files
        record = {"id": test.id, "reason": test.reason, "case": case}
        files[f"tests/{test.stem}.json"] = dumps({**record, "expect": encode_observation(test.expected)}, 1) + b"\n"
    if suite.retired:
        files["retired.jsonl"] = b"".join(dumps(encode_case(case)) + b"\n" for case in suite.retired)

    manifest = {
        "format": suite.harness.format,
        **suite.manifest,
        "assets": _listing(suite.assets),
        "tests": dict(sorted((test.stem, list(test.case.tags)) for test in suite.tests)),
        "checksums": {name: hashlib.sha256(data).hexdigest() for name, data in sorted(files.items())},
    }
    files[MANIFEST] = dumps({**manifest, "seal": _manifest_checksum(manifest)}, 1) + b"\n"
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _manifest_checksum(manifest: Mapping[str, Json]) -> str:
    """Returns the manifest's checksum, which is stored in it under "seal"."""
    return hashlib.sha256(dumps({key: value for key, value in manifest.items() if key != "seal"})).hexdigest()


def read_suite(folder: Path, likely_assets: Files | None = None) -> Suite:
    """Reads a suite as data: none of its code is run. Raises InputError if it has changed since it was frozen.

    If its assets are the `likely_assets`, it refers to those, and holds no copy.
    """
    if not (folder / MANIFEST).is_file():
        hint = f"did you mean {folder / 'suite'}?" if (folder / "suite").is_dir() else "`fuzzgen run` makes one"
        raise InputError(f"{folder} is not a suite, as it has no {MANIFEST}: {hint}")
    try:
        present = dict(_checksums(folder, folder))
        manifest = _read_json(folder / MANIFEST)
        if manifest["format"] not in HARNESSES:
            known = " or ".join(map(str, HARNESSES))
            raise InputError(f"{folder} has format {manifest['format']!r}, not {known}: upgrade fuzzgen to read it")
        _require_unchanged(folder, manifest, present)
        ProgramSettings.model_validate(manifest["program"])
        _BuildEnvironment.model_validate(manifest["build"])
        check_files(decode_files(manifest["assets"]))
        is_known = likely_assets and _are_assets_of(manifest, likely_assets)
        assets = likely_assets if likely_assets and is_known else read_assets(manifest["assets"], folder / "assets")
        tests = [_read_test(folder, name, assets) for name in sorted(present) if name.startswith("tests/")]
        retired = list(read_cases(folder / "retired.jsonl")) if "retired.jsonl" in present else []
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{folder} is damaged, so restore it or freeze it again: {error!s:.300}") from error
    derived = ("format", "assets", "tests", "checksums", "seal")
    written = {key: value for key, value in manifest.items() if key not in derived}
    return Suite(written, tests, assets, retired, HARNESSES[manifest["format"]])


def _listing(assets: Files) -> dict[str, Json]:
    return encode_files(
        {name: replace(each, data=b"") if each.kind == "file" else each for name, each in assets.items()}
    )


def _are_assets_of(manifest: Mapping[str, Json], assets: Files) -> bool:
    return manifest["assets"] == _listing(assets) and all(
        manifest["checksums"].get(f"assets/{os.fsdecode(name)}") == hashlib.sha256(entry.data).hexdigest()
        for name, entry in assets.items()
        if entry.kind == "file"
    )


def _read_json(path: Path) -> Json:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise ValueError(f"{path.name} is larger than {MAX_JSON_BYTES >> 20} MiB")
    return json.loads(path.read_bytes())


def _read_test(folder: Path, name: str, assets: Files) -> Test:
    record = _read_json(folder / name)
    case = parse_case(join_fixture(record["case"], folder))
    expected = decode_observation(record["expect"])
    if case.all_files:
        with_parents({**assets, **case.all_files})
    if len(expected) != len(case.steps) or record["id"] != case_id(case):
        raise ValueError(f"the test {record['id']!r} does not match its id or its steps")
    return Test(record["id"], case, expected, record["reason"])


def part_of_suite(name: str) -> bool:
    return name != "executable" and (name.startswith("assets/") or IGNORED_NAMES.isdisjoint(name.split("/")))


def _checksums(root: Path, folder: Path) -> Iterator[tuple[str, str]]:
    for path in folder.iterdir():
        name = path.relative_to(root).as_posix()
        if not part_of_suite(name):
            continue
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise ValueError(f"{name!r} was changed after freezing: a suite holds only plain files, and no symlink")
        if path.is_dir():
            yield from _checksums(root, path)
        elif name != MANIFEST:
            with path.open("rb") as file:
                yield name, hashlib.file_digest(file, "sha256").hexdigest()


def _require_unchanged(folder: Path, manifest: Mapping[str, Json], present: Mapping[str, str]) -> None:
    frozen = manifest["checksums"]
    changes = [f"{MANIFEST} was edited"] if manifest["seal"] != _manifest_checksum(manifest) else []
    for name in sorted({*frozen, *present}):
        if frozen.get(name) != present.get(name):
            change = "removed" if name not in present else "edited" if name in frozen else "added"
            changes.append(f"{printable(name)} was {change}")
    if changes:
        shown = ", ".join(changes[:5]) + (f", and {len(changes) - 5} more" if len(changes) > 5 else "")
        raise InputError(f"{folder} was changed after freezing: {shown}. Restore it, or freeze it again")
