"""Resolves the SOURCE argument to a task name and a pinned source."""

import hashlib
import re
import tempfile
import tomllib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from pydantic import ValidationError

from fuzzgen.build.clients import run_client
from fuzzgen.build.fetch import STALL_TIMEOUT
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.schema import describe
from fuzzgen.task import Source

_ARCHIVE = re.compile(r"(?:https?|file)://[^?#]+(\.tar(\.\w+)?|\.t[gbx]z2?|\.zip)([?#].*)?")
_GIT = re.compile(r"(?:https?|ssh|git|file)://.+|\w[\w.-]*@[\w.-]+:.+")
_VERSION_AND_SUFFIX = re.compile(r"([-_]v?\d+\.[\d.]*\d)?(\.git|\.tar(\.\w+)?|\.t[gbx]z2?|\.zip)?$")
_EMPTY_PACKAGE = '[workspace]\n[package]\nname = "fuzzgen-pin"\nversion = "0.0.0"\n[lib]\npath = "empty.rs"\n'


def task_name_for(given: str) -> str:
    """Returns a valid task name for the source, without fetching anything."""
    if package := re.match(r"(?:crate|debian):([^@=]*)", given):
        name = package[1]
    elif _GIT.fullmatch(given):
        name = _VERSION_AND_SUFFIX.sub("", re.split("[/:]", re.split("[?#]", given)[0].rstrip("/"))[-1], count=1)
    else:
        name = Path(given).resolve().name
    return re.sub(r"[^\w.+-]+", "-", name).strip(".+-")[:100] or "program"


def pin(given: str) -> Source:
    """Returns the pinned source. Only a Debian package may still lack its version, which apt gives on fetching it."""
    kind, _, rest = given.partition(":")
    try:
        if kind == "debian":
            return Source(debian=rest)
        if kind == "crate":
            return Source(crate=rest if "@" in rest else f"{rest}@{_newest_version(rest)}")
        if _ARCHIVE.fullmatch(given):
            return Source(url=given, sha256=_hash_of(given))
        if _GIT.fullmatch(given):
            url, _, reference = given.partition("#")
            return Source(git=url, commit=_resolve_commit(url, reference or "HEAD"))
    except ValidationError as error:
        raise InputError(describe(error)) from error
    if not given or not Path(given).is_dir():
        raise InputError(f"{given!r} is not a folder, a git URL, an archive's URL, crate:NAME or debian:NAME")
    folder = Path(given).resolve()
    if not str(folder).isprintable():
        raise InputError(f"a task file cannot name {str(folder)!r}, which is not plain text: rename the folder")
    return Source(path=folder)


def _newest_version(crate: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", crate):
        raise InputError(f"{crate!r} is not a crate's name: write crate:NAME or crate:NAME@VERSION")
    with tempfile.TemporaryDirectory() as scratch:
        manifest = Path(scratch, "Cargo.toml")
        manifest.write_text(_EMPTY_PACKAGE)
        Path(scratch, "empty.rs").touch()
        run_client("source.crate", Path(scratch), "cargo", "add", "--quiet", crate)
        (version,) = tomllib.loads(manifest.read_text())["dependencies"].values()
    return str(version)


def _resolve_commit(url: str, reference: str) -> str:
    """Resolves a git reference to a commit. An annotated tag is dereferenced."""
    listing = run_client("source.git", Path.cwd(), "git", "ls-remote", "--", url, reference, reference + "^{}")
    rows = listing.decode(errors="replace").splitlines()
    if rows:
        return max(rows, key=lambda row: row.endswith("^{}")).split()[0]
    if re.fullmatch("[0-9a-f]{7,64}", reference):
        return reference
    raise InputError(f"the repository has no {reference!r}: name a branch, a tag or a commit as URL#NAME")


def _hash_of(url: str) -> str:
    try:
        with urlopen(url, timeout=STALL_TIMEOUT) as response:
            return hashlib.file_digest(response, "sha256").hexdigest()
    except (OSError, HTTPException, ValueError) as error:
        raise FuzzgenError(f"cannot download the archive: {error}") from error
